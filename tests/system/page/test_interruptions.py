"""What the page must not repeat, forget or mix up when it is stopped, or when a command has been at its home."""

import re
from concurrent.futures import ThreadPoolExecutor
from html import unescape

import httpx
import polars as pl
import pytest

import data_owner
from tests.data_owner.checks.crowds import crowd
from tests.servers import wait_for
from tests.system.page.browsing import ForkedUi

PEOPLE = crowd(300).with_columns(no=pl.col("id").reverse().over(pl.int_range(300) < 200))
SCHEMA = {"fields": {"given_name": "name", "surname": "name", "birth_date": "date", "postcode": "code"}}


class Forms:
    """The page of one project that was linked by the commands, used without a browser."""

    def __init__(self, ui, url, api_key, http, **terms):
        self.ui, self.http, self.home = ui, http, ui.home("Study")
        partner = ui.folder.with_name("partner")
        PEOPLE.head(200).write_csv(ui.folder / "first.csv")
        invitation = data_owner.invite(url, home=self.home, api_key=api_key, schema=SCHEMA, **terms)
        data_owner.join(invitation, home=partner)
        with ThreadPoolExecutor() as pool:
            pool.submit(data_owner.link, PEOPLE.head(100), home=partner)
            data_owner.link(ui.folder / "first.csv", home=self.home)
        self.key = re.search(r"/projects/(\w+)", http.get(ui.address).text)[1]

    def ask(self, path="", **form):
        path = path if path.startswith("/") else f"/projects/{self.key}/{path}".rstrip("/")
        return self.http.request("POST" if form else "GET", f"{self.ui.origin}/{self.ui.token}{path}", data=form)

    def sees(self, words, path=""):
        return wait_for(lambda: words in (text := self.ask(path).text) and text)

    def choose(self, name, rows=None, **changes):
        """Returns what a confirmation of this file has to say about it."""
        if rows is not None:
            rows.write_csv(self.ui.folder / name)
        path = self.ask(f"/choose/link?key={self.key}", file=name).url.path.removeprefix(f"/{self.ui.token}")
        form = {"id_column": "id", **{f"column:{field}": field for field in SCHEMA["fields"]}, **changes}
        for action in ("check", "continue"):
            self.sees("Fields to link on", path)
            self.ask(path, **form, action=action)
        return "".join(re.findall(r'name="file" value="(\w+)"', self.ask("top-up").text))

    def confirm(self, path, screen, action, **form):
        """Send back a screen's hidden fields, as its button does."""
        hidden = {name: unescape(value) for name, value in re.findall(r'"hidden" name="(\w+)" value="([^"]*)"', screen)}
        return self.ask(path, **hidden | form, action=action)

    def plan(self, file, **form):
        self.ask("top-up", file=file, action="plan", **form)
        return self.sees("What it would change", "top-up")

    def top_up(self, file):
        self.confirm("top-up", self.plan(file), "send")

    def withdraw(self, ids):
        return self.confirm("withdraw", self.ask("withdraw", ids=ids, action="review").text, "withdraw")

    def held(self):
        return set(data_owner.link(None, home=self.home).rows["id"])


@pytest.fixture
def start(tmp_path, server, relay):
    with ForkedUi(tmp_path / "owner") as ui, httpx.Client(trust_env=False, follow_redirects=True, timeout=60) as http:
        yield lambda **terms: Forms(ui, relay.url, server.api_key, http, **terms)
    assert "Unexpected" not in ui.log.read_text()


def test_a_restart_repeats_no_top_up_and_forgets_no_withdrawal(start, relay):
    page = start(standing=True)
    stale, current = page.choose("other.csv", PEOPLE.head(150)), page.choose("all.csv", PEOPLE.head(130))
    assert "Another file has been chosen" in page.ask("top-up", file=stale, mode="replace").text
    relay.behaviour = lambda _: None
    page.withdraw("R1")
    page.sees("Withdrawing")
    page.ask("stop", action="stop")
    relay.behave()
    plan = page.plan(current, mode="replace")
    relay.behaviour = lambda _: None
    page.confirm("top-up", plan, "send", yes="yes")
    page.sees("Linking")
    page.ui.kill()
    relay.behave()
    data_owner.link(PEOPLE.tail(70), home=page.home)
    data_owner.withdraw(["R2"], home=page.home)
    before = page.held()

    page.ui.start()
    page.sees("A withdrawal was interrupted")
    assert page.held() == before
    assert page.ask("withdraw", ids="mistyped", action="withdraw").status_code == 400
    page.withdraw("R2")
    page.sees("A withdrawal was interrupted")
    page.ask("unfinished", action="finish")
    assert "interrupted" not in page.sees("Download the report")
    assert page.held() == before - {"R1"} != before


def test_a_top_up_is_sent_only_as_its_plan_was_shown_and_confirmed(start):
    page = start(standing=True)
    plan = page.plan(page.choose("short.csv", PEOPLE.head(130)), mode="replace")
    assert "looks like a wrong file" in page.confirm("top-up", plan, "send").text
    data_owner.link(PEOPLE.tail(70), home=page.home)
    page.confirm("top-up", plan, "send", yes="yes")
    page.sees("Your records have changed since you saw the plan")
    assert len(page.held()) == 270


def test_once_a_first_file_is_undone_the_page_asks_for_another(start):
    page = start(standing=True)
    page.confirm("undo", page.ask("undo").text, "undo")
    page.sees("Needs your file")
    page.top_up(page.choose("right.csv", PEOPLE[250:]))
    page.sees("Download the report")
    assert page.held() == set(PEOPLE["id"][250:])


def test_a_report_is_of_the_last_file_and_leaves_out_the_withdrawn(start):
    page = start(standing=True)
    page.top_up(page.choose("all.csv", PEOPLE))
    page.sees("Download the report")
    assert "Copies of about 270" in page.ask("report").text
    page.withdraw("\n".join(PEOPLE["id"][:100]))
    page.sees("Download the report")
    assert "Copies of about 180" in page.ask("report").text
    data_owner.link(crowd(150, seed=5).with_columns(pl.col("id") + "n"), home=page.home)
    assert page.ask("report").status_code == 404
    page.ask("report", action="make")
    page.sees("is not the file that was last linked")


def test_a_withdrawal_offers_the_second_number_of_a_person_and_an_export_says_what_it_lacks(start):
    page, notes = start(standing=True), []
    data_owner.link(PEOPLE[5:7].with_columns(pl.col("id") + "-again"), home=page.home)
    preview = page.ask("withdraw", ids="R5\nnobody", action="review").text
    assert all(words in preview for words in ("Withdraw 1 person?", "R5-again", "name nobody"))
    assert " checked" not in preview
    both = page.confirm("withdraw", preview, "withdraw", other="R5-again").text
    assert all(words in both for words in ("Nobody is withdrawn yet", "Withdraw 2 people?"))
    page.confirm("withdraw", both, "withdraw", other="R5-again")
    page.sees("People withdrawn: 2.")
    page.sees("Download the report")
    data_owner.withdraw(["R6"], home=page.home, on_note=notes.append)
    assert {"R5", "R5-again", "R6", "R6-again"} & page.held() == {"R6-again"}
    data_owner.export(PEOPLE.head(50), keep="admitted", recipient="A", home=page.home, on_note=notes.append)
    assert {"same-key-stays", "part-exported"} <= {getattr(note, "code", "") for note in notes}


def test_a_file_that_was_half_sent_gives_way_to_the_one_that_is_then_confirmed(start):
    page = start(standing=True)

    def interrupt(step, _):
        if step == "Uploading":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        data_owner.link(PEOPLE[200:250], home=page.home, on_progress=interrupt)
    confirmed = page.choose("right.csv", PEOPLE[250:])
    page.sees("Send the top-up")
    page.top_up(confirmed)
    page.sees("Download the report")
    assert page.held() == {*PEOPLE["id"][:200], *PEOPLE["id"][250:]}


def test_link_rates_are_refused_for_a_file_that_is_read_with_other_ids(start):
    page = start()
    page.choose("first.csv")
    page.sees("Download the report")
    assert "Decade of birth" in page.ask("report").text
    PEOPLE.write_csv(page.ui.folder / "other.csv")
    assert "not the file that was linked" in page.ask(f"/choose/link?key={page.key}", file="other.csv").text
    page.choose("first.csv", id_column="no")
    assert "is read with another ID column" in page.sees("Download the report")
    assert "Decade of birth" not in page.ask("report").text
