import pytest

from data_owner.home.state import Saved, Sent, Stage
from data_owner.keys.invitation import Agreement, Invitation
from protocol.messages import Outcome
from protocol.terms import Terms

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
