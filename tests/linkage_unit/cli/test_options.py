"""Flags and variables come from the fields of `Settings`."""

import os

import pytest
import typer
from typer.testing import CliRunner

from linkage_unit.cli import app
from linkage_unit.cli.options import with_settings
from linkage_unit.settings import Settings
from tests import ROOT

FLAGS_OF_RELEASE_1 = """
--host --port --data-dir --database-url --tls-cert --tls-key --threads --scheduler --lease-seconds
--max-attempts --max-records --max-pairs --max-open-projects --requests-per-second --invitation-days --idle-days
--result-days --log-level
"""


def parsed(flags="", **variables):
    """The settings that a command gets, or None if it is refused."""
    received, command = [None], typer.Typer()
    command.command()(with_settings()(lambda settings: received.append(settings)))
    unset = {name: None for name in os.environ if name.startswith("PIVOTLINK_")}
    CliRunner().invoke(command, flags, env=unset | variables, catch_exceptions=False)
    return received[-1]


def test_every_setting_has_its_variable_and_is_documented():
    page = (ROOT / "docs" / "operations.md").read_text()
    options = typer.main.get_command(app).commands["serve"].params
    for option in options:
        assert option.envvar == f"PIVOTLINK_{option.name.upper()}"
        assert f"`{option.opts[0]}`" in page
    flags = {option.opts[0] for option in options}
    assert flags >= set(FLAGS_OF_RELEASE_1.split())
    assert not any("api-key" in flag for flag in flags)


def test_a_flag_wins_over_its_variable_and_that_over_the_default():
    assert parsed() == Settings()
    assert parsed("--port 1", PIVOTLINK_PORT="2", PIVOTLINK_IDLE_DAYS="0.5") == Settings(port=1, idle_days=0.5)


@pytest.mark.parametrize("flags", ["--port 65536", "--threads 0", "--log-level loud", "--tls-cert no-such.pem"])
def test_a_value_out_of_bounds_is_refused(flags):
    assert parsed(flags) is None
