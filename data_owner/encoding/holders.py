"""Which people of a file share their tags. A *holder* is a person together with those who resemble it that closely.

Two rows of one person that are not grouped would cancel each other's tags, as strangers do. So a tag that the people of
one holder have in common goes to one of them. They keep their own refs and values, and nobody is merged. Only a study
merges people, by the stricter rule of `find_same_people`.

This is a step of the encoding, which docs/spec/match-keys.md fixes bit for bit. It cannot follow people/judgement.py:
the uploaded bytes depend on it, and of a study's earlier rows there are only the signatures to go by.
"""

from collections.abc import Iterable, Iterator
from math import log2
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding.minhashes import DAY, FIELD_BYTES, MINHASHES, PRESENT, WHOLE, Columns
from data_owner.encoding.runs import Numbers, Runs, distinct_pairs
from data_owner.people.grouping import components
from protocol.match_keys.layout import FieldLayout, Layout

# Bits of evidence beyond the file's size. With a margin of m, about one person in 2**m has such a stranger in the file.
# So the first is safe in any file, and a later one if the file has twice as many duplicates as that.
_MARGINS = (7, 6, 5, 4, 3)
_PAIRS_AT_ONCE = 2**16  # pairs of rows
_REACH = 4  # places in a run, so that a row meets both of two twins and their variants

# In tenths of a bit: what a wholly different value counts against a pair, and all of them together, since a move
# changes several fields at once.
_DIFFERENT, _ALL_DIFFERENT = 60, 80
_LEEWAY = 9  # percent, by which a holder's values may be less alike than the layout asks
# A merged person's names must be so many times as alike as that. Under different keys, Jose and Joze have 8 to 16 equal
# MinHashes, and Nadia and Maria up to 11. Twins' full names with two surnames have about 18.
_STRICTER = 1.35
# The equal MinHashes of a merged person's dates. One wrong digit of the year leaves about 12, and a parent and a child
# with one birthday have 6. One of the day or the month leaves about 7.
_ON_ONE_BIRTHDAY, _ON_ANOTHER = 10, 5
_SLIGHT = 40  # the entropy of a field that says little, but may tell twins apart: a sex, or a middle initial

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


def find_same_people(
    layout: Layout, columns: Columns, people: Numbers, searched: Iterable[Runs], entropies: Entropies
) -> Numbers:
    """As `find_holders`, but sure enough to give them one key: with the widest margin, and if `_is_beyond_doubt`.

    A row that lacks a personal field may be like both of two twins, or a parent and a child. Then it joins neither.
    """
    count, (ones, others) = int(people.max()) + 1, _neighbours(people, searched, _REACH)
    is_same = np.zeros(len(ones), np.bool_)
    for block, one, other in _blocks(columns, ones, others):
        compared = _compare(layout, one, other, entropies[:, [ones[block], others[block]]])
        is_enough = _evidence(layout, compared) >= 10 * (log2(count) + _MARGINS[0])
        is_same[block] = is_enough & _is_beyond_doubt(layout, compared, one, other)
        is_same[block] &= _is_identified(layout, compared) | ~_meet_halfway(
            layout, columns, people, ones[block], others[block]
        )
    rows = np.stack([ones[is_same], others[is_same]])

    has_personal = columns[PRESENT::FIELD_BYTES][[field.personal for field in layout.fields]][:, rows] != 0
    lacks = (~has_personal & has_personal[:, ::-1]).any(axis=0)  # [2, pair]: something that the other row has
    groups = components(count, *people[rows[:, ~lacks.any(axis=0)]])
    pairs = groups[people[rows]]
    thin, full = distinct_pairs(pairs[lacks], pairs[::-1][lacks])
    is_only = np.bincount(thin[thin != full], minlength=count)[thin] == 1
    return np.asarray(components(count, thin[is_only], full[is_only])[groups], np.int64)


def _neighbours(people: Numbers, searched: Iterable[Runs], reach: int = 1) -> tuple[Numbers, Numbers]:
    """The pairs of different people's rows that are at most `reach` places apart in a run."""
    found = []
    for rows, goes_on in searched:
        is_in_run = goes_on
        for step in range(1, reach + 1):
            pairs = np.stack([rows[:-step][is_in_run], rows[step:][is_in_run]])
            found.append(pairs[:, people[pairs[0]] != people[pairs[1]]])
            is_in_run = is_in_run[:-1] & goes_on[step:]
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


def _is_beyond_doubt(layout: Layout, compared: _Compared, ones: Columns, others: Columns) -> _Flags:
    """Twins may be called Daniel and Daniela, and have numbers that differ by one. So only one thing may be amiss, or
    two with an equal identifier: a personal field that is blank or unequal, an unequal identifier, another sex or
    initial, or another surname. Without that identifier, personal fields must also be clearly alike. A required
    field must be equal in any case.
    """
    doubts, is_identified = np.zeros(compared.in_both.shape[1], np.int64), _is_identified(layout, compared)
    is_close = np.ones_like(is_identified)
    for place, (field, in_both, minhashes, is_equal, _) in enumerate(zip(layout.fields, *compared, strict=True)):
        if field.personal:
            doubts += ~is_equal
            day = slice(FIELD_BYTES * place + DAY, FIELD_BYTES * place + WHOLE)
            of_date = np.where((ones[day] == others[day]).all(axis=0), _ON_ONE_BIRTHDAY, _ON_ANOTHER)
            is_close &= ~in_both | (
                minhashes >= (of_date if field.is_date else _STRICTER * field.alike * MINHASHES / 100)
            )
        elif field.identifying or field.entropy <= _SLIGHT:
            doubts += in_both & ~is_equal
        elif place in (layout.swappable or ()):
            doubts += in_both & ~_is_alike(field, minhashes)
    has_required = compared.is_equal[[field.required for field in layout.fields]].all(axis=0)
    return np.asarray(np.where(is_identified, doubts <= 2, is_close & (doubts <= 1)) & has_required)


def _meet_halfway(layout: Layout, columns: Columns, people: Numbers, ones: Numbers, others: Numbers) -> _Flags:
    """Whether the rows are equal in a personal field, in which each one's person also has a value that the other lacks.

    Twins called Maria Isabel and Maria Carmen both have the short form Maria. A person's rows follow each other.
    """
    starts = np.flatnonzero(np.diff(people, prepend=-1, append=-1))
    places, meet = np.searchsorted(starts, [ones, others], "right") - 1, np.zeros(len(ones), np.bool_)
    several = np.flatnonzero((np.diff(starts)[places] > 1).all(axis=0))
    for place in (place for place, field in enumerate(layout.fields) if field.personal):
        wholes = columns[FIELD_BYTES * place + WHOLE : FIELD_BYTES * (place + 1)]
        for pair in several[(wholes[:, ones[several]] == wholes[:, others[several]]).all(axis=0)]:
            one, other = (set(map(bytes, wholes[:, starts[at] : starts[at + 1]].T)) for at in places[:, pair])
            meet[pair] |= bool(one - other and other - one)
    return meet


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
