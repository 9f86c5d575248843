"""What `check` found, as text for a terminal, as a page for the owner, and as a page that can be passed on."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from data_owner.records.inspection import Examination
from data_owner.records.inspection.coverage import Coverage
from data_owner.records.inspection.exposure import Exposure
from data_owner.records.schemes import scheme_of
from data_owner.reporting import Note
from data_owner.reports.figures import figures_of, verdict_on
from data_owner.reports.groups import FEWEST_NAMED, by_traits, rounded
from data_owner.reports.rehearsal import Rehearsal, rehearse
from data_owner.reports.rendering import Plot, Verdict, one_line, plot, render
from protocol.terms import Terms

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
