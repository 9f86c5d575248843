"""Streaming queries through an index, a batch at a time and within the limit on pairs."""

import numpy as np

from linkage_unit.matching.bits import Packed, Words, to_words
from linkage_unit.matching.hits import HIT, Found, Hits, Index, TooManyPairsError
from linkage_unit.matching.planning import choose_plan
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.threads import each, spans

_BATCH = 2048  # enough queries to pay for fetching the index from memory; few enough to stay in the cache
_USUAL_ROOM = 2**20
_PILOT_QUERIES = 256


def sample_queries(queries: Packed) -> Words:
    rows = np.random.default_rng(2).choice(len(queries), min(_PILOT_QUERIES, len(queries)), replace=False)
    return to_words(queries[rows])


def build_index(words: Words, queries: Packed, threshold: Threshold, threads: int) -> Index:
    """The `pivot` method: the index that suits this work best."""
    return choose_plan(words, sample_queries(queries), len(queries), threshold).build(words, threshold, threads)


def refuse_flood(index: Index, queries: Packed, max_pairs: int) -> None:
    """Stop before the search if a sample shows that it would pass the limit."""
    parts = np.array_split(sample_queries(queries), min(16, len(queries)))
    rates = np.array([index.probe(part, np.empty(0, HIT))[0] / len(part) for part in parts])
    # Less three standard errors: a few crowded queries in the sample must not refuse work that would fit.
    if (rates.mean() - 3 * rates.std() / len(rates) ** 0.5) * len(queries) > max_pairs:
        raise TooManyPairsError(max_pairs)


def search(index: Index, queries: Packed, threads: int, max_pairs: int, earlier: int = 0) -> Found:
    """Every pair at or above the index's threshold, in no particular order. `earlier` pairs count to the limit."""
    counts = [earlier]

    def work(batch: slice) -> Found:
        words, hits = to_words(queries[batch]), np.empty(_USUAL_ROOM, HIT)
        if sum(counts) <= max_pairs:
            count, candidates = index.probe(words, hits)
            counts.append(count)
        if sum(counts) > max_pairs:
            raise TooManyPairsError(max_pairs)
        if count > len(hits):
            index.probe(words, hits := np.empty(count, HIT))
        hits = hits[:count].copy()
        hits["right"] += batch.start
        return Found(hits, candidates)

    # Batches of one size, as many as keep every thread busy to the end.
    batches = threads * -(-len(queries) // (threads * _BATCH))
    found = each(work, spans(len(queries), -(-len(queries) // batches)), threads)
    return Found(join([part.hits for part in found]), sum(part.candidates for part in found))


def join(parts: list[Hits]) -> Hits:
    return np.concatenate([np.empty(0, HIT), *parts])
