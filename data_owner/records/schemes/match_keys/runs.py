"""The rows of a file that have one and the same value in a slot, found by sorting."""

from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.records.schemes.match_keys.tags import Values

Numbers = NDArray[np.int64]
_Key = TypeVar("_Key", np.int64, np.uint64)

# Values count as the same if their low 36 bits are, which leaves 28 for the row. That is more than a tag's 32, so tags
# still repeat by chance, about as often as dummies do.
ROW_BITS = 28


class Runs(NamedTuple):
    """The `rows` whose value another row has too, value by value, and in rising order within each.

    `goes_on[i]` says that `rows[i + 1]` has the value of `rows[i]`.
    """

    rows: Numbers
    goes_on: NDArray[np.bool_]


def find_runs(values: Values, is_complete: NDArray[np.bool_]) -> Runs:
    """The runs among the complete rows."""
    keys = values << ROW_BITS
    keys |= np.arange(len(keys), dtype=np.uint64)
    if not is_complete.all():
        keys = keys.compress(is_complete)
    keys = sorted_keys(keys)
    is_repeat = np.zeros(len(keys) + 1, np.bool_)  # of the value before
    np.less(keys[1:] ^ keys[:-1], 1 << ROW_BITS, out=is_repeat[1 : len(keys)])
    places = np.flatnonzero(is_repeat[:-1] | is_repeat[1:])
    return Runs((keys.take(places) & (1 << ROW_BITS) - 1).view(np.int64), is_repeat[1:].take(places)[:-1])


def sorted_keys(keys: NDArray[_Key]) -> NDArray[_Key]:
    """Sorted by polars, since numpy's sort takes three times as long on AMD's first processors with AVX-512."""
    return pl.Series(keys).sort(multithreaded=False).to_numpy()
