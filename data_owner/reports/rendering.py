"""The reports' templates, and what both kinds of report are made of."""

from enum import StrEnum
from math import ceil
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from data_owner.messages.errors import printable
from data_owner.reports import groups
from data_owner.reports.rehearsal import FEWEST_PEOPLE, USUAL_MIX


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
    environment = Environment(
        loader=PackageLoader("data_owner.reports"),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        n="{:,}".format, percent="{:.1%}".format, whole_percent="{:.0%}".format, printable=one_line, told=groups.told
    )
    environment.filters.update(roughly=groups.roughly)
    environment.globals.update(groups=groups, mix=USUAL_MIX, fewest_to_rehearse=FEWEST_PEOPLE)
    return environment.get_template(template).render(facts)
