"""The commands as a scheduler runs them: one JSON object, exit statuses, bounded waits, and networks that fail."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

import data_owner
from data_owner.project.home import Home
from data_owner.project.patience import Patience
from tests import ROOT
from tests.data_owner.checks.crowds import saved
from tests.forking import run
from tests.servers import wait_for
from tests.system.owners import TIMEOUT, Owners, finish, read_rows, read_truth, write_rows
from tests.system.relay import Reply
from tests.system.test_standing import OURS, begin

MANUAL = (ROOT / "docs/commands.md").read_text("utf-8").partition("## Scripts")[2]
KEYS = json.loads(re.search(r"(?s)```json\n(.*?)```", MANUAL)[1]).keys()


def parsed(done):
    answer = json.loads(done.stdout)
    assert done.stdout.isascii()
    assert answer.keys() == KEYS
    assert answer["exit_code"] == done.returncode
    assert answer["ok"] == (done.returncode == 0) == (answer["error"] is None)
    if answer["ok"] and (row := re.search(rf"(?m)^\| (?:`\w+`, )?`{answer['command']}`[^|]*\|(.*)", MANUAL)):
        assert set(re.findall(r"`([a-z_]+)`", row[1])) - {"delete"} <= answer["result"].keys()
    return answer


def ask(owner, *arguments, expected=0, **options):
    return parsed(owner.run(*arguments, "--json", expected=expected, **options))


def error_of(owner, *arguments, expected):
    return ask(owner, *arguments, expected=expected)["error"]


def test_a_study_runs_on_json_alone_which_holds_no_cell_key_or_token(owners, tmp_path):
    inviter, joiner = owners
    for owner in owners:
        write_rows(owner.file, [row | {"id": f"patient-{row['id']}", "ward": "A"} for row in read_rows(owner.file)])
    answers = [
        parsed(run(["data-owner", *command, inviter.file, "--json"]))
        for command in (["schema"], ["dedupe", "--schema", owners.schema, "--out", tmp_path / "people.csv"])
    ]

    def told(owner, *arguments, **options):
        answers.append(ask(owner, *arguments, **options))
        return answers[-1]["result"]

    invite = ("invite", "--server", owners.url, "--schema", owners.schema, "--invitations", tmp_path, "--standing")
    invitation = Path(told(inviter, *invite, api_key=owners.api_key)["invitations"]["joiner"])
    told(joiner, "join", "--invitation", invitation)
    assert told(inviter, "check", inviter.file)["people"] == 60
    told(inviter, "link", inviter.file, "--out", inviter.out, "--wait", 0, expected=4)
    assert answers[-1]["error"]["code"] == "wait-ran-out"
    joiner.link()
    assert told(inviter, "link", inviter.file, "--out", inviter.out)["run"] == 1
    assert told(inviter, "status")["submissions"] == 1
    told(inviter, "export", inviter.file, "--keep", "ward", "--for", "Ann", "--out", tmp_path / "export.csv")

    rows = read_rows(inviter.file)
    write_rows(short := tmp_path / "short.csv", rows[:10])
    replace = ("link", short, "--replace", "--out", inviter.out)
    assert told(inviter, *replace, expected=3)["plan"]["dropped"] == 50
    assert [part["code"] for part in answers[-1]["error"]["parts"]] == ["drops-many"]
    inviter.link(file=short, replace=True, yes=True)
    assert told(inviter, "undo")["people_dropped"] == 50
    (ids := tmp_path / "ids.txt").write_text(f"{rows[0]['id']}\npatient-nobody\n")
    assert told(inviter, "withdraw", ids) == {"people": 1, "already": 0, "unknown_lines": [2], "erased": True}
    told(inviter, "receipt")
    secrets = [owner.saved[name] for owner in owners for name in ("token", "master", "ref_key", "export_key")]
    secrets += [owners.api_key, invitation.read_text()[20:60], read_rows(inviter.out)[1]["person"], "patient-"]
    told(inviter, "delete")
    cells = [cell for row in rows for cell in row.values() if len(cell) >= 7]
    assert [secret for secret in (*secrets, *cells) if secret in json.dumps(answers)] == []


def test_wrong_usage_and_the_unexpected_are_objects_too(owners):
    wrong = error_of(owners.inviter, "join", "a-secret-in-the-wrong-place", expected=2)
    assert (wrong["code"], "secret" in wrong["message"]) == ("wrong-usage", False)
    assert error_of(owners.inviter, "status", "--proxy", "system", "--no-proxy", expected=2)["code"] == "proxy-and-none"
    assert error_of(owners.inviter, "status", expected=1)["code"] == "no-project"
    broken = (
        "import data_owner, data_owner.cli; data_owner.status = lambda **_: int('Smi' + 'th'); data_owner.cli.main()"
    )
    command = [sys.executable, "-c", broken, "status", "--home", owners.inviter.home, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert parsed(done)["error"]["code"] == "unexpected"
    assert "Smith" not in done.stdout + done.stderr


def test_two_owners_who_never_wait_get_there_by_repeating(owners, task):
    owners.meet()

    def is_done(owner):
        with suppress(data_owner.NotYetError):
            return owner.link(wait=0)

    assert not is_done(owners.inviter)
    wait_for(lambda: all(list(map(is_done, owners))))
    assert owners.pairs() == read_truth(task)


def test_one_wait_covers_the_lock_the_unit_and_the_partner(owners, relay, monkeypatch):
    owners.meet()
    owner, home = owners.inviter, Home(owners.inviter.home)
    with home.locked():
        assert error_of(owner, "link", owner.file, "--out", owner.out, "--wait", 0, expected=4)["code"] == "home-busy"
    patience, left = Patience(6), {}
    monkeypatch.setattr("data_owner.project.session.Patience", {6: patience}.get)  # so that its clock can be read

    def note(note):
        left.setdefault(getattr(note, "code", ""), patience.left)

    def away_for_a_second(request):
        is_back = "retrying" in left and patience.left < left["retrying"] - 1
        return relay.forward(request) if is_back else Reply(503)

    def hold_the_lock():
        with home.locked():
            is_held.set()
            wait_for(lambda: patience.left < 3.8)  # longer than a command without `wait` waits for it

    relay.behaviour, is_held = away_for_a_second, threading.Event()
    threading.Thread(target=hold_the_lock, daemon=True).start()
    is_held.wait(TIMEOUT)
    with pytest.raises(data_owner.NotYetError, match="time ran out"):
        owner.link(wait=6, on_note=note)
    assert left["answered"] + 1 < left["retrying"] < 3.8


def test_a_withdrawal_and_an_undo_that_do_not_wait_are_finished_by_the_same_call(owners, relay):
    owner = begin(owners, standing=True)
    owner.link(file=saved(owner.folder, OURS[:10]), replace=True, yes=True)
    for call in (data_owner.undo, lambda **options: data_owner.withdraw(OURS["id"][:2], **options)):
        before = owner.status().submissions
        relay.edit_replies("GET /", lambda status, covered=before: status.update(covered=covered))
        with pytest.raises(data_owner.NotYetError):
            call(home=owner.home, wait=0)
        relay.behave()
        call(home=owner.home)
        assert owner.status().submissions == before + 1
    assert set(owner.link(file=None).rows["id"]) == set(OURS["id"][2:])


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
def test_the_manual_s_monthly_job_tries_again_only_when_that_can_help(owners, relay, tmp_path):
    owner = begin(owners, standing=True)
    owner.home.rename(owner.folder / "study")
    (script := owner.folder / "monthly.sh").write_text(re.search(r"(?s)```sh\n(.*?)```", MANUAL)[1])
    (tmp_path / "sleep").write_text("#!/bin/sh\necho $1 >>pauses\n")
    (tmp_path / "sleep").chmod(0o700)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), "/usr/bin", "/bin"])

    def job():
        (owner.folder / "pauses").write_text("")
        done = subprocess.run(["sh", script], env=os.environ | {"PATH": path}, capture_output=True, text=True)
        return done, (owner.folder / "pauses").read_text().split()

    done, pauses = job()
    assert (parsed(done)["exit_code"], pauses) == (1, ["0"])  # there is no file

    # The first try stands for one that is not done yet, and the second is the real command.
    (first := tmp_path / "data-owner").write_text('#!/bin/sh\nrm "$0"\nexit 4\n')
    first.chmod(0o700)
    saved(owner.folder, OURS[:5], "top-up.csv")
    done, pauses = job()
    assert (done.returncode, done.stdout, pauses) == (0, "", ["0", "600"])
    assert len(read_rows(owner.folder / "keys.csv")) == len(OURS)


@pytest.mark.parametrize(
    ("fault", "flags", "status", "code", "words"),
    [
        ("hangs", ["--wait", 0], 4, "unit-away", r"no answer in \d+ seconds"),
        ("503", ["--wait", 1], 4, "unit-away", "HTTP 503"),
        ("drops large", ["--retry-for", 6], 1, "large-request-barred", r"answers small requests.* \d+ KB is cut off"),
        ("swallows large", ["--wait", 0], 4, "large-request-lost", r"answers small requests.* KB gets no answer"),
        ("413", [], 1, "large-request-barred", r"KB was refused as too large.*allow 8 MiB"),
    ],
)
def test_a_failing_unit_is_named_soon_and_link_then_carries_on(owners, relay, task, fault, flags, status, code, words):
    owners.meet()
    owners.inviter.link_until_waiting()
    behaviour = {"503": lambda _: Reply(503), "413": lambda _: Reply(413, b"<html>"), "drops large": lambda _: None}
    if fault in ("hangs", "503"):
        relay.behaviour = behaviour.get(fault, relay.hang)
    else:
        relay.limit_size(behaviour.get(fault, relay.hang))
    began = time.monotonic()
    error = error_of(owners.joiner, "link", owners.joiner.file, "--out", owners.joiner.out, *flags, expected=status)
    assert time.monotonic() - began < 45  # on a busy machine, and yet less than the usual time of trying
    assert error["code"] == code
    assert re.search(words, error["message"])
    relay.behave()
    owners.link()
    assert owners.pairs() == read_truth(task)


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_command_can_be_ended_while_the_unit_hangs(owners, relay, number):
    owners.meet()
    relay.requests.clear()
    relay.behaviour = relay.hang
    process = owners.inviter.start("link", owners.inviter.file, "--out", owners.inviter.out, "--json")
    wait_for(lambda: relay.requests)
    process.send_signal(number)
    process.wait(20)
    assert parsed(finish(process, 128 + number))["error"]["code"] == "interrupted"


def test_a_reply_that_drips_is_no_answer(owners, monkeypatch):
    monkeypatch.setattr("data_owner.project.transport._SHORTEST_TRY_SECONDS", 0.5)
    monkeypatch.setattr("data_owner.project.transport._FIRST_CONTACT_SECONDS", 0.1)

    def drip():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n")
            for _ in range(100):
                connection.sendall(b" ")
                time.sleep(0.05)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, daemon=True).start()
        owners.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        began = time.monotonic()
        with pytest.raises(data_owner.UnreachableError, match="no answer"):
            owners.invite()
        assert time.monotonic() - began < 5


def test_the_commands_reach_a_private_authority_s_unit_through_a_real_proxy(
    tmp_path, task, tls_unit, authority, tinyproxy
):
    owners = Owners(tmp_path, task, tls_unit.url, tls_unit.api_key)
    proxy, trust = ("--proxy", tinyproxy.url), ("--ca-file", authority / "ca.pem")
    for flags, code in (
        ([*trust, "--proxy", tinyproxy.url.replace("hunter2", "hunter3")], "proxy-password"),
        (proxy, "untrusted-certificate"),
    ):
        done = finish(owners.start_invite(*flags, "--json", "--invitations", tmp_path), 1)
        assert (parsed(done)["error"]["code"], "hunter" in done.stdout + done.stderr) == (code, False)
    owners.joiner.run("join", *proxy, *trust, stdin=finish(owners.start_invite(*proxy, *trust)).stdout)
    before = tinyproxy.log.read_text().count("CONNECT 127.0.0.1")
    for process in [owner.start_link() for owner in owners]:
        finish(process)
    assert owners.pairs() == read_truth(task)
    assert tinyproxy.log.read_text().count("CONNECT 127.0.0.1") >= before + 2
