import json

import pytest

from data_owner.project.invitation import Agreement, Invitation
from data_owner.project.state import Saved, Stage
from protocol.terms import Terms
from tests import ROOT

AGREEMENT = Agreement(terms=Terms(filter_bits=8, filters="external"), schema=None).model_dump_json()
COMMON = {"project_id": "0" * 32, "agreement": AGREEMENT}
STARTED = Saved(
    role="joiner",
    party="joiner",
    address={"url": "http://127.0.0.1"},
    token="t" * 32,
    invitation=Invitation(server="", join_token="j" * 32, secret="1" * 64, **COMMON),
    private_key="2" * 64,
    ref_key="3" * 64,
    **COMMON,
)
LEARNT = {
    Stage.INTRODUCED: {"introduced": True},
    Stage.AGREED: {"master": "4" * 64, "export_key": "7" * 64, "encoder": "8" * 64},
    Stage.SEALED: {"sealed": True},
}


@pytest.mark.parametrize(
    ("terms", "kept"), [({}, "7"), ({"result": "keys"}, "7"), ({"result": "keys", "standing": True}, "347")]
)
def test_each_stage_is_read_back_and_erases_its_secrets(terms, kept):
    agreement = Agreement(terms=Terms(filter_bits=8, filters="external", **terms), schema=None).model_dump_json()
    saved, secrets = STARTED.model_copy(update={"agreement": agreement}), []
    for stage, learnt in LEARNT.items():
        text = saved.entering(stage, **learnt).model_dump_json()
        saved = Saved.model_validate_json(text)
        assert saved.stage is stage
        secrets.append("".join(digit for digit in "12347" if digit * 64 in text))
    assert secrets == ["123", "347", kept]


@pytest.mark.parametrize("stage", [Stage.AGREED, Stage.SEALED])
def test_a_stage_cannot_be_entered_out_of_turn(stage):
    with pytest.raises(RuntimeError, match="cannot go from started"):
        STARTED.entering(stage, **LEARNT[stage])


@pytest.mark.parametrize(("name", "stage"), [("invited", "introduced"), ("sealed", "sealed"), ("done", "sealed")])
def test_a_home_of_version_1_is_converted_as_it_is_read(name, stage):
    stored = json.loads((ROOT / "tests/releases/1/stored_homes" / name / "pivotlink.json").read_text())
    saved = Saved.model_validate_json(json.dumps(stored))
    assert (saved.version, saved.stage, saved.ledger.run) == (3, stage, name == "done")
    assert [seat.private_key for seat in saved.seats.values()] == list(filter(None, [stored["private_key"]]))
    assert [record.people_sent for record in saved.submissions] == (
        [stored["sent"]["records"]] if stored["sent"] else []
    )
    assert Saved.model_validate_json(saved.model_dump_json()) == saved
