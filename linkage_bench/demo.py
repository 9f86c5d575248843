"""The demos: a real linkage unit and real owners link files of invented people, with the commands that users type.

`run_demo` and `run_study` start every party as a process on loopback. `play_inviter` and `play_joiner` are the owners
as docker-compose.yml runs them, with a `mailbox` folder in place of mail. The findings are held against the truth,
which only a demo has.
"""

import csv
import shutil
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from linkage_bench.people import write_task
from linkage_bench.people.region import OWNERS, TOP_UP, WITHDRAWALS, WITHDRAWN, read_keys, score_keys, write_region
from linkage_bench.processes import Child, finish, local_unit, started, wait_until
from linkage_bench.scores import score_pairs

RECORDS = 5_000  # in each file: enough to estimate a threshold, and few enough for a quick demo
SHARED = 3_000  # people in both files, which leaves each file many with no partner
MATCHES = "matches.csv"
PEOPLE = 5_000  # in the study, so that each pair of files has enough in common to estimate a threshold

_INVITATION = "invitation.txt"
_KEYS = "keys.csv"
_EXAMPLES = 4  # linked pairs that differ: enough to show the kinds of error, within one screen
_FILES = ("left.csv", "right.csv")


def invent_people(task: Path) -> None:
    """The seed is fixed, so parties in separate containers invent the same people."""
    write_task(task, left=RECORDS, right=RECORDS, overlap=SHARED / RECORDS, error_rate=0.15, seed=1)


def invite(folder: Path, task: Path, server: str, api_key: str, *terms: str) -> str:
    """Start a project on the task's schema, with `terms` as further flags. Returns the invitation."""
    arguments = ("--server", server, "--schema", str(task / "schema.toml"), "--home", "home", "--allow-http")
    with started(folder, "data-owner invite", *arguments, *terms, env={"PIVOTLINK_API_KEY": api_key}) as child:
        finish(child)
    return child.output.read_text()


def join(folder: Path, invitation: str) -> None:
    """Take the second seat of the project that the invitation is for."""
    with started(folder, "data-owner join", "--home", "home", "--allow-http", stdin=invitation) as child:
        finish(child)


def linking(folder: Path, records: Path) -> AbstractContextManager[Child]:
    """`data-owner link` on this file, running for the length of a block. It writes `MATCHES` in the folder."""
    return started(folder, "data-owner link", str(records), "--out", MATCHES, "--home", "home")


def transcript(link: Child) -> str:
    """What that command told its owner, set off as a quotation."""
    return "\n" + textwrap.indent(link.log.read_text("utf-8"), "  | ")


def run_demo(folder: Path, say: Callable[[str], None]) -> str:
    """Play all three parties in an empty folder, telling each step through `say`. Returns the findings."""
    task, unit, inviter, joiner = folders = [folder / name for name in ("task", "unit", "inviter", "joiner")]
    for each in folders:
        each.mkdir()
    say("Starting a linkage unit on loopback. A first start compiles its kernels, while the owners set to work.")
    with local_unit(unit, compiled=False) as server:
        say(f"Inventing two files of {RECORDS:,} people, with typing errors in one.")
        invent_people(task)
        start = time.monotonic()
        say("One owner invites, and the other joins.")
        join(joiner, invite(inviter, task, server.url, server.api_key))
        say("Each owner encodes its own file, uploads the filters and waits. The inviter is told:")
        with linking(inviter, task / "left.csv") as left, linking(joiner, task / "right.csv") as right:
            finish(left, right, watching=[server.child])
        seconds = time.monotonic() - start
    say(transcript(left))
    found = findings(task, inviter / MATCHES, joiner / MATCHES, seconds)
    return f"{found} That includes any wait for the kernels."


def play_inviter(folder: Path, mailbox: Path, server: str, api_key: str, say: Callable[[str], None]) -> str:
    """Invite, link the left file, and wait for the joiner's matches. Returns the findings."""
    reply = mailbox / MATCHES
    reply.unlink(missing_ok=True)  # from the last `docker compose up`
    invent_people(folder)

    start = time.monotonic()
    (mailbox / _INVITATION).write_text(invite(folder, folder, server, api_key))
    Path(tempfile.gettempdir(), "pivotlink-invited").touch()  # for the health check that lets the joiner start
    say("The invitation is in the mailbox. Linking.")
    _link(folder, "left.csv", say)
    wait_until(reply.exists, "the joiner's matches")
    return findings(folder, folder / MATCHES, reply, time.monotonic() - start)


def play_joiner(folder: Path, mailbox: Path, say: Callable[[str], None]) -> None:
    """Join with the invitation in the mailbox, link the right file, and leave the matches there."""
    invent_people(folder)
    invitation = mailbox / _INVITATION
    join(folder, invitation.read_text())
    invitation.unlink()
    say("Joined. Linking.")
    _link(folder, "right.csv", say)
    # Scoring needs both owners' matches. Real owners would exchange refs, and keep their IDs.
    draft = mailbox / "draft"
    shutil.copy(folder / MATCHES, draft)
    draft.replace(mailbox / MATCHES)


def _link(folder: Path, records: str, say: Callable[[str], None]) -> None:
    with linking(folder, folder / records) as child:
        finish(child)
    say(transcript(child))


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
        invite(folder / inviter, task, server.url, server.api_key, *terms)
        run("join", {name: ["--invitation", task / f"{name}.txt"] for name in partners})
        say(f"Each owner encodes its own file, uploads the filters and waits. The {inviter} is told:")
        say(transcript(run("link", {name: [task / f"{name}.csv", "--out", _KEYS] for name in OWNERS})[0]))
        before = _keys_of(folder, OWNERS)

        say("Later, north sends its new rows, with nobody else present. It is told:")
        say(transcript(*run("link", {"north": [task / TOP_UP, "--out", _KEYS]})))
        say(f"The {inviter} withdraws {WITHDRAWALS} people, and is told:")
        say(transcript(*run("withdraw", {inviter: [task / WITHDRAWN]})))
        say("Each owner fetches its current keys.\n")
        run("link", {inviter: ["--out", _KEYS]})  # it waits for the run that covers the withdrawals
        run("link", {name: ["--out", _KEYS] for name in partners})
    return _study_findings(before, _keys_of(folder, OWNERS), read_keys(task / "truth.csv"))


def findings(task: Path, left_matches: Path, right_matches: Path, seconds: float) -> str:
    """A few of the links, side by side, and the precision and recall of all of them, as text."""
    right_ids = {row["ref"]: row["id"] for row in _rows(right_matches)}
    found = {(row["id"], right_ids[row["partner_ref"]]) for row in _rows(left_matches)}
    truth = {(row["left_id"], row["right_id"]) for row in _rows(task / "truth.csv")}
    score = score_pairs(found, truth)

    left, right = ({row.pop("id"): ", ".join(row.values()) for row in _rows(task / name)} for name in _FILES)
    unequal = [(left_id, right_id) for left_id, right_id in sorted(found) if left[left_id] != right[right_id]]
    examples = "\n\n".join(
        f"  {left_id:<7}{left[left_id]}\n  {right_id:<7}{right[right_id]}" for left_id, right_id in unequal[:_EXAMPLES]
    )
    return (
        f"Some links between records that differ. Only the demo can set them side by side:\n\n{examples}\n\n"
        f"Found {len(found):,} links; {len(truth):,} people are in both files.\n"
        f"Precision {score.precision:.3f}, recall {score.recall:.3f}, F1 {score.f1:.3f}.\n"
        f"Time from invitation to results: {seconds:.1f} s."
    )


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _keys_of(folder: Path, names: Iterable[str]) -> dict[str, str]:
    return read_keys(*(folder / name / _KEYS for name in names))


def _study_findings(before: dict[str, str], after: dict[str, str], truth: dict[str, str]) -> str:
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
