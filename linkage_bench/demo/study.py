"""The demo of a standing study: a linkage unit and five owners as processes on loopback."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from linkage_bench.demo import owners
from linkage_bench.people.region import OWNERS, TOP_UP, WITHDRAWALS, WITHDRAWN, read_keys, score_keys, write_region
from linkage_bench.processes import Child, finish, local_unit, started

PEOPLE = 5_000  # so that each pair of files has enough in common to estimate a threshold
_KEYS = "keys.csv"


def run_study(folder: Path, say: Callable[[str], None]) -> str:
    """Play all six parties in an empty folder, telling each step through `say`. Returns the findings."""
    task = folder / "task"
    for name in ("task", "unit", *OWNERS):
        (folder / name).mkdir()
    say("Starting a linkage unit on loopback. A first start compiles its kernels, while the owners set to work.")
    with local_unit(folder / "unit", compiled=False) as server:
        say(f"Inventing a region of {PEOPLE:,} people, and five files of them with typing errors.")
        write_region(task, people=PEOPLE, seed=1)

        def run(verb: str, arguments: Mapping[str, Sequence[str | Path]]) -> list[Child]:
            """These owners all run the command at once, each with its own arguments."""
            with ExitStack() as stack:
                children = [
                    stack.enter_context(started(folder / name, f"data-owner {verb}", *map(str, own), "--home", "home"))
                    for name, own in arguments.items()
                ]
                finish(*children, watching=[server.child])
            return children

        inviter, *partners = OWNERS
        say(f"The {inviter} invites {', '.join(partners)} to a standing study, and they join.")
        terms = ["--standing", "--name", inviter, "--invitations", str(task), *(f"--partner={p}" for p in partners)]
        owners.invite(folder / inviter, task, server.url, server.api_key, *terms)
        run("join", {name: ["--invitation", task / f"{name}.txt"] for name in partners})
        say(f"Each owner encodes its own file, uploads the filters and waits. The {inviter} is told:")
        say(owners.transcript(run("link", {name: [task / f"{name}.csv", "--out", _KEYS] for name in OWNERS})[0]))
        before = _keys_of(folder, OWNERS)

        say("Later, north sends its new rows, with nobody else present. It is told:")
        say(owners.transcript(*run("link", {"north": [task / TOP_UP, "--out", _KEYS]})))
        say(f"The {inviter} withdraws {WITHDRAWALS} people, and is told:")
        say(owners.transcript(*run("withdraw", {inviter: [task / WITHDRAWN]})))
        say("Each owner fetches its current keys.\n")
        run("link", {inviter: ["--out", _KEYS]})  # it waits for the run that covers the withdrawals
        run("link", {name: ["--out", _KEYS] for name in partners})
    return _findings(before, _keys_of(folder, OWNERS), read_keys(task / "truth.csv"))


def _keys_of(folder: Path, names: Iterable[str]) -> dict[str, str]:
    return read_keys(*(folder / name / _KEYS for name in names))


def _findings(before: dict[str, str], after: dict[str, str], truth: dict[str, str]) -> str:
    lines = []
    for when, keys in (("After the first run", before), ("After the top-up and the withdrawal", after)):
        score = score_keys(keys, truth)
        lines.append(
            f"{when}: {len(keys):,} rows of {score.people:,} people have {score.keys:,} keys.\n"
            f"  Keys that mix people: {score.mixed:,}. People who are split: {score.split:,}."
        )
    stayed = before.keys() & after.keys()
    lines.append(
        f"Rows added: {len(after) - len(stayed):,}. Rows withdrawn: {len(before) - len(stayed):,}. "
        f"Of the other {len(stayed):,} rows, {sum(before[row] == after[row] for row in stayed):,} kept their key."
    )
    return "\n".join(lines)
