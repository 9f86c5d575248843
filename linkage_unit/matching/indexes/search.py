"""Streaming queries through an index, a batch at a time and within the limit on pairs."""

from functools import partial
from itertools import chain, islice
from typing import Protocol

import numpy as np

from linkage_unit.matching.kernels.bits import Packed, Words, sample, to_words
from linkage_unit.matching.kernels.hits import HIT, Hits, join
from linkage_unit.matching.threads import BATCH, batches, shares, streamed
from linkage_unit.matching.work import Found, Tally, TooManyPairsError, Work

_STEP = 16_384  # the most queries between two checkpoints: seconds of work against a million records
_FEWEST_STEPS = 10  # owners see progress in tenths, and with fewer steps could tell the number of queries from it
_USUAL_ROOM = 2**20  # pairs of one batch, or 12 MB; a batch with over 340 a query is probed twice
_PILOT_PARTS, _PILOT_QUERIES = 8, 64  # separate samples that must all foresee too many pairs; a sixth of a batch in all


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
    # Every part must say so, and by a margin: a few crowded queries must not refuse work that would fit.
    if all(estimate > 1.25 * max_pairs for estimate in estimates):
        raise TooManyPairsError(max_pairs)
