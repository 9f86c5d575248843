"""The demos: a real linkage unit and real owners link files of invented people, with the commands that users type.

Two owners link the same people twice, as Bloom filters and as match keys. `run_demo` and `run_study` start every party
as a process on loopback. `play_inviter` and `play_joiner` are the owners as docker-compose.yml runs them, with a
`mailbox` folder in place of mail. The findings are held against the truth, which only a demo has.
"""

import csv
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from linkage_bench.people import write_task
from linkage_bench.people.region import OWNERS, TOP_UP, WITHDRAWALS, WITHDRAWN, read_keys, score_keys, write_region
from linkage_bench.processes import Child, finish, local_unit, started, wait_until
from linkage_bench.scores import score_pairs
from protocol.schema import Profile

if TYPE_CHECKING:
    from linkage_bench.privacy.exposure import Exposure

RECORDS = 5_000  # in each file: enough to estimate a threshold, and few enough for a quick demo
SHARED = 3_000  # people in both files, which leaves each file many with no partner
MATCHES = "matches.csv"
PEOPLE = 5_000  # in the study, so that each pair of files has enough in common to estimate a threshold

_WAYS = {Profile.FILTERS: "Bloom filters, pivot index", Profile.MATCH_KEYS: "Match keys (the default)"}
_KEYS = "keys.csv"
_EXAMPLES = 4  # linked pairs that differ: enough to show the kinds of error, within one screen
_FILES = ("left.csv", "right.csv")


class Linkage(NamedTuple):
    """The pairs of IDs that one way has linked, and the time from both owners' `link` to their results."""

    pairs: set[tuple[str, str]]
    seconds: float

    @classmethod
    def of(cls, left_matches: Path, right_matches: Path, seconds: float) -> "Linkage":
        right_ids = {row["ref"]: row["id"] for row in _rows(right_matches)}
        return cls({(row["id"], right_ids[row["partner_ref"]]) for row in _rows(left_matches)}, seconds)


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
    task, linkages = _made(folder / "task"), {}
    say("Starting a linkage unit on loopback. A first start compiles its kernels, while the demo sets to work.")
    with local_unit(_made(folder / "unit"), compiled=False) as server:
        say(f"Inventing two files of {RECORDS:,} people, with typing errors in one.")
        invent_people(task)
        exposures = _attack(task, say)
        server.wait_for_kernels()  # or the first way's time would include that
        for profile in _WAYS:
            inviter, joiner = (_made(folder / profile / name) for name in ("inviter", "joiner"))
            join(joiner, _invite_to(profile, inviter, task, server.url, server.api_key, say))
            say("The other owner has joined. Each encodes its own file, uploads it and waits. The inviter is told:")
            start = time.monotonic()
            with linking(inviter, task / "left.csv") as left, linking(joiner, task / "right.csv") as right:
                finish(left, right, watching=[server.child])
            linkages[profile] = Linkage.of(inviter / MATCHES, joiner / MATCHES, time.monotonic() - start)
            say(transcript(left))
    return findings(task, linkages, exposures)


def play_inviter(folder: Path, mailbox: Path, server: str, api_key: str, say: Callable[[str], None]) -> str:
    """For each way: invite, link the left file, and wait for the joiner's matches. Returns the findings."""
    for letter in mailbox.iterdir():  # from the last `docker compose up`
        letter.unlink()
    Path(tempfile.gettempdir(), "pivotlink-ready").touch()  # for the health check that lets the joiner start
    invent_people(folder)
    linkages = {}
    for profile in _WAYS:
        own, invitation, reply = _made(folder / profile), mailbox / f"{profile}.txt", mailbox / f"{profile}.csv"
        _post(_invite_to(profile, own, folder, server, api_key, say), invitation)
        _wait_for_mail(invitation, is_there=False)
        say("The other owner has joined. Linking.")
        start = time.monotonic()
        _link(own, folder / "left.csv", say)
        _wait_for_mail(reply, is_there=True)
        linkages[profile] = Linkage.of(own / MATCHES, reply, time.monotonic() - start)
    return findings(folder, linkages, _attack(folder, say))


def play_joiner(folder: Path, mailbox: Path, say: Callable[[str], None]) -> None:
    """For each way: join with the invitation in the mailbox, link the right file, and leave the matches there."""
    invent_people(folder)
    for profile, way in _WAYS.items():
        own, invitation = _made(folder / profile), mailbox / f"{profile}.txt"
        _wait_for_mail(invitation, is_there=True)
        join(own, invitation.read_text())
        invitation.unlink()
        say(f"{way}: joined. Linking.")
        _link(own, folder / "right.csv", say)
        # Scoring needs both owners' matches. Real owners would exchange refs, and keep their IDs.
        _post((own / MATCHES).read_text("utf-8"), mailbox / f"{profile}.csv")


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True)
    return folder


def _invite_to(
    profile: Profile, folder: Path, task: Path, server: str, api_key: str, say: Callable[[str], None]
) -> str:
    say(f"{_WAYS[profile]}. One owner invites with --profile {profile}, and is told:")
    invitation = invite(folder, task, server, api_key, "--profile", profile)
    told = (folder / "invite.log").read_text("utf-8").partition("\n")[0]
    say("\n" + textwrap.indent(textwrap.fill(told, 100), "  | ") + "\n")
    return invitation


def _post(text: str, letter: Path) -> None:
    """The other owner never sees half of it."""
    draft = letter.with_suffix(".draft")
    draft.write_text(text, "utf-8")
    draft.replace(letter)


def _wait_for_mail(letter: Path, *, is_there: bool) -> None:
    wait_until(lambda: letter.exists() is is_there, "the other owner")


def _link(folder: Path, records: Path, say: Callable[[str], None]) -> None:
    with linking(folder, records) as child:
        finish(child)
    say(transcript(child))


def _attack(task: Path, say: Callable[[str], None]) -> dict[Profile, "Exposure"]:
    from linkage_bench.privacy.exposure import exposure  # which loads the linkage unit's kernels

    say("Playing a curious linkage unit, which has a list of the left file's people and no key, against each encoding.")
    return {profile: exposure(task, profile) for profile in _WAYS}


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
        say(f"Each owner encodes its own file, uploads it and waits. The {inviter} is told:")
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


def findings(task: Path, linkages: Mapping[Profile, Linkage], exposures: Mapping[Profile, "Exposure"]) -> str:
    """A few of the links, and a table with a column for each way, as text."""
    truth = {(row["left_id"], row["right_id"]) for row in _rows(task / "truth.csv")}
    left, right = ({row.pop("id"): ", ".join(row.values()) for row in _rows(task / name)} for name in _FILES)
    agreed = sorted(set.intersection(*(linkage.pairs for linkage in linkages.values())))
    unequal = [(left_id, right_id) for left_id, right_id in agreed if left[left_id] != right[right_id]]
    examples = "\n\n".join(
        f"  {left_id:<7}{left[left_id]}\n  {right_id:<7}{right[right_id]}" for left_id, right_id in unequal[:_EXAMPLES]
    )
    columns = [_column(_WAYS[way], linkages[way], exposures[way], truth) for way in linkages]
    table = "\n".join(f"{label:<36}" + "".join(f"{column[label]:>28}" for column in columns) for label in columns[0])
    return (
        f"Some links between records that differ. Only the demo can set them side by side:\n\n{examples}\n\n"
        f"{len(truth):,} people are in both files.\n\n{table}\n\n"
        "The last three lines were measured just now, on the same files under another key. A person counts as named\n"
        "if one guess gives their given name or surname. docs/measurements/privacy.md has the attacks in full."
    )


def _column(title: str, linkage: Linkage, seen: "Exposure", truth: set[tuple[str, str]]) -> dict[str, str]:
    score = score_pairs(linkage.pairs, truth)
    return {
        "": title,
        "Links": f"{len(linkage.pairs):,}",
        "Precision": f"{score.precision:.3f}",
        "Recall": f"{score.recall:.3f}",
        "F1": f"{score.f1:.3f}",
        "Time from files to results": f"{linkage.seconds:.1f} s",
        "Pairs that the unit can compare": f"{100 * seen.comparable:.3g}%",
        "People named by our attack": f"{seen.named:.1%}",
        "People named by a blind guess": f"{seen.named_blindly:.1%}",
    }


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
