"""The commands as users type them, as real processes."""

import base64
import os
import pty
import re
import select
import subprocess
import sys
import termios
import time

import pytest

from data_owner.project.invitation import parse_invitation
from linkage_bench.people import write_task
from linkage_bench.scores import score_pairs
from tests.servers import Server
from tests.system.owners import TIMEOUT, Owners, finish, read_rows, read_truth, write_rows
from tests.system.relay import Relay


def link_both(owners):
    return [finish(process) for process in [owner.start_link() for owner in owners]]


def test_febrl4_links_through_three_processes(shared, server, tmp_path):
    task = shared / "data/tasks/febrl4"
    owners = Owners(tmp_path, task, server.url, server.api_key)
    owners.joiner.run(
        "join", stdin=finish(owners.start_invite("--profile=filters", "--measure", "dice", "--threshold", "0.7")).stdout
    )
    link_both(owners)
    assert score_pairs(owners.pairs(), read_truth(task)).f1 >= 0.97


def test_a_project_from_invitation_to_deletion_with_the_defaults(server, tmp_path):
    write_task(tmp_path, left=2000, right=2000, overlap=0.6, error_rate=0.1, seed=2)
    owners = Owners(tmp_path, tmp_path, server.url, server.api_key)

    invitation = finish(owners.start_invite()).stdout
    assert re.fullmatch(r"\S+\n", invitation)
    mail = "Dear Anna,\r\n\r\n" + "".join(f"> {line}\r\n" for line in re.findall(r"\S{1,72}", invitation))
    joined = owners.joiner.run("join", stdin=mail.encode("utf-16"))
    assert not joined.stdout
    assert all(words in joined.stderr for words in ("surname (name)", "match keys", "auto", "one-to-one", server.url))

    fingerprint = re.search(r"Fingerprint: +([0-9a-f ]{39})\n", joined.stderr)[1]
    for linked in link_both(owners):
        assert not linked.stdout
        assert fingerprint in linked.stderr
        assert re.search(r"threshold was .+, chosen from the data\. Estimated share of false", linked.stderr)
    assert owners.inviter.out.read_text().startswith("id,ref,partner_ref\n")
    assert score_pairs(owners.pairs(), read_truth(tmp_path)).f1 >= 0.97

    assert re.search(r"State: +done", owners.inviter.run("status").stdout)
    assert not owners.inviter.run("delete").stdout
    assert "an owner deleted it" in finish(owners.joiner.start("status"), 1).stderr


def spellings(secret):
    """A secret given in hex, as it might be written elsewhere."""
    raw = bytes.fromhex(secret)
    return {raw, secret.encode(), base64.b64encode(raw)[:40], base64.urlsafe_b64encode(raw)[:40]}


def test_no_cell_id_schema_or_key_reaches_the_linkage_unit(task, tmp_path):
    held = []

    def forward_and_look(request):
        reply = relay.forward(request)
        if request.method != "GET" and request.route != "POST /seal":  # the job that a seal starts deletes files
            held.extend(path.read_bytes() for path in server.data_dir.rglob("*") if path.is_file())
        return reply

    with Server(tmp_path / "unit") as server, Relay(server.url) as relay:
        relay.behaviour = forward_and_look
        owners = Owners(tmp_path, task, relay.url, server.api_key)
        for owner in owners:
            write_rows(owner.file, [row | {"id": f"patient-{row['id']}"} for row in read_rows(owner.file)])
        invitation = owners.invite()
        early = owners.inviter.saved["seats"]["joiner"]
        owners.join(invitation)
        keys = early["invitation"]["secret"], early["private_key"], *(owner.saved["ref_key"] for owner in owners)
        keys += (owners.joiner.saved["master"],)
        owners.inviter.link_until_waiting()
        told = finish(owners.joiner.start_link()).stderr + finish(owners.inviter.start_link()).stderr
        server.stop()
    held.extend(path.read_bytes() for path in (tmp_path / "unit").rglob("*") if path.is_file())
    traffic = [f"{each.path} {each.headers}".encode() + each.body for each in relay.requests]
    traffic += [reply.body for reply in relay.replies]
    stored, seen = b"\n".join(held), b"\n".join([*held, *traffic, told.encode()])

    # The search would find what is there: the refs do reach the server's disk.
    assert bytes.fromhex(read_rows(owners.inviter.out)[0]["ref"]) in stored
    # Shorter cells turn up by chance, in hex or in the server's own words.
    cells = {cell for owner in owners for row in read_rows(owner.file) for cell in row.values() if len(cell) >= 7}
    cells |= {re.sub(r"[^a-z0-9 ]", "", cell.lower()) for cell in cells} | {invitation}
    assert len(cells) > 400
    assert not {cell for cell in cells if cell.encode() in seen}
    # An owner's own notes name the fields.
    assert not [field for field in (b"given_name", b"birth_date") if field in b"\n".join([*held, *traffic])]
    assert not [spelling for key in keys for spelling in spellings(key) if spelling in seen]
    tokens = server.api_key, parse_invitation(invitation).join_token, *(owner.saved["token"] for owner in owners)
    assert not [token for token in tokens if token.encode() in stored + told.encode()]


@pytest.mark.parametrize(
    ("arguments", "api_key", "cause", "status"),
    [(["--threshold", "80%"], "key", "--threshold must be", 2), ([], "", "PIVOTLINK_API_KEY", 1)],
)
def test_a_mistake_gets_one_line_of_advice(owners, arguments, api_key, cause, status):
    owners.api_key = api_key
    refused = finish(owners.start_invite(*arguments), status)
    assert not refused.stdout
    assert re.fullmatch(f"Error: .*{cause}.*\n", refused.stderr)


def on_terminal(owner, *arguments, typed=()):
    """What the screen shows. Each text is typed once the command has asked for an invitation, or for more of it."""
    keyboard, terminal = pty.openpty()
    command, waiting = [sys.executable, "-m", "data_owner", *arguments, "--home", owner.home], list(typed)
    with subprocess.Popen(command, stdin=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        screen, deadline = b"", time.monotonic() + TIMEOUT
        while (is_running := process.poll() is None) | bool(ready := select.select([keyboard], [], [], 0.02)[0]):
            if time.monotonic() > deadline:
                process.kill()
            if ready:
                screen += os.read(keyboard, 4096)
            if is_running and waiting and screen.count(b"Paste the") > len(typed) - len(waiting):
                os.write(keyboard, waiting.pop(0).encode())
    is_left_for_the_shell = bool(select.select([terminal], [], [], 0)[0])
    echoes = termios.tcgetattr(terminal)[3] & termios.ECHO
    os.close(keyboard)
    os.close(terminal)
    assert echoes
    assert not is_left_for_the_shell
    return screen.decode()


def test_on_a_terminal_join_takes_a_whole_mail_and_link_draws_bars(owners):
    wrapped = "".join(f"> {line}\r\r" for line in re.findall(r".{1,72}", owners.invite()))
    assert "You have joined" in on_terminal(owners.joiner, "join", typed=[f"Dear Anna,\r\r{wrapped}Yours,\rBen\r"])
    owners.inviter.link_until_waiting()
    screen = on_terminal(owners.joiner, "link", owners.joiner.file, "--out", owners.joiner.folder / "[bold]out.csv")
    assert re.search(r"Uploading .*━.*100%", screen)
    assert "[bold]out.csv" in screen


def test_a_paste_may_come_in_parts_and_be_longer_than_a_terminal_s_line(owners):
    invitation = owners.invite()
    screen = on_terminal(owners.joiner, "join", typed=[f"{invitation[:510]}\r", "\r"])
    assert "--invitation FILE" in screen
    assert "Error: The invitation is damaged or cut short" in screen
    parts = [f"{invitation[:510]}\r", f"{' ' * 4096}{invitation[510:]}\r"]  # Linux keeps 4,095 characters of a line
    assert "You have joined" in on_terminal(owners.joiner, "join", typed=parts)


def test_status_and_delete_load_no_table_library():
    probe = "import sys, data_owner.cli.project; print(*{'numba', 'numpy', 'polars'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout == "\n"
