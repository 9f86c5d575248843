"""Judging a column by its cells, though some of them are mistyped."""

import polars as pl

SLIPS = 2  # so many odd cells prove nothing about a column of any length
SLIP_SHARE = 0.05  # nor does this share, which is more than typing errors make
TAIL = 0.01  # a span leaves out this share at each end, so that a typing error does not set it


def outweighs(votes: int, against: int) -> bool:
    """Whether the cells against are few enough to be slips: 5 outweigh 2, and 100 outweigh 5 but not 6."""
    return votes > 2 * against and against <= max(SLIPS, SLIP_SHARE * votes)


def span(numbers: pl.Series, least_tail: int = 0) -> tuple[int, int]:
    """The least and the greatest number, once a tail is left out at each end."""
    ranked, tail = numbers.sort(), max(least_tail, int(TAIL * len(numbers)))
    return ranked[tail], ranked[-1 - tail]
