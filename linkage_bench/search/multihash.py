"""faiss's `IndexBinaryMultiHash`, the peer of the `lsh` method, set to a like recall."""

from dataclasses import dataclass
from time import perf_counter

import faiss
import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.bits import Packed, popcounts, to_words
from linkage_unit.search.similarity import Threshold, radii


@dataclass(frozen=True)
class MultiHashRun:
    """How faiss was set, how long it took, and the share of the exact pairs that it found."""

    tables: int
    key_bits: int
    seconds: float
    recall: float


def time_multihash(
    left: Packed,
    right: Packed,
    exact: NDArray[np.int64],
    threshold: Threshold,
    recall: float,
    threads: int,
    queries: int,
) -> MultiHashRun:
    """The build, and the search scaled from a sample. faiss is given its best key length, found from the answer."""
    bits = 8 * left.shape[1]
    rows = np.sort(np.random.default_rng(0).choice(len(right), min(queries, len(right)), replace=False))
    wanted = exact[np.isin(exact[:, 1], rows)]
    differences = np.unpackbits(left[wanted[:, 0]] ^ right[wanted[:, 1]], axis=1, bitorder="little")

    def misses(key_bits: int) -> int:
        """Its keys are consecutive runs of bits."""
        runs = differences[:, : bits // key_bits * key_bits].reshape(len(wanted), bits // key_bits, key_bits)
        return int(np.count_nonzero(runs.max(axis=2).min(axis=1)))

    key_bits = next((key for key in range(min(bits, 48), 1, -1) if misses(key) <= (1 - recall) * len(wanted)), 1)
    radius = int(radii(popcounts(to_words(right[rows])), threshold.needed(bits + 64)).max())

    faiss.omp_set_num_threads(threads)
    started = perf_counter()
    index = faiss.IndexBinaryMultiHash(bits, bits // key_bits, key_bits)
    index.add(left)
    built = perf_counter()
    limits, _, found = index.range_search(right[rows], radius + 1)
    seconds = built - started + (perf_counter() - built) * len(right) / len(rows)

    keys = found << 32 | np.repeat(rows, np.diff(limits.astype(np.int64)))
    met = np.count_nonzero(np.isin(wanted[:, 0] << 32 | wanted[:, 1], keys))
    return MultiHashRun(bits // key_bits, key_bits, seconds, met / len(wanted) if len(wanted) else 1)
