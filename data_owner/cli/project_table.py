"""The table that `join` and `status` show: the parties, the terms, and where the project stands."""

from collections.abc import Iterator

from data_owner import Amendment, Project
from data_owner.cli.results import decision
from data_owner.messages import outcomes
from data_owner.messages.catalogue import COMMAND_LINE
from data_owner.messages.deliveries import delivery_words
from data_owner.messages.errors import printable
from data_owner.messages.terms import term_rows
from protocol.messages import Role, State
from protocol.terms import Delivery


def project_table(project: Project) -> str:
    """One line for each label."""
    terms = project.terms
    no_fingerprint = "not agreed yet" if project.schema else "none: the key was agreed elsewhere"
    rows = {
        "Project": f"{project.project_id} (you are the {project.role})",
        **_parties(project),
        "Linkage unit": project.server,
        **term_rows(terms, project.schema, project.submissions_left),
        "Fingerprint": project.fingerprint or no_fingerprint,
        "State": _state(project),
        **({"Your home": "encrypted under a passphrase"} if project.has_passphrase else {}),
        "Expires": f"{project.expires_at:%Y-%m-%d %H:%M %Z}",
    }
    lines = [*rows.items(), *_amendments(project)]
    if project.outcome and not project.behind:
        agreement = project.field_agreement
        first, *others = decision(project.outcome, terms, agreement).split("\n")
        lines += [("Decision", first), *(("", line) for line in others)]
    return "\n".join(f"{name and name + ':':<14}{printable(value)}" for name, value in lines)


def _parties(project: Project) -> dict[str, str]:
    """The rows on who takes part and why. A project of two unnamed owners with no purpose has none."""
    rows = {}
    if project.terms.parties or project.terms.result is Delivery.KEYS:
        marks = dict.fromkeys(project.departed, " (has left)") | dict.fromkeys(project.locked, " (locked out)")
        marks |= dict.fromkeys(project.removed, " (removed)") | {project.name: " (you)"}
        listed = ", ".join(name + marks.get(name, "") for name in project.parties)
        rows["Parties"] = f"{listed}. The first has invited the others. The linkage unit sees these names"
    if project.purpose:
        rows["Purpose"] = project.purpose
    return rows


def _amendments(project: Project) -> Iterator[tuple[str, str]]:
    for amendment in (*project.amendments, *filter(None, [project.amendment])):
        yield "Amendment", f"{amendment.number}, by {amendment.by}: {progress_of(amendment, project.name)}"
        yield from (("", change) for change in amendment.changes)


def progress_of(amendment: Amendment, own: str | None = None) -> str:
    """Whom an amendment waits for, as the party with the name `own` is told."""
    if amendment.in_effect:
        return "in effect"
    steps = [
        f"{', '.join(names)} to {act}"
        for names, act in ((amendment.to_accept, "accept"), (amendment.to_join, "join"))
        if names
    ]
    if amendment.add or amendment.reinvite:
        steps.append(f"{amendment.by} to run `data-owner status` or `link`, which hands on the key")
    yours = ". To accept it, run `data-owner accept`" if own in amendment.to_accept else ""
    return f"waiting for {', and for '.join(steps) or 'the linkage unit'}{yours}"


def _state(project: Project) -> str:
    """The linkage unit's state means nothing while either side is behind."""
    if project.behind:
        return f"out of step. {COMMAND_LINE.note(outcomes.behind(project.behind))}"
    return f"{project.state}: {_next_step(project)}"


def _next_step(project: Project) -> str:
    """Who is being waited for, or what this owner can do."""
    link = f"run `data-owner link FILE --out {delivery_words(project.terms).file_name}`"
    is_study = project.terms.result is Delivery.KEYS
    awaited = ", ".join(name for name in project.waiting_for if name != project.name)
    partner = next((name for name in project.terms.parties if name != project.name), "the other owner")
    match project.state:
        case State.INVITED | State.AGREEING if project.amendment:
            return "waiting for the amendment below"
        case _ if project.succeeds:
            return f"give `data-owner withdraw` any lists from release 2 again. Then, with all your rows, {link}"
        case State.INVITED if is_study:
            return f"waiting for {awaited} to join{_how_the_key_is_given(project) if project.schema else ''}"
        case State.INVITED:
            return f"{partner} has not joined yet"
        case State.AGREEING if is_study:
            return f"waiting for {', '.join(project.waiting_for)} in the key agreement{_how_the_key_is_given(project)}"
        case State.AGREEING | State.UPLOADING if not project.sealed:
            return f"to send your records, {link}" + (f". Also waiting for {awaited}" if is_study and awaited else "")
        case State.UPLOADING if is_study:
            return f"your records are sealed; waiting for those of {awaited}"
        case State.AGREEING | State.UPLOADING:
            return f"your {project.records_sent:,} records are sealed; {partner}'s are awaited"
        case State.QUEUED if is_study:
            return project.failure or "the linkage unit will start a run soon"
        case State.QUEUED:
            return project.failure or "both uploads are sealed, and the linkage unit will start on them soon"
        case State.MATCHING:
            return f"{project.progress:.0%} done"
        case State.DONE if is_study:
            top_up = f". To top up, {link}" if project.terms.standing and project.submissions_left else ""
            return f"run {project.run} is finished. For your keys, run `data-owner link --out keys.csv`{top_up}"
        case State.DONE:
            return "to write the result, run `data-owner link --out matches.csv`"
        case State.FAILED:
            return project.failure or "no reason was given"


def _how_the_key_is_given(project: Project) -> str:
    inviter = "you run" if project.role is Role.INVITER else f"{project.inviter} runs"
    return f". A partner gets the key once it has joined and {inviter} `data-owner status` or `link`"
