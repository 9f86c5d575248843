"""Every query against every record, in tiles that stay in the cache."""

from linkage_unit.matching.kernels.bits import Counts, Words, common_bits, popcounts
from linkage_unit.matching.kernels.compiling import kernel
from linkage_unit.matching.kernels.hits import Hits, record
from linkage_unit.matching.kernels.instructions import item
from linkage_unit.matching.similarity import Threshold

_TILE = 128  # records; 16 KB of 1,024-bit filters, which stay in the first-level cache


class NestedLoop:
    """An `Index` that skips nothing: the baseline that the others must beat."""

    def __init__(self, words: Words, threshold: Threshold) -> None:
        self._words, self._sizes = words, popcounts(words)
        self._needed = threshold.needed(64 * words.shape[1])

    def probe(self, queries: Words, hits: Hits) -> tuple[int, int]:
        """Put the matches of these queries in `hits`. Returns the counts of matches and of comparisons."""
        found = _probe(self._words, self._sizes, queries, popcounts(queries), self._needed, hits)
        return found, len(self._words) * len(queries)


@kernel
def _probe(words: Words, sizes: Counts, queries: Words, query_sizes: Counts, needed: Counts, hits: Hits) -> int:
    found = 0
    for start in range(0, len(words), _TILE):
        for q in range(len(queries)):
            for row in range(start, min(start + _TILE, len(words))):
                common, total = common_bits(words, row, queries, q), item(sizes, row) + query_sizes[q]
                if common >= item(needed, total):
                    found = record(hits, found, row, q, common, total)
    return found
