import base64
import hashlib
import json
import tracemalloc
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_owner.project.invitation import MAX_INVITATION_BYTES, Agreement, is_complete, parse_invitation
from protocol.errors import InputError
from tests import ROOT

STORED = json.loads((ROOT / "docs/vectors/invitation.json").read_text())
TEXT, CONTENT = STORED["text"], STORED["content"]
INVITATION = parse_invitation(TEXT)

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


def with_checksum(payload):
    body = "pivotlink1." + base64.b32encode(payload).decode().lower().rstrip("=")
    return f"{body}.{hashlib.sha256(body.encode()).hexdigest()[:16]}"


def holding(content):
    return with_checksum(zlib.compress(json.dumps(content).encode()))


def outcome(text):
    """The invitation, or None after a refusal that is safe to show."""
    try:
        return parse_invitation(text)
    except InputError as error:
        message = str(error)
    assert message.isprintable()
    assert CONTENT["secret"] not in message
    return None


def test_the_stored_invitation_opens():
    assert INVITATION.model_dump(exclude_none=True) == CONTENT
    agreement = Agreement.model_validate_json(INVITATION.agreement)
    assert (agreement.terms.threshold, list(agreement.record_schema.fields)) == (0.8, ["surname", "birth_date"])
    assert parse_invitation(INVITATION.to_text()) == INVITATION


def test_its_secrets_are_not_in_its_repr():
    assert CONTENT["secret"] not in repr(INVITATION)
    assert CONTENT["join_token"] not in repr(INVITATION)


@given(
    width=st.integers(1, 200),
    line_break=st.sampled_from(["\n", "\r\n", "\r", "\r\n> ", "\n>> ", "=\r\n", " ", "\u00a0", "\u200b", "\u00ad"]),
    before=st.sampled_from(["", "\ufeff", "  \n", '"', "Here is the pivotlink invitation.\n\n"]),
    after=st.sampled_from(["", "\r\n", '"', "\n\nbest, Ada", f"\n\nYou wrote:\n{TEXT}"]),
)
def test_it_survives_mail(width, line_break, before, after):
    mailed = before + line_break.join(TEXT[at : at + width] for at in range(0, len(TEXT), width)) + after
    assert is_complete(mailed)
    assert parse_invitation(mailed) == INVITATION


@given(st.integers(0, len(TEXT) - 1), st.integers(0, 80), st.text(max_size=3))
def test_damage_never_yields_another_invitation(at, lost, added):
    assert outcome(TEXT[:at] + added + TEXT[at + lost :]) in (None, INVITATION)


@given(st.text() | st.binary().map(with_checksum) | st.binary().map(zlib.compress).map(with_checksum))
def test_junk_is_refused(text):
    assert outcome(text) is None


@given(st.sampled_from([*CONTENT, "\x1b[2J"]), json_values)
def test_any_value_in_any_place_is_taken_as_it_is_or_refused(place, value):
    invitation = outcome(holding(CONTENT | {place: value}))
    assert invitation is None or getattr(invitation, place) == value


@given(st.sampled_from(["terms", "schema"]), st.sampled_from(["fields", "filter_bits", "measure", "\a"]), json_values)
def test_any_value_in_the_agreement_is_taken_as_it_is_or_refused(part, place, value):
    agreement = json.loads(CONTENT["agreement"])
    agreement[part][place] = value
    invitation = outcome(holding(CONTENT | {"agreement": json.dumps(agreement)}))
    assert invitation is None or invitation.agreement == json.dumps(agreement)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "No invitation"),
        (TEXT[:-20], "cut short"),
        (TEXT[:50] + TEXT[51:], "checksum"),
        (TEXT.replace("pivotlink1", "pivotlink3"), "later release"),
        (TEXT + "\n" + holding(CONTENT | {"project_id": "f" * 32}), "more than one"),
        (holding(CONTENT | {"agreement": '{"terms": {"filter_bits": 1024}, "schema": null}'}), "does not know"),
        ("x" * (MAX_INVITATION_BYTES + 1), "too long"),
    ],
    ids=lambda value: value[:16],
)
def test_a_refusal_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_invitation(text)


def test_decompression_is_bounded():
    bomb = with_checksum(zlib.compress(b" " * (50 * MAX_INVITATION_BYTES)))
    tracemalloc.start()
    try:
        assert outcome(bomb) is None
        assert tracemalloc.get_traced_memory()[1] < 10 * MAX_INVITATION_BYTES
    finally:
        tracemalloc.stop()
