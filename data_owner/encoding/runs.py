"""Finding the rows of a file that have one value, by sorting."""

import timeit
from collections.abc import Callable
from functools import cache
from subprocess import Popen
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

Values = NDArray[np.uint64]
Numbers = NDArray[np.int64]
_Flags = NDArray[np.bool_]
_Key = TypeVar("_Key", np.int64, np.uint64, np.uint32)

ROW_BITS = 28  # of a key that is sorted. So values count as the same if 36 of their bits are
_LARGE, _WORTH_WAITING = 30_000, 1_000_000
_TRIED_KEYS = 2**15  # which are sorted in about a millisecond


class Runs(NamedTuple):
    """The `rows` whose value another row has too, value by value, and in rising order within each.

    `goes_on[i]` says that `rows[i + 1]` has the value of `rows[i]`.
    """

    rows: Numbers
    goes_on: NDArray[np.bool_]


def is_large(rows: int) -> bool:
    """Whether so many rows go through `kernels.py` just now. While that is being compiled, numpy serves for most."""
    compiler = expect(rows)
    if isinstance(compiler, bool):
        return compiler
    return (compiler.wait() if rows >= _WORTH_WAITING else compiler.poll()) == 0


def expect(rows: int) -> Popen[bytes] | bool:
    """Whether the kernels serve so many rows, or the process that compiles them. A few would not repay loading."""
    return rows >= _LARGE and _compiler()


@cache
def _compiler() -> Popen[bytes] | bool:
    """An owner's own package does without numba, and may find one that is too old, or made for another numpy."""
    try:
        from data_owner.encoding.kernels import warm_up
        from plumbing.compiling import load_or_compile

        return load_or_compile(warm_up) or True
    except Exception:  # numpy gives the same results
        return False


def find_runs(values: Values, is_complete: _Flags, is_wanted: _Flags | None = None, shift: int = ROW_BITS) -> Runs:
    """The runs among the complete rows, by 36 bits from bit `shift` on. Those without a wanted row may be left out."""
    if is_large(len(values)):
        is_complete = _sifted(values, shift, is_complete, is_complete if is_wanted is None else is_wanted)
    rows = np.flatnonzero(is_complete)
    keys = values.take(rows) >> np.uint64(shift) << np.uint64(ROW_BITS)
    keys |= rows.view(np.uint64)
    keys = sorted_keys(keys)
    is_repeat = np.zeros(len(keys) + 1, np.bool_)  # of the value before
    np.less(keys[1:] ^ keys[:-1], 1 << ROW_BITS, out=is_repeat[1 : len(keys)])
    places = np.flatnonzero(is_repeat[:-1] | is_repeat[1:])
    return Runs((keys.take(places) & (1 << ROW_BITS) - 1).view(np.int64), is_repeat[1:].take(places)[:-1])


def _sifted(values: Values, shift: int, is_complete: _Flags, is_wanted: _Flags) -> _Flags:
    """The complete rows in runs with a wanted one, and some whole runs more."""
    from data_owner.encoding.kernels import probe

    def bloom_for(marks: Values) -> Values:  # of about 16 bits for each, and sparser where most rows only ask
        return np.zeros(2 ** min(max(int(np.bitwise_count(marks).sum()) // 6, len(marks) // 8).bit_length(), 24), "u8")

    complete = marks_of(is_complete)
    wanted, kept = complete & marks_of(is_wanted), np.zeros_like(complete)
    probe(values, shift, wanted, once := bloom_for(wanted), True, kept)
    probe(values, shift, complete ^ wanted, once, False, kept)
    probe(values, shift, kept, twice := bloom_for(kept), True, kept)
    probe(values, shift, wanted & ~kept, twice, False, kept)
    return np.unpackbits(kept.view(np.uint8), count=len(values), bitorder="little").view(np.bool_)


def marks_of(flags: _Flags) -> Values:
    """A bit for each flag, as the kernels take them."""
    marks = np.zeros(len(flags) // 64 + 1, "<u8")
    marks.view(np.uint8)[: -(-len(flags) // 8)] = np.packbits(flags, bitorder="little")
    return marks


def rows_of(starts: Numbers, counts: Numbers) -> Numbers:
    """So many rows from each start, one after another: 5, 9 and 2, 1 give 5, 6, 9."""
    return np.asarray(np.arange(counts.sum()) + np.repeat(starts - np.cumsum(counts) + counts, counts))


def distinct_pairs(ones: Numbers, others: Numbers) -> tuple[Numbers, Numbers]:
    """The distinct pairs of rows among these, in order."""
    pairs = sorted_keys(ones << ROW_BITS | others)
    return np.divmod(pairs[np.diff(pairs, prepend=-1) != 0], 1 << ROW_BITS)


def count_shared(keys: NDArray[_Key]) -> int:
    """How many of the keys are equal to another."""
    keys = sorted_keys(keys)
    is_repeat = np.zeros(len(keys) + 1, np.bool_)
    np.equal(keys[1:], keys[:-1], out=is_repeat[1 : len(keys)])
    return int(np.count_nonzero(is_repeat[:-1] | is_repeat[1:]))


def sorted_keys(keys: NDArray[_Key]) -> NDArray[_Key]:
    """The keys in rising order. The array that is given may be sorted too."""
    return _faster_sort()(keys) if len(keys) > _TRIED_KEYS else _by_numpy(keys)


@cache
def _faster_sort() -> Callable[[NDArray[Any]], NDArray[Any]]:
    """That of numpy is mostly twice as fast, but three times as slow on AMD's first processors with AVX-512."""
    keys = np.random.default_rng(0).integers(2**63, size=_TRIED_KEYS)
    return min(_by_numpy, _by_polars, key=lambda sort: min(timeit.repeat(lambda: sort(keys.copy()), number=1)))


def _by_numpy(keys: NDArray[_Key]) -> NDArray[_Key]:
    keys.sort()
    return keys


def _by_polars(keys: NDArray[_Key]) -> NDArray[_Key]:
    return pl.Series(keys).sort(multithreaded=False).to_numpy()
