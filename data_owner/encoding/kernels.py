"""The inner loops of match keys, compiled for large files. Each caller has the same step in numpy, with equal results.

Indexes are unsigned where it matters, since numba otherwise tests each for a negative one.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import uint64 as u
from numpy.typing import NDArray

from plumbing.compiling import cpu_features, inlined, kernel

_Bytes = NDArray[np.uint8]
_Flags = NDArray[np.bool_]
_Small = NDArray[np.int32]
_Numbers = NDArray[np.int64]
_Words = NDArray[np.uint32]
_Values = NDArray[np.uint64]

_ROWS_AT_ONCE = 2048  # whose values stay in the first-level cache
_SCATTER = 0x9E3779B97F4A7C15  # Fibonacci hashing
_SHUFFLE = "llvm.x86.ssse3.pshuf.b.128"  # picks sixteen bytes at once


@inlined
def _columns(columns: _Bytes, term: _Numbers, start: int) -> tuple[_Bytes, _Bytes, _Bytes, _Bytes]:
    return columns[term[0]][start:], columns[term[1]][start:], columns[term[2]][start:], columns[term[3]][start:]


@inlined
def _piece(own: tuple[_Bytes, _Bytes, _Bytes, _Bytes], mask: np.uint32, row: int) -> np.uint32:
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
    counts: _Small,
    shares: NDArray[np.float64],
    limits: tuple[float, float, float],
    rows: _Numbers,
    passed: _Bytes,
) -> None:
    """As `Population.passes`."""
    people, narrow, wide = limits
    for at in range(len(rows)):
        row, for_tag, for_decoy = u(rows[at]), people, people
        for field in fields:
            share = u(counts[u(places[u(field), row])])
            for_tag, for_decoy = for_tag * shares[share, 0], for_decoy * shares[share, 1]
        passed[row] = (for_tag < narrow) | (for_tag < wide) << 1 | (for_decoy < narrow) << 2 | (for_decoy < wide) << 3


@inlined
def _bits(value: np.uint64, words: int) -> tuple[np.uint64, np.uint64]:
    """A value's word in a Bloom filter of at most 2**24, and its two bits there. They follow from its low 36 bits."""
    return value >> u(12) & u(words - 1), u(1) << (value & u(63)) | u(1) << (value >> u(6) & u(63))


@kernel
def sift(
    values: _Values, shift: int, is_other: _Flags, wanted: _Numbers, once: _Values, twice: _Values, rows: _Numbers
) -> int:
    """The `wanted` and other rows in runs with a wanted one, and some whole runs more. Returns their number."""
    count = 0
    for row in wanted:
        word, bits = _bits(values[u(row)] >> u(shift), len(once))
        if once[word] & bits == bits:
            twice[word & u(len(twice) - 1)] |= bits
        once[word] |= bits
    for row in range(len(values) if len(wanted) < len(values) else 0):
        word, bits = _bits(values[row] >> u(shift), len(once))
        rows[u(count)] = row
        count += is_other[row] & (once[word] & bits == bits)
    for row in rows[:count]:
        word, bits = _bits(values[u(row)] >> u(shift), len(twice))
        twice[word] |= bits
    for row in wanted:
        word, bits = _bits(values[u(row)] >> u(shift), len(twice))
        rows[u(count)] = row
        count += twice[word] & bits == bits
    return count


@inlined
def _has_tag(tags: _Bytes, row: int) -> np.uint64:
    return u(tags[u(row >> 3)] >> (~row & 7) & 1)


@kernel
def list_slots(
    listed: tuple[_Numbers, _Numbers, _Values],
    tags: _Bytes,
    columns: _Bytes,
    rows: _Numbers,
    owners: _Numbers,
    short: _Numbers,
    lacking: _Numbers,
    scratch: tuple[_Values, _Values],
    ends: _Numbers,
    slots: _Values,
) -> None:
    """Lists the slots of each row's owner, from `ends` on: the value, and `row << 32 | is a dummy << 16 | recipe`.

    Each listed recipe has its number, where its terms begin and end, and whether it is mirrored. The `short` rows are
    the first of their owners, and get as many dummies as they are `lacking`.
    """
    (recipes, terms, factors), (values, picked) = listed, scratch
    for place in range(len(recipes)):
        number, start, stop, mirrored = recipes[place, 0], recipes[place, 1], recipes[place, 2], recipes[place, 3]
        find_values(columns, terms[start:stop], factors[start:stop], mirrored > 0, values)
        count, own = u(0), tags[place]
        for at in range(len(rows)):  # with no branch to mispredict
            picked[count] = at
            count += _has_tag(own, rows[at])
        for row in picked[:count]:
            end = u(ends[u(owners[row])])
            slots[end, 0], slots[end, 1], ends[u(owners[row])] = values[row], row << u(32) | u(number), end + u(1)
        for at in range(len(short)):
            first = short[at]
            if lacking[at] and not _has_tag(own, rows[first]):
                last = ends[owners[first]]
                slots[last, 0], slots[last, 1] = values[first], first << 32 | 1 << 16 | number
                ends[owners[first]], lacking[at] = last + 1, lacking[at] - 1


@kernel
def put_in_order(nearly: _Words, secrets: _Values, slots: _Values, ordered: _Values, tags: NDArray[np.uint16]) -> None:
    """Each person's secrets and the other words of their `slots`, by their tags. The `tags` are those of the records.

    `nearly` has the slots' numbers in its low nine bits, and is sorted by the top of their tags.
    """
    size, tag_bits = secrets.shape[1], u(2**48 - 1)
    for person in range(len(secrets)):
        own = ordered[person * size : (person + 1) * size]
        for place in range(size):
            slot, at = u(nearly[person, place] & 511), place
            while at and own[u(at - 1), 0] & tag_bits > secrets[person, slot] & tag_bits:
                own[at, 0], own[at, 1], at = own[at - 1, 0], own[at - 1, 1], at - 1
            own[u(at), 0], own[u(at), 1] = secrets[person, slot], slots[person, slot, 1]
    for place in range(len(ordered)):
        for half in range(3):
            tags[place >> 4, 3 * (place & 15) + half] = ordered[place, 0] >> u(16 * half)


@kernel
def count_blocks(slots: _Values, blocks: _Values) -> None:
    """Gives each slot's secret to all its blocks, which have their counters already."""
    for slot in range(len(slots)):
        secret = slots[slot, 0]
        for block in range(blocks.shape[1]):
            blocks[slot, block, 0] = secret


def _type_atoms(_: Any, inputs: Any, field: Any, chosen: Any, recipe: Any, keys: Any, a: Any, b: Any) -> Any:
    """A field's word of atoms, as in `Sealer.chosen` and `Sealer.atoms`. A number is a place in the array before it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        byte, word = ir.IntType(8), ir.IntType(32)
        sixteen, four = ir.VectorType(byte, 16), ir.VectorType(word, 4)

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
        hashes = builder.bitcast(builder.add(builder.mul(load(4, 5), x), load(4, 6)), four)
        tops = builder.and_(builder.lshr(hashes, four([6] * 4)), four([0x03030303] * 4))
        gathered = builder.lshr(builder.mul(tops, four([0x01041040] * 4)), four([24] * 4))
        return builder.bitcast(builder.trunc(gathered, ir.VectorType(byte, 4)), word)

    return types.uint32(inputs, types.int64, chosen, types.int64, keys, types.int64, types.int64), emit


_atoms = intrinsic(_type_atoms)


@kernel
def seal(slots: _Values, inputs: _Bytes, chosen: _Bytes, sources: _Numbers, keys: _Bytes, records: _Words) -> None:
    """Fills in the atoms at the end of each record. `sources[recipe, field]` is the place of that field's inputs."""
    fields = sources.shape[1]
    first = records.shape[1] - 16 * fields
    for slot in range(len(slots)):
        row, recipe = np.int64(slots[slot, 1] >> u(32)), np.int64(slots[slot, 1] & u(2**16 - 1))
        for field in range(fields):
            source, a = row * inputs.shape[1] + sources[u(recipe), field], 16 * (2 * fields * slot + field)
            word = _atoms(inputs, source, chosen, 16 * recipe, keys, a, a + 16 * fields)
            records[slot >> 4, u(first + (slot & 15) * fields + field)] = word
