"""Whom a study's submission sends again, because the people with whom they shared their values have left."""

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding.interface import Choice, Filters, Roles
from data_owner.encoding.slots.file import Flags, Rows
from protocol.match_keys.layout import Layout
from protocol.wire import ranks_of

# A person who had less than a quarter of their values to themselves is sent again once they have half. Twins have
# about half anyway, and sending one again would show the linkage unit whose relative has just left.
_CROWDED, _FREED = 25, 50


def choose(
    signatures: Filters,
    people: NDArray[np.uint32],
    refs: NDArray[np.uint8],
    layout: Layout,
    master: bytes,
    roles: Roles,
    earlier: NDArray[np.uint8],
) -> Choice:
    """`earlier` is the last choice's `own`. See `Slots` for the other arguments."""
    rows = Rows(signatures, people.astype(np.int64), ranks_of(refs), layout, master)
    own = _own_percentages(rows, roles.has_tags, roles.is_sent | (earlier < _CROWDED))
    is_sent = roles.is_sent | ((earlier < _CROWDED) & (own >= _FREED))
    return Choice(is_sent, np.where(is_sent, own, earlier))


def _own_percentages(file: Rows, has_tags: Flags, is_asked: Flags) -> NDArray[np.uint8]:
    """Of each carrier's values in the searched recipes, the percentage that no other carrier has.

    It is right only for those who are asked about.
    """
    had, lost = np.zeros((2, len(file.people)), np.uint8)
    for recipe, (rows, goes_on) in zip(file.searched, file.searched_runs(is_asked[file.people]), strict=True):
        had += file.is_complete(recipe)
        runs = np.cumsum(np.append(True, ~goes_on))[: len(rows)]
        counts = has_tags[file.people[rows]]
        rows, runs = rows[counts], runs[counts]
        is_shared = (runs[1:] == runs[:-1]) & (np.diff(file.people[rows]) != 0)
        lost[rows[np.isin(runs, runs[1:][is_shared])]] += 1
    own, total = (np.bincount(file.people, each) for each in (had - lost, had))
    return np.asarray(100 * own * has_tags // total.clip(min=1), np.uint8)
