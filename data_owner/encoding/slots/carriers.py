"""Whom a study's submission sends, and who of an owner's duplicates *carries* the tags.

The linkage unit cannot compare two people of one file. So the owner finds its duplicates itself, and sends the tags of
only one of them. The others send dummies, like anybody whom no other owner has, and take that one's key at home.

A carrier has nothing of its duplicates' rows. So a withdrawal erases all that was made from a person's values, and a
duplicate who comes or goes changes nobody else's slots.
"""

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding.holders import find_same_people
from data_owner.encoding.interface import Choice, Earlier, Filters
from data_owner.encoding.minhashes import FIELD_BYTES, PRESENT
from data_owner.encoding.runs import Runs
from data_owner.encoding.slots.file import File, Flags
from protocol.match_keys.layout import Layout

# A person who had less than a quarter of their values to themselves is sent again once they have half. Twins have
# about half anyway, and sending one again would show the linkage unit whose relative has just left.
_CROWDED, _FREED = 25, 50


def choose(
    signatures: Filters,
    people: NDArray[np.uint32],
    refs: NDArray[np.uint8],
    layout: Layout,
    master: bytes,
    earlier: Earlier,
) -> Choice:
    """New and changed people are sent, and so is whoever gains or loses their tags. See `Slots` for the arguments."""
    ranks = np.argsort(np.argsort(np.ascontiguousarray(refs).view("S16").ravel(), kind="stable"))
    file = File(signatures, people.astype(np.int64), ranks, layout, master)
    searched = list(file.searched_runs())
    groups = find_same_people(layout, file.columns, file.people, searched, file.entropies())

    fields = np.zeros(len(refs), np.int64)
    np.maximum.at(fields, file.people, np.count_nonzero(file.columns[PRESENT::FIELD_BYTES], axis=0))
    # Keys last longest if the carrier stays. Among new people, the fullest record finds most.
    merits = earlier.has_tags, earlier.is_unchanged, earlier.is_known, fields, np.bincount(people)
    order = np.lexsort((ranks, *(-merit.astype(np.int64) for merit in reversed(merits)), groups))
    carriers = order[np.searchsorted(groups[order], groups)]

    has_tags = carriers == np.arange(len(refs))
    own = _own_percentages(file, searched, has_tags)
    is_freed = (earlier.own < _CROWDED) & (own >= _FREED)
    is_sent = ~earlier.is_unchanged | (has_tags != earlier.has_tags) | is_freed
    return Choice(is_sent, carriers, np.where(is_sent, own, earlier.own))


def _own_percentages(file: File, searched: list[Runs], has_tags: Flags) -> NDArray[np.uint8]:
    """Of each carrier's values in the searched recipes, the percentage that no other carrier has."""
    had, lost = np.zeros((2, len(file.people)), np.uint8)
    for recipe, (rows, goes_on) in zip(file.searched, searched, strict=True):
        had += file.is_complete(recipe)
        runs = np.cumsum(np.append(True, ~goes_on))[: len(rows)]
        counts = has_tags[file.people[rows]]
        rows, runs = rows[counts], runs[counts]
        is_shared = (runs[1:] == runs[:-1]) & (np.diff(file.people[rows]) != 0)
        lost[rows[np.isin(runs, runs[1:][is_shared])]] += 1
    own, total = (np.bincount(file.people, each) for each in (had - lost, had))
    return np.asarray(100 * own * has_tags // total.clip(min=1), np.uint8)
