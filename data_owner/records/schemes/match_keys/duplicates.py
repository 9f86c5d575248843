"""People in one file who are probably one, though not grouped. As strangers, they would cancel each other's tags.

They keep their own refs and their own values. All that follows from being found here is that a tag which they share
goes to one of them.
"""

from math import log2

import numpy as np
from numpy.typing import NDArray

from data_owner.records.schemes.match_keys.runs import ROW_BITS, Numbers, find_runs, sorted_keys
from data_owner.records.schemes.match_keys.sketches import FIELD_BYTES, PRESENT
from data_owner.records.schemes.match_keys.tags import Columns, Tagger
from protocol.match_keys.layout import SLOTS, Layout
from protocol.match_keys.recipes import MINHASHES, WHOLE

_SEARCHED_SLOTS = 32  # duplicates share a third of their slots or more, so hardly any share none of these
_STRONG_SLOTS = 64  # at least so many are drawn from, however large the file
_SLOT_MARGIN = 2  # bits beyond the file's size, so that few strangers share a searched slot
_MARGIN = 7  # bits of evidence beyond the file's size: fewer than 1% of people have such a stranger in it
_AT_ONCE = 2**16  # pairs of rows


def find_holders(tagger: Tagger, columns: Columns, people: Numbers) -> Numbers:
    """For each person, the first of the people who are that one's duplicates, directly or through others."""
    count = int(people[-1]) + 1
    strong = sum(recipe.entropy >= 10 * (log2(count) + _SLOT_MARGIN) for recipe in tagger.recipes)
    step = max(strong, _STRONG_SLOTS) // _SEARCHED_SLOTS
    found = []
    for slot in range(SLOTS - 1, SLOTS - 1 - step * _SEARCHED_SLOTS, -step):
        rows, goes_on = find_runs(tagger.values(slot, columns), tagger.is_complete(slot, columns))
        ones, others = rows[:-1][goes_on], rows[1:][goes_on]
        found.append((ones << ROW_BITS | others)[people[ones] != people[others]])
    pairs = sorted_keys(np.concatenate(found))
    ones, others = np.divmod(pairs[np.diff(pairs, prepend=-1) != 0], 1 << ROW_BITS)

    is_duplicate = np.empty(len(ones), np.bool_)
    for start in range(0, len(ones), _AT_ONCE):
        block = slice(start, start + _AT_ONCE)
        sides = (columns.take(rows[block], axis=1) for rows in (ones, others))
        is_duplicate[block] = _evidence(tagger.layout, *sides) >= log2(count) + _MARGIN
    return _components(count, people[ones[is_duplicate]], people[others[is_duplicate]])


def _evidence(layout: Layout, ones: Columns, others: Columns) -> NDArray[np.float64]:
    """In bits. Relatives have none, and a change of address or surname counts neither for a pair nor against it."""
    bits, is_possible = np.zeros(ones.shape[1]), np.ones(ones.shape[1], np.bool_)
    has_personal = np.full(ones.shape[1], not any(field.personal for field in layout.fields))
    for place, field in enumerate(layout.fields):
        one, other = (side[FIELD_BYTES * place :][:FIELD_BYTES] for side in (ones, others))
        in_both, equal = (one[PRESENT] & other[PRESENT]).astype(np.bool_), one == other
        share = equal[:MINHASHES].mean(axis=0) if field.minhash_entropy else equal[WHOLE:].all(axis=0)
        if field.personal or field.required:
            is_possible &= ~in_both | (100 * share >= field.alike)
            has_personal |= in_both
        bits += in_both * np.maximum(2 * share - 1, -1 if field.personal else 0) * field.entropy / 10
    return np.where(is_possible & has_personal, bits, 0)


def _components(count: int, ones: Numbers, others: Numbers) -> Numbers:
    firsts = np.arange(count)
    while len(ones):
        np.minimum.at(firsts, np.maximum(ones, others), np.minimum(ones, others))
        while not np.array_equal(earlier := firsts[firsts], firsts):
            firsts = earlier
        is_open = firsts[ones] != firsts[others]
        ones, others = firsts[ones[is_open]], firsts[others[is_open]]
    return firsts
