"""An example to practise on: invented people, with a linkage unit and a partner on this computer. It is not public.

The owner's side cannot import a linkage unit, so the other parties are a process: `linkage_bench/example.py`.
"""

import json
import subprocess
import sys
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from protocol.errors import InputError, PivotlinkError


@dataclass(frozen=True, kw_only=True)
class Example:
    """The user's `home`, and its `file` of so many invented `people`, of whom the partner has the `shared` too."""

    home: Path
    file: Path
    people: int
    shared: int
    parties: "subprocess.Popen[bytes]" = field(repr=False)

    def close(self) -> None:
        """Stop the linkage unit, and erase the homes and the files. It is safe to call again."""
        _end(self.parties)


def has_example() -> bool:
    """False in the install for an owner alone, which has no linkage unit."""
    return find_spec("linkage_bench") is not None


def start_example() -> Example:
    """Set up a project of pairs in which all that is left to do is to link the user's file.

    It takes several seconds, so call it in the background. When it returns, `home` has joined and has the key, and
    the partner has sent its records. From there it is an ordinary project: open `home`, check `file`, which needs no
    reading option, and `link` it, which gives the result and the report.

    Its agreement's `is_practice` is true. Say so on every screen of such a project, and offer no other file for it.
    Its purpose, its owners' names, its report and its receipt say so by themselves.

    All of it is in a temporary folder, so do not add `home` to any stored list of projects. It is erased by `close`,
    or when this process ends in any way, and so no restart finds it.
    Stop any call that is at work in `home` before `close`, and call that also when the user deletes the project.
    """
    if not has_example():
        raise InputError(
            "The example needs a linkage unit, which the install for an owner alone does not have. "
            "In a copy of Pivotlink's repository, run: pip install .",
            code="no-example",
        )
    # In a session of its own, it outlives a terminal that is closed for long enough to tidy up.
    parties = subprocess.Popen(
        [sys.executable, "-P", "-m", "linkage_bench.example"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    assert parties.stdout
    with parties.stdout:
        told = json.loads(parties.stdout.readline() or "{}")
    if "home" not in told:
        _end(parties)
        cause = told.get("error", "The window where Pivotlink was started may say why.")
        raise PivotlinkError(f"The example could not be started. {cause}", code="example-failed")
    home, file = Path(told["home"]), Path(told["file"])
    return Example(home=home, file=file, people=told["people"], shared=told["shared"], parties=parties)


def _end(parties: "subprocess.Popen[bytes]") -> None:
    assert parties.stdin
    parties.stdin.close()
    parties.wait()
