"""Which people of a file share their tags. A *holder* is a person together with those who resemble it that closely.

Two rows of one person that are not grouped would cancel each other's tags, as strangers do. So a tag that the people of
one holder have in common goes to one of them. They keep their own refs and values, and nobody is merged.

This is a step of the encoding, which docs/spec/match-keys.md fixes bit for bit. It cannot follow people/judgement.py:
the uploaded bytes depend on it, and of a study's earlier rows there are only the signatures to go by.
"""

from collections.abc import Iterable, Iterator
from math import log2
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding.minhashes import FIELD_BYTES, MINHASHES, PRESENT, WHOLE, Columns
from data_owner.encoding.runs import Numbers, Runs, distinct_pairs
from data_owner.people.grouping import components
from protocol.match_keys.layout import FieldLayout, Layout

# Bits of evidence beyond the file's size. With a margin of m, about one person in 2**m has such a stranger in the file.
# So the first is safe in any file, and a later one if the file has twice as many duplicates as that.
_MARGINS = (7, 6, 5, 4, 3)
_PAIRS_AT_ONCE = 2**16  # pairs of rows

# In tenths of a bit: what a wholly different value counts against a pair, and all of them together, since a move
# changes several fields at once.
_DIFFERENT, _ALL_DIFFERENT = 60, 80
_LEEWAY = 9  # percent, by which a holder's values may be less alike than the layout asks

Entropies = NDArray[np.uint8]  # [field, row]: what each value says if it is equal, in tenths of a bit
_Flags = NDArray[np.bool_]


class _Compared(NamedTuple):
    """[field, pair]: whether both rows have a value, their equal MinHashes, whether the whole values are equal, and the
    lesser of their entropies.
    """

    in_both: _Flags
    minhashes: Numbers
    is_equal: _Flags
    entropies: Numbers


def find_holders(
    layout: Layout, columns: Columns, people: Numbers, searched: Iterable[Runs], entropies: Entropies | None = None
) -> Numbers:
    """For each person, the first of the people who are that one's duplicates, directly or through others.

    Only rows that are neighbours in one of the `searched` runs are compared. Version 1 has no `entropies`.
    """
    count, (ones, others) = int(people[-1]) + 1, _neighbours(people, searched)
    margins = np.empty(len(ones))
    for block, one, other in _blocks(columns, ones, others):
        if entropies is None:
            bits = np.maximum(*(_evidence_1(layout, one, each) for each in (other, _swapped(layout, other))))
        else:
            bits = _evidence(layout, _compare(layout, one, other, entropies[:, [ones[block], others[block]]])) / 10
        margins[block] = bits - log2(count)

    for margin in _MARGINS:
        holders = components(count, people[ones[margins >= margin]], people[others[margins >= margin]])
        if np.count_nonzero(holders != np.arange(count)) * 2 ** (margin - 1) < 2 * count:
            break
    return holders.astype(np.int64, copy=False)


def _neighbours(people: Numbers, searched: Iterable[Runs]) -> tuple[Numbers, Numbers]:
    """The pairs of different people's rows that follow each other in a run."""
    found = []
    for rows, goes_on in searched:
        pairs = np.stack([rows[:-1][goes_on], rows[1:][goes_on]])
        found.append(pairs[:, people[pairs[0]] != people[pairs[1]]])
    return distinct_pairs(*np.concatenate(found, axis=1))


def _blocks(columns: Columns, ones: Numbers, others: Numbers) -> Iterator[tuple[slice, Columns, Columns]]:
    for start in range(0, len(ones), _PAIRS_AT_ONCE):
        block = slice(start, start + _PAIRS_AT_ONCE)
        yield block, columns.take(ones[block], axis=1), columns.take(others[block], axis=1)


def _swapped(layout: Layout, columns: Columns) -> Columns:
    places = list(range(len(layout.fields)))
    if names := layout.swappable:
        places[names[0]], places[names[1]] = names[::-1]
    return columns.reshape(len(places), FIELD_BYTES, -1)[places].reshape(columns.shape)


def _compare(layout: Layout, ones: Columns, others: Columns, entropies: Entropies) -> _Compared:
    """The names are compared crosswise if both are then alike or blank, and have more equal MinHashes."""

    def of(others: Columns) -> _Compared:
        one, other = (side.reshape(len(entropies), FIELD_BYTES, -1) for side in (ones, others))
        in_both, equal = (one[:, PRESENT] & other[:, PRESENT]) != 0, one == other
        minhashes, is_equal = in_both * equal[:, :MINHASHES].sum(axis=1), in_both & equal[:, WHOLE:].all(axis=1)
        return _Compared(in_both, minhashes, is_equal, entropies.min(axis=1).astype(np.int64))

    straight, crossed = of(others), of(_swapped(layout, others))
    is_crossed = crossed.minhashes.sum(axis=0) > straight.minhashes.sum(axis=0)
    for name in layout.swappable or ():
        is_crossed &= ~crossed.in_both[name] | _is_alike(layout.fields[name], crossed.minhashes[name])
    return _Compared(*(np.where(is_crossed, *both) for both in zip(crossed, straight, strict=True)))


def _is_alike(field: FieldLayout, minhashes: Numbers) -> _Flags:
    percent = field.alike // 3 if field.is_date else field.alike - _LEEWAY
    return 100 * minhashes >= percent * MINHASHES


def _is_identified(layout: Layout, compared: _Compared) -> _Flags:
    return np.asarray(compared.is_equal[[field.identifying for field in layout.fields]].any(axis=0))


def _evidence(layout: Layout, compared: _Compared) -> Numbers:
    """In tenths of a bit. A field counts `_DIFFERENT` against a pair up to 2 equal MinHashes of 28, nothing at 8, and
    its entropy from 20. A date with one wrong digit keeps about 7, so it counts nothing at 3.

    Twins, or a parent and a child, have none: some personal field must be alike, and none may differ. With an equal
    identifier one may, as a nickname does.
    """
    in_both, minhashes, _, entropies = compared
    weights, is_alike = np.zeros_like(minhashes), in_both.copy()
    for place, (field, equal) in enumerate(zip(layout.fields, minhashes, strict=True)):
        nothing = 3 if field.is_date else 8
        against = _DIFFERENT * (nothing - equal.clip(2, nothing)) // (nothing - 2)
        in_favour = entropies[place] * (equal.clip(nothing, 20) - nothing) // (20 - nothing)
        weights[place] = in_both[place] * (in_favour - against)
        is_alike[place] &= _is_alike(field, equal)
    tenths = weights.clip(min=0).sum(axis=0) + weights.clip(max=0).sum(axis=0).clip(min=-_ALL_DIFFERENT)

    is_personal = np.array([field.personal for field in layout.fields])
    must_agree = np.array([field.required or field.identifying for field in layout.fields])
    differs, is_identified = in_both & ~is_alike, _is_identified(layout, compared)
    is_possible = ~differs[must_agree].any(axis=0) & (differs[is_personal].sum(axis=0) <= is_identified)
    if is_personal.any():
        is_possible &= is_alike[is_personal].any(axis=0) | (is_identified & ~differs[is_personal].any(axis=0))
    return np.where(is_possible, tenths, 0)


def _evidence_1(layout: Layout, ones: Columns, others: Columns) -> NDArray[np.float64]:
    """In bits, for version 1, in which a change of address or surname counts neither for a pair nor against it."""
    bits, is_possible = np.zeros(ones.shape[1]), np.ones(ones.shape[1], np.bool_)
    has_personal = np.full(ones.shape[1], not any(field.personal for field in layout.fields))
    for place, field in enumerate(layout.fields):
        one, other = (side[FIELD_BYTES * place :][:FIELD_BYTES] for side in (ones, others))
        in_both, equal = (one[PRESENT] & other[PRESENT]).astype(np.bool_), one == other
        share = equal[:MINHASHES].mean(axis=0) if field.minhash_entropy else equal[WHOLE:].all(axis=0)
        if field.personal or field.required:
            is_possible &= ~in_both | ((200 if field.is_date else 100) * share >= field.alike)
            has_personal |= in_both
        bits += in_both * np.maximum(2 * share - 1, -1 if field.personal else 0) * field.entropy / 10
    return np.where(is_possible & has_personal, bits, 0)
