import csv
import os
import re
import subprocess
import sys
from collections import Counter
from random import Random

import polars as pl
import pytest

import data_owner
from data_owner.encoding.files import encode_file
from data_owner.reading import ReadOptions, load_schema
from linkage_bench.people import ErrorKind
from tests import ROOT
from tests.linkage_bench.people_reference import Population, corrupt

FIELDS = {"given_name": "name", "surname": "name", "birth_date": "date", "sex": "category", "street": "text"}
SCHEMA = {"fields": FIELDS | {"postcode": "code"}}
TOML = "[fields]\n" + "".join(f'{name} = "{kind}"\n' for name, kind in SCHEMA["fields"].items())
ANN = {
    "given_name": "Annabel",
    "surname": "Okafor",
    "birth_date": "1961-03-07",
    "sex": "F",
    "street": "14 Larch Road",
    "postcode": "40213",
}
MOVED = {"street": "9 Quarry Lane", "postcode": "77120"}


def people(count, households=0):
    return Population(Random(count), common_names=False, households=households).draw(count)


def table(rows):
    frame = pl.DataFrame(rows, infer_schema_length=None)
    return frame.with_columns(id=pl.format("r{}", pl.int_range(pl.len())))


def grouping(*rows, among=18, schema=SCHEMA, **reading):
    """A letter for each of these rows, the same for one person. The other people must all stay apart."""
    labels = data_owner.dedupe(table([*rows, *people(among)]), schema=schema, **reading).rows["person"].to_list()
    assert len(set(labels[len(rows) :]) - set(labels[: len(rows)])) == among
    return "".join(chr(ord("a") + int(label[1:]) - 1) for label in labels[: len(rows)])


def count_pairs(*labels):
    return sum(count * (count - 1) // 2 for count in Counter(zip(*labels, strict=True)).values())


@pytest.mark.parametrize("among", [0, 18, 1500])
def test_slips_are_merged_and_relatives_are_not(among):
    slips = [
        {},
        {"given_name": "Anabel", "surname": "Okafro"},
        {"given_name": "Okafor", "surname": "Annabel"},
        {"given_name": "Annabel Rose", "birth_date": "1961-07-03"},
        {"surname": "Lindqvist"},
        MOVED,
    ]
    relatives = [
        {"given_name": "Chidi", "sex": "M", "birth_date": "1958-10-22"},
        {"given_name": "Ruth", "birth_date": "1963-12-19"},
        {"given_name": "Judith"},
        {"birth_date": "1989-11-25"},
    ]
    assert grouping(ANN, *(ANN | change for change in slips + relatives), among=among) == "aaaaaaabcde"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"given_name": "Alexander"}, {"given_name": "Alejandro"}),
        ({"given_name": "Danielle"}, {"given_name": "Daniel", "sex": "M", "birth_date": "1960-03-07"}),
    ],
)
def test_relatives_with_like_names_stay_apart(one, other):
    assert grouping(ANN | one, ANN | other) == "ab"


def test_twins_stay_apart_in_a_file_that_is_nearly_all_duplicates():
    rows = table([ANN, ANN | {"given_name": "Judith"}, *people(300) * 2])
    found = data_owner.dedupe(rows, schema=SCHEMA)
    assert (found.people, found.merged, found.relatives) == (302, 300, 1)


@pytest.mark.parametrize(
    ("relative", "bridge"),
    [
        ({"given_name": "Judith"}, {"given_name": None}),
        ({"given_name": "Abigail"}, {"given_name": "A"}),
        ({"birth_date": "1989-11-25"}, {"birth_date": None}),
    ],
)
def test_a_row_that_fits_two_people_joins_neither(relative, bridge):
    assert grouping(ANN, ANN, ANN | relative, ANN | relative, ANN | bridge) == "aabbc"
    assert grouping(ANN, ANN | bridge) == "aa"


def test_thin_rows_are_people_of_their_own():
    names, home = {"given_name": "Annabel", "surname": "Okafor", "sex": "F"}, {"surname": "Okafor"} | MOVED
    assert grouping(ANN, names, names, home, home, {"sex": "F"}, {"sex": "F"}, {}) == "abcdefgh"


def test_a_personal_number_decides_between_twins_and_a_second_name():
    schema = {"fields": SCHEMA["fields"] | {"health_no": "code"}}
    rows = [("Annabel", "4103034171"), ("Poppy", "4103034171"), ("Judith", "4103034172")]
    assert grouping(*(ANN | {"given_name": name, "health_no": no} for name, no in rows), schema=schema) == "aab"


def test_a_second_date_is_not_taken_for_the_birth_date():
    rows = table([ANN, ANN | {"birth_date": "1989-11-25"}, *people(200) * 2])
    rows = rows.with_columns(admitted=pl.date(2015, 1, 1) + pl.duration(days=pl.int_range(pl.len()) * 7))
    found = data_owner.dedupe(rows, schema={"fields": {"admitted": "date"} | SCHEMA["fields"]})
    assert (found.people, found.merged) == (202, 200)


def test_other_shapes_of_schema():
    def reshaped(row):
        year, month, day = map(int, row["birth_date"].split("-"))
        name = f"{row['given_name']} {row['surname']}"
        return row | {"name": name, "birth_year": year, "birth_month": month, "birth_day": day}

    changes = [{}, {"birth_date": "1961-07-03"}, {"given_name": "Okafor", "surname": "Annabel"}, {"given_name": "Ruth"}]
    rows = table([reshaped(row) for row in (*(ANN | change for change in changes), *people(30))])
    parts = {"birth_year": "code", "birth_month": "category", "birth_day": "category"}
    found = data_owner.dedupe(rows, schema={"fields": {"name": "name", **parts, "street": "text"}})
    assert found.rows["person"][:4].to_list() == ["P1", "P1", "P1", "P2"]

    notes = []
    found = data_owner.dedupe(rows, schema={"fields": {"name": "name"}}, on_note=notes.append)
    assert (found.merged, found.false_merge_share) == (0, None)
    assert "no-birth-date" in [getattr(note, "code", None) for note in notes]


def test_a_person_column_holds_and_every_variant_counts():
    married = ANN | MOVED | {"surname": "Lindqvist"}
    rows = [ANN | {"mrn": "7"}, married | {"mrn": "7"}, {"mrn": "7"}, married | {"mrn": "8", "birth_date": None}]
    assert grouping(*rows, {"mrn": "9", "sex": "F"}, {"mrn": "9"}, person_column="mrn") == "aaaabb"
    assert grouping(rows[0], rows[3], person_column="mrn") == "ab"

    repeated = table([ANN, ANN | MOVED, ANN, *people(5)]).with_columns(pl.col("id").replace("r1", "r0"))
    found = data_owner.dedupe(repeated, schema=SCHEMA, person_column="id")
    assert found.rows.rows()[:3] == [("r0", "P1"), ("r2", "P1"), ("r3", "P2")]
    with pytest.raises(data_owner.InputError, match="repeated ID"):
        data_owner.dedupe(repeated, schema=SCHEMA)


def test_a_thousand_rows_of_one_person():
    rng = Random(0)
    labels = grouping(*(corrupt(ANN, 0.05, tuple(ErrorKind), rng) for _ in range(1000)), among=200)
    assert labels.count(labels[0]) >= 990


def test_a_placeholder_that_cleaning_keeps_merges_nobody():
    rows = table([row | {"health_no": "4103034171"} for row in people(300, households=0.4)])
    schema = {"fields": SCHEMA["fields"] | {"health_no": "code"}}
    assert data_owner.dedupe(rows, schema=schema, accept="health_no").merged == 0


def test_a_generated_file_in_any_order():
    rng, everybody = Random(0), people(3000, households=0.4)
    assert data_owner.dedupe(table(everybody), schema=SCHEMA).merged == 0
    truth = [*range(3000), *rng.choices(range(3000), k=600)]
    rows = table([*everybody, *(corrupt(everybody[at], 0.15, tuple(ErrorKind), rng) for at in truth[3000:])])
    found = data_owner.dedupe(rows, schema=SCHEMA)
    labels = found.rows["person"]
    right = count_pairs(labels, truth)
    assert right >= 0.97 * count_pairs(truth)
    assert count_pairs(labels) - right <= 3
    assert 0 < found.false_merge_share < 0.02
    backwards = data_owner.dedupe(rows.reverse(), schema=SCHEMA).rows["person"].reverse()
    assert count_pairs(labels) == count_pairs(backwards) == count_pairs(labels, backwards)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    rows = table([ANN, *people(20), ANN | MOVED])
    rows.with_columns(pl.col("id").replace({"r1": "=1+1", "r2": "007"})).write_csv(tmp_path / "patients.csv")
    (tmp_path / "schema.toml").write_text(TOML)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_command(folder):
    command = [sys.executable, "-m", "data_owner", "dedupe", "patients.csv", "--schema", "schema.toml"]
    run = subprocess.run([*command, "--out", "people.csv"], capture_output=True, text=True, check=True)
    assert "IDs: 22. People: 21. Groups of duplicates merged: 1.\nEstimated share of false merges: " in run.stderr
    lines = list(csv.reader((folder / "people.csv").read_text().splitlines()))
    assert lines[:4] == [["id", "person"], ["r0", "P1"], ["'=1+1", "P2"], ["007", "P3"]]
    assert lines[22:] == [["r21", "P1"]]
    assert os.name == "nt" or (folder / "people.csv").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("out", ["patients.csv", "schema.toml", "alias.csv"])
def test_no_input_is_overwritten(folder, out):
    (folder / "alias.csv").symlink_to("patients.csv")
    before = (folder / out).read_bytes()
    with pytest.raises(data_owner.InputError, match="would overwrite"):
        data_owner.dedupe("patients.csv", schema="schema.toml", out=out)
    assert (folder / out).read_bytes() == before


def test_the_manuals_way_to_link_the_people(folder):
    manual = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    exec(re.search(r"## Adding a person column.*?```python\n(.*?)```", manual, re.DOTALL)[1], {})
    schema, options = load_schema(folder / "schema.toml"), ReadOptions(person_column="person")
    encoded = encode_file(folder / "with-people.csv", schema, bytes(32), options)
    assert encoded.ids[:3].to_list() == ["r0", "=1+1", "007"]
    assert encoded.row_people.tolist() == [*range(21), 0]


def test_the_registry(shared):
    region = shared / "data/tasks/region"
    reading = {"id_column": "tumour_no", "person_column": "patient_no"}
    found = data_owner.dedupe(region / "registry.csv", schema=region / "schema.toml", **reading)
    rows = pl.read_csv(region / "registry.csv").join(found.rows, left_on="tumour_no", right_on="id")
    patients = rows.join(pl.read_csv(region / "truth.csv"), left_on="tumour_no", right_on="id").unique("patient_no")
    right = count_pairs(patients["person"], patients["person_right"])
    assert right >= 310
    assert count_pairs(patients["person"]) - right <= 7
