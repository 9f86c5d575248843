"""Once the owner has said not to send a file, nothing sends it, and the page says what has become of it."""

from threading import Event

import pytest

import data_owner
from data_owner.project.home import Home
from tests.servers import wait_for
from tests.system.owners import TIMEOUT, in_background
from tests.system.page.test_interruptions import PEOPLE, SCHEMA
from tests.system.relay import Reply

FIRST, LATER = PEOPLE.head(200), PEOPLE.tail(100)
DROPPED, SEALED, UNKNOWN = "will not be sent, and does not count", "had sealed it, so", "has yet to say"


class Project:
    """A project that the commands have started, open in the page. All its calls go through the relay."""

    def __init__(self, tab, server, relay, **terms):
        self.tab, self.relay = tab, relay
        self.home, self.partner = tab.ui.home("Ours"), tab.ui.folder.with_name("partner")
        FIRST.write_csv(tab.ui.folder / "first.csv")
        LATER.write_csv(tab.ui.folder / "later.csv")
        invitation = data_owner.invite(relay.url, home=self.home, api_key=server.api_key, schema=SCHEMA, **terms)
        data_owner.join(invitation, home=self.partner)
        for home in (self.home, self.partner, self.home, self.partner):
            data_owner.status(home=home)

    def open(self):
        self.tab.open()
        self.tab.press("Ours")

    def link_both(self):
        theirs = in_background(data_owner.link, file=PEOPLE.head(100), home=self.partner)
        data_owner.link(self.tab.ui.folder / "first.csv", home=self.home)
        theirs.result(TIMEOUT)

    def fail_seals(self, *, is_delivered=False):
        self.relay.requests.clear()

        def behaviour(request):
            is_seal = request.route.endswith("/seal")
            reply = self.relay.forward(request) if is_delivered or not is_seal else None
            return Reply(503) if is_seal else reply

        self.relay.behaviour = behaviour

    def stop_at_the_seal(self):
        wait_for(lambda: sum(route.endswith("/seal") for route in self.relay.routes) > 1)
        self.tab.press("Stop for now")
        self.relay.behave()

    def begin_top_up(self, **how):
        self.open()
        for name in ("Top up", "later.csv", "Continue", "Send the top-up", "Show what would change"):
            self.tab.press(name)
        self.tab.sees("What it would change")
        self.fail_seals(**how)
        self.tab.press("Encode and send")
        self.stop_at_the_seal()
        self.tab.press("Send the top-up")

    def held(self):
        return set(data_owner.link(None, home=self.home).rows["id"])


@pytest.fixture
def start(owner, server, relay):
    """The page is opened only afterwards, since its list would keep asking about the home, and so take its lock."""
    return lambda **terms: Project(owner("registry", is_open=False), server, relay, **terms)


@pytest.fixture
def study(start):
    project = start(standing=True)
    project.link_both()
    return project


def test_a_top_up_is_dropped_even_if_the_unit_is_away_and_is_sent_only_when_chosen_again(study, relay):
    tab = study.tab
    study.begin_top_up()
    assert data_owner.status(home=study.home).records_sent == 300
    tab.press("Do not send this file")
    assert "Get the current person keys" not in tab.page.content()
    tab.sees(DROPPED)
    assert data_owner.status(home=study.home).records_sent == 200
    assert study.held() == set(FIRST["id"])

    study.begin_top_up()
    relay.behaviour = lambda _: None
    tab.press("Do not send this file")
    tab.sees(UNKNOWN)
    tab.ui.kill()
    relay.behave()
    assert data_owner.withdraw(["R1"], home=study.home).people == 1
    assert study.held() == set(FIRST["id"]) - {"R1"}
    tab.ui.start()
    study.open()
    tab.sees(DROPPED)

    study.begin_top_up()
    relay.behaviour = lambda _: None
    tab.press("Do not send this file")
    tab.ui.kill()
    relay.behave()
    assert data_owner.link(tab.ui.folder / "later.csv", home=study.home).records_sent == 100


def test_a_top_up_that_the_unit_had_sealed_is_said_to_be_sent(study, relay):
    study.begin_top_up(is_delivered=True)
    relay.behaviour = lambda _: None
    study.tab.press("Do not send this file")
    study.tab.sees(UNKNOWN)
    relay.behave()
    study.tab.sees(SEALED)
    assert study.held() == set(PEOPLE["id"])


def test_a_pending_withdrawal_stays_when_a_file_is_held_back(study, relay):
    study.open()
    for name in ("Top up", "later.csv", "Continue", "Send the top-up"):
        study.tab.press(name)
    study.fail_seals()
    with pytest.raises(data_owner.UnreachableError):
        data_owner.withdraw(["R1"], home=study.home, retry_for=0)
    relay.behave()
    study.tab.press("Do not send this file")
    study.tab.sees(DROPPED)
    assert Home(study.home).load().ledger.pending
    study.tab.press("Get the current person keys")
    study.tab.sees("Result of run 2")
    assert study.held() == set(FIRST["id"]) - {"R1"}


def test_a_command_that_is_sending_the_file_never_seals_it(study, relay):
    study.open()
    for name in ("Top up", "later.csv", "Continue", "Send the top-up"):
        study.tab.press(name)
    is_uploaded, is_held_back = Event(), Event()

    def pause(step, _):
        if step == "Uploading":
            is_uploaded.set()
            is_held_back.wait(TIMEOUT)

    command = in_background(data_owner.link, file=study.tab.ui.folder / "later.csv", home=study.home, on_progress=pause)
    assert is_uploaded.wait(TIMEOUT)
    study.tab.press("Do not send this file")
    is_held_back.set()
    assert "not to send this file" in str(command.exception(TIMEOUT))
    study.tab.sees(DROPPED)
    assert study.held() == set(FIRST["id"])


@pytest.mark.parametrize("terms", [{}, {"result": "keys"}], ids=["pairs", "study"])
def test_a_first_file_is_dropped_or_else_said_to_be_sealed(start, relay, terms):
    project = start(**terms)
    tab = project.tab

    def hold_back(**how):
        for name in ("Choose your file", "first.csv", "Continue"):
            tab.press(name)
        project.fail_seals(**how)
        tab.link()
        project.stop_at_the_seal()
        assert relay.has_seen_records
        tab.press("Do not send this file")

    project.open()
    hold_back()
    tab.sees(DROPPED)
    with pytest.raises(data_owner.InputError, match="not been sent yet"):
        data_owner.link(None, home=project.home)
    status = data_owner.status(home=project.home)
    assert (status.records_sent, status.sealed) == (0, False)

    hold_back(is_delivered=True)
    tab.sees(SEALED)
    data_owner.link(PEOPLE.head(100), home=project.partner)
    tab.press("Get the result")
    tab.sees("Download the result")
