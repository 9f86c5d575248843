"""What `join` and `status` say of a project's parties, and of a study's terms and state."""

from data_owner import Project
from protocol.messages import Role, State
from protocol.terms import Delivery

_LINK = "run `data-owner link FILE --out keys.csv`"


def parties(project: Project) -> dict[str, str]:
    """The rows on who takes part and why. A project of two unnamed owners with no purpose has none."""
    rows = {}
    if project.terms.parties or project.terms.result is Delivery.KEYS:
        marks = {project.name: " (you)"} | dict.fromkeys(project.departed, " (has left)")
        listed = ", ".join(name + marks.get(name, "") for name in project.parties)
        rows["Parties"] = f"{listed}. The first has invited the others. The linkage unit sees these names"
    if project.purpose:
        rows["Purpose"] = project.purpose
    return rows


def terms(project: Project) -> dict[str, str]:
    """The rows on a study's own terms, each with what it discloses."""
    agreed = project.terms
    rows = {
        "Result": "keys: each owner gets a random key for each of its people, matched or not. Nobody is told who else "
        "holds a person, but owners who compare their keys or exports learn it",
        "Standing": "no: each owner sends one file, and the linkage unit erases the encodings after one run",
    }
    if agreed.standing:
        rows["Standing"] = (
            f"owners may add, correct and withdraw people. The linkage unit keeps the encodings for up to "
            f"{agreed.keep_days:,} days, and sees which change and when. If one of your person keys changes, that "
            "hints that another owner holds the person"
        )
        rows["Submissions"] = (
            f"each owner may send records {agreed.max_submissions:,} times, and each time can test for people. "
            f"You have {project.submissions_left:,} left. Withdrawals are always taken"
        )
        if agreed.match_keys:
            rows["Top-ups"] = (
                "a file need hold only the changes, but each sends all your people again. The linkage unit sees "
                "which slots have changed, also for people who only share a value with someone who came or went"
            )
    if project.schema:
        rows["Study key"] = (
            "every party gets the one key of the encoding, and may keep it after leaving. Any party, together with "
            "the linkage unit, could decode everyone's records"
        )
    return rows


def next_step(project: Project) -> str | None:
    """Who is being waited for, or what this party can do. None where the words for any project will do."""
    others = ", ".join(name for name in project.waiting_for if name != project.name)
    inviter = "you run" if project.role is Role.INVITER else f"{project.parties[0]} runs"
    hand_out = f". A partner gets the key once it has joined and {inviter} `data-owner status` or `link`"
    match project.state:
        case State.INVITED:
            return f"waiting for {others} to join{hand_out if project.schema else ''}"
        case State.AGREEING:
            return f"waiting for {', '.join(project.waiting_for)} in the key agreement{hand_out}"
        case State.UPLOADING if project.sealed:
            return f"your records are sealed; waiting for those of {others}"
        case State.UPLOADING:
            return f"to send your records, {_LINK}" + (f". Also waiting for {others}" if others else "")
        case State.QUEUED:
            return project.failure or "the linkage unit will start a run soon"
        case State.DONE:
            top_up = f". To top up, {_LINK}" if project.terms.standing and project.submissions_left else ""
            return f"run {project.run} is finished. For your keys, run `data-owner link --out keys.csv`{top_up}"
        case _:
            return None
