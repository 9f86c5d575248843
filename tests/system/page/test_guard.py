"""The page answers its own address, with its token, and nobody else."""

import re
import signal
import socket
from urllib.parse import urlsplit

import httpx
import pytest

from tests.linkage_unit.api.telemetry import PROBE, exported, exporting_to
from tests.servers import wait_for
from tests.system.page.browsing import Ui


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    with Ui(tmp_path_factory.mktemp("page") / "owner") as running:
        yield running


@pytest.fixture
def http():
    with httpx.Client(trust_env=False) as client:
        yield client


def test_every_address_needs_the_token(ui, http):
    first = http.get(ui.address)
    assert (first.status_code, first.headers["cache-control"]) == (200, "no-store")
    assert "set-cookie" not in first.headers
    for path in ("/", "/join", "/choose/start", "/static/page.css", f"/{ui.token[:-1]}/", "/?token=", "/?ticket=é"):
        assert {http.request(method, ui.origin + path).status_code for method in ("GET", "POST")} == {403}
    assert ui.token not in ui.log.read_text()


def test_an_exporter_on_the_computer_gets_nothing(tmp_path, http):
    file = tmp_path / "exported.txt"
    with Ui(tmp_path / "owner", env=exporting_to(file)) as ui:
        assert http.get(ui.address).is_success
        assert http.get(f"{ui.origin}/{ui.token}/choose/start", params={"at": str(ui.folder)}).is_success
    assert exported(file) == {PROBE}


def test_another_host_or_origin_is_refused_even_with_the_token(ui, http):
    url, port = f"{ui.origin}/{ui.token}/join", urlsplit(ui.origin).port
    assert http.post(url, headers={"Origin": ui.origin}).status_code == 400  # for want of an invitation
    for origin in ("https://example.org", "null", f"http://127.0.0.1:{port + 1}"):
        assert http.post(url, headers={"Origin": origin}).status_code == 403
    for host in (f"example.org:{port}", "127.0.0.1", f"127.0.0.1:{port}.example.org"):
        assert http.get(url, headers={"Host": host}).status_code == 403


def test_it_listens_on_loopback_alone_and_loads_only_its_own_files(ui, http):
    with socket.create_server(
        ("127.0.0.2", urlsplit(ui.origin).port)
    ):  # which fails beside a listener on every address
        page = http.get(ui.address)
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    for target in re.findall(r'(?:src|href)="([^#"]+)"', page.text):
        assert target.startswith(f"/{ui.token}/")
        assert http.get(ui.origin + target).status_code == 200


def test_a_bad_request_gets_a_plain_screen(ui, http):
    root = f"{ui.origin}/{ui.token}"
    (ui.folder / "empty.csv").touch()
    for path in (
        "/projects/0",
        "/file/0",
        "/file/0/terms",
        "/join/0",
        "/choose/other",
        "/written/0",
        "/static/../app.py",
    ):
        assert http.get(root + path).status_code in (403, 404)
    for typed, words in (
        ("nowhere.csv", "There is no file"),
        ("a\0b", "not the name of a file"),
        ("x" * 9000, "There is no file|too long"),
    ):
        reply = http.post(f"{root}/choose/start", data={"typed": typed})
        assert (reply.status_code, bool(re.search(words, reply.text))) == (400, True)
    assert "is empty" in http.post(f"{root}/choose/start", data={"file": "empty.csv"}, follow_redirects=True).text
    assert "Unexpected" not in ui.log.read_text()


def test_the_browser_is_handed_an_address_that_works_once(tmp_path, http, monkeypatch):
    handed, browser = tmp_path / "handed", tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > "{handed}"\n')
    browser.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(browser))
    with Ui(tmp_path / "owner", flags=()) as ui:
        address = wait_for(lambda: handed.exists() and handed.read_text().strip())
        assert ui.token not in address
        assert "My projects" in http.get(address, follow_redirects=True).text
        assert http.get(address).status_code == 403
        ui.process.send_signal(signal.SIGINT)
        assert ui.process.wait(30) == 0
