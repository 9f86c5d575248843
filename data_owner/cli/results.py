"""What the commands say of a result."""

from collections.abc import Iterator
from pathlib import Path

from data_owner import Plan, Result
from data_owner.cli.answers import ANSWER, fields_of, report
from data_owner.messages import outcomes
from data_owner.messages.catalogue import COMMAND_LINE
from data_owner.messages.encodings import encoding_words
from protocol.messages import Caveat, Outcome
from protocol.studies import StudyOutcome
from protocol.terms import Origin, Terms

_GRADES_HELP = frozenset({Caveat.THIN_RECORDS, Caveat.RELATIVES})
_ASK_FOR_GRADES = "To have the doubtful links marked, start a new project with `data-owner invite --grades`."
_NO_LINKS = "Nobody was linked. The two files may have no people in common."
_READ_DIFFERENTLY = (
    "Or one was read wrongly: a field from the wrong column, day and month in the other order, or names in another "
    "script. Each owner can see how its file is read with `data-owner check FILE --home DIR`."
)
_ENCODED_DIFFERENTLY = "Or their filters were made with different secrets or schemas, or the threshold is too high."


def link_summary(result: Result, out: Path, *, has_file: bool) -> str:
    """What `link` says at its end. An owner in a study gets no count of links, and counts of rows only for a file."""
    lines = [_sent(result)] if has_file or result.pairs is not None else []
    lines += _linked(result)
    lines.append(decision(result.outcome, result.terms, result.field_agreement))
    lines += _keys(result, out) if result.pairs is None else _matches(result, out)
    return "\n".join(lines)


def report_plan(plan: Plan) -> None:
    """What a script is told of a plan. Its stops are among the notes, or are the parts of the error."""
    report(plan=fields_of(plan, "stops"))


def report_result(result: Result, out: Path | None) -> None:
    """What a script is told of a result. A dry run has no `out`."""
    report(**fields_of(result, "terms", "plan"), plan=None, out=out)
    if result.plan:
        report_plan(result.plan)
    ANSWER.notes += map(COMMAND_LINE.note, outcomes.doubts(result.outcome, result.field_agreement))


def decision(outcome: Outcome | StudyOutcome, terms: Terms, agreement: dict[str, float] | None = None) -> str:
    """Which threshold was applied and why, how good the links are thought to be, and how well the search did."""
    estimate = outcomes.estimate(outcome)
    if isinstance(outcome, StudyOutcome):
        lines = [estimate or outcomes.no_estimate(terms)]
    else:
        lines = [f"{outcomes.threshold(outcome, terms)} {estimate}".rstrip()]
    lines += outcomes.measured(outcome) if terms.gold else []
    lines += [f"Warning: {COMMAND_LINE.note(doubt)}" for doubt in outcomes.doubts(outcome, agreement)]
    if agreement:
        lines.append(outcomes.agreement(outcome, agreement))
    if isinstance(outcome, Outcome) and not terms.grades and _GRADES_HELP.intersection(outcome.caveats):
        lines.append(_ASK_FOR_GRADES)
    return "\n".join(filter(None, [*lines, outcomes.search(outcome)]))


def _sent(result: Result) -> str:
    counted = encoding_words(result.terms).people_of_a_top_up if result.terms.standing else "sent"
    dropped = f" People dropped: {result.people_withdrawn:,}." if result.people_withdrawn else ""
    return (
        f"Rows read: {result.rows_read:,}. Rows set aside: {result.set_aside:,}. "
        f"People {counted}: {result.records_sent:,}.{dropped}"
    )


def _linked(result: Result) -> Iterator[str]:
    rows, people, pairs = result.rows_linked, result.people_linked, result.pairs
    if rows is None or people is None or pairs is None:
        return
    yield f"Rows linked: {rows:,}. People linked: {people:,}. Matched pairs: {pairs:,}."
    if result.doubtful is not None and pairs:
        check = " The column `grade` marks them: check those before you use them." if result.doubtful else ""
        yield f"Doubtful pairs: {result.doubtful:,}.{check}"
    if result.terms.probabilities and pairs and result.rows["differs"].has_nulls():
        yield encoding_words(result.terms).differs_shows


def _matches(result: Result, out: Path) -> Iterator[str]:
    if not result.pairs:
        is_external = result.terms.filters is Origin.EXTERNAL
        yield f"{_NO_LINKS} {_ENCODED_DIFFERENTLY if is_external else _READ_DIFFERENTLY}"
    yield f"The matches are in {out}."


def _keys(result: Result, out: Path) -> Iterator[str]:
    from data_owner.output.tables import changes_path  # loads the table library, which `status` can do without

    run = f", from run {result.run}" if result.terms.standing else ""
    yield f"IDs with a person key: {len(result.rows):,}. The keys are in {out}{run}."
    if result.changes is not None and len(result.changes):
        yield (
            f"IDs whose key has changed since your last result: {result.keys_changed:,}. "
            f"Every change so far is in {changes_path(out)}."
        )
