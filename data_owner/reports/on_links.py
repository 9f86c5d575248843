"""The report on an owner's links, for a researcher or a data protection officer. It can be passed on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl

from data_owner.checks import Examination
from data_owner.encoding import encoding_of
from data_owner.messages import outcomes
from data_owner.project.invitation import Agreement
from data_owner.reports.encodings import REPORTING
from data_owner.reports.groups import Rate, by_columns, by_traits, rates_by_group
from data_owner.reports.on_file import SET_ASIDE, doubted_fields
from data_owner.reports.rehearsal import FEWEST_PEOPLE, rehearse
from data_owner.reports.rendering import Tone, Verdict, render
from protocol.messages import Outcome
from protocol.studies import StudyOutcome

_FEW_FALSE, _MANY_FALSE = 0.01, 0.05  # of the links
_IN_PERCENT = 0.1  # from this share on, "1 link in so many" is too coarse
_MOST_LISTED = 3
_FEW_LINKS = 100  # with fewer, one link is over 1% of them


@dataclass(frozen=True, kw_only=True, repr=False)
class Linkage:
    """What an owner knows of its linkage. In a study it has no `linked` IDs, and so no counts of links."""

    project_id: str
    owner: str
    agreement: Agreement
    outcome: Outcome | StudyOutcome
    file_name: str | None
    rows: int
    set_aside: int
    reasons: dict[str, int]
    people: int
    run: int | None = None
    linked: pl.Series | None = None
    rows_linked: int = 0
    people_linked: int = 0
    pairs: int = 0
    doubtful: int | None = None

    @property
    def field_agreement(self) -> dict[str, float] | None:
        encoding = encoding_of(self.agreement.record_schema, self.agreement.terms)
        return encoding.field_agreement(self.outcome.field_agreement)


class LinksReport(NamedTuple):
    """The page, and the verdict that it opens with."""

    page: str
    verdict: Verdict


def report_on_links(linkage: Linkage, found: Examination | None, by: Sequence[str] = ()) -> LinksReport:
    """`found` is of the file that was linked, if that is at hand, and `by` are headers of it."""
    terms, outcome = linkage.agreement.terms, linkage.outcome
    rates: dict[str, list[Rate]] = {}
    rehearsal, unshown = None, []
    if found:
        columns = by_columns(found.population, found.table, by)
        grouping = {**by_traits(found), **columns}
        threshold = outcome.threshold if isinstance(outcome, Outcome) else None
        rehearsal = rehearse(found, terms, grouping, threshold=threshold)
        if linkage.linked is not None:
            is_linked = pl.col("id").is_in(linkage.linked.implode())
            rates = rates_by_group(grouping, found.population.rows.group_by("person").agg(found=is_linked.any()))
            unshown = [title for title in columns if title not in rates]
    verdict = verdict_on(linkage, found, rates)
    page = render(
        "links.html",
        **vars(linkage),
        terms=terms,
        reporting=REPORTING[terms.encoding],
        made=datetime.now(UTC),
        verdict=verdict,
        threshold=outcomes.threshold(outcome, terms) if isinstance(outcome, Outcome) else None,
        estimate=outcomes.estimate(outcome),
        search=outcomes.search(outcome),
        doubts=[doubt.cause for doubt in outcomes.doubts(outcome, linkage.field_agreement)],
        is_few=linkage.linked is not None and linkage.pairs < _FEW_LINKS,
        field_agreement=linkage.field_agreement,
        has_file=found is not None,
        rates=rates,
        unshown=unshown,
        rehearsal=rehearsal,
        fewest_to_rehearse=FEWEST_PEOPLE,
    )
    return LinksReport(page, verdict)


def verdict_on(
    linkage: Linkage, found: Examination | None = None, rates: dict[str, list[Rate]] | None = None
) -> Verdict:
    """How far the links can be relied on. Only the false ones are estimated, and the verdict says so."""
    outcome, share = linkage.outcome, linkage.outcome.false_link_share
    if linkage.linked is not None and not linkage.pairs:
        causes = "The files may have no people in common, or one of them was read wrongly."
        return Verdict(Tone.BAD, "Nobody was linked.", [causes, *_weaknesses(linkage, found)])

    doubts = [doubt.cause for doubt in outcomes.doubts(outcome, linkage.field_agreement)]
    weaknesses = list(_weaknesses(linkage, found))
    if share is None:
        tone, headline = Tone.CARE, "The quality of these links is not known."
    elif share > _MANY_FALSE:
        tone, headline = Tone.BAD, "Many of these links are probably false."
    elif doubts:
        tone, headline = Tone.CARE, "Check these links before you rely on them."
    elif weaknesses:
        tone, headline = Tone.CARE, "Some people may have been missed."
    elif share > _FEW_FALSE:
        tone, headline = Tone.CARE, "Most of these links are probably right, but some are not."
    else:
        tone, headline = Tone.GOOD, "Nearly all of these links are probably right."
    grounds = [_in_words(share, is_doubted=bool(outcome.caveats)), *doubts, *weaknesses]
    if low := [f"{rate.group} ({title})" for title, own in (rates or {}).items() for rate in own if rate.is_low]:
        listed = "; ".join(low[:_MOST_LISTED]) + "; and more" * (len(low) > _MOST_LISTED)
        grounds.append(
            f"These groups were linked clearly less often than others: {listed}. Fewer of them may be in the other "
            "file, or the linkage may miss them more often."
        )
    grounds.append(
        "Missed links cannot be counted, since a person who was missed looks like one who is in one file only."
    )
    return Verdict(tone, headline, grounds)


def _in_words(share: float | None, *, is_doubted: bool) -> str:
    if share is None:
        return "There is no estimate of the false links, because the terms fix the threshold or the links are too few."
    estimate = f"About {share:.0%} of the links are"
    if share < _IN_PERCENT:
        estimate = (
            "Fewer than 1 link in 1,000 is" if share < 0.001 else f"About 1 link in {_two_digits(1 / share):,} is"
        )
    return f"{estimate} estimated to be false{', but it may be many more' if is_doubted else ''}."


def _two_digits(number: float) -> int:
    return int(float(f"{number:.2g}"))


def _weaknesses(linkage: Linkage, found: Examination | None) -> Iterator[str]:
    """What has cost links on this owner's side."""
    if linkage.set_aside > max(2, SET_ASIDE * linkage.rows):
        yield f"Over {SET_ASIDE:.0%} of the rows were set aside, and could not be linked."
    if found and found.warnings:
        fields = ", ".join(doubted_fields(found))
        yield f"The check of this owner's file warns that links will suffer{fields and f', because of {fields}'}."
