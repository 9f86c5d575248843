"""What an export refuses to give away, and how it spells the rest."""

import csv
import io
import json
from random import Random

import polars as pl
import pytest

from data_owner import InputError
from data_owner.delivery.columns import Selection
from data_owner.delivery.rows import exported_rows
from data_owner.home.state import LinkedColumns
from data_owner.keys.pseudonyms import Recipient
from data_owner.output.export_files import as_csv
from data_owner.records.reading import as_input, read_options
from linkage_bench.people.population import Population
from protocol.schema import parse_schema
from tests import ROOT

SCHEMA = parse_schema({"fields": {"given_name": "name", "surname": "name", "birth_date": "date", "sex": "category"}})
LINKED = LinkedColumns(ids=("Stay",), people=("MRN",), fields=("PatientName", "Born"))
RECIPIENT = Recipient("a team", bytes(32))


@pytest.fixture(scope="module")
def stays():
    rng = Random(1)
    return pl.DataFrame(
        {
            "Stay": f"S{7000 + number}",
            "MRN": str(rng.randrange(10**7)),
            "PatientName": f"{person['surname'].upper()}, {person['given_name']}",
            "Born": person["birth_date"],
            "Sex": "1" if person["sex"] == "M" else "2",
            "family": person["surname"],
            "letter": f"Dear {person['given_name']} {person['surname']}," if number % 10 == 0 else "none",
            "smoker": rng.choice("12"),
            "admitted": f"20{rng.randint(10, 25)}-0{rng.randint(1, 9)}-1{rng.randint(0, 9)}",
            "HealthNo": str(rng.randrange(10**9)),
        }
        for number, person in enumerate(Population(rng, common_names=False, households=0).draw(200))
    )


def select(file, *keep, disclose=(), **reading):
    return Selection(as_input(file), read_options(**reading), SCHEMA, LINKED, keep, disclose)


def test_the_published_pseudonyms():
    vectors = json.loads((ROOT / "docs/vectors/export.json").read_text())
    for case in vectors["recipients"]:
        for name in case["names"]:
            recipient = Recipient(name, bytes.fromhex(vectors["export_key"]))
            assert recipient.check_code == case["check_code"]
            assert list(recipient.pseudonyms(pl.Series(list(case["pseudonyms"])))) == list(case["pseudonyms"].values())
    with pytest.raises(InputError, match="needs a name"):
        Recipient(" \u200b", bytes(32))


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        *((header, pl.col(header)) for header in ("Stay", "MRN", "PatientName", "Born", "Sex", "family")),
        ("x", "stay " + pl.col("Stay")),
        ("x", pl.col("MRN").str.zfill(10)),
        ("x", pl.col("Born").str.to_date().dt.strftime("%d.%m.%Y")),
        ("x", pl.col("Born").str.replace_all("-", "")),
        ("x", pl.col("Sex")),
        ("x", pl.when(pl.int_range(pl.len()) < 3).then("PatientName")),
    ],
)
def test_what_linkage_read_is_refused_under_any_header_unless_disclosed(stays, header, cells):
    file = stays.with_columns(cells.alias(header))
    with pytest.raises(InputError) as refusal:
        select(file, "smoker", header)
    assert (refusal.value.code, refusal.value.facts) == ("column-identifies", {"headers": header})
    assert select(file, "smoker", header, disclose=[header.upper()]).cells.equals(file.select("smoker", header))


def test_clinical_columns_pass_and_doubtful_ones_get_a_warning(stays):
    assert select(stays, "smoker", "admitted").notes == []
    assert [note.code for note in select(stays, "letter", "HealthNo").notes] == ["cells-identify", "header-identifies"]
    with pytest.raises(InputError, match="seems to hold birth_date"):
        select(stays.select("Stay", DOB="Born"), "DOB")


@pytest.mark.parametrize(
    ("keep", "options", "code"),
    [
        (["smoker"], {"id_column": "MRN"}, "no-id-column"),
        (["smoker"], {"columns": {"sex": "smoker"}}, "column-identifies"),
        (["smoker"], {"disclose": ["Sex"]}, "not-kept"),
        (["smokes"], {}, "no-kept-column"),
        (["Person"], {"disclose": ["Person"]}, "kept-as-person"),
        ([], {}, "nothing-kept"),
    ],
)
def test_a_wrong_choice_is_named(stays, keep, options, code):
    with pytest.raises(InputError) as refusal:
        select(stays.with_columns(Person=0), *keep, **options)
    assert refusal.value.code == code


def test_rows_keep_their_cells_and_lose_their_order(tmp_path):
    cells = ["-1.5", "-1,5", "-2e-05", "007", "=1+1", "-1+cmd", "@a", 'a "b"; c\nd', "", "same", "same"]
    rows = [[f"S{number}", cell, "x"] for number, cell in enumerate(cells)]
    rows += [["S0", "again", "x"], ["S1", "Smith", "shifted", "x"], ["unknown", "1", "x"], ["", "1", "x"]]
    keys = pl.DataFrame({"id": [row[0] for row in rows[:11]], "person": [f"{number:032x}" for number in range(11)]})
    written = set()
    for order in (rows, rows[::-1]):
        with (tmp_path / "stays.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["Stay", "=value", "^.*$"], *order])
        found = exported_rows(select(tmp_path / "stays.csv", "=value", "^.*$"), keys, RECIPIENT)
        assert (found.left_out, found.people, found.unique) == (3, 11, 9)
        assert [note.code for note in found.notes] == ["shifted-rows"]
        written.add(as_csv(found.table))

    ((content, disarmed),) = written
    header, *lines = csv.reader(io.StringIO(content.decode()))
    assert (header, disarmed) == (["person", "'=value", "^.*$"], 4)
    people = list(RECIPIENT.pseudonyms(keys["person"]))
    safe = [f"'{cell}" if cell in cells[4:7] else cell for cell in cells]
    assert lines == sorted(
        [person, cell, "x"] for person, cell in zip([*people, people[0]], [*safe, "again"], strict=True)
    )
