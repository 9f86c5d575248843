"""Streaming queries through an index, a batch at a time and within the limit on pairs."""

from functools import partial

import numpy as np

from linkage_unit.matching.bits import Packed, sample, to_words
from linkage_unit.matching.hits import HIT, Found, Hits, Index, TooManyPairsError, join
from linkage_unit.matching.threads import each, spans
from linkage_unit.matching.work import Work

_STEP = 16_384  # queries between two checkpoints
_BATCH = 2048  # enough queries to pay for fetching the index from memory; few enough to stay in the cache
_USUAL_ROOM = 2**20
_PILOT_PARTS, _PILOT_QUERIES = 8, 64


def search(index: Index, queries: Packed, work: Work) -> Found:
    """Every pair at or above the index's threshold, in no particular order."""
    if len(queries) > _BATCH:
        _refuse_flood(index, queries, work.max_pairs)
    pair_counts: list[int] = []
    candidate_counts: list[int] = []

    def probe(batch: slice) -> Hits:
        words, hits = to_words(queries[batch]), np.empty(_USUAL_ROOM, HIT)
        count, candidates = index.probe(words, hits)
        pair_counts.append(count)
        candidate_counts.append(candidates)
        if sum(pair_counts) > work.max_pairs:
            raise TooManyPairsError(work.max_pairs)
        if count > len(hits):
            index.probe(words, hits := np.empty(count, HIT))
        hits = hits[:count].copy()
        hits["right"] += batch.start
        return hits

    def run(step: slice) -> Hits:
        # Batches of one size, as many as keep every thread busy to the end.
        size = step.stop - step.start
        batches = work.threads * -(-size // (work.threads * _BATCH))
        return join(each(probe, spans(step.stop, -(-size // batches), step.start), work.threads))

    parts = []
    for step in spans(len(queries), _STEP):
        parts.append(work.once(f"hits-{step.start}-{step.stop}", partial(run, step)))
        pair_counts[:] = [sum(map(len, parts))]
        work.report(step.stop / len(queries))
    return Found(join(parts), sum(candidate_counts))


def _refuse_flood(index: Index, queries: Packed, max_pairs: int) -> None:
    """Stop before the search if a sample shows that it would pass the limit."""
    parts = np.split(to_words(sample(queries, _PILOT_PARTS * _PILOT_QUERIES, seed=2)), _PILOT_PARTS)
    estimates = (index.probe(part, np.empty(0, HIT))[0] / len(part) * len(queries) for part in parts)
    # Every part must say so, and by a margin: a few crowded queries must not refuse work that would fit.
    if all(estimate > 1.25 * max_pairs for estimate in estimates):
        raise TooManyPairsError(max_pairs)
