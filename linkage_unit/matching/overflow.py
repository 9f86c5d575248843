"""Keeping a search within the limit on pairs, by leaving out the records that are like thousands of others.

With an automatic threshold nobody chose how many pairs there would be, and the owners have erased their keys by now.
A record that is as like a crowd as its partner could not be linked rightly anyway.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.indexes.neighbours import Neighbours
from linkage_unit.matching.kernels.bits import Words, sample
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.work import Work

_SEEN = 8  # neighbours in a sample that show a crowd; one of a quarter of its size shows as many once in a thousand
_CROWDS = (4096, 512, 64)  # the sizes that are tried in turn, so that no more records are left out than need be


def fewer_queries(left: Words, right: Words, threshold: Threshold, work: Work) -> Iterator[NDArray[np.intp]]:
    """Ever fewer rows of `right` to search for. The pairs of the last are certain to be within the limit."""
    each_may_have = max(1, work.max_pairs // len(right))
    rows = np.arange(len(right))
    steps = [(sample(left, len(left) * _SEEN // size, seed=11), _SEEN) for size in _CROWDS if size <= len(left)]
    for records, crowd in [*steps, (left, min(each_may_have, _CROWDS[-1]) + 1)]:
        index = Neighbours(records, work.threads)
        is_crowded = np.concatenate(
            [index.nearest(right[part], crowd)[1][:, -1] >= float(threshold.dice) - 1e-9 for part in _parts(rows)]
        )
        work.report(0)
        if is_crowded.any():
            yield (rows := rows[~is_crowded])


def _parts(rows: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    return np.array_split(rows, 1 + len(rows) // 2**16)
