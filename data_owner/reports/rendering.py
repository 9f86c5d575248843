"""The reports' templates, and what both kinds of report are made of."""

from enum import StrEnum
from functools import cache
from math import ceil, log
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from data_owner.messages.errors import printable
from data_owner.messages.outcomes import small_share
from data_owner.reports import groups


class Tone(StrEnum):
    """How a verdict reads."""

    GOOD = "good"
    CARE = "care"
    BAD = "bad"


class Verdict(NamedTuple):
    """The first thing that a report says, and the sentences that give its grounds."""

    tone: Tone
    headline: str
    grounds: list[str]


class Figure(NamedTuple):
    """One line of the table of figures, and what it usually means if it is outside its range."""

    name: str
    value: str
    good_range: str
    is_good: bool
    meaning: str


def share_figure(name: str, count: int, of: int, most: float, meaning: str, *, hides_few: bool) -> Figure:
    """A share that should be at most `most`. With `hides_few`, one that stands for a small count is not given."""
    value = f"{count / of:.1%}"
    if hides_few and (0 < count < groups.SMALL or 0 < of - count < groups.SMALL):
        value = f"{groups.told(count, of)} in all"
    return Figure(name, value, f"up to {most:.0%}", count <= max(2, most * of), meaning)


class Plot(NamedTuple):
    """Bars from left to right, as shares of `top`, the value at the upper end of the axis."""

    heights: list[float]
    top: float


def plot(shares: list[float]) -> Plot:
    """With an axis that ends at a round figure."""
    step = 0.1 if max(shares) > 0.1 else 0.02
    top = max(1, ceil(max(shares) / step)) * step
    return Plot([share / top for share in shares], top)


def one_line(text: object) -> str:
    """A header may be wrapped, or have no-break spaces, and is none the worse for it."""
    return printable(" ".join(str(text).split()))


def render(template: str, **facts: object) -> str:
    """A text or, with everything escaped, a page that loads nothing else."""
    return _environment().get_template(template).render(facts)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("data_owner.reports"),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        n="{:,}".format,
        percent="{:.1%}".format,
        whole_percent="{:.0%}".format,
        short_percent=lambda share: f"{100 * share:g}%",
        small_share=small_share,
        printable=one_line,
        told=groups.told,
        roughly=groups.roughly,
    )
    environment.globals.update(groups=groups, log=log)
    return environment
