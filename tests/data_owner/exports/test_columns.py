"""Which columns an export takes, and how it spells their cells."""

import csv
import io
import json

import polars as pl
import pytest

from data_owner import InputError
from data_owner.output.tables import as_csv
from data_owner.project.pseudonyms import Recipient
from tests import ROOT
from tests.data_owner.exports.homes import RECIPIENT, Study


def test_the_published_pseudonyms():
    vectors = json.loads((ROOT / "docs/vectors/export.json").read_text())
    for case in vectors["recipients"]:
        for name in case["names"]:
            recipient = Recipient(name, bytes.fromhex(vectors["export_key"]))
            assert recipient.check_code() == case["check_code"]
            assert list(recipient.pseudonyms(pl.Series(list(case["pseudonyms"])))) == list(case["pseudonyms"].values())
    with pytest.raises(InputError, match="needs a name"):
        Recipient(" \u200b", bytes(32))


@pytest.mark.parametrize(
    ("keep", "options", "code"),
    [
        (["smoker"], {"id_column": "MRN"}, "no-id-column"),
        (["smoker"], {"disclose": ["sex"]}, "not-kept"),
        (["smokes"], {}, "no-kept-column"),
        (["Person"], {"disclose": ["Person"]}, "kept-as-person"),
        ([], {}, "nothing-kept"),
    ],
)
def test_a_wrong_choice_is_named(study_of, file, keep, options, code):
    with pytest.raises(InputError) as refusal:
        study_of().export(file.with_columns(Person=0), *keep, **options)
    assert refusal.value.code == code


def test_rows_keep_their_cells_and_lose_their_order(file, tmp_path):
    cells = ["-1.5", "-1,5", "-2e-05", "007", "=1+1", "-1+cmd", "@a", 'a "b"; c\nd', "", "same", "same"]
    rows = [[f"S{number}", cell, "x"] for number, cell in enumerate(cells)]
    rows += [["S0", "again", "x"], ["S1", "Smith", "shifted", "x"], ["unknown", "1", "x"], ["", "1", "x"]]
    study = Study(file.head(11).with_columns(Stay=pl.format("S{}", pl.int_range(11))))
    keys = study.keys.sort(pl.col("id").str.slice(1).cast(int))
    written = set()
    for order in (rows, rows[::-1]):
        with (tmp_path / "stays.csv").open("w", newline="") as text:
            csv.writer(text).writerows([["Stay", "=value", "^.*$"], *order])
        found = study.export(tmp_path / "stays.csv", "=value", "^.*$")
        assert (found.left_out, found.people, found.unique) == (3, 11, 9)
        assert [note.code for note in found.notes] == ["rows-unchecked", "shifted-rows"]
        written.add(as_csv(found.table))

    ((content, disarmed),) = written
    header, *lines = csv.reader(io.StringIO(content.decode()))
    assert (header, disarmed) == (["person", "'=value", "^.*$"], 4)
    people = list(RECIPIENT.pseudonyms(keys["person"]))
    safe = [f"'{cell}" if cell in cells[4:7] else cell for cell in cells]
    assert lines == sorted(
        [person, cell, "x"] for person, cell in zip([*people, people[0]], [*safe, "again"], strict=True)
    )
