"""A hospital's FHIR export against a partner's CSV, and a database read through a data frame."""

import gzip
import json
import re
import sqlite3
from contextlib import closing

import polars as pl
import pytest

import data_owner
from tests import ROOT
from tests.system.owners import read_truth
from tests.system.test_match_keys import PEOPLE, link_in_turn
from tests.system.test_match_keys_studies import keys_of

OURS = PEOPLE[:150].drop("health_no")
MOVED = 20  # the first so many have a new surname and a new address, and no day of birth


def resources(people):
    for at, row in enumerate(people.iter_rows(named=True)):
        name, address = {"family": row["surname"], "given": [row["given_name"]]}, {"postalCode": row["postcode"]}
        patient = {"resourceType": "Patient", "id": row["id"], "birthDate": row["birth_date"], "gender": "female"}
        if at < MOVED:
            other = PEOPLE.row(300 + at, named=True)
            names = [{"use": "maiden", "family": row["surname"]}, name | {"family": other["surname"]}]
            addresses = [address | {"use": "old"}, {"postalCode": other["postcode"]}]
            yield patient | {"name": names, "address": addresses, "birthDate": row["birth_date"][:7]}
        else:
            yield patient | {"name": [name], "address": [address | {"state": "KS"}]}


def replaced(old, new):
    return {"resourceType": "Patient", "id": old, "link": [{"type": "replaced-by", "other": {"reference": new}}]}


def saved(path, patients):
    path.write_bytes(gzip.compress("".join(json.dumps(one) + "\n" for one in patients).encode()))
    return path


@pytest.mark.parametrize(("profile", "drafter"), [("match-keys", 0), ("filters", 1)])
def test_a_study_from_a_bulk_export_to_the_researchers_file(owners, profile, drafter):
    hospital, registry = owners
    saved(hospital.file, [replaced("old", "Patient/R30"), *resources(OURS)])
    theirs = OURS.select("id", Forename="given_name", Surname="surname", DOB="birth_date", Zip="postcode")
    theirs.write_csv(registry.file)
    schema = data_owner.draft_schema(list(owners)[drafter].file, without="sex")
    owners.meet(schema=schema, profile=profile, standing=True, result="keys")
    if not drafter:
        OURS.write_csv(registry.file)
    link_in_turn(owners)
    first = keys_of(hospital)
    assert first == keys_of(registry) | {"old": first["R30"]}

    top_up = saved(hospital.folder / "since.ndjson.gz", [replaced("older", "Patient/R31"), *resources(OURS[:MOVED])])
    hospital.link(file=top_up)
    assert keys_of(hospital) == first | {"older": first["R31"]}
    hospital.link(file=OURS[40:45], yes=True)  # a table has no `link`, and so no person values
    assert keys_of(hospital) == first | {"older": first["R31"]}
    export = data_owner.export(hospital.file, keep="state", recipient="Research", home=hospital.home)
    assert (export.rows.height, export.people) == (151, 150)


def test_duplicates_are_found_by_a_former_name(tmp_path):
    again = next(resources(OURS)) | {"id": "again", "birthDate": OURS["birth_date"][0]}
    again |= {"name": [again["name"][1] | {"family": OURS["surname"][0]}], "address": again["address"][:1]}
    path = saved(tmp_path / "Patient.ndjson.gz", [*resources(OURS), again, replaced("old", "Patient/R30")])
    rows = data_owner.dedupe(path, schema=data_owner.draft_schema(path)).rows
    assert rows.filter(pl.col("person").is_duplicated())["id"].to_list() == ["R0", "R30", "again", "old"]


def test_the_manuals_example_of_reading_from_sql(owners, task, monkeypatch):
    (example,) = re.findall(r"(?s)```python\n(import sqlite3.*?)```", (ROOT / "docs/python.md").read_text("utf-8"))
    monkeypatch.chdir(owners.joiner.folder)
    records = pl.read_csv(owners.joiner.file, infer_schema=False).select("id", "given_name", "surname", "birth_date")
    with closing(sqlite3.connect("clinic.db")) as database, database:
        database.execute("CREATE TABLE patients (mrn, first_name, last_name, born)")
        database.executemany("INSERT INTO patients VALUES (?, ?, ?, ?)", records.rows())
    owners.joiner.home = owners.joiner.folder / "clinic"
    owners.meet(schema={"fields": {"given_name": "name", "surname": "name", "birth_date": "date"}})
    owners.inviter.link_until_waiting()
    exec(example, {})
    owners.inviter.link()
    assert owners.pairs() == read_truth(task)
