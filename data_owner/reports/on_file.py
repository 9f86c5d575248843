"""What `check` found, as text for a terminal, as a page for the owner, and as a page that can be passed on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from data_owner.checks import Examination
from data_owner.checks.contradictions import often_missing
from data_owner.checks.examination import MANY, Coverage, Exposure
from data_owner.columns.headers import attributes_of
from data_owner.encoding import scheme_of
from data_owner.messages.errors import Note
from data_owner.reports.groups import FEWEST_NAMED, SMALL, by_traits, rounded, told
from data_owner.reports.rehearsal import FEWEST_PEOPLE, Rehearsal, rehearse
from data_owner.reports.rendering import Plot, Tone, Verdict, one_line, plot, render
from protocol.terms import Terms

# A file's figures, each beside the range that a sound file has, and the verdict on the file.

SET_ASIDE = 0.02  # of the rows; more than a few footers and unknown patients
_MISREAD = 0.05  # of a field's cells; a typing error in every tenth date makes fewer impossible
_REPEATED = 0.05  # of the filters; a sound register has fewer people under a second number
_FILL = 0.15, 0.5  # a complete record sets 27% of a filter, and one of the paper's profile about 36%
_GINI = 0.5  # of the bit frequencies; the public tasks of docs/quality.md have far less
_RECALL = 0.95  # in the rehearsal at the usual error rate; five fields give about 0.99


class Figure(NamedTuple):
    """One line of the table of figures, and what it usually means if it is outside its range."""

    name: str
    value: str
    good_range: str
    is_good: bool
    meaning: str


def figures_of(found: Examination, rehearsal: Rehearsal | None, *, hides_few: bool = False) -> Iterator[Figure]:
    """With `hides_few`, a share that stands for a small count is not given."""

    def share(name: str, count: int, of: int, most: float, meaning: str) -> Figure:
        value = f"{count / of:.1%}"
        if hides_few and (0 < count < SMALL or 0 < of - count < SMALL):
            value = f"{told(count, of)} in all"
        return Figure(name, value, f"up to {most:.0%}", count <= max(2, most * of), meaning)

    exposure, attributes, rows = found.exposure, attributes_of(found.schema), found.rows
    yield share(
        "Rows set aside", found.rows_set_aside, rows, SET_ASIDE, "Many rows are set aside, and cannot be linked."
    )
    for field in (field for field in found.fields if field.headers):
        name, most = field.name, often_missing(attributes[field.name])
        yield share(f"Missing: {name}", field.missing, rows, most, f"Many rows lack {name}.")
        if misread := field.unreadable + field.impossible:
            meaning = f"Many values of {name} are unreadable or impossible."
            yield share(f"Unreadable or impossible: {name}", misread, rows, _MISREAD, meaning)
    if isinstance(exposure, Coverage):
        meaning = "Many people have so few match keys that they can hardly be linked."
        yield share("People with too few tags to link", exposure.with_few_tags, exposure.people, MANY, meaning)
    else:
        meaning = "Many records equal another person's, so some people are probably in the file twice."
        yield share("Filters that equal another", exposure.repeated, exposure.records, _REPEATED, meaning)
        fill, (least, most) = exposure.mean_fill, _FILL
        meaning = "The filters are unusually empty or full, so they tell people apart poorly."
        yield Figure("Filter fill", f"{fill:.1%}", f"{least:.0%} to {most:.0%}", least <= fill <= most, meaning)
        gini, meaning = exposure.gini, "A few values make up much of the file, which makes them easier to recognise."
        is_even = gini <= _GINI or exposure.records < FEWEST_PEOPLE  # a few filters are uneven by chance
        yield Figure("Unevenness of bits (Gini)", f"{gini:.2f}", f"up to {_GINI}", is_even, meaning)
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
    grounds += [figure.meaning for figure in figures_of(found, rehearsal) if not figure.is_good]
    if grounds:
        return Verdict(Tone.CARE, "This file can be linked, but look into it first.", grounds)
    return Verdict(Tone.GOOD, "This file is ready to link.", ["Nothing in it looks misread."])


_CAVEAT = (
    "Filters are pseudonymised, not anonymous. These figures can reveal a weak encoding, but cannot rule one out: "
    "a linkage unit with a list of a similar population may still re-identify people."
)
_CHOICE = (
    'With profile = "match-keys" under [encoding] in the schema of a new project, the linkage unit gets no frequencies '
    "to count. The price is about 8 times the upload (1 KB a person), and somewhat fewer links in files with very many "
    "errors; clean files give about as many. See docs/choosing-an-encoding.md."
)
_CAVEAT_OF_MATCH_KEYS = (
    "Match keys are pseudonymised, not anonymous. The linkage unit cannot tell a tag from a dummy in one upload, but "
    "it sees which slots your people share with the other owners' people. See docs/match-keys.md."
)
_FILL_BARS = 100
_YEARS_SHOWN = 130  # back from now; earlier dates are slips, unless most are


class Births(NamedTuple):
    """The share of the people who were born in each `step` of years from `first` to `last`."""

    plot: Plot
    first: int
    last: int
    step: int


@dataclass(frozen=True, repr=False)
class FileReport:
    """An examination with its rehearsal, which a file that is stopped or small does not have."""

    found: Examination
    rehearsal: Rehearsal | None

    @classmethod
    def of(cls, found: Examination, terms: Terms | None = None) -> Self:
        """Rehearse under the project's terms or, without any, under the default ones."""
        terms = terms or Terms.model_validate(scheme_of(found.schema).terms(found.schema))
        return cls(found, None if found.stop else rehearse(found, terms, by_traits(found)))

    @property
    def verdict(self) -> Verdict:
        return verdict_on(self.found, self.rehearsal)

    def as_text(self) -> str:
        """What `check` prints."""
        return self._render("check.txt", table=_aligned(_field_rows(self.found)))

    def as_html(self, *, is_shareable: bool = False) -> str:
        """The same with plots. The shareable form has no value of the file, no row number and no small count."""
        exposure = self.found.exposure
        if isinstance(exposure, Coverage):
            bars = np.add.reduceat(exposure.tags, np.arange(0, exposure.slots, exposure.few))
            plots = {"tags": plot((bars / exposure.people).tolist())}
        else:
            bit_shares = np.sort(exposure.bit_counts)[::-1] / exposure.records
            plots = {"fill": _fill_plot(exposure), "bits": plot(bit_shares.tolist())}
        return self._render(
            "check.html",
            is_shareable=is_shareable,
            figures=figures_of(self.found, self.rehearsal, hides_few=is_shareable),
            births=_births(self.found.population.traits, is_shareable),
            doubted=doubted_fields(self.found),
            **plots,
        )

    def _render(self, template: str, **extras: object) -> str:
        match_keys = isinstance(self.found.exposure, Coverage)
        facts = vars(self.found) | {
            "rows_set_aside": self.found.rows_set_aside,
            "match_keys": match_keys,
            "caveats": [_CAVEAT_OF_MATCH_KEYS] if match_keys else [_CAVEAT, _CHOICE],
            "verdict": self.verdict,
            "rehearsal": self.rehearsal,
        }
        return render(template, **facts | extras)


def doubted_fields(found: Examination) -> list[str]:
    """The fields that a warning or a stop is about."""
    stops = found.stop.facts["parts"] if found.stop else []
    assert isinstance(stops, list)
    named = {note.facts.get("field") for note in (*stops, *found.warnings) if isinstance(note, Note)}
    return [name for name in found.schema.fields if name in named]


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


def _fill_plot(exposure: Exposure) -> Plot:
    shares = np.arange(exposure.bits + 1) / exposure.bits
    counts, _ = np.histogram(shares, _FILL_BARS, (0, 1), weights=exposure.fills)
    return plot((counts / exposure.records).tolist())
