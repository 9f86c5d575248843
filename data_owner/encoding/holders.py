"""Which people of a file share their tags. A *holder* is a person together with those who resemble it that closely.

Two rows of one person that are not grouped would cancel each other's tags, as strangers do. So a tag that the people of
one holder have in common goes to one of them. They keep their own refs and values, and nobody is merged.

This is a step of the encoding, which docs/spec/match-keys.md fixes bit for bit. It cannot follow people/judgement.py:
the uploaded bytes depend on it, and of a study's earlier rows there are only the signatures to go by.
"""

from collections.abc import Iterable
from math import log2

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding.minhashes import FIELD_BYTES, MINHASHES, PRESENT, WHOLE, Columns
from data_owner.encoding.runs import Numbers, Runs, distinct_pairs
from data_owner.people.grouping import components
from protocol.match_keys.layout import Layout

# Bits of evidence beyond the file's size. With a margin of m, about one person in 2**m has such a stranger in the file.
# So the first is safe in any file, and a later one if the file has twice as many duplicates as that.
_MARGINS = (7, 6, 5, 4, 3)
_SHARP = 70  # the entropy of a MinHash in a field such as a date, of whose few tokens a typing error spoils most
_PAIRS_AT_ONCE = 2**16  # pairs of rows


def find_holders(layout: Layout, columns: Columns, people: Numbers, searched: Iterable[Runs]) -> Numbers:
    """For each person, the first of the people who are that one's duplicates, directly or through others.

    Only rows that are neighbours in one of the `searched` runs are compared.
    """
    count, found = int(people[-1]) + 1, []
    for rows, goes_on in searched:
        pairs = np.stack([rows[:-1][goes_on], rows[1:][goes_on]])
        found.append(pairs[:, people[pairs[0]] != people[pairs[1]]])
    ones, others = distinct_pairs(*np.concatenate(found, axis=1))

    weigh = _evidence_1 if layout.version == 1 else _evidence
    margins = np.empty(len(ones))
    for start in range(0, len(ones), _PAIRS_AT_ONCE):
        block = slice(start, start + _PAIRS_AT_ONCE)
        one, other = (columns.take(rows[block], axis=1) for rows in (ones, others))
        bits = np.maximum(*(weigh(layout, one, each) for each in (other, _swapped(layout, other))))
        margins[block] = bits - log2(count)

    for margin in _MARGINS:
        holders = components(count, people[ones[margins >= margin]], people[others[margins >= margin]])
        if np.count_nonzero(holders != np.arange(count)) * 2 ** (margin - 1) < 2 * count:
            break
    return holders.astype(np.int64, copy=False)


def _swapped(layout: Layout, columns: Columns) -> Columns:
    places = list(range(len(layout.fields)))
    if names := layout.swappable:
        places[names[0]], places[names[1]] = names[::-1]
    return columns.reshape(len(places), FIELD_BYTES, -1)[places].reshape(columns.shape)


def _evidence(layout: Layout, ones: Columns, others: Columns) -> NDArray[np.float64]:
    """In bits. A field counts for its entropy from 20 equal MinHashes of 28, and for -4 up to 2, as after a move.

    Twins, or a parent and a child, have none: some personal field must be in both rows, and none may differ.
    """
    bits, is_possible = np.zeros(ones.shape[1]), np.ones(ones.shape[1], np.bool_)
    has_personal = np.full(ones.shape[1], not any(field.personal for field in layout.fields))
    for place, field in enumerate(layout.fields):
        one, other = (side[FIELD_BYTES * place :][:FIELD_BYTES] for side in (ones, others))
        in_both, equal = (one[PRESENT] & other[PRESENT]).astype(np.bool_), (one == other)[:MINHASHES].sum(axis=0)
        if field.personal or field.required or field.identifying:
            alike = field.alike // 2 if field.minhash_entropy >= _SHARP else field.alike
            is_possible &= ~in_both | (100 * equal >= alike * MINHASHES)
            has_personal |= in_both
        bits += in_both * np.interp(equal, (2, 8, 20), (-4, 0, field.entropy / 10))
    return np.where(is_possible & has_personal, bits, 0)


def _evidence_1(layout: Layout, ones: Columns, others: Columns) -> NDArray[np.float64]:
    """The same for version 1, in which a change of address or surname counts neither for a pair nor against it."""
    bits, is_possible = np.zeros(ones.shape[1]), np.ones(ones.shape[1], np.bool_)
    has_personal = np.full(ones.shape[1], not any(field.personal for field in layout.fields))
    for place, field in enumerate(layout.fields):
        one, other = (side[FIELD_BYTES * place :][:FIELD_BYTES] for side in (ones, others))
        in_both, equal = (one[PRESENT] & other[PRESENT]).astype(np.bool_), one == other
        share = equal[:MINHASHES].mean(axis=0) if field.minhash_entropy else equal[WHOLE:].all(axis=0)
        if field.personal or field.required:
            is_possible &= ~in_both | ((200 if field.minhash_entropy >= _SHARP else 100) * share >= field.alike)
            has_personal |= in_both
        bits += in_both * np.maximum(2 * share - 1, -1 if field.personal else 0) * field.entropy / 10
    return np.where(is_possible & has_personal, bits, 0)
