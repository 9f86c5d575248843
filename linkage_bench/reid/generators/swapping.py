"""Rank swapping: within a column, records exchange values with others of nearly the same rank."""

from fractions import Fraction

import numpy as np

from linkage_bench.reid.arrays import Floats, Indices


def widest_swap(records: int, percent: float) -> int:
    """In ranks. The decimal is taken as written, since 0.57 × 10,000 is just under 5,700 in floating point."""
    return int(Fraction(str(percent)) * records / 100)


def donors(column: Floats, percent: float, rng: np.random.Generator) -> Indices:
    """For each record, the record whose value it takes. Blanks stay where they are.

    Equal values rank at random. In the order of the rows, only the first and last holders of a common value could
    lose it, and a reader would know that all the rows between are true.
    """
    # The ties have a stream of their own, so that they do not disturb the draws of partners.
    by_rank = np.lexsort((rng.spawn(1)[0].random(len(column)), column))[: np.isfinite(column).sum()]
    sources = np.arange(len(column))
    sources[by_rank] = by_rank[_pair_ranks(len(by_rank), widest_swap(len(by_rank), percent), rng)]
    return sources


def swap_ranks(values: Floats, percent: float, rng: np.random.Generator) -> Floats:
    """Each column swapped on its own, between records whose ranks differ by up to `percent` of the records."""
    return np.column_stack([column[donors(column, percent, rng)] for column in values.T])


def _pair_ranks(count: int, widest: int, rng: np.random.Generator) -> list[int]:
    """From the lowest up, each free rank takes a random free partner within reach. At most one is left over."""
    partners = list(range(count))
    draws = iter(rng.random(count).tolist())
    within_reach = list(range(min(widest, count)))
    for rank in range(count):
        if rank + widest < count:
            within_reach.append(rank + widest)
        while partners[rank] == rank and within_reach:
            drawn = int(next(draws) * len(within_reach))
            within_reach[drawn], within_reach[-1] = within_reach[-1], within_reach[drawn]
            if (other := within_reach.pop()) > rank:  # ranks already passed are dropped as they are met
                partners[rank], partners[other] = other, rank
    return partners
