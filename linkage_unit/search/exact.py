"""The exact search: build an index of the left filters, and stream the right ones through it a batch at a time.

Every method and every plan finds the same pairs. For the `pivot` method, the plan is chosen by its price. Rings with
sketches win at high thresholds, if the processor has a vector popcount. Otherwise bit-sliced blocks do: of departures
from pivots, or with no pivot where that would not repay its index. The work of each is counted on a sample and priced
in nanoseconds.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.blocks import BlockIndex
from linkage_unit.search.departures import DepartureIndex
from linkage_unit.search.kernels.bits import HIT, Hits, Packed, Words, join, popcounts, sample, take, to_words
from linkage_unit.search.kernels.columns import to_columns
from linkage_unit.search.kernels.instructions import LANES, VECTOR_POPCOUNT
from linkage_unit.search.mtree import MTreeIndex, build_tree
from linkage_unit.search.pivots import (
    FOR_DEPARTURES,
    FOR_RINGS,
    Centring,
    assign,
    centre,
    farthest_first,
    farthest_first_in_sample,
)
from linkage_unit.search.rings import RingIndex
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.threads import BATCH, batches, shares, streamed
from linkage_unit.search.work import Found, Tally, TooManyPairsError, Work
from protocol.terms import Method

_STEP = 16_384  # the most queries between two checkpoints: seconds of work against a million records
_FEWEST_STEPS = 10  # owners see progress in tenths, and with fewer steps could tell the number of queries from it
_USUAL_ROOM = 2**20  # pairs of one batch, or 12 MB; a batch with over 340 a query is probed twice
_PILOT_PARTS, _PILOT_QUERIES = 8, 64  # separate samples that must all foresee too many pairs; a sixth of a batch in all

# The sample is some 200,000 pairs: few enough to price every plan in a small part of a search's time.
_SAMPLE_RECORDS = 4096
_SAMPLE_QUERIES = 48
_FEWEST_PAIRS = 200_000_000  # fewer are searched in the time that planning takes, and so need none of its kernels
_PIVOT_COUNTS = [2**bits for bits in range(4, 13)]  # time changes slowly with the count, so doubling is fine enough
_SKETCH_WIDTHS = (2, 4, 6, 8, 10, 12, 16)  # in words, up to the whole of a 1,024-bit filter
_BLOCKS_PER_PIVOT = 3  # at the least, since a partition's last block is half empty on average

# The rest, and the factors in `price_plans`, were fitted by trial to the workloads of
# docs/measurements/performance.md, with and without AVX-512. A wrong one costs time and no pairs.
_CENTRING_GAIN = 0.25  # standard deviations by which centring moves records out of a query's ring
_SPILLING_BYTES = 100_000  # sketches slow down as a partition's outgrow the cache: by a half, at half of this size
# Nanoseconds, of which only the proportions matter.
_COMPARE_WORD = 0.06 if VECTOR_POPCOUNT else 0.3  # one word of a filter against a pivot's
_SKETCH_WORD = 0.045 if VECTOR_POPCOUNT else 0.36  # one word of a sketch against a query's
_VERIFY = 20.0  # a full comparison of a record that its sketch let through
_ENTER_RING = 12.0  # finding a query's ring around one pivot
_READ_POSITION = 0.7  # one bit position of a block
_ENTER_BLOCK = 20.0 if LANES == 512 else 13.0  # setting up a query's counters for a block
_LIST_POSITIONS = 42.0  # in which a query does not depart from one pivot
_ARRANGE = 250.0  # a record's departures in its block


class Index(Protocol):
    """An index over the left filters, built for one threshold."""

    def probe(self, queries: Words, hits: Hits) -> tuple[int, int]:
        """Write the matching pairs into `hits` while there is room, and return (pairs, candidates compared)."""


def search(index: Index, queries: Packed, work: Work) -> Found:
    """Every pair at or above the index's threshold, in no particular order."""
    if len(queries) > BATCH:
        _refuse_flood(index, queries, work.max_pairs)
    tally = Tally(work.max_pairs)

    def probe(batch: slice) -> Hits:
        hits = tally.collect(partial(index.probe, to_words(queries[batch])), _USUAL_ROOM)
        hits["right"] += batch.start
        return hits

    count = max(_FEWEST_STEPS, -(-len(queries) // _STEP)) if len(queries) > BATCH else 1
    steps = {f"hits-{step.start}-{step.stop}": step for step in shares(len(queries), count)}
    saved = {name: hits for name in steps if (hits := work.load(name)) is not None}
    tally.resume(sum(map(len, saved.values())))
    waiting = {name: batches(step, work.threads) for name, step in steps.items() if name not in saved}
    # The threads run on into the next step while one is saved.
    with streamed(probe, chain.from_iterable(waiting.values()), work.threads) as results:
        for name, step in steps.items():
            if name in waiting:
                saved[name] = join(list(islice(results, len(waiting[name]))))
                work.save(name, saved[name])
            work.report(step.stop / len(queries))
    return Found(join(list(saved.values())), tally.comparisons)


def _refuse_flood(index: Index, queries: Packed, max_pairs: int) -> None:
    """Stop before the search if a sample shows that it would pass the limit."""
    parts = np.split(to_words(sample(queries, _PILOT_PARTS * _PILOT_QUERIES, seed=2)), _PILOT_PARTS)
    estimates = (index.probe(part, np.empty(0, HIT))[0] / len(part) * len(queries) for part in parts)
    # Every part must say so, and by a margin: a few queries with many matches must not refuse work that would fit.
    if all(estimate > 1.25 * max_pairs for estimate in estimates):
        raise TooManyPairsError(max_pairs)


@dataclass(frozen=True)
class Plan:
    """One way to run the `pivot` method: the kind of index, its number of pivots, and for rings the sketches' width.

    Blocks with pivots are of departures.
    """

    kernel: Literal["rings", "blocks"]
    pivots: int
    sketch_words: int = 0

    def build(self, words: Words, threshold: Threshold, threads: int) -> Index:
        """This plan's index over `words`."""
        if not self.pivots:
            return BlockIndex(words, threshold, threads)
        pivots = farthest_first_in_sample(words, self.pivots)
        if self.kernel == "blocks":
            return DepartureIndex(words, threshold, *centre(words, pivots, FOR_DEPARTURES, threads), threads)
        return RingIndex(words, threshold, *centre(words, pivots, FOR_RINGS, threads), self.sketch_words)


def choose_plan(words: Words, queries: Packed, threshold: Threshold, pivots: int | None = None) -> Plan:
    """The cheapest plan, or the cheapest with that number of pivots."""
    if pivots is None and len(words) * len(queries) < _FEWEST_PAIRS:
        return Plan("blocks", 0)
    pilot = to_words(sample(queries, _SAMPLE_QUERIES, seed=2))
    prices = dict(price_plans(words, pilot, len(queries), threshold, pivots))
    return min((plan for plan in prices if pivots in (None, plan.pivots)), key=prices.__getitem__)


def lowest_price(words: Words, queries: Words, threshold: Threshold) -> float:
    """The nanoseconds a query that the exact search is expected to take, for comparison with LSH."""
    pilot = sample(queries, _SAMPLE_QUERIES, seed=2)
    return min(price for _, price in price_plans(words, pilot, len(queries), threshold))


def search_rows(words: Words, queries: Words, rows: NDArray[np.int64], threshold: Threshold, work: Work) -> Hits:
    """The exact pairs of some of the queries, outside the checkpoints and the progress of the work that needs them."""
    some = take(queries, rows).view(np.uint8)
    index = choose_plan(words, some, threshold).build(words, threshold, work.threads)
    hits = search(index, some, Work(work.threads, work.max_pairs)).hits
    hits["right"] = rows[hits["right"]]
    return hits


def price_plans(
    words: Words, queries: Words, query_count: int, threshold: Threshold, fixed_pivots: int | None = None
) -> Iterator[tuple[Plan, float]]:
    """Each plan worth a look, with its expected nanoseconds a query, the index build included."""
    count, records = len(words), sample(words, _SAMPLE_RECORDS, seed=1)
    compare: float = _COMPARE_WORD * words.shape[1]
    record_slack, query_slack = threshold.slack(64 * words.shape[1])
    allowance = query_slack[popcounts(queries), None] + record_slack[popcounts(records)]

    *_, visits, positions = BlockIndex(records, threshold, 1).probe_and_count(queries, np.empty(0, HIT))
    all_blocks = (visits * _ENTER_BLOCK + positions * _READ_POSITION) / len(queries) * count / len(records)
    yield Plan("blocks", 0), all_blocks

    def price_sketch(width: int) -> float:
        apart = _distances(_sketches(queries, width), _sketches(records[:512], width))
        return width * _SKETCH_WORD + _VERIFY * float((apart <= allowance[:, :512]).mean())

    def price_centring(pivot_count: int, how: Centring) -> float:
        return pivot_count * compare * (count + how.rounds * min(count, how.records * pivot_count)) / query_count

    best, per_allowed = all_blocks, positions / max(visits, 1) / max(float(allowance.mean()), 1)
    sift, width = min((price_sketch(width), width) for width in _SKETCH_WIDTHS)
    for pivot_count in [fixed_pivots] if fixed_pivots else _PIVOT_COUNTS:
        entering = price_centring(pivot_count, FOR_RINGS) + pivot_count * (compare + _ENTER_RING)
        if not fixed_pivots and (3 * pivot_count > count or 1.5 * entering > best):
            break
        pivots = farthest_first_in_sample(words, pivot_count)
        partitions, distances = assign(records, pivots, 1)
        gaps = _distances(queries, pivots)[:, partitions] - distances
        outside = np.abs(gaps) - allowance
        in_ring = float((outside <= -_CENTRING_GAIN * outside.std()).mean())
        spills = 1 + min(0.5, 8 * width * count / pivot_count / _SPILLING_BYTES)
        yield Plan("rings", pivot_count, width), (rings := entering + in_ring * count * sift * spills)
        best = min(best, rings)

        if (blocks := count / LANES) >= _BLOCKS_PER_PIVOT * pivot_count:
            # A block is read for as long as its farthest record needs, and the fewer they are, the farther that is.
            left = allowance - gaps
            left = (left + 2 * left.std() * pivot_count / blocks).clip(min=0)
            reading = (left > 0).mean() * _ENTER_BLOCK / 2 + 1.4 * left.mean() * per_allowed * _READ_POSITION
            building = price_centring(pivot_count, FOR_DEPARTURES) + _ARRANGE * count / query_count
            departures = building + pivot_count * _LIST_POSITIONS + blocks * float(reading)
            yield Plan("blocks", pivot_count), departures
            best = min(best, departures)
        if pivot_count >= 256 and rings > (1.5 if pivot_count >= 1024 else 3) * best:
            break  # more pivots would not close that gap


def _sketches(words: Words, width: int) -> Words:
    return to_columns(words, width).transpose(0, 2, 1).reshape(-1, width)[: len(words)]


def _distances(rows: Words, columns: Words) -> NDArray[np.int32]:
    total = np.zeros((len(rows), len(columns)), np.int32)
    for word in range(rows.shape[1]):
        total += np.bitwise_count(rows[:, word, None] ^ columns[:, word])
    return total


@dataclass(frozen=True)
class Tuning:
    """Settings for experiments. A project uses the defaults."""

    pivots: int | None = None  # their number, in place of the one that would be chosen
    capacity: int = 1000  # entries in an M-tree's node; the quickest in figure 7 of docs/measurements/paper.md
    plain: bool = False  # `pivot` as published, without sketches or bit slices; the other methods always are


def build_index(
    method: Method, words: Words, queries: Packed, threshold: Threshold, threads: int, tuning: Tuning | None = None
) -> Index:
    """The index of an exact method over `words`. `pivot` looks at a sample of the queries to choose its plan."""
    tuning = tuning or Tuning()
    if method is Method.PIVOT and not tuning.plain:
        plan = choose_plan(words, queries, threshold, tuning.pivots)
        return plan.build(words, threshold, threads)
    if method is Method.MTREE:
        return MTreeIndex(words, threshold, build_tree(words, tuning.capacity))
    if method is Method.PIVOT_MTREE:
        return _leaves_as_pivots(words, threshold, tuning.capacity)
    choose = farthest_first if method is Method.PIVOT_FULL else farthest_first_in_sample
    # A query costs m comparisons with pivots, and rings that shrink slowly with m; this is near the least.
    pivots = choose(words, tuning.pivots or round(2 * len(words) ** 0.5))
    return RingIndex(words, threshold, pivots, *assign(words, pivots, threads))


def _leaves_as_pivots(words: Words, threshold: Threshold, capacity: int) -> RingIndex:
    tree = build_tree(words, capacity)
    leaves, records = tree.leaves, tree.records  # in the order of their rows
    partitions = np.searchsorted(leaves, records["parent"]).astype(np.int32)
    return RingIndex(words, threshold, take(words, tree.entries["row"][leaves]), partitions, records["to_parent"])
