"""The owner's answers at the start of a project hold through any failure: a passphrase, Accept and Decline."""

from types import SimpleNamespace

import pytest

import data_owner
from data_owner.project.home import Home
from tests.system.owners import finish
from tests.system.page.test_interruptions import SCHEMA
from tests.system.page.test_two_owners import check_own_file
from tests.system.relay import Reply

WORDS = "correct horse battery"
ASKED_AGAIN = "Type the project's passphrase in both boxes"


@pytest.fixture
def invite(server, relay, tmp_path):
    """Returns an invitation that leads through the relay, and the inviter's home."""

    def call(name, **terms):
        home = tmp_path / f"inviter-{name}"
        text = data_owner.invite(relay.url, home=home, api_key=server.api_key, schema=SCHEMA, **terms)
        return text["Hospital"] if isinstance(text, dict) else text, home

    return call


def homes(tab):
    return {folder.name: Home(folder).is_protected for folder in tab.ui.folder.glob("Pivotlink/*/")}


def refuse(_):
    return Reply(403)  # which is not tried again


def test_no_error_reload_or_screen_between_makes_a_start_unencrypted(owner, server):
    tab = owner("registry")
    form = {"Project name": "A", "Your organisation": "Registry", "Partners": "Hospital", "Address": server.url}
    form |= {"Access code": server.api_key}
    check_own_file(tab)
    tab.start_project(SimpleNamespace(url=server.url, api_key="wrong"), "A", "Hospital", passphrase=WORDS)
    tab.sees("The project was not started")
    assert WORDS not in tab.page.content()
    tab.page.go_back()
    tab.page.reload()
    tab.press("Back to the fields")
    tab.press("Continue")
    tab.fill(form)
    (file := tab.ui.folder / "registry.csv").write_bytes(file.read_bytes() + b"\n")
    tab.press("Start the project")  # which leads back to the check of the file
    tab.press("Check again")
    tab.start_project(server, "A", "Hospital")
    tab.sees("Save the invitation")
    assert homes(tab) == {"A": True}
    assert data_owner.status(home=tab.ui.home("A"), passphrase=WORDS).has_passphrase

    tab.open()
    check_own_file(tab)
    tab.press("Continue")
    tab.fill(form | {"Project name": "B"})
    for typed, answer in ((("x",), "too easy to guess"), ((WORDS, "another"), "passphrases differ")):
        tab.type_passphrase(*typed)
        tab.press("Start the project")
        tab.sees(answer)
        tab.press("Start the project")
        tab.sees(ASKED_AGAIN)
    tab.tick("Do without a passphrase")
    tab.press("Start the project")
    assert homes(tab) == {"A": True, "B": False}
    files = [tab.ui.log, *(path for path in tab.ui.folder.rglob("*") if path.is_file())]
    assert not [path for path in files if WORDS.encode() in path.read_bytes()]


@pytest.mark.parametrize("has_script", [True, False])
def test_a_passphrase_that_was_only_typed_outlasts_a_reload(owner, invite, has_script):
    tab = owner("hospital", has_script=has_script, is_open=False)
    tab.paste_invitation(invite("a")[0])
    tab.type_passphrase(WORDS)
    tab.page.reload()
    tab.press("Accept and join")
    assert homes(tab) == {}
    tab.sees(ASKED_AGAIN)


def test_a_join_that_is_tried_again_is_encrypted_and_keeps_its_seat(owner, invite, relay):
    tab, (invitation, inviter) = owner("hospital", is_open=False), invite("a")
    tab.paste_invitation(invitation)
    tab.type_passphrase(WORDS)
    relay.on("GET /healthz", refuse)
    tab.press("Accept and join")
    tab.sees("You have not joined")
    relay.on("POST /join", lambda request: relay.forward(request) and Reply(403))
    tab.press("Accept and join")
    tab.sees("HTTP 403")
    assert list(homes(tab).values()) == [True]
    tab.sees("Joining is not finished")

    relay.behave()
    tab.paste_invitation(invitation)
    tab.press("Accept and join")
    tab.sees("Choose your file")
    (home,) = tab.ui.folder.glob("Pivotlink/*/")
    assert data_owner.status(home=home, passphrase=WORDS).fingerprint == data_owner.status(home=inviter).fingerprint


def test_nothing_joins_after_decline_or_without_accept(owner, invite, relay):
    tab, (invitation, inviter) = owner("hospital", is_open=False), invite("a")
    tab.paste_invitation(invitation)
    relay.on("POST /join", refuse)
    tab.press("Accept and join")
    tab.sees("HTTP 403")
    relay.behave()
    tab.press("Decline")
    tab.sees("You have not joined")
    assert homes(tab) == {}

    tab.paste_invitation(invitation)
    relay.on("POST /join", lambda _: Reply(503))
    tab.press("Accept and join")
    tab.sees("Trying again")
    tab.press("Decline")
    tab.sees("You have not joined")
    assert homes(tab) == {}

    tab.paste_invitation(invitation)
    tab.press("Accept and join")
    tab.sees("Trying again")
    tab.ui.kill()
    relay.behave()
    tab.ui.start()
    tab.open()
    tab.sees("Joining is not finished")
    tab.press("Linkage with")
    tab.press("Decline")
    tab.sees("You have not joined")
    assert (homes(tab), data_owner.status(home=inviter).state) == ({}, "invited")


def test_decline_says_truly_what_became_of_an_acceptance_whose_reply_was_lost(owner, invite, relay):
    tab = owner("hospital", is_open=False)

    def accept_unheard(name, **terms):
        relay.behave()
        invitation, inviter = invite(name, **terms)
        tab.paste_invitation(invitation)
        relay.on("POST /join", lambda request: relay.forward(request) and Reply(403))
        tab.press("Accept and join")
        tab.sees("HTTP 403")
        return inviter

    inviter = accept_unheard("pairs")
    tab.press("Decline")
    with pytest.raises(data_owner.ProjectEndedError):
        data_owner.status(home=inviter)
    tab.sees("the project is now deleted there")

    inviter = accept_unheard("study", partners=["Hospital", "Clinic"])
    tab.press("Decline")
    tab.sees("you have now left the study")
    assert data_owner.status(home=inviter).departed == ("Hospital",)

    accept_unheard("away")
    relay.behaviour = lambda _: None
    tab.press("Decline")
    tab.sees("it still shows you as having joined")
    assert homes(tab) == {}


def test_a_project_that_exists_is_never_said_not_to(owner, invite, server, relay):
    tab, (invitation, inviter) = owner("registry", is_open=False), invite("a")
    tab.paste_invitation(invitation)
    offer = tab.page.url
    tab.page.context.new_page().goto(offer)
    relay.on("GET /", refuse)
    tab.press("Accept and join")
    tab.sees("The linkage unit cannot be reached")
    assert "You have not joined" not in tab.page.content()
    relay.behave()
    tab.page = tab.page.context.pages[-1]
    tab.press("Decline")
    tab.sees("You had joined already")
    assert data_owner.status(home=inviter).state == "agreeing"

    tab.open()
    check_own_file(tab)
    relay.on("PUT /handshake/key-share", refuse)
    tab.start_project(SimpleNamespace(url=relay.url, api_key=server.api_key), "Mine", "Hospital")
    tab.sees("The project was started")
    tab.sees("registry.csv")


def test_the_commands_and_python_refuse_a_weak_passphrase_before_they_make_anything(owners, relay, monkeypatch):
    with pytest.raises(data_owner.InputError, match="too easy to guess"):
        owners.invite(passphrase="x")
    assert (relay.requests, owners.inviter.home.exists()) == ([], False)
    invitation, joiner = owners.invite(), owners.joiner
    relay.requests.clear()
    monkeypatch.setenv("PIVOTLINK_PASSPHRASE", "x")
    assert "too easy to guess" in finish(joiner.start("join", stdin=invitation), 1).stderr
    assert (relay.requests, joiner.home.exists()) == ([], False)
