"""What a script, and somebody at a terminal, see of plans, stops and undo."""

import os
import subprocess
import sys

import pytest

from tests.data_owner.checks.crowds import saved
from tests.system.owners import TIMEOUT
from tests.system.test_standing import OURS, begin, keys_of


def test_a_dry_run_of_pairs_needs_no_partner_and_sends_nothing(owners, relay):
    owners.invite()
    owner = owners.inviter
    owner.run("link", owner.file, expected=2)
    relay.requests.clear()
    assert "60 new" in owner.run("link", owner.file, "--out", owner.out, "--dry-run").stderr
    assert not owner.out.exists()
    assert not [route for route in relay.routes if route.startswith(("PUT", "POST"))]


def test_a_script_is_stopped_unless_it_says_yes_and_is_not_asked_before_an_undo(owners, relay):
    owner = begin(owners, standing=True)
    keys, link = keys_of(owner), ("link", saved(owner.folder, OURS[:10]), "--replace", "--out", owner.out)
    for flags in (["--dry-run"], []):
        said = owner.run(*link, *flags, expected=3).stderr
        assert all(words in said for words in ("30 dropped and 10 unchanged", "--replace, leave it out", "pass --yes"))
    assert (owner.status().submissions, keys_of(owner)) == (1, keys)

    owner.run(*link, "--yes")
    receipt = owner.run("receipt").stdout
    assert all(words in receipt for words in ("people withdrawn: 0; people dropped: 30", "30 people in all, who did"))
    assert "submission 2 (people.csv)" in owner.run("undo").stderr
    owner.link(file=None)
    assert keys_of(owner) == keys
    receipt = owner.run("receipt").stdout
    assert "an undo, which took back submission 2" in receipt
    assert "Dropped:" not in receipt

    relay.behaviour = lambda _: None
    owner.run(*link, "--retry-for", 0, expected=4)


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_at_a_terminal_undo_asks_first(owners):
    owner = begin(owners, standing=True)
    owner.link(file=saved(owner.folder, OURS[:10]), replace=True, yes=True)
    for answer, status, undoable in ((b"n\n", 1, 2), (b"y\n", 0, 0)):
        keyboard, terminal = os.openpty()
        with os.fdopen(keyboard, "r+b", 0) as screen, os.fdopen(terminal):
            screen.write(answer)
            command = [sys.executable, "-m", "data_owner", "undo", "--home", owner.home]
            assert subprocess.run(command, stdin=terminal, stderr=terminal, timeout=TIMEOUT).returncode == status
            assert b"This takes back submission 2" in screen.read(4096)
        assert owner.status().undoable == undoable
