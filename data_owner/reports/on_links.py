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
from data_owner.project.results import BETWEEN_FIELDS
from data_owner.reports.chances import bands_of, cuts_of
from data_owner.reports.encodings import REPORTING
from data_owner.reports.groups import FEWEST_NAMED, Rate, by_columns, by_traits, in_tens, rate, rates_by_group
from data_owner.reports.handicaps import Handicap, handicaps_by_group
from data_owner.reports.on_file import SET_ASIDE, doubted_fields
from data_owner.reports.rehearsal import FEWEST_PEOPLE, rehearse
from data_owner.reports.rendering import Tone, Verdict, render
from protocol.messages import Grade, Measured, Outcome
from protocol.studies import StudyOutcome

_FEW_FALSE, _MANY_FALSE = 0.01, 0.05  # of the links
_IN_PERCENT = 0.1  # from this share on, "1 link in so many" is too coarse
_MOST_LISTED = 3
_FEW_LINKS = 100  # with fewer, one link is over 1% of them
_LOW_RECALL = 0.95
_CERTAIN = 0.9  # a study has no grades, so its keys are counted as doubtful below this
_DOUBTFUL_LINK = Handicap("Doubtful links", "Of the people who were linked.", pl.col("is_doubtful"))
_DOUBTFUL_KEY = Handicap("Doubtful person keys", f"Their certainty is under {_CERTAIN:.0%}.", pl.col("is_doubtful"))


@dataclass(frozen=True, kw_only=True, repr=False)
class Linkage:
    """What an owner knows of its linkage. `lines` are its result. A study has no `linked` IDs, and so no counts."""

    project_id: str
    owner: str
    agreement: Agreement
    outcome: Outcome | StudyOutcome
    file_name: str | None
    rows: int
    set_aside: int
    reasons: dict[str, int]
    people: int
    lines: pl.DataFrame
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

    @property
    def field_weights(self) -> dict[str, tuple[float, float]] | None:
        return encoding_of(self.agreement.record_schema, self.agreement.terms).by_field(self.outcome.field_weights)

    @property
    def measured(self) -> Measured:
        return self.outcome.measured or Measured()


class LinksReport(NamedTuple):
    """The page, and the verdict that it opens with."""

    page: str
    verdict: Verdict


class _Judged(NamedTuple):
    """The `lines` of a result that have a `chance` of being right, and of those one for `each` link or key."""

    lines: pl.DataFrame
    each: pl.DataFrame
    total: int  # of `each`, as far as it may be told
    doubtful: Handicap


def report_on_links(linkage: Linkage, found: Examination | None, by: Sequence[str] = ()) -> LinksReport:
    """`found` is of the file that was linked, if that is at hand, and `by` are headers of it."""
    terms, outcome, judged = linkage.agreement.terms, linkage.outcome, _judged(linkage)
    rates: dict[str, list[Rate]] = {}
    rehearsal, handicaps, columns, harder = None, None, {}, []
    if found:
        columns = dict(by_columns(found.population, found.table, by))
        grouping = {**columns, **by_traits(found)}
        threshold = outcome.threshold if isinstance(outcome, Outcome) else None
        rehearsal = rehearse(found, terms, grouping, threshold=threshold)
        handicaps = handicaps_by_group(found, grouping, judged.lines, judged.doubtful)
        # The other groups are made of blanks and names, so their handicaps are no news.
        harder = [(title, row.group) for title in columns for row in handicaps.tables.get(title, []) if row.is_marked]
        if linkage.linked is not None:
            is_linked = pl.col("id").is_in(linkage.linked.implode())
            rates = rates_by_group(grouping, found.population.rows.group_by("person").agg(found=is_linked.any()))
    verdict = verdict_on(linkage, found, rates, harder)
    bands = bands_of(judged.each["chance"], judged.total)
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
        field_weights=linkage.field_weights,
        differing=_differing(linkage, judged),
        measured=linkage.measured,
        bands=bands,
        cuts=cuts_of(bands),
        has_file=found is not None,
        rates=rates,
        handicaps=handicaps,
        columns=list(columns),
        rehearsal=rehearsal,
        fewest_to_rehearse=FEWEST_PEOPLE,
    )
    return LinksReport(page, verdict)


def _judged(linkage: Linkage) -> _Judged:
    if linkage.linked is None:
        column, key, doubtful, is_doubtful = "certainty", ["person"], _DOUBTFUL_KEY, pl.col("chance") < _CERTAIN
    else:
        column, key, doubtful = "probability", ["ref", "partner_ref"], _DOUBTFUL_LINK
        is_doubtful = (
            pl.col("grade") == Grade.DOUBTFUL.value if linkage.doubtful is not None else pl.lit(None, pl.Boolean)
        )
    lines = linkage.lines.with_columns(chance=pl.lit(linkage.lines.get_column(column, default=None), pl.Float64))
    lines = lines.with_columns(is_doubtful=is_doubtful)
    each = lines.drop_nulls("chance").unique(key)
    total = in_tens(each.height, linkage.rows, linkage.rows - linkage.set_aside, linkage.people)
    return _Judged(lines, each, total, doubtful)


def _differing(linkage: Linkage, judged: _Judged) -> dict[str, Rate]:
    """The share of the links in which each field disagrees. Only match keys show fields, and only in pairs."""
    if "differs" not in judged.each.columns or not linkage.field_agreement or judged.total < FEWEST_NAMED:
        return {}
    fields = judged.each["differs"].str.split(BETWEEN_FIELDS)
    return {name: rate(name, int(fields.list.contains(name).sum()), judged.total) for name in linkage.field_agreement}


def verdict_on(
    linkage: Linkage,
    found: Examination | None = None,
    rates: dict[str, list[Rate]] | None = None,
    harder: Sequence[tuple[str, str]] = (),
) -> Verdict:
    """How far the links can be relied on. `harder` has the title and the name of each group that is harder to link."""
    outcome, precision, recall = linkage.outcome, linkage.measured.precision, linkage.measured.recall
    share = outcome.false_link_share
    if linkage.linked is not None and not linkage.pairs:
        causes = "The files may have no people in common, or one of them was read wrongly."
        return Verdict(Tone.BAD, "Nobody was linked.", [causes, *_weaknesses(linkage, found)])

    doubts = [doubt.cause for doubt in outcomes.doubts(outcome, linkage.field_agreement)]
    weaknesses = list(_weaknesses(linkage, found))
    if share is None and not precision:
        tone, headline = Tone.CARE, "The quality of these links is not known."
    elif share and share > _MANY_FALSE:  # a poor measure is only a doubt, since the gold numbers may be at fault
        tone, headline = Tone.BAD, "Many of these links are probably false."
    elif doubts:
        tone, headline = Tone.CARE, "Check these links before you rely on them."
    elif weaknesses:
        tone, headline = Tone.CARE, "Some people may have been missed."
    elif (share or 0) > _FEW_FALSE or (precision and (precision.high if share else precision.value) < 1 - _FEW_FALSE):
        tone, headline = Tone.CARE, "Most of these links are probably right, but some are not."
    else:
        tone, headline = Tone.GOOD, "Nearly all of these links are probably right."
    grounds = [_in_words(share, is_doubted=bool(outcome.caveats))]
    if precision:
        grounds.append(f"Where both records have a gold number, it agrees in {precision.value:.1%} of the links.")
    grounds += [*doubts, *weaknesses]
    if low := [(title, one.group) for title, own in (rates or {}).items() for one in own if one.stands_out]:
        grounds.append(
            f"These groups were linked clearly less often than others: {_listed(low)}. Fewer of them may be in the "
            "other file, or the linkage may miss them more often."
        )
    if harder:
        grounds.append(f"These groups are clearly harder to link, and may be missed more often: {_listed(harder)}.")
    missed = "Missed links cannot be counted, since a person who was missed looks like one who is in one file only."
    if recall:
        missed = f"Among the people with a gold number, {recall.value:.1%} of the true links were found."
    grounds.append(
        f"{missed} Some groups may be missed far more often than others, and this report cannot rule it out."
    )
    return Verdict(tone, headline, grounds)


def _listed(groups: Sequence[tuple[str, str]]) -> str:
    named = "; ".join(f"{group} ({title})" for title, group in groups[:_MOST_LISTED])
    return named + "; and more" * (len(groups) > _MOST_LISTED)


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
    """What is known to have cost links."""
    if (recall := linkage.measured.recall) and recall.value < _LOW_RECALL:
        yield f"The measured recall is under {_LOW_RECALL:.0%}."
    if linkage.set_aside > max(2, SET_ASIDE * linkage.rows):
        yield f"Over {SET_ASIDE:.0%} of the rows were set aside, and could not be linked."
    if found and found.warnings:
        fields = ", ".join(doubted_fields(found))
        yield f"The check of this owner's file warns that links will suffer{fields and f', because of {fields}'}."
