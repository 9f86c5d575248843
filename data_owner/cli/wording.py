"""Terms, states and outcomes, in words for someone who is no cryptographer."""

from data_owner import Project, Result
from data_owner.reporting import printable
from protocol.messages import Outcome, State
from protocol.schema import Schema
from protocol.terms import Method, Pairing, Terms

_LINK = "run `data-owner link FILE --out matches.csv`"


def project_table(project: Project) -> str:
    """What `join` and `status` show."""
    terms = project.terms
    no_fingerprint = "not agreed yet" if project.schema else "none: the key was agreed elsewhere"
    rows = {
        "Project": f"{project.project_id} (you are the {project.role})",
        "Linkage unit": project.server,
        "Fields": _fields(project.schema, terms),
        "Threshold": _threshold(terms),
        "Pairs": "one-to-one" if terms.pairs is Pairing.ONE_TO_ONE else "all: a record may have several partners",
        "Method": f"lsh: aims to find {terms.recall:.2%} of the pairs" if terms.method is Method.LSH else terms.method,
        "Records": f"at most {terms.max_records:,} from each owner",
        "Fingerprint": project.fingerprint or no_fingerprint,
        "State": f"{project.state}: {_next_step(project)}",
        "Expires": f"{project.expires_at:%Y-%m-%d %H:%M %Z}",
    }
    if project.outcome:
        rows["Decision"] = decision(project.outcome, terms)
    return "\n".join(f"{name + ':':<14}{printable(value)}" for name, value in rows.items())


def summary(result: Result) -> str:
    """What `link` says at its end."""
    return (
        f"Records sent: {result.records_sent:,}. Rows set aside: {result.set_aside:,}. "
        f"Matched pairs: {result.pairs:,}.\n{decision(result.outcome, result.terms)}"
    )


def decision(outcome: Outcome, terms: Terms) -> str:
    """Which threshold was applied and why, and how well the search and the links are thought to have done."""
    if outcome.exact_search:
        return f"{_choice(outcome, terms)} The exact search was run, since it was no slower than lsh here."
    if outcome.recall is None:
        return _choice(outcome, terms)
    return f"{_choice(outcome, terms)} On a sample, the search found {outcome.recall:.1%} of the exact search's pairs."


def _choice(outcome: Outcome, terms: Terms) -> str:
    threshold = f"The threshold was {terms.measure.title()} {outcome.threshold:g}"
    if outcome.basis == "terms":
        return f"{threshold}, as the terms say."
    if outcome.basis == "cautious":
        return f"{threshold}, a cautious cut: there were too few records to choose one, or to estimate the false links."
    chosen = f"{threshold}, chosen from the data." if outcome.basis == "estimated" else f"{threshold}."
    if outcome.false_link_share is None:
        return chosen
    share = "under 0.1%" if outcome.false_link_share < 0.001 else f"{outcome.false_link_share:.1%}"
    return f"{chosen} Estimated share of false links: {share}."


def _fields(schema: Schema | None, terms: Terms) -> str:
    if not schema:
        return f"none: each owner brings filters of {terms.filter_bits:,} bits, made elsewhere"
    return ", ".join(
        f"{name} ({field.kind}{'' if field.weight == 1 else f', weight {field.weight:g}'})"
        for name, field in schema.fields.items()
    )


def _threshold(terms: Terms) -> str:
    if terms.threshold == "auto":
        return f"auto: chosen from the data, and no lower than {terms.measure.title()} {terms.floor}"
    return f"{terms.measure.title()} {terms.threshold} or more"


def _next_step(project: Project) -> str:
    match project.state:
        case State.INVITED:
            return "the other owner has not joined yet"
        case State.AGREEING | State.UPLOADING if project.sealed:
            return f"your {project.records_sent:,} records are sealed; the other owner's are awaited"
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
