"""One timed search by any method, through the code that the service runs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from linkage_bench.search.rivals import MultibitTree, NestedLoop, P4Join
from linkage_unit.search.candidates import Approximation
from linkage_unit.search.exact import Index, Tuning, build_index, search
from linkage_unit.search.kernels.bits import Hits, Packed, Words, join, sample, to_words
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.work import Work
from protocol.errors import InputError
from protocol.terms import DEFAULT_RECALL, MAX_FILTER_BITS, Method

BASELINES: dict[str, Callable[[Words, Threshold], Index]] = {
    "multibit": MultibitTree,
    "p4join": P4Join,
    "nested-loop": NestedLoop,
}
METHODS = [*Method, *BASELINES]


@dataclass(frozen=True)
class Timing:
    """With a sample of the queries, `hits` are the sample's and `search_seconds` is scaled to all of them."""

    hits: Hits
    build_seconds: float
    search_seconds: float
    candidates_per_query: float
    sampled: bool
    recall: float | None = None

    @property
    def pairs(self) -> NDArray[np.int64]:
        """The left and the right row of each hit, sorted, so that two searches can be compared."""
        halves = np.empty((len(self.hits), 2), "<u4")  # each row is one number, with the left row in its high half
        halves[:, 0], halves[:, 1] = self.hits["right"], self.hits["left"]
        halves.view("<u8").sort(axis=0)
        return halves[:, ::-1].astype(np.int64)


def load_filters(left_path: Path, right_path: Path) -> tuple[Packed, Packed]:
    """Two .npy files of packed filters of one length, mapped from disk."""
    left, right = _load(left_path), _load(right_path)
    if left.shape[1] != right.shape[1]:
        raise InputError(
            f"The filters differ in length: {left.shape[1]} bytes in {left_path}, and {right.shape[1]} in {right_path}."
        )
    return left, right


def _load(path: Path) -> Packed:
    try:
        filters: Packed = np.lib.format.open_memmap(path, "r")
    except ValueError:
        raise InputError(f"{path} is not a whole .npy file of numbers. Write it with numpy.save.") from None
    if filters.dtype != np.uint8 or filters.ndim != 2 or not 0 < 8 * filters.shape[1] <= MAX_FILTER_BITS:
        raise InputError(
            f"{path} holds {filters.dtype} in the shape {filters.shape}. It must hold uint8, with one packed filter "
            f"of up to {MAX_FILTER_BITS // 8:,} bytes in each row; see numpy.packbits."
        )
    return filters


def time_search(
    method: str,
    left: Packed,
    right: Packed,
    threshold: Threshold,
    work: Work,
    tuning: Tuning | None = None,
    most_queries: int | None = None,
    recall: float = DEFAULT_RECALL,
) -> Timing:
    """Build one of `METHODS` over `left` and search it for `right`, or for a sample of `most_queries` of them."""
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from: {', '.join(METHODS)}.")
    if not len(left) or not len(right):
        return Timing(join([]), 0, 0, 0, sampled=False)
    queries = sample(right, most_queries, seed=0) if most_queries and most_queries < len(right) else right

    started = perf_counter()
    if method == Method.LSH:
        approximation = Approximation(to_words(left, work.threads), right, threshold, recall, work)
        planned = perf_counter()
        found, checked = approximation.run()
        return Timing(
            found.hits, planned - started, perf_counter() - planned, found.comparisons / len(right), False, checked
        )
    if method in BASELINES:
        index = BASELINES[method](to_words(left, work.threads), threshold)
    else:
        index = build_index(Method(method), to_words(left, work.threads), right, threshold, work.threads, tuning)
    built = perf_counter()
    found = search(index, queries, work)
    seconds = (perf_counter() - built) * len(right) / len(queries)
    return Timing(found.hits, built - started, seconds, found.comparisons / len(queries), queries is not right)
