"""What the commands say of a project and of its result."""

from data_owner import Project, Result
from data_owner.messages import outcomes
from data_owner.messages.catalogue import COMMAND_LINE
from data_owner.messages.errors import printable
from data_owner.messages.terms import term_rows
from data_owner.project.field_agreement import agreement_by_name
from protocol.messages import Caveat, Outcome, Role, State
from protocol.studies import StudyOutcome
from protocol.terms import Delivery, Origin, Terms

_LINK = "run `data-owner link FILE --out matches.csv`"
_LINK_A_STUDY = "run `data-owner link FILE --out keys.csv`"

_GRADES_HELP = frozenset({Caveat.THIN_RECORDS, Caveat.RELATIVES})
_ASK_FOR_GRADES = "To have the doubtful links marked, start a new project with `data-owner invite --grades`."
_NO_ESTIMATE = "There is no estimate of the false links: the terms fix the threshold, or the links are too few."
_TOO_FEW_LINKS = "There is no estimate of the false links: the links are too few."
_NO_LINKS = "Nobody was linked. The two files may have no people in common."
_READ_DIFFERENTLY = (
    "Or one was read wrongly: a field from the wrong column, day and month in the other order, or names in another "
    "script. Each owner can see how its file is read with `data-owner check FILE --home DIR`."
)
_ENCODED_DIFFERENTLY = "Or their filters were made with different secrets or schemas, or the threshold is too high."


def project_table(project: Project) -> str:
    """What `join` and `status` show."""
    terms = project.terms
    is_study = terms.result is Delivery.KEYS
    no_fingerprint = "not agreed yet" if project.schema else "none: the key was agreed elsewhere"
    rows = {
        "Project": f"{project.project_id} (you are the {project.role})",
        **_parties(project),
        "Linkage unit": project.server,
        **term_rows(terms, project.schema, project.submissions_left),
        "Fingerprint": project.fingerprint or no_fingerprint,
        "State": f"{project.state}: {(is_study and _next_step_in_a_study(project)) or _next_step(project)}",
        **({"Your home": "encrypted under a passphrase"} if project.has_passphrase else {}),
        "Expires": f"{project.expires_at:%Y-%m-%d %H:%M %Z}",
    }
    lines = list(rows.items())
    if project.outcome:
        agreement = agreement_by_name(project.outcome, project.schema)
        first, *others = decision(project.outcome, terms, agreement).split("\n")
        lines += [("Decision", first), *(("", line) for line in others)]
    return "\n".join(f"{name and name + ':':<14}{printable(value)}" for name, value in lines)


def summary(result: Result) -> str:
    """What `link` says at its end."""
    lines = [
        f"Rows read: {result.rows_read:,}. Rows set aside: {result.set_aside:,}. People sent: {result.records_sent:,}.",
        f"Rows linked: {result.rows_linked:,}. People linked: {result.people_linked:,}. "
        f"Matched pairs: {result.pairs:,}.",
    ]
    if result.doubtful is not None and result.pairs:
        check = " The column `grade` marks them: check those before you use them." if result.doubtful else ""
        lines.append(f"Doubtful pairs: {result.doubtful:,}.{check}")
    lines.append(decision(result.outcome, result.terms, result.field_agreement))
    if not result.pairs:
        is_external = result.terms.filters is Origin.EXTERNAL
        lines.append(f"{_NO_LINKS} {_ENCODED_DIFFERENTLY if is_external else _READ_DIFFERENTLY}")
    return "\n".join(lines)


def decision(outcome: Outcome | StudyOutcome, terms: Terms, agreement: dict[str, float] | None = None) -> str:
    """Which threshold was applied and why, how good the links are thought to be, and how well the search did."""
    estimate = outcomes.estimate(outcome)
    if isinstance(outcome, StudyOutcome):
        lines = [estimate or (_TOO_FEW_LINKS if terms.match_keys else _NO_ESTIMATE)]
    else:
        lines = [f"{outcomes.threshold(outcome, terms)} {estimate}".rstrip()]
    lines += [f"Warning: {COMMAND_LINE.note(doubt)}" for doubt in outcomes.doubts(outcome, agreement)]
    if agreement:
        shares = ", ".join(f"{name} {share:.0%}" for name, share in agreement.items())
        lines.append(f"Links in which each field agrees, to the nearest 5%: {shares}.")
    if isinstance(outcome, Outcome) and not terms.grades and _GRADES_HELP.intersection(outcome.caveats):
        lines.append(_ASK_FOR_GRADES)
    return "\n".join(filter(None, [*lines, outcomes.search(outcome)]))


def _parties(project: Project) -> dict[str, str]:
    """The rows on who takes part and why. A project of two unnamed owners with no purpose has none."""
    rows = {}
    if project.terms.parties or project.terms.result is Delivery.KEYS:
        marks = {project.name: " (you)"} | dict.fromkeys(project.departed, " (has left)")
        listed = ", ".join(name + marks.get(name, "") for name in project.parties)
        rows["Parties"] = f"{listed}. The first has invited the others. The linkage unit sees these names"
    if project.purpose:
        rows["Purpose"] = project.purpose
    return rows


def _next_step_in_a_study(project: Project) -> str | None:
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
            return f"to send your records, {_LINK_A_STUDY}" + (f". Also waiting for {others}" if others else "")
        case State.QUEUED:
            return project.failure or "the linkage unit will start a run soon"
        case State.DONE:
            top_up = f". To top up, {_LINK_A_STUDY}" if project.terms.standing and project.submissions_left else ""
            return f"run {project.run} is finished. For your keys, run `data-owner link --out keys.csv`{top_up}"
        case _:
            return None


def _next_step(project: Project) -> str:
    other = next((name for name in project.terms.parties if name != project.name), "the other owner")
    match project.state:
        case State.INVITED:
            return f"{other} has not joined yet"
        case State.AGREEING | State.UPLOADING if project.sealed:
            return f"your {project.records_sent:,} records are sealed; {other}'s are awaited"
        case State.AGREEING | State.UPLOADING:
            return f"to send your records, {_LINK}"
        case State.QUEUED:
            return project.failure or "both uploads are sealed, and the linkage unit will start on them soon"
        case State.MATCHING:
            return f"{project.progress:.0%} done"
        case State.DONE:
            return f"to write the result, {_LINK}"
        case State.FAILED:
            return project.failure or "no reason was given"
        case _:
            return "a state of a later release of Pivotlink, in which `data-owner link` waits"
