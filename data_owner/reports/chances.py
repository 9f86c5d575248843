"""How the probabilities of an owner's links, or the certainties of its keys, are spread, in a form to pass on."""

from itertools import pairwise
from typing import NamedTuple

import polars as pl

from data_owner.reports.groups import FEWEST_NAMED, SMALL, rounded

_CUTS = (0.5, 0.8, 0.9, 0.95, 0.99, 0.999)


class Band(NamedTuple):
    """The links from the chance `low` to under `high`: their rounded `size`, and how many of those should be false."""

    low: float
    high: float
    size: int
    false: float


class Cut(NamedTuple):
    """Keeping the links from the chance `least` on. The `false` ones kept and the true ones `lost` are expected."""

    least: float
    kept: int
    false: float
    dropped: int
    lost: float


def bands_of(chances: pl.Series, total: int) -> list[Band]:
    """A band with few links is joined to the next, since its count would follow from the cuts on both sides of it.

    The counts add up to `total`, which is how many links there are as far as that may be told.
    """
    if len(chances) < FEWEST_NAMED:
        return []
    edges, last = {0.0: 0}, 0  # each with the rounded count below it
    for cut in _CUTS:
        below = int((chances < cut).sum())
        if (below == last or below - last >= SMALL) and min(len(chances) - below, total - rounded(below)) >= SMALL:
            edges[cut], last = rounded(below), below
    bands = []
    for (low, before), (high, after) in pairwise([*edges.items(), (1.0, total)]):
        own = chances.filter(chances.is_between(low, high, closed="both" if high == 1 else "left"))
        bands.append(Band(low, high, after - before, (after - before) * (1 - float(own.sum()) / max(len(own), 1))))
    return bands


def cuts_of(bands: list[Band]) -> list[Cut]:
    """No cut at all, and then each that drops more than the one before."""
    return [
        Cut(
            band.low,
            kept=sum(kept.size for kept in bands[at:]),
            false=sum(kept.false for kept in bands[at:]),
            dropped=sum(dropped.size for dropped in bands[:at]),
            lost=sum(dropped.size - dropped.false for dropped in bands[:at]),
        )
        for at, band in enumerate(bands)
        if not at or bands[at - 1].size
    ]
