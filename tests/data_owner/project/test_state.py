import json

import pytest

from data_owner.project.invitation import Agreement, Invitation
from data_owner.project.state import Saved, Sent, Stage
from protocol.messages import Outcome
from protocol.terms import Terms
from tests import ROOT

AGREEMENT = Agreement(terms=Terms(filter_bits=8, filters="external"), schema=None).model_dump_json()
COMMON = {"project_id": "0" * 32, "agreement": AGREEMENT}
STARTED = Saved(
    role="joiner",
    address={"url": "http://127.0.0.1"},
    token="t" * 32,
    invitation=Invitation(server="", join_token="j" * 32, secret="1" * 64, **COMMON),
    private_key="2" * 64,
    ref_key="3" * 64,
    **COMMON,
)
LEARNT = {
    Stage.INTRODUCED: {"introduced": True},
    Stage.AGREED: {"master": "4" * 64, "fingerprint": "f"},
    Stage.SENDING: {"sent": Sent(source_digest="5" * 64, content_digest="6" * 64, records=1, set_aside=0)},
    Stage.SEALED: {"sealed": True},
    Stage.DONE: {"outcome": Outcome(threshold=1, basis="terms")},
}


def test_each_stage_is_read_back_and_erases_its_secrets():
    saved, secrets = STARTED, []
    for stage, learnt in LEARNT.items():
        text = saved.entering(stage, **learnt).model_dump_json()
        saved = Saved.model_validate_json(text)
        assert saved.stage is stage
        secrets.append("".join(digit for digit in "1234" if digit * 64 in text))
    assert secrets == ["123", "34", "34", "", ""]


@pytest.mark.parametrize("stage", [Stage.AGREED, Stage.SENDING, Stage.SEALED, Stage.DONE])
def test_a_stage_cannot_be_entered_out_of_turn(stage):
    with pytest.raises(RuntimeError, match="cannot go from started"):
        STARTED.entering(stage, **LEARNT[stage])


def test_a_home_of_pairs_has_the_fields_of_release_1():
    stored = json.loads((ROOT / "tests/releases/1/stored_homes/invited/pivotlink.json").read_text())
    written = json.loads(STARTED.model_dump_json())
    assert (written["version"], set(written)) == (1, {*stored, "invitation_expires_at"})
    assert list(written["invitation"]) == list(stored["invitation"])
    assert list(json.loads(AGREEMENT)) == ["terms", "schema"]


@pytest.mark.parametrize(("standing", "kept"), [(False, "7"), (True, "347")])
def test_only_a_standing_study_keeps_its_keys_past_the_seal(standing, kept):
    terms = Terms(filter_bits=8, filters="external", result="keys", standing=standing)
    agreement = Agreement(terms=terms, schema=None).model_dump_json()
    invitation = STARTED.invitation.model_copy(update={"agreement": agreement, "party": "joiner"})
    saved = STARTED.model_copy(update={"version": 2, "agreement": agreement, "invitation": invitation})
    secrets = []
    for stage, learnt in {
        Stage.INTRODUCED: {"introduced": True},
        Stage.AGREED: {"master": "4" * 64, "export_key": "7" * 64, "encoder": "8" * 64},
        Stage.SEALED: {"sealed": True},
    }.items():
        text = saved.entering(stage, **learnt).model_dump_json()
        saved = Saved.model_validate_json(text)
        secrets.append("".join(digit for digit in "12347" if digit * 64 in text))
    assert secrets == ["123", "347", kept]
