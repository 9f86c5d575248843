"""The search for match keys: the pairs of people in different files who share a tag, and the patterns of their atoms.

It is a hash join in four passes, none of which holds a file. The files are cut into *blocks* of people, and the tags
into *bands* by their top bits. A slot's *place* is its block and its number there.

1. Each block's tags are dealt into bands, as *keys*: the tag's low bits, and then the slot's place.
2. In each band, equal tags of different files give a *hit*, which goes to the later slot's block.
3. Each block sends the atoms of its hits on to the earlier slot's block.
4. Each block compares those with its own, and sums them up for each pair of people.

An honest upload has no tag twice. One that is there often all the same links nobody, so the hits stay in proportion to
the tags.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from linkage_unit.rows import Bytes, StoredRows
from linkage_unit.search.candidates import Runner, Spreader, Task
from linkage_unit.search.kernels.bits import Rows
from linkage_unit.search.kernels.compiling import four_items, inlined, kernel, lowest_bit
from linkage_unit.search.kernels.instructions import item, popcount, prefetch, word_at
from linkage_unit.search.spill import Keys, Spill, Starts, dealt
from linkage_unit.search.threads import streamed
from linkage_unit.search.work import TooManyPairsError, Work
from protocol.match_keys.layout import ATOM_BYTES, RECORD_SLOTS, TAG_BYTES
from protocol.match_keys.patterns import MINHASH_ATOMS, PRESENT_ATOMS, WHOLE_ATOMS, Tallies, patterns_of

Shared = NDArray[np.void]  # the `left` and `right` people of pairs, in that order, and each one's `pattern`

_TAG_BITS, _TAGS_BYTES = 8 * TAG_BYTES, RECORD_SLOTS * TAG_BYTES  # a record's tags come before its atoms
_SLOT_BITS, _SLOT = 20, 2**20 - 1  # the low bits of a place, and their mask. No block has more slots
_BLOCK_BYTES, _BAND_KEYS = 2**24, 2**21
# A band is dealt again, into parts whose hash table stays in the processor's cache.
_PART_BITS, _TABLE_BITS, _LONGEST_CHAIN = 8, 16, 128
_BY_CHANCE = 2  # a tag may be there once for each file, and so many times more, since a key has only some of its bits
_HEAD = 3  # words that go before a hit's atoms: the earlier slot, the later person, and the top of the tag
_AHEAD = 8  # hits between fetching a slot and reading it
_BLOCKS_AHEAD = 32  # of one whose thread is writing a spill. A job that is paused goes on for about half a second
_MOST_THREADS = 4  # that compute. Each thread takes about 50 MB

_T = TypeVar("_T")
_R = TypeVar("_R")
_Words = NDArray[np.uint32]


class Slots(NamedTuple):
    """A file's `records`. Person p has those from `starts[p]` to `starts[p + 1]`."""

    records: StoredRows
    starts: Starts


class _Block(NamedTuple):
    """Some people of one `file`. They are numbered from `first`, through all the files."""

    file: int
    first: int
    starts: Starts

    def owners(self) -> Rows:
        """Each record's person within the block."""
        return np.arange(len(self.starts) - 1, dtype=np.uint32).repeat(np.diff(self.starts))


@dataclass(frozen=True, repr=False)  # Dask logs the arguments of a task that fails
class Band:
    """The `keys` of a range of tags, whose low `place_bits` are places. `files` has each block's file."""

    keys: Keys
    place_bits: int
    files: Rows

    def hits(self) -> tuple[Keys, Starts]:
        """By the later slot's block: that slot's number, with the earlier slot's place above it."""
        keys, starts = dealt(self.keys, self.keys.view(np.uint8)[7::8].astype(np.uint32), 2**_PART_BITS)
        before = np.empty(np.diff(starts).max(), np.int32)
        chain, room, count = np.empty(_LONGEST_CHAIN + 1, np.uint64), 0, len(keys) // 2 + 1
        while count > room:
            hits, blocks = np.empty(room := count, np.uint64), np.empty(count, np.uint32)
            table = np.full(2**_TABLE_BITS, -1, np.int32)
            count = _find_hits(keys, starts, self.place_bits, self.files, table, before, chain, hits, blocks)
        return dealt(hits[:count], blocks[:count], len(self.files))


def shared_tags(
    files: Sequence[Slots],
    work: Work,
    runner: Runner = Task.run,
    only: Sequence[NDArray[np.bool_]] | None = None,
) -> dict[tuple[int, int], Shared]:
    """For every two files, by their places, the pairs that share a tag. With `only`, one of each must be marked."""
    join = _Join(files, work)
    shared = work.once("pairs", partial(join.run, runner, only))
    work.report(1)
    by_files, of_right = {}, np.searchsorted(join.firsts, shared["right"], "right") - 1
    for left, (start, stop) in enumerate(pairwise(np.searchsorted(shared["left"], join.firsts))):
        for right in range(left + 1, len(files)):
            by_files[left, right] = own = shared[start:stop][of_right[start:stop] == right]
            own["left"] -= np.uint32(join.firsts[left])
            own["right"] -= np.uint32(join.firsts[right])
    return by_files


def most_pairs(left: Slots, right: Slots, work: Work) -> int:
    """The limit for two files, which leaves room for every true link and the usual strangers."""
    return work.max_pairs + 4 * (min(len(left.starts), len(right.starts)) - 1)


class _Join:
    def __init__(self, files: Sequence[Slots], work: Work) -> None:
        self._files, self._work = files, work
        self.firsts = np.cumsum([0, *(len(file.starts) - 1 for file in files)])  # each file's first person
        width = files[0].records.shape[1]
        self._fields = (width - _TAGS_BYTES) // (RECORD_SLOTS * ATOM_BYTES)
        self._blocks: list[_Block] = []
        records = min(_BLOCK_BYTES // width, _SLOT // RECORD_SLOTS * 3 // 4)  # which leaves room to end at a person
        for number, (rows, starts) in enumerate(files):
            cuts = np.unique(np.searchsorted(starts, rows.cuts(records))).tolist()
            first = int(self.firsts[number])
            self._blocks += [_Block(number, first + at, starts[at : stop + 1]) for at, stop in pairwise(cuts)]
        self._place_bits = _SLOT_BITS + len(self._blocks).bit_length()
        self._slots = RECORD_SLOTS * sum(len(file.records) for file in files)
        self._band_bits = (self._slots // _BAND_KEYS).bit_length()

    def run(self, runner: Runner, only: Sequence[NDArray[np.bool_]] | None) -> Shared:
        with ExitStack() as spills:
            keys = spills.enter_context(self._spill(2**self._band_bits, 2, self._slots))
            self._fill(keys, partial(self._keys, self._wanted(only)), range(len(self._blocks)), 0, 0.3)

            hits = spills.enter_context(self._spill(len(self._blocks), 2, int(keys.sizes.sum()) // 2))
            for own in self._hits(keys, runner):
                hits.add(*own)
            keys.close()

            atoms = spills.enter_context(self._spill(len(self._blocks), _HEAD + self._fields, int(hits.sizes.sum())))
            self._fill(atoms, partial(self._atoms, hits), np.flatnonzero(hits.sizes).tolist(), 0.6, 0.8)
            hits.close()

            with closing(self._each(partial(self._shared, atoms), range(len(self._blocks)), 0.8, 1)) as found:
                shared = self._limited(found)
        if only is None:
            return shared
        is_marked = np.concatenate(only)
        return shared.compress(is_marked[shared["left"]] | is_marked[shared["right"]])

    def _spill(self, buckets: int, width: int, rows: int) -> Spill:
        return Spill(buckets, rows, width, self._files[0].records.scratch)

    def _each(self, work: Callable[[_T], _R], items: Sequence[_T], start: float, stop: float) -> Generator[_R]:
        with streamed(work, items, min(self._work.threads, _MOST_THREADS)) as results:
            yield from self._reporting(results, len(items), start, stop)

    def _fill(
        self,
        spill: Spill,
        rows_of: Callable[[int], tuple[Any, Starts]],
        blocks: Sequence[int],
        start: float,
        stop: float,
    ) -> None:
        """Twice as many threads as usual, since about half of them wait for the disk."""
        threads = 2 * min(self._work.threads, _MOST_THREADS)
        with streamed(lambda block: spill.add(*rows_of(block)), blocks, threads, ahead=_BLOCKS_AHEAD) as results:
            deque(self._reporting(results, len(blocks), start, stop), maxlen=0)

    def _reporting(self, results: Iterable[_R], count: int, start: float, stop: float) -> Iterator[_R]:
        for done, result in enumerate(results):
            self._work.report(start + (stop - start) * done / count)
            yield result

    def _records(self, block: _Block) -> Bytes:
        return self._files[block.file].records.span(block.starts[0], block.starts[-1])

    def _wanted(self, only: Sequence[NDArray[np.bool_]] | None) -> NDArray[np.uint8]:
        """A Bloom filter of the marked people's tags, so that a top-up deals hardly any others."""
        if only is None:
            return np.full(1, 255, np.uint8)
        rows = [np.flatnonzero(own.repeat(np.diff(file.starts))) for file, own in zip(self._files, only, strict=True)]
        wanted = np.zeros(2 ** (4 * RECORD_SLOTS * sum(map(len, rows))).bit_length(), np.uint8)
        for file, own in zip(self._files, rows, strict=True):
            _mark(file.records.cut(slice(_TAGS_BYTES))[own], wanted)
        return wanted

    def _keys(self, wanted: NDArray[np.uint8], number: int) -> tuple[Keys, Starts]:
        tags = self._records(self._blocks[number])
        keys, bands = np.empty(RECORD_SLOTS * len(tags), np.uint64), np.empty(RECORD_SLOTS * len(tags), np.uint32)
        count = _make_keys(tags, wanted, number << _SLOT_BITS, self._place_bits, self._band_bits, keys, bands)
        return dealt(keys[:count], bands[:count], 2**self._band_bits)

    def _hits(self, keys: Spill, runner: Runner) -> Iterator[tuple[Keys, Starts]]:
        files, bands = np.array([block.file for block in self._blocks], np.uint32), range(len(keys.sizes))

        def band(number: int) -> Band:
            return Band(keys.take(number).view(np.uint64).ravel(), self._place_bits, files)

        if isinstance(runner, Spreader):
            with closing(runner.spread(Band.hits, map(band, bands), partial(self._work.report, 0.3))) as found:
                yield from self._reporting(found, len(bands), 0.3, 0.6)
        else:
            yield from self._each(lambda number: band(number).hits(), bands, 0.3, 0.6)

    def _atoms(self, hits: Spill, number: int) -> tuple[_Words, Starts]:
        block, own = self._blocks[number], hits.take(number).view(np.uint64).ravel()
        own, starts = dealt(own, (own >> 2 * _SLOT_BITS).astype(np.uint32), len(self._blocks))
        atoms = np.empty((len(own), _HEAD + self._fields), np.uint32)
        _gather_atoms(self._records(block), block.owners() + np.uint32(block.first), own, atoms)
        return atoms, starts

    def _shared(self, atoms: Spill, number: int) -> Shared:
        block, theirs = self._blocks[number], atoms.take(number)
        people = block.owners().take(theirs[:, 0] // RECORD_SLOTS)
        order, starts = dealt(np.arange(len(theirs), dtype=np.uint64), people, len(block.starts) - 1)
        pairs, slots = np.empty(len(theirs), np.uint64), np.zeros(len(theirs), np.int32)
        tallies, count = np.zeros((len(theirs), self._fields, 3), np.uint16), 0
        if len(theirs):
            count = _tally(self._records(block), theirs, order, starts, pairs, slots, tallies)
        by_pair = np.argsort(pairs[:count])
        shared = np.empty(count, [("left", "u4"), ("right", "u4"), ("pattern", "u1", self._fields + 1)])
        shared["left"], shared["right"] = (pairs[by_pair] >> 32) + block.first, pairs[by_pair] & 2**32 - 1
        shared["pattern"] = patterns_of(tallies[by_pair], slots[by_pair])
        return shared

    def _limited(self, found: Iterator[Shared]) -> Shared:
        parts, counts = [], np.zeros((len(self._files), len(self._files)), np.int64)
        most = np.array([[most_pairs(left, right, self._work) for right in self._files] for left in self._files])
        for block, shared in zip(self._blocks, found, strict=True):
            files = np.searchsorted(self.firsts, shared["right"], "right") - 1
            counts[block.file] += np.bincount(files, minlength=len(self._files))
            if (counts > most).any():
                raise TooManyPairsError(self._work.max_pairs)
            parts.append(shared)
        return np.concatenate(parts)


@inlined
def _tag_at(records: Bytes, slot: int | np.int64) -> int:
    return int(slot // RECORD_SLOTS * records.shape[1] + slot % RECORD_SLOTS * TAG_BYTES)


@inlined
def _tag(records: Bytes, slot: int | np.int64) -> int:
    at = _tag_at(records, slot)
    return int(np.int64(word_at(records, at)) | np.int64(word_at(records, at + 2)) << 16)


@inlined
def _atoms_at(records: Bytes, slot: int | np.int64, fields: int) -> int:
    return int(slot // RECORD_SLOTS * records.shape[1] + _TAGS_BYTES + slot % RECORD_SLOTS * fields * ATOM_BYTES)


@kernel
def _mark(tags: Bytes, wanted: NDArray[np.uint8]) -> None:
    for slot in range(RECORD_SLOTS * len(tags)):
        tag = _tag(tags, slot)
        wanted[tag >> 3 & len(wanted) - 1] |= 1 << (tag & 7)


@kernel
def _make_keys(
    tags: Bytes, wanted: NDArray[np.uint8], first: int, place_bits: int, band_bits: int, keys: Keys, bands: Rows
) -> int:
    count = 0
    for record in range(len(tags)):
        for within in range(RECORD_SLOTS):
            slot = RECORD_SLOTS * record + within
            tag, at = _tag(tags, slot), np.uint64(count)
            if item(wanted, tag >> 3 & len(wanted) - 1) >> (tag & 7) & 1:
                keys[at], bands[at] = tag << place_bits | first | slot, tag >> _TAG_BITS - band_bits
                count += 1
    return count


@kernel
def _find_hits(
    keys: Keys,
    starts: Starts,
    place_bits: int,
    files: Rows,
    table: NDArray[np.int32],
    before: NDArray[np.int32],
    chain: Keys,
    hits: Keys,
    blocks: Rows,
) -> int:
    """Returns the number of hits, which may be more than there was room for.

    In each part, `table` has the last key with each hash, and `before` each key's predecessor with its hash. Those that
    end such a `chain` are followed back, and its keys are compared with each other.
    """
    count, most = 0, files[-1] + 1 + _BY_CHANCE
    tag_shift, place_mask = np.uint64(place_bits), (1 << place_bits) - 1
    for part in range(len(starts) - 1):
        start, stop = starts[part], starts[part + 1]
        _enter(keys, start, stop, table, before)
        for first in range(start, stop, 64):
            doubled = np.uint64(0)
            for at in range(min(stop - first, 64)):
                doubled |= np.uint64(item(before, first - start + at) >= start) << np.uint64(at)
            while doubled:
                at, length, doubled = first + lowest_bit(doubled), 0, doubled & doubled - np.uint64(1)
                if table[_hashed(item(keys, at))] != at:
                    continue
                while at >= start and length <= _LONGEST_CHAIN:
                    chain[np.uint64(length)], at, length = item(keys, at), item(before, at - start), length + 1
                for one in range(length - 1 if length <= _LONGEST_CHAIN else 0):
                    key, equal = item(chain, one), 0
                    for other in range(length if length > most else 0):
                        equal += (key ^ item(chain, other)) >> tag_shift == 0
                    for other in range(one + 1, length if equal <= most else 0):
                        places = np.int64(key) & place_mask, np.int64(item(chain, other)) & place_mask
                        early, late = min(places), max(places)
                        is_equal = (key ^ item(chain, other)) >> tag_shift == 0
                        if is_equal and item(files, early >> _SLOT_BITS) != item(files, late >> _SLOT_BITS):
                            if count < len(hits):
                                hits[count], blocks[count] = early << _SLOT_BITS | late & _SLOT, late >> _SLOT_BITS
                            count += 1
    return count


@inlined
def _hashed(key: np.uint64) -> np.uint64:
    return key >> np.uint64(64 - _PART_BITS - _TABLE_BITS) & np.uint64(2**_TABLE_BITS - 1)


@inlined
def _enter(keys: Keys, start: int, stop: int, table: NDArray[np.int32], before: NDArray[np.int32]) -> None:
    fours = stop - (stop - start) % 4
    for first in range(start, fours, 4):
        for at, key in enumerate(four_items(keys, first)):
            before[np.uint64(first + at - start)], table[_hashed(key)] = table[_hashed(key)], first + at
    for at in range(fours, stop):
        before[at - start], table[_hashed(keys[at])] = table[_hashed(keys[at])], at


@kernel
def _gather_atoms(records: Bytes, people: Rows, hits: Keys, atoms: _Words) -> None:
    fields = atoms.shape[1] - _HEAD
    for at in range(len(hits)):
        coming = np.int64(item(hits, min(at + _AHEAD, len(hits) - 1))) & _SLOT
        prefetch(records, _tag_at(records, coming))
        prefetch(records, _atoms_at(records, coming, fields))
        hit = np.int64(hits[at])
        slot = hit & _SLOT
        atoms[at, 0], atoms[at, 1] = hit >> _SLOT_BITS & _SLOT, item(people, slot // RECORD_SLOTS)
        atoms[at, 2] = _tag(records, slot) >> 16
        for field in range(fields):
            atoms[at, _HEAD + field] = word_at(records, _atoms_at(records, slot, fields) + ATOM_BYTES * field)


@kernel
def _tally(
    records: Bytes,
    theirs: _Words,
    order: Keys,
    starts: Starts,
    pairs: Keys,
    slots: NDArray[np.int32],
    tallies: Tallies,
) -> int:
    """`patterns.tally`, summed over each pair's shared slots. Returns the number of pairs."""
    count, fields = 0, tallies.shape[1]
    for person in range(len(starts) - 1):
        first = count
        for at in range(starts[person], starts[person + 1]):
            prefetch(theirs, np.int64(item(order, min(at + _AHEAD, len(order) - 1))) * theirs.shape[1])
            hit = item(order, at)
            slot, key = np.int64(theirs[hit, 0]), np.uint64(person << 32 | theirs[hit, 1])
            if _tag(records, slot) >> 16 != theirs[hit, 2]:  # the keys were equal, but they lack the tags' top bits
                continue
            pair = first
            while pair < count and item(pairs, pair) != key:
                pair += 1
            own, count = np.uint64(pair), max(count, pair + 1)
            pairs[own] = key
            slots[own] += 1
            for field in range(fields):
                ours = word_at(records, _atoms_at(records, slot, fields) + ATOM_BYTES * field)
                differ = np.uint64(ours ^ theirs[hit, _HEAD + field])
                differ |= differ >> np.uint64(1)
                tallies[own, field, 0] += differ & np.uint64(PRESENT_ATOMS) != 0
                tallies[own, field, 1] += differ & np.uint64(MINHASH_ATOMS | WHOLE_ATOMS) == 0
                tallies[own, field, 2] += popcount(~differ & np.uint64(MINHASH_ATOMS))
    return count
