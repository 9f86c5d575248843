"""The inner loops of match keys, compiled for large files. Each caller has the same step in numpy, with equal results.

Indexes are unsigned where it matters, since numba otherwise tests each for a negative one. Rows are picked by *marks*,
64 to a word.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import uint64 as u
from numpy.typing import NDArray

from plumbing.compiling import cpu_features, four_items, inlined, kernel, lowest_bit

_Bytes = NDArray[np.uint8]
_Small = NDArray[np.int32]
_Numbers = NDArray[np.int64]
_Words = NDArray[np.uint32]
_Values = NDArray[np.uint64]
_Floats = NDArray[np.float64]

NAME_BITS = 22  # for a row, which leave ten for a recipe
SLOT_BITS = 14  # so many slots are sorted at once, and their working stays in the processor's cache
_ROWS_AT_ONCE = 2048  # whose values stay in the first-level cache
_SCATTER = 0x9E3779B97F4A7C15  # Fibonacci hashing
_SHUFFLE = "llvm.x86.ssse3.pshuf.b.128"  # picks sixteen bytes at once


@inlined
def _columns(columns: _Bytes, term: _Numbers, start: int) -> tuple[_Bytes, _Bytes, _Bytes, _Bytes]:
    return columns[term[0]][start:], columns[term[1]][start:], columns[term[2]][start:], columns[term[3]][start:]


@inlined
def _piece(own: tuple[_Bytes, _Bytes, _Bytes, _Bytes], mask: np.uint32, row: int | np.uint32) -> np.uint32:
    low = np.uint32(own[0][row]) | np.uint32(own[1][row]) << 8
    high = np.uint32(own[2][row]) | np.uint32(own[3][row]) << 8
    return np.uint32(np.uint32(low | high << 16) & mask)


@kernel
def find_values(columns: _Bytes, terms: _Numbers, factors: _Values, mirrored: bool, values: _Values) -> None:
    """A term has the four columns of a piece, and a mask for those that count. A mirrored recipe's names come first."""
    for start in range(0, len(values), _ROWS_AT_ONCE):
        own = values[start : start + _ROWS_AT_ONCE]
        for row in range(len(own)):
            own[row] = 0
        for term in range(mirrored, len(terms)):
            ones, mask, factor = _columns(columns, terms[term], start), np.uint32(terms[term, 4]), factors[term]
            if mirrored and term == 1:
                others, first = _columns(columns, terms[0], start), factors[0]
                for row in range(len(own)):
                    one, other = _piece(ones, mask, row), _piece(others, mask, row)
                    own[row] += u(min(one, other)) * first + u(max(one, other)) * factor
            else:
                for row in range(len(own)):
                    own[row] += u(_piece(ones, mask, row)) * factor


@kernel
def number(pieces: _Words, table: _Values, places: _Small) -> None:
    """Numbers the distinct pieces as they come. An entry of the hash `table` has its number + 1 above a piece."""
    count, mask = 0, u(len(table) - 1)
    for row in range(len(pieces)):
        piece = u(pieces[row])
        at = piece * u(_SCATTER) >> u(32) & mask
        while table[at] and table[at] & u(2**32 - 1) != piece:
            at = at + u(1) & mask
        entry = table[at]
        count += entry == 0
        table[at] = entry = entry if entry else u(count << 32) | piece
        places[row] = (entry >> u(32)) - u(1)


@kernel
def pass_limits(
    places: _Small,
    fields: _Numbers,
    pieces: tuple[_Words, _Small, _Floats],
    limits: tuple[float, float, float],
    is_open: _Values,
    scratch: tuple[_Words, _Small, _Floats],
    passed: _Bytes,
) -> None:
    """As `Population.passes`. `pieces` has each value's piece, each piece's count, and each field's `unseen`."""
    (of_values, counts, unseen), (people, narrow, wide), (rows, own, expected) = pieces, limits, scratch
    for_tags, for_decoys = expected[0], expected[1]
    for start in range(0, len(is_open), len(rows) // 64):
        count = u(0)
        for word in range(start, min(start + len(rows) // 64, len(is_open))):
            marks = is_open[word]
            while marks:
                rows[count], count, marks = 64 * word + lowest_bit(marks), count + u(1), marks & marks - u(1)
        for at in range(count):
            for_tags[at] = for_decoys[at] = people
        for place in range(len(fields)):
            values, least = places[fields[place]], unseen[place]
            for at in range(count):
                own[at] = counts[of_values[np.uint32(values[rows[at]])]]
            for at in range(count):
                for_tags[at] *= max(own[at] - 1.0, least)
                for_decoys[at] *= max(own[at] - 2.0, least)
        for at in range(count):
            tag, decoy = for_tags[at], for_decoys[at]
            own[at] = (tag < narrow) | (tag < wide) << 1 | (decoy < narrow) << 2 | (decoy < wide) << 3
        for at in range(count):
            passed[rows[at]] = own[at]


@kernel
def probe(values: _Values, shift: int, asked: _Values, bloom: _Values, adds: bool, found: _Values) -> None:
    """Marks the `asked` rows whose values a Bloom filter has, and perhaps `adds` each in its turn.

    A value has two bits in one of at most 2**24 words. They follow from its 36 bits from bit `shift` on.
    """
    for word in range(len(asked)):
        marks, hits = asked[word], u(0)
        while marks:
            bit = u(lowest_bit(marks))
            value, marks = values[u(64 * word) + bit] >> u(shift), marks & marks - u(1)
            at, bits = value >> u(12) & u(len(bloom) - 1), u(1) << (value & u(63)) | u(1) << (value >> u(6) & u(63))
            hits |= u(bloom[at] & bits == bits) << bit
            if adds:
                bloom[at] |= bits
        found[word] |= hits


@inlined
def _has_tag(tags: _Bytes, row: int) -> np.uint64:
    return u(tags[u(row >> 3)] >> (~row & 7) & 1)


@kernel
def list_slots(
    listed: tuple[_Numbers, _Numbers, _Values],
    tags: _Bytes,
    columns: _Bytes,
    rows: _Numbers,
    asked: _Numbers,
    lacking: _Numbers,
    blocks: _Values,
    names: _Words,
) -> int:
    """Lists the tags of the `asked` places among the rows or, with `lacking`, so many dummies. Returns their number.

    A slot's block is its value and its recipe's number, and its name has that number above the row's place. Each listed
    recipe has its number, where its terms begin and end, and whether it is mirrored.
    """
    (recipes, terms, factors), count = listed, u(0)
    for place in range(len(recipes)):
        number, start, stop, mirrored = recipes[place, 0], recipes[place, 1], recipes[place, 2], recipes[place, 3]
        first, own = count, tags[place]
        for at in range(len(lacking)):
            if lacking[at] and not _has_tag(own, rows[asked[at]]):
                names[count], count, lacking[at] = asked[at], count + u(1), lacking[at] - 1
        for some in range(len(lacking), len(asked), 64):
            marks = u(0)
            for at in range(min(64, len(asked) - some)):
                marks |= _has_tag(own, rows[u(asked[u(some + at)])]) << u(at)
            while marks:
                names[count], count, marks = asked[u(some + lowest_bit(marks))], count + u(1), marks & marks - u(1)
        for slot in range(first, count):
            blocks[slot, 0], blocks[slot, 1] = 0, number
        for term in range(start + mirrored, stop):
            ones, mask, factor = _columns(columns, terms[term], 0), np.uint32(terms[term, 4]), factors[term]
            if mirrored and term == start + 1:
                others, lesser = _columns(columns, terms[start], 0), factors[start]
                for slot in range(first, count):
                    one, other = _piece(ones, mask, names[slot]), _piece(others, mask, names[slot])
                    blocks[slot, 0] += u(min(one, other)) * lesser + u(max(one, other)) * factor
            elif mask == 255:
                for slot in range(first, count):
                    blocks[slot, 0] += u(ones[0][names[slot]]) * factor
            else:
                for slot in range(first, count):
                    blocks[slot, 0] += u(_piece(ones, mask, names[slot])) * factor
        for slot in range(first, count):
            names[slot] |= number << NAME_BITS
    return int(count)


@kernel
def deal(secrets: _Values, names: _Words, owners: _Numbers, ends: _Numbers, nearly: _Words) -> None:
    """Gives each slot's number, below the top of its tag, to its row's owner. Its name goes beside its secret."""
    for first in range(0, len(secrets), 4):
        (a, b, c, d), mask = four_items(names, first), np.uint32(2**NAME_BITS - 1)
        for at, owner in enumerate((owners[a & mask], owners[b & mask], owners[c & mask], owners[d & mask])):
            slot, end = u(first + at), ends[u(owner)]
            secrets[slot, 1], ends[u(owner)] = end << 32 | names[slot], end + 1
    for own in range(len(secrets)):
        nearly[secrets[own, 1] >> u(32)] = secrets[own, 0] >> u(16 + SLOT_BITS) << u(SLOT_BITS) | u(own)


@kernel
def put_in_order(nearly: _Words, secrets: _Values, blocks: _Values, tags: NDArray[np.uint16]) -> None:
    """Finishes the sorting of each person's slots, and writes their `tags`. Each slot's `blocks` get its secret."""
    size, flat = nearly.shape[1], nearly.ravel()
    slot_mask, tag_mask = np.uint32(2**SLOT_BITS - 1), u(2**48 - 1)
    for person in range(len(nearly)):
        for place in range(person * size + 1, (person + 1) * size):
            at = u(place)
            while (
                at > u(person * size)
                and flat[at - u(1)] ^ flat[at] <= slot_mask
                and secrets[flat[at - u(1)] & slot_mask, 0] & tag_mask > secrets[flat[at] & slot_mask, 0] & tag_mask
            ):
                flat[at - u(1)], flat[at], at = flat[at], flat[at - u(1)], at - u(1)
    for record in range(len(flat) // 16):
        for within in range(16):
            slot = u(16 * record + within)
            secret = secrets[flat[slot] & slot_mask, 0]
            for half in range(3):
                tags[record, 3 * within + half] = secret >> u(16 * half)
            for block in range(blocks.shape[1]):
                blocks[slot, block, 0] = secret


def _type_atoms(_: Any, inputs: Any, field: Any, chosen: Any, recipe: Any, keys: Any, a: Any, b: Any) -> Any:
    """A field's word of atoms, as in `Sealer.chosen` and `Sealer.atoms`. A number is a place in the array before it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        byte, word = ir.IntType(8), ir.IntType(32)
        sixteen = ir.VectorType(byte, 16)

        def load(array: int, at: int, further: int = 0) -> Any:
            data = cgutils.create_struct_proxy(signature.args[array])(context, builder, value=arguments[array]).data
            address = builder.bitcast(builder.gep(data, [arguments[at]]), sixteen.as_pointer())
            return builder.load(builder.gep(address, [word(further)]), align=1)

        def pick(source: Any, places: Any) -> Any:
            if "ssse3" in cpu_features():
                shuffle = ir.FunctionType(sixteen, [sixteen, sixteen])
                return builder.call(builder.module.declare_intrinsic(_SHUFFLE, fnty=shuffle), [source, places])
            picked = sixteen(None)
            for atom in map(word, range(16)):
                place = builder.and_(builder.extract_element(places, atom), byte(15))
                picked = builder.insert_element(picked, builder.extract_element(source, place), atom)
            return picked

        places = load(2, 3)
        is_low = builder.icmp_signed("<", places, sixteen([16] * 16))
        x = builder.select(is_low, pick(load(0, 1), places), pick(load(0, 1, 1), places))
        firsts = ir.VectorType(word, 16)([16] * 14 + [0, 1])
        x = builder.and_(x, builder.shuffle_vector(builder.or_(x, sixteen([1] * 16)), sixteen([-1] * 16), firsts))
        hashes = builder.add(builder.mul(load(4, 5), x), load(4, 6))
        in_turn = ir.VectorType(word, 32)([16 * bit + atom for atom in range(16) for bit in (0, 1)])
        signs = builder.shuffle_vector(builder.add(hashes, hashes), hashes, in_turn)
        return builder.bitcast(builder.icmp_signed("<", signs, signs.type(None)), word)

    return types.uint32(inputs, types.int64, chosen, types.int64, keys, types.int64, types.int64), emit


_atoms = intrinsic(_type_atoms)


@kernel
def seal(
    slots: _Words, secrets: _Values, inputs: _Bytes, chosen: _Bytes, sources: _Numbers, keys: _Bytes, records: _Words
) -> None:
    """Fills in the atoms at the end of each record. `sources[recipe, field]` is the place of that field's inputs."""
    fields = sources.shape[1]
    first = records.shape[1] - 16 * fields
    for slot in range(len(slots)):
        name = np.int64(np.uint32(secrets[slots[slot] & np.uint32(2**SLOT_BITS - 1), 1]))
        row, recipe = name & 2**NAME_BITS - 1, name >> NAME_BITS
        for field in range(fields):
            source, a = row * inputs.shape[1] + sources[u(recipe), field], 16 * (2 * fields * slot + field)
            word = _atoms(inputs, source, chosen, 16 * recipe, keys, a, a + 16 * fields)
            records[u(slot >> 4), u(first + (slot & 15) * fields + field)] = word


def warm_up() -> None:
    """Call each kernel, with nothing to do, as its caller does."""
    words, small, numbers, values, floats = (np.empty(0, kind) for kind in ("u4", "i4", "i8", "u8", "f8"))
    flat, table, pairs = np.empty(0, np.uint8), np.empty((0, 0), np.int64), np.empty((0, 0), np.uint64)
    columns, scratch = flat.reshape(0, 0), (np.empty(64, np.uint32), small, np.empty((2, 0)))
    find_values(columns, table, values, False, values)
    number(words, values, small)
    pass_limits(small.reshape(0, 0), numbers, (words, small, floats), (0.0, 0.0, 0.0), values, scratch, flat)
    probe(values, 0, values, values, False, values)
    list_slots((table, table, values), columns, columns, numbers, numbers, numbers, pairs, words)
    deal(pairs, words, numbers, numbers, words)
    put_in_order(words.reshape(0, 0), pairs, values.reshape(0, 0, 0), np.empty((0, 0), np.uint16))
    seal(words, pairs, columns, columns, table, columns, words.reshape(0, 0))
