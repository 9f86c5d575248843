"""No command replaces a file that is not its own earlier output."""

import numpy as np
import pytest
from typer.testing import CliRunner

from linkage_bench.cli import app

SEARCH = "search left.npy left.npy --threshold 0.9 --threads 1 --out"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("left.npy", np.full((3, 8), 7, np.uint8))


def run(command):
    return CliRunner().invoke(app, command.split())


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"{SEARCH} work.npy", "work.npy"),
        ("privacy --out work.png", "work.png"),
        ("paper --out .", "tables.md"),
        ("paper --out .", "figure-7.png"),
        ("reid grade suite answers --report work.html", "work.html"),
    ],
)
def test_another_file_is_left_as_it_is(command, name, tmp_path):
    (tmp_path / name).write_text("a year's work")
    assert run(command).exception.code == "out-exists"
    assert (tmp_path / name).read_text() == "a year's work"


@pytest.mark.parametrize("command", ["people", "exports", "workload"])
def test_a_folder_must_be_empty(command):
    assert "not empty" in str(run(f"{command} .").exception)


def test_a_search_replaces_its_own_pairs_and_other_filters_only_if_told_to_but_never_its_input():
    np.save("other.npy", np.ones((3, 2), np.uint8))
    assert run(f"{SEARCH} other.npy").exception.code == "out-exists"
    assert run(f"{SEARCH} other.npy --overwrite").exit_code == run(f"{SEARCH} other.npy").exit_code == 0
    assert np.load("other.npy").shape == (9, 2)
    assert "would overwrite an input" in str(run(f"{SEARCH} left.npy --overwrite").exception)
