"""Errors are data, and only the command line says what to type."""

import ast
import importlib
import pickle
import pkgutil
import re

import pytest
import typer
from typer.testing import CliRunner

import linkage_unit
from linkage_unit.cli import app, main
from linkage_unit.cli.advice import ADVICE
from protocol.errors import PivotlinkError
from tests import ROOT

PACKAGE = ROOT / "linkage_unit"
BELOW_THE_CLI = [path for path in PACKAGE.rglob("*.py") if PACKAGE / "cli" not in path.parents]


def nodes(kind):
    return [node for path in BELOW_THE_CLI for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, kind)]


def test_every_piece_of_advice_belongs_to_a_code_that_is_raised():
    raised = [word for node in nodes(ast.Raise) for word in ast.walk(node) if isinstance(word, ast.keyword)]
    assert ADVICE.keys() <= {ast.literal_eval(word.value) for word in raised if word.arg == "code"}


def test_nothing_below_the_command_line_names_a_flag_a_variable_or_a_command():
    texts = [node.value for node in nodes(ast.Constant) if isinstance(node.value, str)]
    assert [text for text in texts if re.search(r"(?<!\S)--[a-z]|PIVOTLINK_|linkage-unit |pip install", text)] == []


def test_every_error_of_the_unit_survives_pickling():
    names = [found.name for found in pkgutil.walk_packages(linkage_unit.__path__, "linkage_unit.")]
    modules = [importlib.import_module(name) for name in names if ".migrations." not in name]  # Alembic runs those
    things = {thing for module in modules for thing in vars(module).values() if isinstance(thing, type)}
    kinds = [kind for kind in things if issubclass(kind, Exception) and kind.__module__.startswith("linkage_unit.")]
    assert {"DamagedError", "LeaseLostError", "TooManyPairsError"} <= {kind.__name__ for kind in kinds}
    for kind in kinds:
        error = kind(1000)
        if isinstance(error, PivotlinkError):
            error.code, error.facts, error.advice = "some-code", {"path": ROOT}, "Do this."
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (kind, str(error), vars(error))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (
            "projects --data-dir none",
            "none is not the data folder of a linkage unit. Name the right one with --data-dir.",
        ),
        ("keys revoke nobody", "No key has that name. `linkage-unit keys list` shows the names."),
        (
            "keys revoke preset",
            "The preset key is not stored. Change or unset PIVOTLINK_API_KEY, and restart the server.",
        ),
        ("keys add registry", "The name registry is taken, and stays so for the audit trail. Choose another."),
    ],
)
def test_the_operator_reads_the_cause_and_then_the_advice(tmp_path, monkeypatch, arguments, said):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.umask", lambda _: 0)  # it would outlast the test
    monkeypatch.setattr("sys.excepthook", None)  # so would typer's
    monkeypatch.setattr("sys.argv", ["linkage-unit", *arguments.split()])
    for option in typer.main.get_command(app).commands["projects"].params:
        monkeypatch.delenv(option.envvar or "-", raising=False)
    assert CliRunner().invoke(app, "keys add registry").exit_code == 0
    with pytest.raises(SystemExit) as caught:
        main()
    assert caught.value.code == f"Error: {said}"
