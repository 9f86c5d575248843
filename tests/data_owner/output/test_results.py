import csv
import errno
import re

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_owner import PivotlinkError
from data_owner.cli.results import decision
from data_owner.output.destinations import RESULT, Destination, replacing
from data_owner.output.tables import as_csv
from plumbing.files import draft_of
from protocol.messages import Caveat, Outcome
from protocol.terms import Terms


def written(ids, folder):
    out = folder / "matches.csv"
    content, disarmed = as_csv(pl.DataFrame({"id": ids, "ref": "a" * 32, "partner_ref": "b" * 32}))
    Destination.claim(out, RESULT).write(content)  # which must know the last such file for a result
    with out.open(encoding="utf-8", newline="") as file:
        return [row["id"] for row in csv.DictReader(file)], disarmed


def test_ids_that_are_no_formulas_are_written_as_given(tmp_path):
    ids = ["007", "-5", "+49", "-1.50", "a,b", 'a"b', "a\nb", " padded ", "'quoted", "a=b", "Øre 李", "null"]
    assert written(ids, tmp_path) == (ids, 0)


def test_formulas_get_an_apostrophe_and_are_counted(tmp_path):
    ids = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t5", "\r=1", " =1", "-5\n=1", '=HYPERLINK("x","y")', "-"]
    assert written(ids, tmp_path) == ([f"'{each}" for each in ids], len(ids))


def test_a_formula_and_the_same_with_an_apostrophe_stay_two_ids(tmp_path):
    assert written(["=1+1", "'=1+1", "'-5"], tmp_path) == (["'=1+1", "''=1+1", "'-5"], 2)


def test_no_separator_can_split_a_formula_off_an_id(tmp_path):
    written(["a;=1+1", "a\t=1+1"], tmp_path)
    assert re.findall(r'^"(.*)",', (tmp_path / "matches.csv").read_text(), re.MULTILINE) == ["a;=1+1", "a\t=1+1"]


@given(ids=st.lists(st.text("a1.=+-@,;\"' \t\r\né", min_size=1), min_size=1))
def test_any_id_comes_back_and_none_is_a_formula(tmp_path_factory, ids):
    ids = [*ids, *(f"'{each}" for each in ids)]
    cells, _ = written(ids, tmp_path_factory.getbasetemp())
    assert len(set(cells)) == len(set(ids))
    for given_id, cell in zip(ids, cells, strict=True):
        assert cell in (given_id, f"'{given_id}")
        assert cell[0] not in "=+-@\t\r" or re.fullmatch(r"[+-][1.,]+ *", cell)


def test_a_full_disk_is_named_and_spares_the_old_file(tmp_path):
    def fill_the_disk():
        with replacing(path) as file:
            file.write(b"half of the new")
            raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "matches.csv"
    path.write_text("old")
    draft_of(path).write_text("left by a killed process")
    with pytest.raises(PivotlinkError, match=r"matches\.csv: No space left"):
        fill_the_disk()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("basis", "share", "words"),
    [
        ("terms", None, "Dice 0.75, as the terms say"),
        ("cautious", None, "too few records"),
        ("estimated", 0.0123, "false links: 1.2%"),
        ("estimated", 0.0, "false links: under 0.1%"),
    ],
)
def test_the_owner_is_told_the_cut_and_its_basis(basis, share, words):
    assert words in decision(Outcome(threshold=0.75, basis=basis, false_link_share=share), Terms(filter_bits=1024))


def test_each_caveat_has_its_own_words_right_after_an_estimate_that_is_never_bare():
    outcome = Outcome(threshold=0.75, basis="estimated", false_link_share=0, caveats=[*Caveat, "\x1b[2J"], recall=1)
    estimate, *warnings, _ = decision(outcome, Terms(filter_bits=1024)).split("\n")
    assert estimate.endswith("Estimated share of false links: under 0.1%, but the true share may be much higher.")
    assert len({warning for warning in warnings if warning.startswith("Warning: ")}) == len(Caveat) + 1
    assert warnings[-1].isprintable()


def test_the_owner_is_told_what_an_inexact_search_found():
    assert "found 99.2% of" in decision(Outcome(threshold=0.75, basis="terms", recall=0.992), Terms(filter_bits=1024))
