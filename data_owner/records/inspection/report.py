"""An examination as text for a terminal, and as one self-contained page."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from data_owner.records.inspection.coverage import Coverage
from data_owner.records.inspection.examination import Examination
from data_owner.records.inspection.exposure import Exposure
from data_owner.reporting import printable

_CAVEAT = (
    "Filters are pseudonymised, not anonymous. These figures can reveal a weak encoding, but cannot rule one out: "
    "a linkage unit with a list of a similar population may still re-identify people."
)
_CHOICE = (
    'With profile = "match-keys" under [encoding] in the schema of a new project, the linkage unit gets no frequencies '
    "to count. The price is about 8 times the upload (1 KB a person), and somewhat fewer links in files with very many "
    "errors; clean files give about as many. See docs/match-keys.md."
)
_CAVEAT_OF_MATCH_KEYS = (
    "Match keys are pseudonymised, not anonymous. The linkage unit cannot tell a tag from a dummy in one upload, but "
    "it sees which slots your people share with the other owners' people. See docs/match-keys.md."
)
_FILL_BARS = 100


class Plot(NamedTuple):
    """Bars from left to right, as shares of `top`, the value at the upper end of the axis."""

    heights: list[float]
    top: float


def as_text(examination: Examination) -> str:
    """What `check` prints."""
    return _render("check.txt", examination, table=_aligned(_field_rows(examination)))


def as_html(examination: Examination) -> str:
    """The same with plots, as a page that loads nothing else."""
    exposure = examination.exposure
    if isinstance(exposure, Coverage):
        bars = np.add.reduceat(exposure.tags, np.arange(0, exposure.slots, exposure.few))
        return _render("check.html", examination, tags=_plot((bars / exposure.people).tolist()))
    bit_shares = np.sort(exposure.bit_counts)[::-1] / exposure.records
    return _render("check.html", examination, fill=_fill_plot(exposure), bits=_plot(bit_shares.tolist()))


def _render(template: str, examination: Examination, **extras: object) -> str:
    environment = Environment(
        loader=PackageLoader("data_owner.records.inspection"),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(n="{:,}".format, percent="{:.1%}".format, printable=_one_line)
    match_keys = isinstance(examination.exposure, Coverage)
    return environment.get_template(template).render(
        vars(examination),
        rows_set_aside=examination.rows_set_aside,
        match_keys=match_keys,
        caveats=[_CAVEAT_OF_MATCH_KEYS] if match_keys else [_CAVEAT, _CHOICE],
        **extras,
    )


def _one_line(text: object) -> str:
    """A header may be wrapped, or have no-break spaces, and is none the worse for it."""
    return printable(" ".join(str(text).split()))


def _field_rows(examination: Examination) -> list[Sequence[str]]:
    rows: list[Sequence[str]] = [("Field", "Kind", "Column", "Missing", "Unreadable", "Impossible")]
    for field in examination.fields:
        kind = f"{field.kind} ({field.date_order})" if field.date_order else field.kind
        counts = (f"{count:,}" for count in (field.missing, field.unreadable, field.impossible))
        rows.append((field.name, kind, _one_line(" + ".join(field.headers) or "(none)"), *counts))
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
    return _plot((counts / exposure.records).tolist())


def _plot(values: list[float]) -> Plot:
    top = np.ceil(max(values) * 10) / 10
    return Plot([value / top for value in values], top)
