"""A frequency attack by a linkage unit that has the schema and a like population, but not the key.

It encodes its own population under a key of its own, finds groups in both sets of filters, and pairs off groups of
like frequency and like number of bits. Each group of victims gets the commonest name of its counterpart.
"""

from collections import Counter

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from linkage_bench.privacy.groups import Groups, equal_filters, shared_patterns
from linkage_unit.matching.kernels.bits import Packed

Names = NDArray[np.str_]  # [record, name field]

_BITS_VARY = 0.08  # between two keys, as a share of a value's bits
_FEWEST_NAMESAKES = 10  # fewer would let a chance majority name a group; more would pass over rarer names


def attack(filters: Packed, names: Names, public_filters: Packed, public_names: Names) -> tuple[float, float]:
    """The shares of records that are named, and that are grouped, each by the better of two ways to find groups.

    A record is named if its one guess is its given name or surname. It is grouped if it is in a group of its
    namesakes, so that a better way to tell the groups apart would name it. `names` serves for these counts alone.
    """
    named = grouped = 0.0
    for find in (equal_filters, shared_patterns):
        groups = find(filters)
        guesses = guess_names(groups, find(public_filters), public_names, len(filters))
        with_namesakes = np.zeros(len(filters), np.bool_)
        for rows in groups.members:
            name, bearers = _commonest(names[rows])
            if bearers >= _FEWEST_NAMESAKES and 2 * bearers > len(rows):
                with_namesakes[rows] |= (names[rows] == name).any(axis=1)
        named = max(named, float((names == guesses[:, None]).any(axis=1).mean()))
        grouped = max(grouped, float(with_namesakes.mean()))
    return named, grouped


def share_named_blindly(names: Names, public_names: Names) -> float:
    """The share that is named without any filters, if everybody gets the commonest name."""
    return float((names == _commonest(public_names)[0]).any(axis=1).mean())


def guess_names(groups: Groups, public: Groups, public_names: Names, count: int) -> Names:
    sizes, public_sizes = (np.array([len(rows) for rows in side.members]) for side in (groups, public))
    # Both terms are squared standard errors: the root of a count varies by a half, whatever the count.
    cost = 2 * (np.sqrt(sizes[:, None]) - np.sqrt(public_sizes * count / len(public_names))) ** 2
    cost += ((groups.bits[:, None] - public.bits) / (_BITS_VARY * np.maximum(public.bits, 1))) ** 2
    guesses = np.full(count, _commonest(public_names)[0], public_names.dtype)
    # A record in several groups keeps the guess of the largest, whose rank is the surest.
    for group, counterpart in reversed(list(zip(*linear_sum_assignment(np.log1p(cost)), strict=True))):
        name, bearers = _commonest(public_names[public.members[counterpart]])
        if 2 * bearers > public_sizes[counterpart]:  # otherwise the group shares something else, such as a date
            guesses[groups.members[group]] = name
    return guesses


def _commonest(names: Names) -> tuple[str, int]:
    return Counter(names.ravel().tolist()).most_common(1)[0]
