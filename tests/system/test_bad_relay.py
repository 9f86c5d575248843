"""A linkage unit, or anything on the way to it, that does not play by the rules. It may stop a run, and no more."""

import json
import secrets
import shutil

import pytest

import data_owner
from data_owner import InputError, MismatchError, ProjectEndedError, RefusedError, UnreachableError
from data_owner.encoding.interface import SchemaEncoding
from data_owner.project.invitation import parse_invitation
from data_owner.project.keys import Exchange
from protocol.messages import Role
from tests.system.owners import Owner, Owners, read_rows, write_rows
from tests.system.relay import Reply

ESCAPES = "\x1b]0;title\x07\x1b[2J\r\nError: \u202e"


def posted(relay, message):
    """The key shares or confirmations that have passed, in order."""
    route = f"PUT /handshake/{message.replace('_', '-')}"
    return [json.loads(request.body) for request in relay.requests if request.route == route]


def assert_stops(owner, relay, cause):
    with pytest.raises(MismatchError, match=cause):
        owner.link_until_waiting()
    assert not relay.has_seen_records


def test_a_swapped_public_key_stops_both_owners(owners, relay):
    own = Exchange("0" * 32, Role.JOINER, secrets.token_bytes(32), secrets.token_bytes(32)).share()
    relay.edit_replies("GET /handshake", lambda reply: reply["key_share"].update(public_key=own.public_key))
    with pytest.raises(MismatchError, match="part of the secret"):
        owners.meet()
    for owner in owners:
        assert_stops(owner, relay, "part of the secret")


@pytest.mark.parametrize(
    ("message", "cause"), [("key_share", "part of the secret"), ("confirmation", "secret differs")]
)
def test_a_reflected_message_stops_the_run(owners, relay, message, cause):
    owners.meet()
    own = 0 if message == "key_share" else -1

    def reflect(reply):
        reply[message] = posted(relay, message)[own]

    relay.edit_replies("GET /handshake", reflect)
    assert_stops(owners.inviter, relay, cause)


@pytest.mark.parametrize(
    ("message", "cause"), [("key_share", "part of the secret"), ("confirmation", "secret differs")]
)
def test_a_message_replayed_from_another_project_stops_the_run(owners, relay, server, task, tmp_path, message, cause):
    Owners(tmp_path / "earlier", task, relay.url, server.api_key).meet()
    earlier_joiners = posted(relay, message)[-1]
    owners.meet()
    relay.edit_replies("GET /handshake", lambda reply: reply.update({message: earlier_joiners}))
    assert_stops(owners.inviter, relay, cause)


def test_an_invitation_with_another_secret_stops_both_owners(owners, relay):
    altered = parse_invitation(owners.invite()).model_copy(update={"secret": "0" * 64})
    with pytest.raises(MismatchError, match="part of the secret"):
        owners.join(altered.to_text())
    assert_stops(owners.inviter, relay, "part of the secret")


def test_an_invitation_with_another_schema_stops_both_owners(owners, relay):
    invitation = parse_invitation(owners.invite())
    agreement = json.loads(invitation.agreement)
    agreement["schema"]["fields"]["surname"]["missing"] = ["smith"]  # which the terms do not show
    owners.join(invitation.model_copy(update={"agreement": json.dumps(agreement)}).to_text())
    for owner in owners:
        assert_stops(owner, relay, "terms or schema differ")


def test_another_encoder_stops_both_owners(owners, relay, monkeypatch):
    def as_another_release():
        monkeypatch.setattr(SchemaEncoding, "digest", lambda *_: bytes(32))

    as_another_release()
    owners.meet()
    monkeypatch.undo()
    assert_stops(owners.inviter, relay, "encoder differs")
    assert_stops(owners.joiner, relay, "confirmed earlier")
    as_another_release()
    assert_stops(owners.joiner, relay, "encoder differs")


@pytest.mark.parametrize("change", [{"threshold": 0.3}, {"pairs": "all"}, {"filters": "external"}])
def test_other_terms_on_the_server_stop_both_owners(owners, relay, change):
    invitation = owners.invite(profile="filters" if "threshold" in change else None)
    relay.edit_replies("GET /", lambda status: status["terms"].update(change))
    cause = f"differ from the invitation's in: {next(iter(change))}"
    with pytest.raises(MismatchError, match=cause):
        owners.join(invitation)
    for owner in owners:
        assert_stops(owner, relay, cause)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda body: body[:8] + bytes(16) + body[24:], "never sent"),
        (lambda body: body + body[-32:], "one-to-one"),
        (lambda body: body[:7] + b"\x01", "do not follow on"),
        (lambda _: b'{"pairs": [{"ref": "=1+1"}]}', "do not follow on"),
    ],
)
def test_a_packed_result_that_cannot_be_right_is_not_written(owners, relay, edit, cause):
    owners.meet()
    owners.inviter.link_until_waiting()
    relay.hide_sums()
    relay.on("GET /pairs", lambda request: Reply(200, edit(relay.forward(request).body)))
    with pytest.raises(MismatchError, match=cause):
        owners.joiner.link()
    assert not owners.joiner.out.exists()


@pytest.mark.parametrize("change", [{"novelty": True}, {"method": "novelty"}, {"version": 2}])
def test_a_term_that_is_not_understood_stops_the_owner(owners, relay, change):
    owners.meet()
    relay.edit_replies("GET /", lambda status: status["terms"].update(change))
    assert_stops(owners.inviter, relay, "cannot be understood")


def test_an_invitation_with_such_a_term_is_refused_before_any_call(owners, relay):
    invitation = parse_invitation(owners.invite())
    agreement = json.loads(invitation.agreement)
    agreement["terms"]["novelty"] = True
    relay.requests.clear()
    with pytest.raises(InputError, match="too old"):
        owners.join(invitation.model_copy(update={"agreement": json.dumps(agreement)}).to_text())
    assert not relay.requests


def test_a_lost_upload_ends_the_wait(owners, relay):
    owners.meet()
    owners.inviter.link_until_waiting()
    relay.edit_replies("GET /", lambda status: status["upload"].update(sealed=False))
    with pytest.raises(ProjectEndedError, match="lost your sealed upload"):
        owners.inviter.link()


def test_the_servers_words_cannot_steer_a_terminal(owners, relay):
    owners.meet()
    relay.edit_replies("GET /", lambda status: status.update(state="failed", failure=f"Too many pairs.{ESCAPES}"))
    with pytest.raises(ProjectEndedError, match="Too many pairs") as failure:
        owners.inviter.link()
    assert str(failure.value).isprintable()
    assert owners.inviter.status().failure.isprintable()

    relay.behaviour = lambda _: Reply.of({"title": "", "status": 400, "code": "invalid", "detail": ESCAPES}, 400)
    with pytest.raises(RefusedError) as refusal:
        owners.inviter.status()
    assert str(refusal.value).isprintable()


def test_a_waiting_owner_is_told_once_why_the_job_is_held_up(owners, relay):
    owners.meet()
    relay.edit_replies("GET /", lambda status: status.update(failure="The disk is full."))
    owners.link()
    assert owners.inviter.notes.count("The disk is full.") == 1


@pytest.mark.parametrize("terms", [{}, {"result": "keys"}, {"standing": True}])
def test_a_gateway_s_page_does_not_pass_for_a_seal(owners, relay, terms):
    owners.meet(**terms)
    owners.inviter.link_until_waiting()
    relay.on("POST /submissions/1/seal" if terms else "POST /seal", lambda _: Reply(200, b"<html>Sign in</html>"))
    owners.joiner.status()
    owners.inviter.status()
    with pytest.raises(UnreachableError, match="not one that this release understands"):
        owners.joiner.link()
    relay.behave()
    owners.link()
    assert [owner.status().records_sent for owner in owners] == [60, 60]


@pytest.mark.parametrize("terms", [{}, {"result": "keys"}])
@pytest.mark.parametrize("moment", ["before", "while encoding", "after a part"])
def test_a_home_whose_copy_has_sealed_another_file_says_so_and_erases_its_keys(owners, relay, terms, moment):
    owners.meet(**terms)
    owner = owners.inviter
    for each in (*owners, *owners):
        each.status()
    copy = Owner(owner.folder / "copy", owner.file)
    shutil.copytree(owner.home, copy.home)
    write_rows(copy.file, read_rows(copy.file)[:20])

    def seal_the_copy(*_):
        if not copy.notes:
            copy.link_until_waiting()

    if moment == "after a part":
        relay.on("POST /submissions/1/seal" if terms else "POST /seal", lambda _: Reply(200))
        with pytest.raises(UnreachableError):
            owner.link()
        relay.behave()
    if moment != "while encoding":
        seal_the_copy()
    with pytest.raises(InputError, match=r"sealed from another copy|all that the terms allow"):
        owner.link(on_progress=seal_the_copy)
    with pytest.raises(InputError, match="sealed from another copy"):
        owner.link()
    assert (owner.saved.get("master"), owner.saved.get("ref_key"), list(owner.home.glob("*.parquet"))) == (
        None,
        None,
        [],
    )
    assert owner.file.name not in data_owner.receipt(home=owner.home)
