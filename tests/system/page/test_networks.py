"""The page with a linkage unit behind TLS and a real proxy, and with one that hangs, is busy or drops requests."""

import re
import time

import httpx
import pytest

import data_owner
from data_owner.project.home import Home
from tests.servers import wait_for
from tests.system.owners import TIMEOUT, in_background
from tests.system.page.browsing import ForkedUi
from tests.system.page.test_interruptions import PEOPLE, SCHEMA, Forms, start  # noqa: F401
from tests.system.page.test_two_owners import check_own_file
from tests.system.relay import Reply


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("hangs", "(has not answered for|no answer in) \\d+ seconds"),
        ("503", "HTTP 503"),
        ("drops large", "answers small requests, but a large one of \\d+ KB is cut off"),
    ],
)
def test_a_top_up_says_what_holds_it_up_and_can_be_stopped(start, relay, fault, words):  # noqa: F811
    page = start(standing=True)
    plan = page.plan(page.choose("more.csv", PEOPLE[200:]))
    relay.limit_size(lambda _: None)
    relay.behaviour = {"hangs": relay.hang, "503": lambda _: Reply(503)}.get(fault, relay.behaviour)
    began = time.monotonic()
    page.confirm("top-up", plan, "send")
    while not re.search(words, screen := page.ask().text):
        assert time.monotonic() - began < 45
        time.sleep(0.2)
    assert "Stop for now" in screen
    assert "Stop for now" not in page.ask("stop", action="stop").text
    with Home(page.home).locked():
        relay.behave()
    data_owner.link(page.ui.folder / "more.csv", home=page.home)
    assert page.held() == set(PEOPLE["id"])


def test_a_start_that_hangs_can_be_cancelled(owner, server, relay):
    tab = owner("registry")
    check_own_file(tab)
    relay.behaviour, relay.api_key = relay.hang, server.api_key
    tab.start_project(relay, "Mine", "Hospital")
    tab.press("Cancel")
    assert not tab.ui.home("Mine").exists()
    relay.behave()
    relay.on("PUT /handshake/key-share", relay.hang)
    tab.press("Start the project")
    wait_for(lambda: any(route.endswith("/key-share") for route in relay.routes))
    tab.press("Cancel")
    tab.sees("The project was started")


class Joining(Forms):
    def __init__(self, ui, http):
        self.ui, self.http, self.home = ui, http, ui.home("Study")


def test_the_page_joins_and_links_under_a_private_authority_through_a_real_proxy(
    tmp_path, tls_unit, authority, tinyproxy
):
    ca_file, inviter = authority / "ca.pem", tmp_path / "inviter"
    invitation = data_owner.invite(tls_unit.url, home=inviter, api_key=tls_unit.api_key, schema=SCHEMA, ca_file=ca_file)
    with ForkedUi(tmp_path / "owner") as ui, httpx.Client(trust_env=False, follow_redirects=True, timeout=60) as http:
        page = Joining(ui, http)
        offer = page.ask("/join", invitation=invitation).url.path.removeprefix(f"/{ui.token}")
        form = {"project": "Study", "action": "accept", "route": "proxy", "proxy": tinyproxy.url}
        page.ask(offer, **form)
        page.sees("is not trusted", offer)
        page.ask(offer, **form, ca_file=str(ca_file))
        page.key = re.search(r"/projects/(\w+)", page.sees("/projects/", "/"))[1]
        linked = in_background(data_owner.link, file=PEOPLE.head(100), home=inviter)
        before = tinyproxy.log.read_text().count("CONNECT 127.0.0.1")
        page.choose("ours.csv", PEOPLE.head(150))
        page.confirm("link", page.sees("We have compared the fingerprint"), "link", compared="yes")
        page.sees("Download the report")
        assert linked.result(TIMEOUT).pairs >= 95
        assert tinyproxy.log.read_text().count("CONNECT 127.0.0.1") > before
