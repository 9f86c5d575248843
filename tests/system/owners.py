"""Two owners for a test, driven through the Python API or as real processes."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

import data_owner
from tests.forking import Forked
from tests.servers import wait_for

TIMEOUT = 180


class WouldWaitError(Exception):
    """Stands for Ctrl-C at the moment when `link` says that it is waiting."""


class Owner:
    def __init__(self, folder, records):
        folder.mkdir(parents=True)
        self.folder = folder
        self.file = folder / f"records{records.suffix}"
        shutil.copy(records, self.file)
        self.home = folder / "home"
        self.out = folder / "matches.csv"
        self.notes = []

    @property
    def saved(self):
        return json.loads((self.home / "pivotlink.json").read_text())

    def link(self, **options):
        options = {"file": self.file, "out": self.out, "on_note": self.notes.append} | options
        return data_owner.link(home=self.home, **options)

    def link_until_waiting(self, **options):
        def stop_at_the_wait(note):
            self.notes.append(note)
            if note.startswith("Waiting"):
                raise WouldWaitError

        with suppress(WouldWaitError):
            self.link(on_note=stop_at_the_wait, **options)

    def status(self):
        return data_owner.status(home=self.home)

    def delete(self):
        data_owner.delete(home=self.home, on_note=self.notes.append)

    def was_told(self, words):
        return any(words in note for note in self.notes)

    def wait_until_told(self, words):
        wait_for(lambda: self.was_told(words))

    def start(self, *arguments, stdin="", api_key="", **options):
        """A real `data-owner` process. It is forked, unless there are `options` for `Popen`."""
        streams = Path(tempfile.mkdtemp(dir=self.folder.parent, prefix=".streams-"))
        (streams / "in").write_bytes(stdin if isinstance(stdin, bytes) else stdin.encode())
        arguments, env = [*map(str, arguments), "--home", self.home], os.environ | {"PIVOTLINK_API_KEY": api_key}
        if not options:
            paths = {"stdin": streams / "in", "stdout": streams / "out", "stderr": streams / "errors"}
            return Forked(["data-owner", *arguments], env=env, **paths)
        with (streams / "in").open("rb") as piped:
            pipes = {"stdin": piped, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            # -B, or under a limit on the size of files it could leave bytecode that is cut short, and fail later tests.
            command = [sys.executable, "-B", "-m", "data_owner", *arguments]
            return subprocess.Popen(command, env=env, text=True, **pipes, **options)

    def start_link(self, **options):
        return self.start("link", self.file, "--out", self.out, **options)

    def run(self, *arguments, expected=0, **options):
        return finish(self.start(*arguments, **options), expected)


class Owners:
    def __init__(self, folder, task, url, api_key, suffix=".csv"):
        self.inviter = Owner(folder / "inviter", task / f"left{suffix}")
        self.joiner = Owner(folder / "joiner", task / f"right{suffix}")
        self.schema = task / "schema.toml" if suffix == ".csv" else None
        self.url = url
        self.api_key = api_key

    def __iter__(self):
        return iter((self.inviter, self.joiner))

    def invite(self, **options):
        options = {"home": self.inviter.home, "api_key": self.api_key, "schema": self.schema} | options
        return data_owner.invite(self.url, **options)

    def start_invite(self, *flags):
        return self.inviter.start("invite", "--server", self.url, "--schema", self.schema, *flags, api_key=self.api_key)

    def join(self, invitation, **options):
        return data_owner.join(invitation, home=self.joiner.home, **options)

    def meet(self, **terms):
        return self.join(self.invite(**terms))

    def link(self, **options):
        return [each.result(TIMEOUT) for each in [in_background(owner.link, **options) for owner in self]]

    def pairs(self):
        """The linked IDs. The two result files must be each other's mirror."""
        left, right = (read_rows(owner.out) for owner in self)
        mirrored = sorted((row["partner_ref"], row["ref"]) for row in right)
        assert [(row["ref"], row["partner_ref"]) for row in left] == mirrored
        right_ids = {row["ref"]: row["id"] for row in right}
        return {(row["id"], right_ids[row["partner_ref"]]) for row in left}


def in_background(function, **options):
    """A daemon thread, so that a failed test does not hang on an owner that still waits."""
    future = Future()

    def run():
        try:
            future.set_result(function(**options))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def finish(process, expected=0):
    with process:
        try:
            stdout, stderr = process.communicate(timeout=TIMEOUT)
        finally:
            process.kill()
    assert "Traceback" not in stderr, stderr
    assert "Something unexpected" not in stderr, stderr
    assert process.returncode == expected, stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def kill_at(relay, route, start, *, delivered):
    """Run a command and kill it in the middle of a call, which the server has carried out or has never seen."""

    def kill(request):
        if delivered:
            relay.forward(request)
        process.kill()

    relay.on(route, kill)
    process = start()
    finish(process, -signal.SIGKILL)
    relay.behave()


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def read_truth(task):
    return {(row["left_id"], row["right_id"]) for row in read_rows(task / "truth.csv")}
