"""The product's own commands as child processes, none of which outlives its block."""

import json
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from protocol.errors import PivotlinkError

_PATIENCE_SECONDS = 300  # a first start compiles the kernels


@dataclass(frozen=True)
class Child:
    """A running command, with the files that take its standard output and its standard error."""

    name: str
    process: subprocess.Popen[bytes]
    output: Path
    log: Path

    def has_finished(self) -> bool:
        """Whether it has ended well. If it has ended badly, this raises with its last words."""
        if self.process.poll():
            raise PivotlinkError(f"A party failed.{self.last_words()}")
        return self.process.returncode == 0

    def last_words(self) -> str:
        """The end of its log, to add to a message."""
        return "\n".join([f"\n\n`{self.name}` said:", *self.log.read_text("utf-8", "replace").splitlines()[-10:]])


def clean_environment() -> dict[str, str]:
    """This process's variables without the user's own settings, such as the URL of a real database."""
    return {name: value for name, value in os.environ.items() if not name.upper().startswith("PIVOTLINK_")}


def logged_events(log: Path, name: str) -> list[dict[str, Any]]:
    """The events of that name in a linkage unit's log, but for a last line that is still being written."""
    return [
        json.loads(line) for line in log.read_text("utf-8", "replace").split("\n")[:-1] if f'"event": "{name}"' in line
    ]


@contextmanager
def started(folder: Path, name: str, *arguments: str, env: Mapping[str, str] = {}, stdin: str = "") -> Iterator[Child]:
    """Run a command, such as `data-owner link`, in `folder`, by this interpreter whatever PATH says."""
    program, verb = name.split()
    entry = f"from {program.replace('-', '_')}.cli import main; main()"
    output, log = folder / f"{verb}.out", folder / f"{verb}.log"
    with output.open("wb") as stdout, log.open("wb") as stderr:
        process = subprocess.Popen(
            [sys.executable, "-c", entry, verb, *arguments],
            cwd=folder,
            env=clean_environment() | dict(env),
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
        )
    try:
        assert process.stdin
        with process.stdin:
            process.stdin.write(stdin.encode())
        yield Child(name, process, output, log)
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def wait_until(done: Callable[[], bool], what: str, watching: Sequence[Child] = ()) -> None:
    """Wait, but no longer than it takes for one of the watched children to fail."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not done():
        for child in watching:
            child.has_finished()
        if time.monotonic() > deadline:
            logs = "".join(child.last_words() for child in watching)
            raise PivotlinkError(f"Waited {_PATIENCE_SECONDS} seconds for {what}, in vain.{logs}")
        time.sleep(0.05)


def finish(*children: Child, watching: Sequence[Child] = ()) -> None:
    """Wait for the children to end, and raise if one of them, or of the watched ones, fails."""
    wait_until(lambda: all(child.has_finished() for child in children), f"`{children[0].name}`", [*children, *watching])


@dataclass(frozen=True)
class LocalUnit:
    """A linkage unit on loopback, with the key that may start projects on it."""

    child: Child
    url: str
    api_key: str

    def wait_for_kernels(self) -> None:
        """Wait until it is ready to match."""
        wait_until(lambda: bool(logged_events(self.child.log, "kernels-compiled")), "the linkage unit", [self.child])


@contextmanager
def local_unit(folder: Path, *flags: str, compiled: bool = True) -> Iterator[LocalUnit]:
    """Start `linkage-unit serve` on a free port, with its data in `folder`, and wait until it listens.

    If `compiled`, wait also until it is ready to match.
    """
    api_key = secrets.token_urlsafe(32)
    flags = ("--host", "127.0.0.1", "--port", "0", "--data-dir", "data", *flags)
    with started(folder, "linkage-unit serve", *flags, env={"PIVOTLINK_API_KEY": api_key}) as child:
        wait_until(lambda: bool(logged_events(child.log, "listening")), "the linkage unit", [child])
        unit = LocalUnit(child, logged_events(child.log, "listening")[0]["url"], api_key)
        if compiled:
            unit.wait_for_kernels()
        yield unit
