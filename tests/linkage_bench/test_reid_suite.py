"""The suite from end to end on invented data: its files, the grades, the baselines and the paper's validation."""

import csv
import json
import re
import shutil
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl
import pytest
from openpyxl import Workbook
from typer.testing import CliRunner

from linkage_bench import reid
from linkage_bench.cli import app
from linkage_bench.cli.outputs import REPORT
from linkage_bench.reid.baselines import BASELINES, by_probability
from linkage_bench.reid.column_masks import band_midpoints
from linkage_bench.reid.suite.bibliographic import read_catalogues, read_citations, schemas
from linkage_bench.reid.suite.grading import above_chance
from linkage_bench.reid.suite.layout import read_manifest
from linkage_bench.reid.suite.puzzles import invent_table, masked_records
from protocol.errors import InputError
from tests import ROOT

RECORDS = 60
ONE_OF_EACH = [
    "records_noise_0.1_1",
    "disjoint_split_1_1",
    "variables_noise_0.1_1",
    "decomposition_damage_0_1",
    "schemas_changes_4_1",
]


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    run("reid", "suite", "--out", folder, "--records", RECORDS, "--repeats", 1)
    return folder


@pytest.fixture(scope="module")
def answers(suite, tmp_path_factory):
    """The baselines get no truth and, to save time, only the easiest and the hardest of each series' four tasks."""
    folder = tmp_path_factory.mktemp("solver")
    shutil.copytree(suite / "tasks", folder / "tasks")
    manifest = read_manifest(suite)
    manifest.tasks = manifest.tasks[::4] + manifest.tasks[3::4]
    (folder / "tasks" / "suite.json").write_text(manifest.model_dump_json(), encoding="utf-8")
    return [Path(line) for line in run("reid", "baselines", folder, "--out", folder / "answers").splitlines()]


@pytest.fixture
def table(tmp_path):
    values = invent_table(100, np.random.default_rng(0))[:, :4]
    np.savetxt(tmp_path / "table.csv", values, delimiter=",", header="pay,tax,rent,debt", comments="")
    return tmp_path / "table.csv"


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def grade_text(suite, folder, task, text):
    (folder / f"{task}.csv").write_text(text, encoding="utf-8")
    return {grade.task: grade for grade in reid.grade(suite, folder)}


def test_the_public_names_are_these_and_documented():
    manual = (ROOT / "docs/measurements/reidentification.md").read_text(encoding="utf-8")
    assert reid.__all__ == ["Grade", "disjoin", "grade", "mask", "run_baselines", "synthesize", "write_suite"]
    assert all(getattr(reid, name).__name__ == name and f"`{name}" in manual for name in reid.__all__)
    assert not hasattr(reid, "absent")


def test_baselines_beat_chance_and_get_worse(suite, answers):
    assert [folder.name for folder in answers] == [name for names in BASELINES.values() for name in names]
    for folder in answers:
        by_series = {}
        for grade in reid.grade(suite, folder):
            by_series.setdefault(grade.series, []).append(grade.score)
        easiest, hardest = (fmean(scores[end] for scores in by_series.values()) for end in (0, -1))
        assert easiest > 0.1, folder.name
        assert easiest > hardest, folder.name
        if len(by_series) > 3:  # the problem of records, whose tasks are steady enough to compare one by one
            assert all(scores[0] > scores[-1] for scores in by_series.values()), folder.name


def test_pivotlink_names_a_partner_for_every_masked_record_as_the_others_do(suite, answers):
    (folder,) = (folder for folder in answers if folder.name == "pivotlink")
    masked = [grade for grade in reid.grade(suite, folder) if grade.answered and grade.series != "people"]
    assert len(masked) == 12
    for grade in masked:
        pairs = rows_of(folder / f"{grade.task}.csv")[1:]
        assert [len(set(side)) for side in zip(*pairs, strict=True)] == [RECORDS, RECORDS], grade.task
    assert fmean(grade.score for grade in masked[1::2]) > 0.1  # the hardest levels


def test_em_does_not_mistake_crowds_of_similar_records_for_matches(tmp_path):
    rng = np.random.default_rng(0)
    puzzle = masked_records(lambda values, *_: band_midpoints(values, 6), invent_table(128, rng), 6, rng)
    puzzle.write(tmp_path, tmp_path / "truth.csv")
    assert len(set(by_probability(tmp_path)) & set(puzzle.truth)) > 10  # with two bands a field; a guess finds 1


def test_a_merge_never_undoes_a_split():
    catalogue = pl.DataFrame({field: [f"{field} {field}"] for field in "wxyz"})
    for seed in range(20):
        puzzle = schemas([catalogue, catalogue], 1, 2, np.random.default_rng(seed))
        for side in (puzzle.left, puzzle.right):
            assert any(len(set(cell.split())) == 2 for cell in side.row(0))


def test_order_and_names_give_nothing_away(suite):
    in_order = {}
    for truth in (suite / "truth").iterdir():
        if not truth.name.startswith("decomposition"):
            pairs = rows_of(truth)[1:]
            in_order.setdefault(truth.name.split("_")[0], []).extend(a[1:] == b[1:] for a, b in pairs)
    most = {"records": 0.04, "disjoint": 0.04, "variables": 0.2, "schemas": 0.35}  # about twice what chance gives
    assert all(fmean(in_order[problem]) < share for problem, share in most.items())
    for path in (suite / "tasks").glob("*/*.csv"):
        assert all(re.fullmatch(r"id|citation|[abv]\d+", name) for name in rows_of(path)[0]) or "people" in str(path)
    assert "seed" not in json.loads((suite / "tasks" / "suite.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("task", ONE_OF_EACH)
def test_the_truth_scores_1_and_everything_or_nothing_0(task, suite, tmp_path):
    truth = rows_of(suite / "truth" / f"{task}.csv")[1:]
    everything = list(product(*(sorted(set(side)) for side in zip(*truth, strict=True))))
    for pairs, score in ((truth + truth, 1), (everything, 0), ([], 0)):
        text = "right;left\r\n" + "".join(f"{right};{left}\r\n" for left, right in pairs)
        grades = grade_text(suite, tmp_path, task, text)
        assert grades.pop(task).score == pytest.approx(score)
        assert {(grade.answered, grade.precision, grade.score) for grade in grades.values()} == {(False, 0, 0)}


def test_always_naming_the_commonest_field_scores_0():
    truth = {(str(word), "title" if word < 8 else "year") for word in range(10)}
    assert above_chance({(word, "title") for word, _ in truth}, truth, 10) == 0


@pytest.mark.parametrize(
    ("task", "text", "message"),
    [
        (ONE_OF_EACH[0], "L1,R1\nL2,R2\n", "needs the header left,right"),
        (ONE_OF_EACH[0], "", "is empty"),
        (ONE_OF_EACH[0], "left,right\nL1,R1\nR2,L2\n", "row 3 .* `left` names nothing"),
        (ONE_OF_EACH[0], "left,right\nL1,\n", "row 2 .* `right` names nothing"),
        (ONE_OF_EACH[0], "left,right\nL1,R1,R2\n", "more cells"),
        (ONE_OF_EACH[3], "left,right\nL1:999,b1\n", "like L1:1"),
        ("records_nois_0.1_1", "left,right\n", "not named after a task"),
    ],
)
def test_malformed_answers_are_refused(task, text, message, suite, tmp_path):
    with pytest.raises(InputError, match=message):
        grade_text(suite, tmp_path, task, text)


def test_wrong_folders_are_refused(suite, tmp_path):
    with pytest.raises(InputError, match="no answers"):
        reid.grade(suite, tmp_path)
    with pytest.raises(InputError, match="not a suite"):
        reid.grade(tmp_path, tmp_path)
    with pytest.raises(InputError, match="in use"):
        reid.write_suite(suite, records=RECORDS)


def test_the_report_stands_alone_and_shows_names_as_text(suite, answers, tmp_path):
    solver = shutil.copytree(answers[-1], tmp_path / "<script>&|")
    printed = run("reid", "grade", suite, solver, answers[-2], "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert printed.splitlines()[-1].split(" | ")[-1].split(",")[0] in page
    assert r"| \<script\>\&\| |" in printed
    assert page.count("<polyline") == 2
    assert "&lt;script&gt;&amp;" in page
    assert not re.search(r"<script|src=|href=|url\(", page)
    REPORT.claim(tmp_path / "report.html", overwrite=False)  # so the command can be run again


def test_a_suite_from_the_users_files_repeats_exactly(table, tmp_path):
    cited = "".join(f"<author> A. Name{n}. </author> <title> On topic {n} </title>\n" for n in range(20))
    (tmp_path / "cited.csv").write_text(f"tagged\n{cited}", encoding="utf-8")
    works = "".join(f"{n},On topic {n},A. Name{n},{1990 + n}\n" for n in range(20))
    (tmp_path / "works.csv").write_text(f"id,title,authors,year\n{works}", encoding="utf-8")
    sources = {"table": table, "citations": tmp_path / "cited.csv", "catalogues": (tmp_path / "works.csv",) * 2}
    written = []
    for folder in (tmp_path / "one", tmp_path / "two"):
        reid.write_suite(folder, records=50, repeats=1, **sources)
        written.append({path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()})
    assert written[0] == written[1]
    assert all(b"On topic" in written[0][Path("tasks", task, "left.csv")] for task in ONE_OF_EACH[3:])


@pytest.mark.parametrize(("method", "widths"), [("split", [3, 3]), ("autoencoder", [5, 3])])
def test_disjoin_writes_the_same_records_with_other_variables(method, widths, table, tmp_path):
    run("reid", "disjoin", table, "--method", method, "--level", 2, "--out", tmp_path / "out")
    left, right, truth = (rows_of(tmp_path / "out" / f"{name}.csv") for name in ("left", "right", "truth"))
    assert [len(left[0]), len(right[0])] == widths
    ours, theirs = ({row[0]: list(map(float, row[1:])) for row in side[1:]} for side in (left, right))
    joined = sorted(sorted((ours[a] + theirs[b])[:4]) for a, b in truth[1:])
    assert joined == sorted(sorted(map(float, row)) for row in rows_of(table)[1:])


@pytest.mark.parametrize(
    "command",
    ["mask --method noise --level 1", "reid disjoin --method split --level 1", "reid validate", "reid suite --table"],
)
def test_the_user_chooses_among_sheets_with_the_same_columns(command, tmp_path):
    workbook = Workbook()
    for name, pay in (("2025", 1), ("2026", "unpaid")):
        sheet = workbook.create_sheet(name)
        for row in (["pay", "tax"], [pay, 2], [pay, 3]):
            sheet.append(row)
    workbook.save(tmp_path / "pay.xlsx")
    arguments = [*command.split(), tmp_path / "pay.xlsx", "--out", tmp_path / "out"]
    with pytest.raises(InputError, match="Several sheets have the columns: '2025', '2026'"):
        run(*arguments)
    with pytest.raises(InputError, match="text in 'pay'"):
        run(*arguments, "--sheet", "2026")


def test_the_validation_plots_and_tabulates(table, tmp_path):
    printed = run("reid", "validate", table, "--seeds", 1, "--out", tmp_path / "out")
    ours = [float(cell) for cell in re.findall(r"^\| \d+ \| [\d.]+ \| ([\d.]+)", printed, re.MULTILINE)]
    assert len(ours) == 8 + 4
    assert 100 >= ours[0] > ours[3] > ours[7] > 10
    assert min(ours[8:]) > 0.7
    assert "| untrained |" in printed
    assert (tmp_path / "out" / "validation.png").read_bytes().startswith(b"\x89PNG")


def test_the_public_bibliographies_are_read(shared):
    citations = read_citations(shared / "data" / "cora" / "cora_refs.csv")
    assert {"author", "title", "pages"} < {field for citation in citations for _, field in citation}
    catalogues = read_catalogues(*(shared / "data" / "dblp_acm" / name for name in ("DBLP2.csv", "ACM.csv")))
    assert [catalogue.shape for catalogue in catalogues] == [(2616, 4), (2294, 4)]
