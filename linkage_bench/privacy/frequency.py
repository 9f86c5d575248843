"""A frequency attack: groups of records that share a value are named by their sizes.

The attacker finds such groups in the attacked file, and in its own list, which it has encoded under a key of its own.
It pairs off groups of like size and like number of bits, and each group gets the commonest name of its counterpart.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from linkage_bench.privacy.groups import Groups

Names = NDArray[np.integer]  # [record, name field], or one for each record. Each distinct name is a number

_BITS_VARY = 0.08  # between two keys, as a share of a value's bits


def guess_names(groups: Groups, listed: Groups, listed_names: Names, count: int) -> Names:
    """A name for each of the `count` attacked records. One that is in no group gets the commonest of all."""
    sizes, listed_sizes = (np.array([len(rows) for rows in side.members]) for side in (groups, listed))
    # Both terms are squared standard errors: the root of a count varies by a half, whatever the count.
    cost = 2 * (np.sqrt(sizes[:, None]) - np.sqrt(listed_sizes * count / len(listed_names))) ** 2
    cost += ((groups.bits[:, None] - listed.bits) / (_BITS_VARY * np.maximum(listed.bits, 1))) ** 2
    guesses = guess_blindly(listed_names, count)
    # A record in several groups keeps the guess of the largest, whose rank is the surest.
    for group, counterpart in reversed(list(zip(*linear_sum_assignment(np.log1p(cost)), strict=True))):
        bearers = np.bincount(listed_names[listed.members[counterpart]].ravel())
        # Otherwise the group shares something else, such as a date, or is no group at all.
        if 2 * bearers.max() > listed_sizes[counterpart] > 1:
            guesses[groups.members[group]] = bearers.argmax()
    return guesses


def guess_blindly(listed_names: Names, count: int) -> Names:
    """The best guess with no encodings at all: the list's commonest name for everybody."""
    return np.full(count, np.bincount(listed_names.ravel()).argmax())
