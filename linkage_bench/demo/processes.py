"""The product's own commands as child processes, none of which outlives its block."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from protocol.errors import PivotlinkError

_PATIENCE_SECONDS = 300  # a first start compiles the kernels


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]
    output: Path
    log: Path

    def has_finished(self) -> bool:
        if self.process.poll():
            raise PivotlinkError(f"A party failed.{self.last_words()}")
        return self.process.returncode == 0

    def last_words(self) -> str:
        return "\n".join([f"\n\n`{self.name}` said:", *self.log.read_text(errors="replace").splitlines()[-10:]])


@contextmanager
def started(folder: Path, name: str, *arguments: str, env: Mapping[str, str] = {}, stdin: str = "") -> Iterator[Child]:
    """Run a command, such as `data-owner link`, in `folder`, by this interpreter whatever PATH says."""
    program, verb = name.split()
    entry = f"from {program.replace('-', '_')}.cli import main; main()"
    # The user's own settings, such as the URL of a real database, must not reach the demo.
    clean = {key: value for key, value in os.environ.items() if not key.upper().startswith("PIVOTLINK_")}
    output, log = folder / f"{verb}.out", folder / f"{verb}.log"
    with output.open("wb") as stdout, log.open("wb") as stderr:
        process = subprocess.Popen(
            [sys.executable, "-c", entry, verb, *arguments],
            cwd=folder,
            env=clean | dict(env),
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
            raise PivotlinkError(f"The demo waited {_PATIENCE_SECONDS} seconds for {what}, in vain.{logs}")
        time.sleep(0.05)


def finish(*children: Child, watching: Sequence[Child] = ()) -> None:
    wait_until(lambda: all(child.has_finished() for child in children), f"`{children[0].name}`", [*children, *watching])
