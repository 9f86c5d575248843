"""The search for match keys: a join of two files, slot by slot, in bands of 16 slots that can run anywhere.

An honest upload has no tag twice in a slot, except by chance. A tag that is there twice all the same links nobody.
So a slot never gives more pairs than the smaller file has people, and sorting takes the same time whatever the tags.
"""

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.kernels.bits import Packed, Rows, Words
from linkage_unit.matching.kernels.hits import HIT, Hits, join
from linkage_unit.matching.threads import each, spans
from linkage_unit.matching.work import Found, TooManyPairsError, Work
from protocol.match_keys.agreement import BAND, BANDS, Patterns
from protocol.match_keys.layout import TAG_BYTES

BAND_BYTES = BAND * TAG_BYTES

_ROW_BITS = 28  # two rows and a slot of a band make one key, and `MAX_RECORDS` is below this
_TURNED_AT_ONCE = 2**11  # rows of a band, which stay in the processor's cache
_MOST_THREADS = 4  # each takes about 40 bytes for every person of both files


def join_bands(left: Words, right: Packed, work: Work) -> Found:
    """A hit for each pair and each band in which it shares a tag: `total` is the band, and `common` its pattern.

    The vectors may be cut to any whole bands. Each band is a checkpoint.
    """
    sides = left.view(np.uint32), np.asarray(right).view(np.uint32)
    bands = spans(sides[0].shape[1], BAND)
    parts: list[Hits] = []
    for number, slots in enumerate(bands):
        hits = work.load(f"band-{number}")
        if hits is None:
            hits = _join_band(sides[0][:, slots], sides[1][:, slots], work.threads)
            hits["total"] = number
            work.save(f"band-{number}", hits)
        parts.append(hits)
        refuse_too_many_hits(sum(map(len, parts)), len(left), len(right), work)
        work.report((number + 1) / len(bands))
    return Found(join(parts), comparisons=0)


def refuse_too_many_hits(hits: int, left: int, right: int, work: Work) -> None:
    """Beside the limit on pairs, there is room for every true link in every band, and for the usual strangers."""
    if hits > work.max_pairs + (BANDS + 8) * min(left, right):
        raise TooManyPairsError(work.max_pairs)


def patterns_of(hits: Hits) -> tuple[Rows, Rows, Patterns]:
    """The distinct pairs among the hits, by left row and then by right, and the slots that each pair shares."""
    keys = hits["left"].astype(np.uint64) << 32 | hits["right"]
    pairs = np.sort(keys)
    pairs = pairs[np.append(True, pairs[1:] != pairs[:-1])[: len(pairs)]]
    patterns = np.zeros((BANDS, len(pairs)), np.uint16)
    for part in spans(len(hits), 2**20):
        patterns[hits["total"][part], np.searchsorted(pairs, keys[part])] = hits["common"][part]
    return (pairs >> 32).astype(np.uint32), pairs.astype(np.uint32), patterns


def _join_band(left: NDArray[np.uint32], right: NDArray[np.uint32], threads: int) -> Hits:
    tags = np.empty((BAND, len(left) + len(right)), np.uint32)
    for side, turned in ((left, tags[:, : len(left)]), (right, tags[:, len(left) :])):
        for rows in spans(len(side), _TURNED_AT_ONCE):
            turned[:, rows] = np.ascontiguousarray(side[rows]).T
    rows_of_both = np.arange(tags.shape[1], dtype=np.uint64)

    def pairs_in(slot: int) -> NDArray[np.uint64]:
        keys = tags[slot].astype(np.uint64)
        keys <<= 32
        keys |= rows_of_both
        keys.sort()
        is_repeat = np.zeros(len(keys) + 1, np.bool_)  # of the tag before
        np.less(keys[1:] ^ keys[:-1], 1 << 32, out=is_repeat[1 : len(keys)])
        twos = np.flatnonzero(~is_repeat[:-2] & is_repeat[1:-1] & ~is_repeat[2:])
        ones, others = keys.take(twos) & 2**32 - 1, keys[1:].take(twos) & 2**32 - 1
        pairs = ((ones << _ROW_BITS) + others - len(left)) * BAND + slot
        return np.asarray(pairs.compress((ones < len(left)) & (others >= len(left))))

    found = np.concatenate(each(pairs_in, range(BAND), min(threads, _MOST_THREADS)))
    found.sort()
    starts = np.flatnonzero(np.append(True, found[1:] ^ found[:-1] >= BAND)[: len(found)])
    hits = np.empty(len(starts), HIT)
    hits["left"], hits["right"] = np.divmod(found[starts] // BAND, 1 << _ROW_BITS)
    hits["common"] = np.bitwise_or.reduceat(np.uint16(1) << (found % BAND).astype(np.uint16), starts)
    return hits
