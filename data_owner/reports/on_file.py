"""What `check` found, as text for a terminal, as a page for the owner, and as a page that can be passed on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any, NamedTuple, Self

import polars as pl

from data_owner.checks import Examination
from data_owner.checks.contradictions import often_missing
from data_owner.columns.headers import attributes_of
from data_owner.messages.errors import Note
from data_owner.reports.encodings import REPORTING, Reporting
from data_owner.reports.groups import FEWEST_NAMED, by_traits, rounded
from data_owner.reports.rehearsal import FEWEST_PEOPLE, Rehearsal, rehearse
from data_owner.reports.rendering import Figure, Plot, Tone, Verdict, one_line, plot, render, share_figure
from protocol.terms import Terms

SET_ASIDE = 0.02  # of the rows; more than a few footers and unknown patients
_MISREAD = 0.05  # of a field's cells; a typing error in every tenth date makes fewer impossible
_RECALL = 0.95  # in the rehearsal at the usual error rate; five fields give about 0.99
_YEARS_SHOWN = 130  # back from now; earlier dates are slips, unless most are


@dataclass(frozen=True, repr=False)
class FileReport:
    """An examination with its rehearsal, which a file that is stopped or small does not have."""

    found: Examination
    rehearsal: Rehearsal | None

    @classmethod
    def of(cls, found: Examination, terms: Terms | None = None) -> Self:
        """Rehearse under the project's terms or, without any, under the default ones."""
        terms = terms or Terms.model_validate(found.encoding.terms())
        return cls(found, None if found.stop else rehearse(found, terms, by_traits(found)))

    @property
    def verdict(self) -> Verdict:
        return verdict_on(self.found, self.rehearsal)

    def as_text(self) -> str:
        """What `check` prints."""
        return self._render("check.txt", table=_aligned(_field_rows(self.found)))

    def as_html(self, *, is_shareable: bool = False) -> str:
        """The same with plots. The shareable form has no value of the file, no row number and no small count."""
        return self._render(
            "check.html",
            is_shareable=is_shareable,
            figures=_figures(self.found, self.rehearsal, hides_few=is_shareable),
            births=_births(self.found.population.traits, is_shareable),
            doubted=doubted_fields(self.found),
            plots=_reporting(self.found).plots(self.found.measures),
            fewest_to_rehearse=FEWEST_PEOPLE,
        )

    def _render(self, template: str, **extras: object) -> str:
        facts = vars(self.found) | {
            "rows_set_aside": self.found.rows_set_aside,
            "encoding": _reporting(self.found).template,
            "reporting": _reporting(self.found),
            "verdict": self.verdict,
            "rehearsal": self.rehearsal,
        }
        return render(template, **facts | extras)


def _figures(found: Examination, rehearsal: Rehearsal | None, *, hides_few: bool = False) -> Iterator[Figure]:
    """The file's figures, each beside the range that a sound file has."""
    share = partial(share_figure, hides_few=hides_few)
    attributes, rows = attributes_of(found.schema), found.rows
    yield share(
        "Rows set aside", found.rows_set_aside, rows, SET_ASIDE, "Many rows are set aside, and cannot be linked."
    )
    for field in (field for field in found.fields if field.headers):
        name, most = field.name, often_missing(attributes[field.name])
        yield share(f"Missing: {name}", field.missing, rows, most, f"Many rows lack {name}.")
        if misread := field.unreadable + field.impossible:
            meaning = f"Many values of {name} are unreadable or impossible."
            yield share(f"Unreadable or impossible: {name}", misread, rows, _MISREAD, meaning)
    yield from _reporting(found).figures(found.measures, hides_few=hides_few)
    if rehearsal:
        name, recall = f"Simulated recall at {rehearsal.usual.error_rate:.0%} errors", rehearsal.usual.recall
        meaning = "In a simulation, these fields missed many people. More fields would help."
        yield Figure(name, f"{recall:.1%}", f"{_RECALL:.0%} or more", recall >= _RECALL, meaning)


def verdict_on(found: Examination, rehearsal: Rehearsal | None) -> Verdict:
    """Whether the file is ready. It says nothing of the other owners' files."""
    if found.stop:
        return Verdict(Tone.BAD, "This file cannot be linked as it is.", ["It contradicts the agreed schema."])
    grounds = []
    if count := len(found.warnings):
        grounds.append(f"There {'is one warning' if count == 1 else f'are {count} warnings'} that links will suffer.")
    grounds += [figure.meaning for figure in _figures(found, rehearsal) if not figure.is_good]
    if grounds:
        return Verdict(Tone.CARE, "This file can be linked, but look into it first.", grounds)
    return Verdict(Tone.GOOD, "This file is ready to link.", ["Nothing in it looks misread."])


def _reporting(found: Examination) -> Reporting[Any]:
    return REPORTING[found.encoding.name]


def doubted_fields(found: Examination) -> list[str]:
    """The fields that a warning or a stop is about."""
    stops = found.stop.facts["parts"] if found.stop else []
    assert isinstance(stops, list)
    named = {note.facts.get("field") for note in (*stops, *found.warnings) if isinstance(note, Note)}
    return [name for name in found.schema.fields if name in named]


class Births(NamedTuple):
    """The share of the people who were born in each `step` of years from `first` to `last`."""

    plot: Plot
    first: int
    last: int
    step: int


def _births(traits: pl.DataFrame, is_shareable: bool) -> Births | None:
    """Year by year or, to be passed on, in steps of five without those that have few people."""
    step = 5 if is_shareable else 1
    years = traits.unique("record")["year"].drop_nulls().cast(pl.Int64) // step * step
    counts = dict(years.value_counts().rows())
    if is_shareable:
        counts = {year: rounded(count) for year, count in counts.items() if count >= FEWEST_NAMED}
    recent = {year: count for year, count in counts.items() if -10 <= date.today().year - year <= _YEARS_SHOWN}
    if not (counts := recent if 2 * sum(recent.values()) > sum(counts.values()) else counts):
        return None
    first, last = min(counts) // 10 * 10, max(counts) // 10 * 10 + 10
    return Births(plot([counts.get(year, 0) / len(years) for year in range(first, last, step)]), first, last, step)


def _field_rows(examination: Examination) -> list[Sequence[str]]:
    rows: list[Sequence[str]] = [("Field", "Kind", "Column", "Missing", "Unreadable", "Impossible")]
    for field in examination.fields:
        kind = f"{field.kind} ({field.date_order})" if field.date_order else field.kind
        counts = (f"{count:,}" for count in (field.missing, field.unreadable, field.impossible))
        rows.append((field.name, kind, one_line(" + ".join(field.headers) or "(none)"), *counts))
    return rows


def _aligned(rows: list[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<<>>>", widths, strict=True))
        for row in rows
    ]
