"""The search for match keys 1: a join of two files, slot by slot, in bands of 16 slots that can run anywhere.

An honest upload has no tag twice in a slot, except by chance. A tag that is there twice all the same links nobody.
So a slot never gives more pairs than the smaller file has people, however a faulty client repeats its tags.

Each slot is a partitioned hash join: both files' tags are dealt into parts, each of whose tables stays in the
processor's cache. So the time for a person hardly grows with the files.
"""

import secrets

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.bits import HIT, NO_ROW, Hits, Packed, Rows, Words, frozen, join, record, to_words
from linkage_unit.search.kernels.compiling import inlined, kernel, lowest_bit
from linkage_unit.search.kernels.instructions import prefetch
from linkage_unit.search.threads import each, shares, spans
from linkage_unit.search.work import Found, TooManyPairsError, Work
from protocol.match_keys.layout import TAG_BYTES_1
from protocol.match_keys.version1.agreement import BAND, BANDS, Patterns

BAND_BYTES = BAND * TAG_BYTES_1

_PART = 2**13  # people of the left file, at most, on average
_SPARSENESS = 8  # places in a table for each tag, so that few searches need a second step
_REPEATED = NO_ROW - 1  # in place of a partner
_AHEAD = 16  # people between fetching a band and reading it
_MOST_THREADS = 4  # each takes 8 bytes for every person of both files

_Tags = NDArray[np.uint32]
_Entries = NDArray[np.uint64]  # a tag in the high half, and its row in the low one
_Places = NDArray[np.int64]


def join_bands(left: Words, right: Packed, work: Work) -> Found:
    """A hit for each pair and each band in which it shares a tag: `total` is the band, and `common` its pattern.

    The vectors may be cut to any whole bands. Each band is a checkpoint.
    """
    sides = [frozen(side).view(np.uint32) for side in (left, to_words(right))]
    bands = sides[0].shape[1] // BAND
    parts: list[Hits] = []
    for number in range(bands):
        hits = work.load(f"band-{number}")
        if hits is None:
            hits = _join_band(*(_turned(side, number, work.threads) for side in sides), threads=work.threads)
            hits["total"] = number
            work.save(f"band-{number}", hits)
        parts.append(hits)
        refuse_too_many_hits(sum(map(len, parts)), len(left), len(right), work)
        work.report((number + 1) / bands)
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


def _turned(vectors: _Tags, band: int, threads: int) -> _Tags:
    """[slot, person]: one band's tags."""
    tags = np.empty((BAND, len(vectors)), np.uint32)
    each(lambda rows: _turn(vectors, band * BAND, rows.start, rows.stop, tags), shares(len(vectors), threads), threads)
    return tags


def _join_band(left: _Tags, right: _Tags, *, threads: int) -> Hits:
    """The left tags are overwritten with their partners."""
    bits = (left.shape[1] // _PART).bit_length()
    # The hits do not depend on the hash function. It is drawn afresh so that no upload can be made to collide in it.
    multiplier = np.uint64(secrets.randbits(64) | 1)

    def join_slots(slots: slice) -> None:
        ours, theirs = (np.empty(side.shape[1], np.uint64) for side in (left, right))
        our_ends, their_ends = np.empty((2, 2**bits), np.int64)
        for slot in range(slots.start, slots.stop):
            _deal(left[slot], multiplier, bits, ours, our_ends)
            _deal(right[slot], multiplier, bits, theirs, their_ends)
            largest = int(np.diff(our_ends, prepend=0).max())
            table = np.empty(2 ** (_SPARSENESS * largest).bit_length(), np.uint32)
            found = np.empty(largest, np.uint32)
            _pair(ours, our_ends, theirs, their_ends, multiplier, bits, table, found, left[slot])

    threads = min(threads, _MOST_THREADS)
    each(join_slots, shares(BAND, threads), threads)
    hits = np.empty(2 * min(left.shape[1], right.shape[1]), HIT)
    if (count := _list_hits(left, hits)) > len(hits):
        _list_hits(left, hits := np.empty(count, HIT))
    return hits[:count].copy()


@kernel
def _turn(vectors: _Tags, first: int, start: int, stop: int, tags: _Tags) -> None:
    for row in range(start, stop):
        prefetch(vectors, min(row + _AHEAD, stop - 1) * vectors.shape[1] + first)
        for slot in range(len(tags)):
            tags[slot, row] = vectors[row, first + slot]


@inlined
def _hashed(tag: np.uint64, multiplier: np.uint64, bits: int) -> int:
    """The highest bits of the product, which are a universal hash (Dietzfelbinger et al. 1997)."""
    return int(np.int64(np.uint64(tag) * multiplier >> np.uint64(1)) >> 63 - bits)


@kernel
def _deal(tags: _Tags, multiplier: np.uint64, bits: int, entries: _Entries, ends: _Places) -> None:
    """A counting sort into 2**bits parts."""
    for part in range(len(ends)):
        ends[part] = 0
    for tag in tags:
        ends[_hashed(tag, multiplier, bits)] += 1
    start = 0
    for part in range(len(ends)):
        ends[part], start = start, start + ends[part]
    for row in range(len(tags)):
        part = _hashed(tags[row], multiplier, bits)
        entries[ends[part]] = np.uint64(tags[row]) << np.uint64(32) | np.uint64(row)
        ends[part] += 1


@kernel
def _pair(
    ours: _Entries,
    our_ends: _Places,
    theirs: _Entries,
    their_ends: _Places,
    multiplier: np.uint64,
    bits: int,
    table: Rows,
    found: Rows,
    partners: Rows,
) -> None:
    """For each left row, the right row with its tag, or else `_REPEATED` or `NO_ROW`."""
    our_start = their_start = 0
    for part in range(len(our_ends)):
        own = ours[our_start : our_ends[part]]
        table_bits = 0
        while 1 << table_bits <= _SPARSENESS * len(own):
            table_bits += 1
        for place in range(1 << table_bits):
            table[place] = NO_ROW
        for at in range(len(own)):
            place = _place_of(own[at], own, table, multiplier, bits, table_bits)
            if table[place] == NO_ROW:
                table[place], found[at] = at, NO_ROW
            else:
                found[at] = found[table[place]] = _REPEATED
        for entry in theirs[their_start : their_ends[part]]:
            at = table[_place_of(entry, own, table, multiplier, bits, table_bits)]
            if at != NO_ROW:
                found[at] = np.uint32(entry) if found[at] == NO_ROW else _REPEATED
        for at in range(len(own)):
            partners[np.uint32(own[at])] = found[at]
        our_start, their_start = our_ends[part], their_ends[part]


@inlined
def _place_of(entry: np.uint64, own: _Entries, table: Rows, multiplier: np.uint64, bits: int, table_bits: int) -> int:
    """Where the table has this entry's tag, or would have it, by linear probing."""
    tag, last = entry >> np.uint64(32), (1 << table_bits) - 1
    place = _hashed(tag, multiplier, bits + table_bits) & last
    while table[place] != NO_ROW and own[table[place]] >> np.uint64(32) != tag:
        place = place + 1 & last
    return place


@kernel
def _list_hits(partners: Rows, hits: Hits) -> int:
    """One hit for each distinct partner of each left row. Past the end of `hits` they are only counted."""
    count = 0
    for row in range(partners.shape[1]):
        unlisted = 0
        for slot in range(len(partners)):
            unlisted |= (partners[slot, row] < _REPEATED) << slot
        while unlisted:
            partner, pattern = partners[lowest_bit(unlisted), row], 0
            for slot in range(len(partners)):
                pattern |= (partners[slot, row] == partner) << slot
            count = record(hits, count, row, partner, pattern, 0)
            unlisted &= ~pattern
    return count
