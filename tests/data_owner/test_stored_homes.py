"""Homes as release 0.1 wrote them. Every later release must carry on from each; never regenerate them."""

import json
import shutil
from pathlib import Path

import pytest

import data_owner
from tests import ROOT
from tests.system.relay import Relay, Reply

HOMES = Path(__file__).parent / "stored_homes"
AGREED = json.loads((ROOT / "docs/vectors/key-agreement.json").read_text())
REPLIES = json.loads((HOMES / "replies.json").read_text())


@pytest.fixture
def unit():
    """Stands in for the linkage unit that these homes knew."""
    with Relay() as relay:
        relay.behaviour = lambda request: Reply.of(REPLIES[request.route])
        yield relay


def restore(name, folder, unit):
    home = shutil.copytree(HOMES / name, folder / "home")
    saved = home / "pivotlink.json"
    saved.write_text(saved.read_text().replace("http://127.0.0.1:8400", unit.url))
    return home


def test_a_home_that_has_invited_agrees_on_the_key(tmp_path, unit):
    assert data_owner.status(home=restore("invited", tmp_path, unit)).fingerprint == AGREED["fingerprint"]


@pytest.mark.parametrize("name", ["sealed", "done"])
def test_a_home_that_has_uploaded_gives_its_result(tmp_path, unit, name):
    result = data_owner.link(HOMES / "records.csv", out=tmp_path / "matches.csv", home=restore(name, tmp_path, unit))
    assert (tmp_path / "matches.csv").read_bytes() == (HOMES / "matches.csv").read_bytes()
    assert (result.pairs, result.records_sent, result.fingerprint) == (2, 3, AGREED["fingerprint"])
    assert bool(unit.requests) == (name == "sealed")
