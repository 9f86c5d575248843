"""Whom a study's submission sends, and who of an owner's duplicates *carries* the tags.

The linkage unit cannot compare two people of one file. So the owner finds its duplicates itself, and sends the tags of
only one of them. The others send dummies, like anybody whom no other owner has, and take that one's key at home.

A carrier has nothing of its duplicates' rows. So a withdrawal erases all that was made from a person's values, and a
duplicate who comes or goes changes nobody else's slots.
"""

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding.holders import find_same_people
from data_owner.encoding.interface import Sending
from data_owner.encoding.minhashes import FIELD_BYTES, PRESENT
from data_owner.encoding.runs import Numbers, Runs
from data_owner.encoding.slots.file import File, Flags

# A person who had less than a quarter of their values to themselves is sent again once they have half. Twins have
# about half anyway, and sending one again would show the linkage unit whose relative has just left.
_CROWDED, _FREED = 25, 50

NEW = -1  # in place of the carrier of a person who has not been sent
GONE = -2  # in place of a carrier who has left the study


def choose(file: File, ranks: Numbers, before: Sending) -> Sending:
    """`before.is_sent` has the new and changed people. Whoever gains or loses their tags is sent too."""
    everybody, searched = np.arange(len(ranks)), list(file.searched_runs())
    groups = find_same_people(file.layout, file.columns, file.people, searched, file.entropies())
    carried = before.carriers == everybody
    # Keys last longest if the carrier stays. Among new people, the fullest record finds most.
    values = np.count_nonzero(file.columns[PRESENT::FIELD_BYTES], axis=0)
    fullest, variants = np.zeros(len(ranks), np.int64), np.bincount(file.people)
    np.maximum.at(fullest, file.people, values)
    order = np.lexsort((ranks, -variants, -fullest, before.is_sent & carried, before.carriers == NEW, ~carried, groups))
    carriers = order[np.searchsorted(groups[order], groups)]

    carries = carriers == everybody
    own = _own_percentages(file, searched, carries)
    is_freed = (before.own < _CROWDED) & (own >= _FREED)
    is_sent = before.is_sent | (carries != carried) | is_freed
    return Sending(is_sent, carriers, np.where(is_sent, own, before.own))


def _own_percentages(file: File, searched: list[Runs], carries: Flags) -> NDArray[np.uint8]:
    """Of each carrier's values in the searched recipes, the percentage that no other carrier has."""
    had, lost = np.zeros((2, len(file.people)), np.uint8)
    for recipe, (rows, goes_on) in zip(file.searched, searched, strict=True):
        had += file.is_complete(recipe)
        runs = np.cumsum(np.append(True, ~goes_on))[: len(rows)]
        has_tags = carries[file.people[rows]]
        rows, runs = rows[has_tags], runs[has_tags]
        is_shared = (runs[1:] == runs[:-1]) & (np.diff(file.people[rows]) != 0)
        lost[rows[np.isin(runs, runs[1:][is_shared])]] += 1
    own, total = (np.bincount(file.people, counts) for counts in (had - lost, had))
    return np.asarray(100 * own * carries // total.clip(min=1), np.uint8)
