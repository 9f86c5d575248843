"""`mask` and `synthesize` on tables as users have them."""

import csv
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from openpyxl import Workbook
from typer.testing import CliRunner

from linkage_bench import reid
from linkage_bench.cli import app
from linkage_bench.reid.methods import Masking, Synthesis
from protocol.errors import InputError

TOWNS = ["Ayr", "Bath", "Cork", "Derry"]
VALUES = np.random.default_rng(1).lognormal(size=(40, 2)).round(4) * [1, -1]
NUMBERS = [["id", "pay", "debt"], *([f"{row:03}", str(pay), str(debt)] for row, (pay, debt) in enumerate(VALUES))]
MIXED = [[*NUMBERS[0], "town"], *([*row, TOWNS[at % 4]] for at, row in enumerate(NUMBERS[1:]))]


def save(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def load(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def column(rows, at):
    return [row[at] for row in rows[1:]]


def changed(rows, row, at, cell):
    rows = [list(cells) for cells in rows]
    rows[row][at] = cell
    return rows


@pytest.fixture
def mask(tmp_path):
    def run(rows, method="noise", level=3, dialect=None, **options):
        file = save(tmp_path / "in.csv", rows, **dialect or {})
        notes = reid.mask(file, tmp_path / "out.csv", method=method, level=level, **{"seed": 1} | options)
        return load(tmp_path / "out.csv"), " ".join(notes)

    return run


@pytest.mark.parametrize("method", Masking)
def test_masking_keeps_the_header_the_ids_and_the_order(method, mask):
    masked, notes = mask(NUMBERS, method)
    assert masked[0] == NUMBERS[0]
    assert column(masked, 0) == column(NUMBERS, 0)
    assert (np.array(masked)[1:, 1:] != np.array(NUMBERS)[1:, 1:]).all()
    assert notes == "Not masked, and copied as given: 'id'."


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"mask --method {method} --level 20" for method in ("noise", "rank-swap", "fuzzy-microaggregate")),
        *(f"synthesize --method {method} --rows 25" for method in Synthesis),
    ],
)
def test_the_seed_decides_the_bytes(arguments, tmp_path):
    file, out, written = save(tmp_path / "in.csv", NUMBERS), tmp_path / "out.csv", []
    for seed in (["--seed", "1"], ["--seed", "1"], ["--seed", "2"], [], []):
        result = CliRunner().invoke(app, [*arguments.split(), str(file), "--out", str(out), *seed])
        assert (result.exit_code, result.stdout) == (0, "")
        written.append(out.read_bytes())
    assert written[0] == written[1]
    assert len(set(written)) == 4


def test_the_file_has_the_exact_moments_and_new_ids(tmp_path):
    out = tmp_path / "out.csv"
    notes = reid.synthesize(save(tmp_path / "in.csv", MIXED), out, method="exact-moments", rows=7, exclude=["town"])
    made = np.array(load(out)[1:], float)
    assert load(out)[0] == NUMBERS[0]
    assert made[:, 0].tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert made[:, 1:].mean(axis=0) == pytest.approx(VALUES.mean(axis=0), rel=1e-13)
    assert np.cov(made[:, 1:].T) == pytest.approx(np.cov(VALUES.T), abs=1e-13)
    assert notes == ["Numbered afresh from 1: 'id'.", "Left out: 'town'."]


def test_noise_does_not_repeat_the_draws_of_a_table_made_with_the_same_seed(mask):
    values = np.random.default_rng(1).normal(size=(400, 1))
    noise = np.array(mask([["x"], *values.tolist()])[0][1:], float) - values
    assert abs(np.corrcoef(noise.T, values.T)[0, 1]) < 0.2


def test_decimal_commas_give_the_same_numbers(mask):
    german = [[cell.replace(".", ",") for cell in row[1:]] for row in NUMBERS]
    assert mask(german, dialect={"delimiter": ";"})[0] == mask([row[1:] for row in NUMBERS])[0]


def test_one_column_shows_the_decimal_mark_of_another(mask):
    masked, _ = mask([["a", "b"], ["1.000", "1,5"], ["3.000", "2,5"]], "microaggregate", 2, {"delimiter": ";"})
    assert masked[1] == ["2000.0", "2.0"]


def test_unnamed_row_labels_do_not_make_a_record_the_header(mask):
    masked, _ = mask(changed(NUMBERS, 0, 0, ""))
    assert masked[0] == ["", "pay", "debt"]
    assert column(masked, 0) == column(NUMBERS, 0)


@pytest.mark.parametrize("method", Masking)
def test_missing_values_stay_missing(method, mask):
    masked, notes = mask(changed(changed(NUMBERS, 3, 1, ""), 9, 1, "NA"), method, 4)
    assert [row for row, cells in enumerate(masked) if cells[1] in ("", "NA")] == [3, 9]
    assert "Missing values stay missing" in notes


def test_values_that_masking_cannot_change_are_reported(mask):
    masked, notes = mask([["a", "b"], *([str(row), "0.1"] for row in range(10))])
    assert set(column(masked, 1)) == {"0.1"}
    assert "same value as before: 10 in 'b'" in notes


def test_rank_swapping_moves_categories_and_spellings(mask):
    masked, _ = mask(MIXED, "rank-swap", 25)
    assert all(Counter(column(masked, at)) == Counter(column(MIXED, at)) for at in range(4))
    steps = {abs(TOWNS.index(a) - TOWNS.index(b)) for a, b in zip(column(masked, 3), column(MIXED, 3), strict=True)}
    assert max(steps) == 1


def test_a_group_takes_its_commonest_category(mask):
    rows = [["x", "code"], ["1", "07"], ["2", "07"], ["3", "9"], ["101", "07"], ["102", "9"], ["103", "9"]]
    masked, _ = mask(rows, "microaggregate", categorical=["code"])
    assert masked[1:] == [["2.0", "07"]] * 3 + [["102.0", "9"]] * 3


def test_recoding_follows_a_hierarchy_that_must_be_whole_and_a_tree(mask, tmp_path):
    tree = [["town", "country", "island"], ["Ayr", "Scotland", "Britain"], ["Bath", "England", "Britain"]]
    tree += [["Cork", "Ireland", "Eire"], ["Derry", "Ulster", "Eire"]]
    path = save(tmp_path / "towns.csv", tree)
    masked, notes = mask(MIXED, "recode", 2, hierarchies=[path])
    assert column(masked, 3) == ["Britain", "Britain", "Eire", "Eire"] * 10
    assert "copied as given: 'id', 'pay', 'debt'" in notes
    for rows, level, message in (
        (tree, 3, "2 levels above"),
        (tree[:-1], 1, "'town' in row 5 is not in"),
        (changed(tree, 3, 1, "England"), 2, "Row 4 .* second parent"),
    ):
        with pytest.raises(InputError, match=message):
            mask(MIXED, "recode", level, hierarchies=[save(path, rows)])
    with pytest.raises(InputError, match="Two hierarchies are for 'town'"):
        mask(MIXED, "recode", 1, hierarchies=[save(path, tree), save(tmp_path / "other.csv", tree)])


def test_copied_cells_stay_as_given_but_never_run(mask):
    cells = ["=1+1", "@SUM(A1)", "-2+3", "-1,5", "-1e-05", 'a;"b"', "007"]
    masked, notes = mask([["=x", "note"], *([str(at), cell] for at, cell in enumerate(cells))], exclude=["note"])
    assert masked[0] == ["'=x", "note"]
    assert column(masked, 1) == ["'=1+1", "'@SUM(A1)", "'-2+3", *cells[3:]]
    assert "as a formula: 4" in notes


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (MIXED, {}, "text in 'town'.*--columns"),
        (MIXED, {"columns": ["pay,wage"]}, "no column 'wage'"),
        (MIXED, {"exclude": ["pay,debt", "town"]}, "no column left"),
        (changed(NUMBERS, 4, 1, "<5"), {"method": "rank-swap"}, "'pay' is mostly numbers, but row 5"),
        (changed(NUMBERS, 4, 1, "inf"), {}, "row 5 holds something else"),
        ([*NUMBERS, ["x", "1", "2", "3"]], {}, "Row 42 .* more cells"),
        ([*NUMBERS, ["Total", "60", "-60"]], {}, "Row 42 .* totals"),
        ([*NUMBERS, ["Source: payroll"]], {}, "Row 42 .* footnote"),
        (NUMBERS[1:], {}, "no header"),
        (NUMBERS[:1], {}, "no records"),
        ([["a"], ["1,000"], ["2,500"]], {}, "decimals or thousands"),
        (NUMBERS, {"method": "blur"}, "no method 'blur'"),
        (NUMBERS, {"seed": -1}, "--seed"),
        *((NUMBERS, {"level": level}, "--level is a share") for level in (0, -1, float("nan"), float("inf"))),
        (NUMBERS, {"method": "rank-swap", "level": 101}, "up to 100"),
        (NUMBERS, {"method": "rank-swap", "level": 2}, "Raise --level to 2.5"),
        *((NUMBERS, {"method": "microaggregate", "level": level}, "whole number") for level in (1, 2.5)),
        (NUMBERS, {"method": "microaggregate", "level": 41}, "too few for one group"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(rows, options, message, mask, tmp_path):
    with pytest.raises(InputError, match=message):
        mask(rows, **options)
    assert not (tmp_path / "out.csv").exists()


def test_synthesis_refuses_a_blank_and_too_many_rows(tmp_path):
    file, out = tmp_path / "in.csv", tmp_path / "out.csv"
    with pytest.raises(InputError, match="'debt' has none in row 4"):
        reid.synthesize(save(file, changed(NUMBERS, 3, 2, "")), out, method="latin-hypercube")
    with pytest.raises(InputError, match="--rows must be"):
        reid.synthesize(save(file, NUMBERS), out, method="exact-moments", rows=10**12)


def test_the_input_is_never_overwritten(tmp_path):
    file = save(tmp_path / "in.csv", NUMBERS)
    with pytest.raises(InputError, match="would overwrite"):
        reid.mask(file, file, method="noise", level=1)
    with pytest.raises(InputError, match="would overwrite"):
        reid.synthesize(file, file, method="exact-moments")
    assert load(file) == NUMBERS


def test_masking_and_the_demo_need_no_optional_library():
    code = "import sys, linkage_bench.cli, linkage_bench.demo, linkage_bench.people.task, linkage_bench.reid.masking"
    code += "; print(*{'faiss', 'matplotlib', 'scipy', 'sklearn', 'numba'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split() == []


@pytest.mark.parametrize("command", ["mask --method noise --level 1", "synthesize --method exact-moments"])
def test_the_user_chooses_what_becomes_of_hidden_rows(command, tmp_path):
    workbook = Workbook()
    for row in NUMBERS:
        workbook.active.append(row)
    workbook.active.row_dimensions[5].hidden = True
    workbook.save(tmp_path / "in.xlsx")
    arguments = [*command.split(), str(tmp_path / "in.xlsx"), "--out", str(tmp_path / "out.csv"), "--overwrite"]
    assert CliRunner().invoke(app, arguments).exception.code == "hidden-rows"
    for choice, rows in (("skip", len(NUMBERS) - 1), ("read", len(NUMBERS))):
        assert CliRunner().invoke(app, [*arguments, "--hidden-rows", choice]).exit_code == 0
        assert len(load(tmp_path / "out.csv")) == rows


def test_the_user_chooses_what_quotation_marks_mean(tmp_path):
    rows = changed(changed(MIXED, 3, 3, '"Ayr'), 9, 3, 'Bath"')
    (tmp_path / "in.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    arguments = ["mask", str(tmp_path / "in.csv"), "--out", str(tmp_path / "out.csv"), "--exclude", "town"]
    arguments += ["--method", "noise", "--level", "1"]
    assert CliRunner().invoke(app, arguments).exception.code == "stray-quote"
    assert CliRunner().invoke(app, [*arguments, "--quotes", "text"]).exit_code == 0
    assert column(load(tmp_path / "out.csv"), 3) == column(rows, 3)


@pytest.mark.parametrize("title", [[], [["Payroll"], []], [["Payroll", "2026", "", ""]]])
def test_neither_a_title_nor_a_cell_full_of_semicolons_passes_for_the_header(title, mask):
    rows = MIXED if title else changed(MIXED, 2, 3, "a; b; c; d; e; f")
    masked, _ = mask([*title, *rows], exclude=["town"])
    assert (masked[0], column(masked, 3)) == (rows[0], column(rows, 3))
