"""The search for match keys: the pairs of people who share a tag, and then the tallies of those pairs' atoms.

The tags are cut into bands by their top bits. Each band is sorted on its own, and gives the pairs that are
neighbours in it. An honest upload has no tag twice. One that is there often all the same links nobody, so the pairs
never outnumber the tags.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.bits import Rows, Words, frozen
from linkage_unit.search.kernels.compiling import inlined, kernel
from linkage_unit.search.kernels.instructions import popcount
from linkage_unit.search.threads import each, spans, streamed
from linkage_unit.search.work import TooManyPairsError, Work
from protocol.match_keys.layout import RECORD_SLOTS, TAG_BYTES
from protocol.match_keys.patterns import MINHASH_ATOMS, PRESENT_ATOMS, WHOLE_ATOMS, Patterns, Tallies, patterns_of

_TAG_BITS = 8 * TAG_BYTES
_TAG_WORDS = RECORD_SLOTS * TAG_BYTES // 4  # of 32 bits, which come before a record's atoms
# Each band is a pass over both files, which may not fit in memory, so their number does not grow. A band of a million
# people a side takes 100 MB.
_BAND_BITS = 4
_PERSON_BITS = 29  # of a sorted key: the file, and the person. The other 35 are of the tag
_LONGEST_RUN = 4  # of equal keys. Two are a pair, and more are equal by chance in those 35 bits
_MOST_THREADS = 4
_PAIRS_AT_ONCE = 2**15

_Keys = NDArray[np.uint64]
_Starts = NDArray[np.int64]


class Slots(NamedTuple):
    """A file's records, as 16-bit and as 32-bit words. Person p has the records from `starts[p]` to `starts[p + 1]`."""

    halves: NDArray[np.uint16]
    words: NDArray[np.uint32]
    starts: _Starts

    @classmethod
    def of(cls, records: Words, starts: _Starts) -> Self:
        """Views of the records, without a copy."""
        return cls(frozen(records).view(np.uint16), frozen(records).view(np.uint32), starts)

    @property
    def people(self) -> int:
        return len(self.starts) - 1


def shared_tags(left: Slots, right: Slots, work: Work) -> tuple[Rows, Rows, Patterns]:
    """The pairs that share a tag, by left person and then by right, and their patterns."""
    pairs = work.once("pairs", lambda: _pairs(left, right, work.scope("bands", stop=0.7)))
    ours, theirs = (pairs >> 32).astype(np.uint32), pairs.astype(np.uint32)
    fields = (left.words.shape[1] - _TAG_WORDS) // RECORD_SLOTS
    patterns, slots = np.empty((len(pairs), fields + 1), np.uint8), np.zeros(len(pairs), np.int32)

    def compare(part: slice) -> None:
        tallies = np.zeros((part.stop - part.start, fields, 3), np.uint16)
        _tally(*left, *right, ours[part], theirs[part], tallies, slots[part])
        patterns[part] = patterns_of(tallies, np.maximum(slots[part], 1))

    each(compare, spans(len(pairs), _PAIRS_AT_ONCE), work.threads)
    work.report(1)
    return ours[slots > 0], theirs[slots > 0], patterns[slots > 0]


def _pairs(left: Slots, right: Slots, work: Work) -> _Keys:
    """The distinct pairs of all the bands, in order, as the left person times 2**32 and the right one."""
    most = work.max_pairs + 4 * min(left.people, right.people)  # room for every true link and the usual strangers
    pairs, waiting = np.empty(0, np.uint64), list[_Keys]()
    with streamed(_band_pairs, _bands(left, right), min(work.threads, _MOST_THREADS)) as found:
        for done, own in enumerate(found, 1):
            waiting.append(own)
            if done == 2**_BAND_BITS or sum(map(len, waiting)) > 4 * len(pairs):
                pairs, waiting = _distinct(np.concatenate([pairs, *waiting])), []
            if len(pairs) > most:
                raise TooManyPairsError(work.max_pairs)
            work.report(done / 2**_BAND_BITS)
    return pairs


def _bands(left: Slots, right: Slots) -> Iterator[_Keys]:
    """Each band's keys. A person's tags are in order, so a band begins where the last one ended."""
    sides = [(side, RECORD_SLOTS * side.starts[:-1]) for side in (left, right)]
    expected = RECORD_SLOTS * (len(left.words) + len(right.words)) >> _BAND_BITS
    for band in range(2**_BAND_BITS):
        parts = []
        for number, (side, cursors) in enumerate(sides):
            person = 0
            while person < side.people:
                keys = np.empty(expected + 1024, np.uint64)
                person, count = _gather(side.halves, side.starts, cursors, person, number, band, keys)
                parts.append(keys[:count])
        yield np.concatenate(parts)


def _band_pairs(keys: _Keys) -> _Keys:
    keys.sort()
    pairs = np.empty(len(keys), np.uint64)
    return _distinct(pairs[: _neighbours(keys, pairs)])


def _distinct(keys: _Keys) -> _Keys:
    keys.sort()
    return keys.compress(np.append(True, keys[1:] != keys[:-1])[: len(keys)])


@inlined
def _tag(halves: NDArray[np.uint16], slot: int) -> int:
    record, at = slot // RECORD_SLOTS, 3 * (slot % RECORD_SLOTS)
    low, middle, high = halves[record, at], halves[record, at + 1], halves[record, at + 2]
    return int(np.int64(low) | np.int64(middle) << 16 | np.int64(high) << 32)


@kernel
def _gather(
    halves: NDArray[np.uint16],
    starts: _Starts,
    cursors: _Starts,
    first: int,
    side: int,
    band: int,
    keys: _Keys,
) -> tuple[int, int]:
    """The band's keys from the person `first` on, until `keys` is full. Returns the next person, and their count."""
    count = 0
    for person in range(first, len(cursors)):
        slot, stop = cursors[person], RECORD_SLOTS * starts[person + 1]
        while slot < stop:
            tag = _tag(halves, slot)
            if tag >> _TAG_BITS - _BAND_BITS > band:
                break
            if count == len(keys):
                cursors[person] = slot
                return person, count
            keys[count] = tag << _PERSON_BITS | side << _PERSON_BITS - 1 | person
            count, slot = count + 1, slot + 1
        cursors[person] = slot
    return len(cursors), count


@kernel
def _neighbours(keys: _Keys, pairs: _Keys) -> int:
    """The pairs of a left and a right person in each short run of the sorted keys. Returns their count."""
    count = start = 0
    right, shift = np.uint64(1 << _PERSON_BITS - 1), np.uint64(_PERSON_BITS)
    for stop in range(1, len(keys) + 1):
        if stop == len(keys) or (keys[stop] ^ keys[start]) >> shift:
            if stop - start <= _LONGEST_RUN:
                for one in range(start, stop - 1):
                    for other in range(one + 1, stop):
                        if keys[other] & ~keys[one] & right:
                            pairs[count] = keys[one] % right << np.uint64(32) | keys[other] % right
                            count += 1
            start = stop
    return count


@kernel
def _tally(
    our_halves: NDArray[np.uint16],
    our_words: NDArray[np.uint32],
    our_starts: _Starts,
    their_halves: NDArray[np.uint16],
    their_words: NDArray[np.uint32],
    their_starts: _Starts,
    ours: Rows,
    theirs: Rows,
    tallies: Tallies,
    slots: NDArray[np.int32],
) -> None:
    """`patterns.tally`, summed over each pair's shared slots, which a merge of the two people's tags finds."""
    fields = tallies.shape[1]
    for pair in range(len(ours)):
        one, our_stop = RECORD_SLOTS * our_starts[ours[pair]], RECORD_SLOTS * our_starts[ours[pair] + 1]
        other, their_stop = RECORD_SLOTS * their_starts[theirs[pair]], RECORD_SLOTS * their_starts[theirs[pair] + 1]
        while one < our_stop and other < their_stop:
            our_tag, their_tag = _tag(our_halves, one), _tag(their_halves, other)
            if our_tag == their_tag:
                slots[pair] += 1
                for field in range(fields):
                    differ = np.uint64(
                        _atoms(our_words, one, fields, field) ^ _atoms(their_words, other, fields, field)
                    )
                    differ |= differ >> np.uint64(1)
                    tallies[pair, field, 0] += differ & np.uint64(PRESENT_ATOMS) != 0
                    tallies[pair, field, 1] += differ & np.uint64(MINHASH_ATOMS | WHOLE_ATOMS) == 0
                    tallies[pair, field, 2] += popcount(~differ & np.uint64(MINHASH_ATOMS))
            one, other = one + (our_tag <= their_tag), other + (their_tag <= our_tag)


@inlined
def _atoms(words: NDArray[np.uint32], slot: int, fields: int, field: int) -> np.uint32:
    return np.uint32(words[slot // RECORD_SLOTS, _TAG_WORDS + slot % RECORD_SLOTS * fields + field])
