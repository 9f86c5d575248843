import sys

import pytest
from typer.testing import CliRunner

from data_owner.reading import load_schema
from linkage_bench.cli import app
from linkage_bench.quality.assessment import assess
from linkage_bench.quality.harder import HARDER
from linkage_bench.scores import Score, score_pairs
from protocol.errors import InputError
from protocol.schema import Profile
from tests import ROOT


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_scores():
    assert score_pairs({("a", "x"), ("b", "z")}, {("a", "x"), ("b", "y"), ("c", "z")}) == Score(1 / 2, 1 / 3, 2 / 5)
    assert score_pairs(set(), set()) == Score(1, 1, 1)
    assert score_pairs(set(), {("a", "x")}) == Score(1, 0, 0)


def test_a_small_task_is_scored_as_worked_out_on_paper(tmp_path):
    """Ada is on the left twice, Bo's partner is unrecognisable, and the two Cys are namesakes with a typing error."""
    (tmp_path / "schema.toml").write_text('[fields]\ngiven = "name"\nsurname = "name"\n')
    (tmp_path / "left.csv").write_text("id,given,surname\n1,Ada,Okafor\n2,Ada,Okafor\n3,Bo,Li\n4,Cy,Westergaard\n")
    (tmp_path / "right.csv").write_text("id,given,surname\n01,Ada,Okafor\n02,Max,Turner\n03,Cy,Westergard\n")
    (tmp_path / "truth.csv").write_text("left_id,right_id\n1,01\n2,01\n3,02\n")
    result = assess(tmp_path, key_number=0, profile=Profile.FILTERS)
    assert (result.links, result.true_pairs, result.score) == (2, 2, Score(0.5, 0.5, 0.5))
    assert (result.best_threshold, result.best_f1) == (1, 2 / 3)


@pytest.mark.parametrize("profile", ["filters", "match-keys"])
def test_generated_people_are_scored_from_the_command_line(tmp_path, profile):
    run("people", tmp_path, "--left", 300, "--right", 200, "--overlap", 0.5, "--error", "ocr", "--profile", profile)
    assert load_schema(tmp_path / "schema.toml").encoding.profile == profile
    header, _, row = ([cell.strip() for cell in line.split("|")] for line in run("score", tmp_path).splitlines())
    cells = dict(zip(header, row, strict=True))
    assert int(cells["links"]) == pytest.approx(100, abs=2)
    assert float(cells["its F1"]) >= float(cells["F1"]) > 0.98
    assert float(cells["sum of 1 − probability"]) == pytest.approx(float(cells["false links"]), abs=2)
    with pytest.raises(InputError, match="not empty"):
        run("people", tmp_path)


def test_a_broken_task_is_refused_with_its_cause(tmp_path):
    with pytest.raises(InputError, match=r"lacks left\.csv"):
        assess(tmp_path, key_number=0)
    run("people", tmp_path, "--left", 5, "--right", 5)
    (tmp_path / "truth.csv").write_text("a,b\n")
    with pytest.raises(InputError, match="left_id and right_id"):
        assess(tmp_path, key_number=0)


def test_encode_speed_names_a_python_without_clkhash(tmp_path):
    run("people", tmp_path, "--left", 5, "--right", 5)
    command = ["encode-speed", tmp_path / "left.csv", "--schema", tmp_path / "schema.toml"]
    assert "records a second" in run(*command)
    with pytest.raises(InputError, match="clkhash failed"):
        run(*command, "--clkhash-python", sys.executable)


def test_the_docs_show_every_harder_task():
    page = (ROOT / "docs/measurements/quality.md").read_text(encoding="utf-8")
    assert [name for name in HARDER if f"| {name} |" not in page] == []


@pytest.mark.parametrize("profile", [None, Profile.FILTERS])
@pytest.mark.parametrize(("task", "least_f1"), [("febrl4", 0.995), ("essnet", 0.991)])
def test_public_tasks_link_well_with_default_settings(shared, task, least_f1, profile):
    result = assess(shared / "data/tasks" / task, key_number=0, profile=profile)
    assert result.score.f1 >= max(least_f1, result.best_f1 - 0.005)
    assert 1 - result.outcome.false_link_share == pytest.approx(result.score.precision, abs=0.02)
    assert result.expected_false_links == pytest.approx(result.false_links, rel=0.4, abs=5)
