"""Named owners agree on a study's key, through a real linkage unit that may be hostile, and at any interruption."""

import base64
import json
import shutil
import stat
from contextlib import suppress

import pytest

import data_owner
from data_owner import InputError, MismatchError, ProjectEndedError
from data_owner.encoding.interface import SchemaEncoding
from data_owner.messages.errors import Reporter
from data_owner.project import passphrase
from data_owner.project.handshake import key_so_far, wait_until_open
from data_owner.project.home import Home
from data_owner.project.invitation import parse_invitation
from data_owner.project.session import open_session
from data_owner.project.transport import Transport
from tests.data_owner.checks.crowds import run
from tests.system.owners import Owner, kill_at
from tests.system.relay import Reply

INVITER, *PARTNERS = NAMES = ["Registry", "St Mary's", "Hôpital Nord"]
FIRST, SECOND = PARTNERS
PURPOSE = "Survival after surgery"


class Study:
    def __init__(self, folder, task, url, api_key):
        self.owners = {name: Owner(folder / name, task / "left.csv") for name in NAMES}
        self.folder = folder / "invitations"
        self.url, self.api_key, self.schema = url, api_key, task / "schema.toml"

    def invite(self, **options):
        given = {"schema": self.schema, "name": INVITER, "partners": PARTNERS, "purpose": PURPOSE} | options
        return data_owner.invite(self.url, home=self.owners[INVITER].home, api_key=self.api_key, **given)

    def start_invite(self, *flags):
        named = ["--name", INVITER, "--partner", FIRST, "--partner", SECOND, "--purpose", PURPOSE, *flags]
        where = ["--server", self.url, "--schema", self.schema, "--invitations", self.folder]
        return self.owners[INVITER].start("invite", *where, *named, api_key=self.api_key)

    def join(self, invitations):
        return [data_owner.join(text, home=self.owners[name].home) for name, text in invitations.items()]

    def key(self, name):
        with open_session(Home(self.owners[name].home), Reporter()) as session, session.locked():
            key = key_so_far(session)
            if session.status().state in ("invited", "agreeing") or (session.schema and not session.saved.encoder):
                return None
            wait_until_open(session)
            return key

    def agreed_key(self):
        (key,) = {self.key(name) for name in NAMES}
        assert len(key) == 32
        return key


@pytest.fixture
def study(tmp_path, task, server, relay):
    return Study(tmp_path, task, relay.url, server.api_key)


def wrapped_keys(relay):
    return [route for route in relay.routes if route.endswith("wrapped-key")]


def test_three_owners_agree_on_one_key_that_the_unit_never_sees(study, relay):
    inviter, first, second = study.owners.values()
    invitations = study.invite(standing=True, invitations=study.folder, on_note=inviter.notes.append)
    assert inviter.was_told("has no passphrase")
    assert study.invite(standing=True) == invitations
    for name, text in invitations.items():
        assert (study.folder / f"{name}.txt").read_text() == f"{text}\n"
        assert stat.S_IMODE((study.folder / f"{name}.txt").stat().st_mode) == 0o600
    spent = [parse_invitation(text).secret for text in invitations.values()]
    spent += [seat["private_key"] for seat in inviter.saved["seats"].values()]

    (joined,) = study.join({FIRST: invitations[FIRST]})
    assert (joined.name, joined.parties, joined.purpose) == (FIRST, tuple(NAMES), PURPOSE)
    assert (joined.terms.result, joined.fingerprint, joined.waiting_for) == ("keys", None, (SECOND,))
    assert inviter.status().fingerprint == first.status().fingerprint
    assert study.key(FIRST) is None
    assert study.invite(standing=True) == {SECOND: invitations[SECOND]}
    with pytest.raises(InputError, match="already the home"):
        data_owner.join(invitations[SECOND], home=first.home)

    study.join({SECOND: invitations[SECOND]})
    spent.append(second.saved["private_key"])
    assert second.status().waiting_for == (INVITER,)
    key = study.agreed_key()
    with pytest.raises(InputError, match="already the home"):
        study.invite(standing=True)
    assert len({(owner.saved["fingerprint"], owner.saved["export_key"]) for owner in study.owners.values()}) == 1
    assert not [secret for secret in spent for owner in study.owners.values() if secret in json.dumps(owner.saved)]
    seen = b"".join(request.body + repr((request.path, request.headers)).encode() for request in relay.requests)
    for secret in map(bytes.fromhex, (key.hex(), first.saved["export_key"], *spent)):
        assert not [form for form in (secret, secret.hex().encode(), base64.b64encode(secret)) if form in seen]
    assert PURPOSE.encode() not in seen

    first.delete()
    assert first.was_told("You have left the study")
    calls = len(relay.requests)
    data_owner.delete(home=second.home, local=True)
    assert len(relay.requests) == calls
    assert [path.name for owner in (first, second) for path in owner.home.iterdir()] == ["pivotlink-receipt.txt"] * 2
    assert (inviter.status().departed, inviter.status().waiting_for) == ((FIRST,), (INVITER, SECOND))


def test_the_commands_show_the_study_and_survive_kill_9(study, relay, monkeypatch):
    inviter, first, second = study.owners.values()
    kill_at(relay, "PUT /handshake/2/key-share", lambda: study.start_invite("--standing"), delivered=True)
    invitations = study.invite(standing=True, invitations=study.folder)
    study.join({SECOND: invitations[SECOND]})
    kill_at(relay, "PUT /handshake/2/wrapped-key", lambda: inviter.start("status"), delivered=True)

    monkeypatch.setenv("PIVOTLINK_PASSPHRASE", "four or five random words")
    command = ["join", "--invitation", study.folder / f"{FIRST}.txt"]
    kill_at(relay, "POST /join", lambda: first.start(*command), delivered=True)
    shown = run(*command, "--home", first.home).stderr
    for words in ("Registry, St Mary's (you), Hôpital Nord", PURPOSE, "1,826 days", "84 times", "waiting for Registry"):
        assert words in shown
    assert "no passphrase" not in shown
    assert set(first.saved) == {"version", "salt", "state", "checksum"}

    derivations, scrypt = [], passphrase.Scrypt
    monkeypatch.setattr(passphrase, "Scrypt", lambda *given, **cost: derivations.append(cost) or scrypt(*given, **cost))
    fingerprint = inviter.status().fingerprint
    opened = data_owner.status(home=first.home, passphrase="four or five random words")
    assert (opened.fingerprint, second.status().fingerprint, len(derivations)) == (fingerprint, fingerprint, 1)


def test_an_interruption_before_and_after_every_call_gives_the_same_key(study, monkeypatch):
    call, tried = Transport.call, []

    def interrupted(transport, request):
        tried.append(which := (request.method, request.path, request.headers.get("Authorization")))
        if tried.count(which) == 1:
            raise KeyboardInterrupt
        reply = call(transport, request)
        if tried.count(which) == 2:
            raise KeyboardInterrupt
        return reply

    def persist(step):
        while True:
            with suppress(KeyboardInterrupt):
                return step()

    monkeypatch.setattr(Transport, "call", interrupted)
    invitations = persist(study.invite)
    persist(lambda: study.join(invitations))
    homes = [owner.home for owner in study.owners.values()]
    backups = [shutil.copytree(home, home.with_name("backup")) for home in homes]
    key = persist(study.agreed_key)
    for backup, home in zip(backups, homes, strict=True):
        shutil.copytree(backup, home, dirs_exist_ok=True)
    assert study.agreed_key() == key


def test_swapped_mail_stops_the_agreement(study, relay):
    def swap(request):
        if request.route.startswith("GET /handshake/"):
            request.path = request.path[:-1] + {"1": "2", "2": "1", "0": "0"}[request.path[-1]]
        return relay.forward(request)

    study.join(study.invite())
    relay.behaviour = swap
    with pytest.raises(MismatchError, match=f"with {FIRST} failed.*part of the secret"):
        study.key(INVITER)
    assert not wrapped_keys(relay)

    relay.behave()
    study.key(INVITER)
    others = json.loads(next(r.body for r in relay.requests if r.route == "PUT /handshake/2/wrapped-key"))
    relay.edit_replies("GET /handshake/0", lambda mail: mail.update(wrapped_key=others))
    with pytest.raises(MismatchError, match="not wrapped for you"):
        study.key(FIRST)
    assert study.owners[FIRST].saved["master"] is None


def test_the_unit_cannot_add_a_party_or_move_one_to_another_seat(study, relay):
    relay.on("POST /v2/projects", lambda request: add_a_seat(relay, request))
    with pytest.raises(MismatchError, match="other parties than those you named"):
        study.invite()
    relay.behave()
    study.join(study.invite())
    for edit, cause in (
        (lambda status: status["terms"]["parties"].append("Intruder"), "differ from the invitation's in: parties"),
        (lambda status: status["waiting_for"].append("Intruder"), "not in the agreement"),
        (lambda status: status.update(party=SECOND), "another party's seat"),
    ):
        relay.edit_replies("GET /", edit)
        for name in (INVITER, FIRST):
            with pytest.raises(MismatchError, match=cause):
                study.key(name)
    assert not wrapped_keys(relay)


def add_a_seat(relay, request):
    terms = json.loads(request.body)
    request.body = json.dumps(terms | {"parties": [*terms["parties"], "Intruder"]}).encode()
    return relay.forward(request)


def test_a_party_that_is_shown_another_list_gets_no_key(study, relay):
    """The list is changed in the invitation and in every status, so that only the tags can tell."""
    invitation = parse_invitation(study.invite()[FIRST])
    altered = invitation.model_copy(update={"agreement": invitation.agreement.replace(SECOND, "Intruder")})

    def rename(request):
        reply = relay.forward(request)
        return Reply(reply.status, reply.body.replace(SECOND.encode(), b"Intruder"))

    relay.behaviour = rename
    with pytest.raises(MismatchError, match=f"with {INVITER} failed.*part of the secret"):
        study.join({FIRST: altered.to_text()})
    relay.behave()
    with pytest.raises(MismatchError, match=f"with {FIRST} failed.*part of the secret"):
        study.key(INVITER)
    assert not wrapped_keys(relay)


def test_another_encoder_is_found_at_the_agreement_and_years_later(study, relay, monkeypatch):
    invitations = study.invite()
    study.join({FIRST: invitations[FIRST]})
    with monkeypatch.context() as patch:
        patch.setattr(SchemaEncoding, "digest", lambda *_: bytes(32))
        study.join({SECOND: invitations[SECOND]})
    with pytest.raises(MismatchError, match=f"with {SECOND} failed.*encoder differs"):
        study.key(INVITER)
    assert wrapped_keys(relay) == ["PUT /handshake/1/wrapped-key"]

    study.owners[SECOND].delete()
    assert study.key(INVITER) == study.key(FIRST) is not None
    monkeypatch.setattr(SchemaEncoding, "digest", lambda *_: bytes(32))
    with pytest.raises(MismatchError, match="differs from the one that the parties confirmed"):
        study.key(FIRST)


def test_external_filters_need_no_handshake_and_a_study_ends_without_its_partners(study, relay):
    study.join(study.invite(schema=None, external_bits=64))
    assert [study.key(name) for name in NAMES] == [b""] * 3
    assert not [route for route in relay.routes if "handshake" in route]
    for name in PARTNERS:
        study.owners[name].delete()
    with pytest.raises(ProjectEndedError, match="too few"):
        study.key(INVITER)


def test_two_named_owners_of_pairs_stay_on_the_first_routes(study, relay):
    (joined,) = study.join(study.invite(partners=[FIRST], name=None))
    assert (joined.parties, joined.name, joined.terms.result) == (("inviter", FIRST), FIRST, "pairs")
    assert joined.fingerprint == study.owners[INVITER].status().fingerprint
    assert not [request for request in relay.requests if "/v2/" in request.path]


def test_bad_names_and_terms_are_named(study, relay):
    study.folder.mkdir()
    (study.folder / f"{FIRST}.txt").write_text("notes of a meeting")
    for options, cause in (
        ({"partners": [FIRST, FIRST.upper()]}, "could be mistaken for"),
        ({"partners": ["../elsewhere"]}, "^The name '../elsewhere' should have only letters"),
        (
            {"partners": [f"site {number}" for number in range(20)]},
            r"^The list of owners should have at most 20 entries\.$",
        ),
        ({"standing": True, "keep_days": 0}, r"^The number of days to keep the study should be at least 1\.$"),
        ({"result": "pairs"}, "need the result keys"),
        ({"keep_days": 30}, "Only a standing project keeps encodings"),
        ({"invitations": study.folder}, "is not an invitation"),
    ):
        with pytest.raises(InputError, match=cause):
            study.invite(**options)
    assert not relay.requests
    assert not Home(study.owners[INVITER].home).in_use
