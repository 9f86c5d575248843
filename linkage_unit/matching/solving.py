"""Solving: which of the matches become links.

One-to-one solving is greedy: the most similar pair first, and in a tie the earlier left row, then the earlier right.
`greedy_places` is that rule for any scores. `solve` gives the same links where a left row stands for many equal ones.
"""

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.bits import NO_ROW, Hits, Rows
from linkage_unit.search.kernels.compiling import kernel
from linkage_unit.search.pairs import Groups, ScoredPairs
from protocol.terms import Pairing

_Marks = NDArray[np.bool_]


def solve(matches: ScoredPairs, groups: Groups, pairing: Pairing) -> tuple[Rows, Rows]:
    """The left and right rows of the links, sorted by left row and then by right.

    A match's left row stands for its whole group, and one-to-one links are those that the greedy rule would make with
    every member spelled out. `Pairing.ALL` makes a link of each match, and needs groups of one.
    """
    if pairing is Pairing.ONE_TO_ONE:
        left, right = _one_to_one(matches, groups)
    elif groups.are_single:
        left, right = matches.hits["left"], matches.hits["right"]
    else:
        raise ValueError("All pairs cannot be listed from grouped records.")
    return in_order(left, right)


def in_order(left: Rows, right: Rows) -> tuple[Rows, Rows]:
    """The pairs sorted by left row and then by right."""
    pairs = np.sort(left.astype(np.uint64) << 32 | right)
    return (pairs >> 32).astype(np.uint32), pairs.astype(np.uint32)


def is_unrivalled(matches: ScoredPairs) -> _Marks:
    """Which matches score more than every other that has their left or their right row."""
    scores, wins = matches.dice, np.ones(len(matches.hits), np.bool_)
    for rows in (matches.hits["left"], matches.hits["right"]):
        best = np.zeros(int(rows.max(initial=0)) + 1)
        np.maximum.at(best, rows, scores)
        is_best = scores == best[rows]
        wins &= is_best & (np.bincount(rows[is_best], minlength=len(best))[rows] == 1)
    return wins


def greedy_places(left: Rows, right: Rows, scores: NDArray[np.signedinteger | np.float64]) -> NDArray[np.int64]:
    """The places of the pairs that the greedy rule links. The pairs are sorted by left row and then by right."""
    order = np.argsort(-scores, kind="stable")
    is_link = np.zeros(len(order), np.bool_)
    taken = (np.zeros(int(rows.max(initial=0)) + 1, np.bool_) for rows in (left, right))
    _take_in_turn(left[order], right[order], next(taken), next(taken), is_link)
    return order[is_link]


@kernel
def _take_in_turn(left: Rows, right: Rows, left_taken: _Marks, right_taken: _Marks, is_link: _Marks) -> None:
    for at in range(len(left)):
        if not (left_taken[left[at]] or right_taken[right[at]]):
            left_taken[left[at]] = right_taken[right[at]] = is_link[at] = True


def _one_to_one(matches: ScoredPairs, groups: Groups) -> tuple[Rows, Rows]:
    hits, scores = matches.hits, matches.dice
    order = np.lexsort((hits["right"], -scores))
    free = np.arange(len(groups.successors), dtype=np.uint32)  # at a group's first row, its earliest unlinked one
    partners = np.full(int(hits["right"].max(initial=0)) + 1, NO_ROW, np.uint32)
    _greedy(hits, scores, order, free, groups.successors, partners)
    right = np.flatnonzero(partners != NO_ROW).astype(np.uint32)
    return partners[right], right


@kernel
def _greedy(
    hits: Hits, scores: NDArray[np.float64], order: NDArray[np.int64], free: Rows, successors: Rows, partners: Rows
) -> None:
    """At each score, each free right row in turn takes the earliest free left row.

    Going by left rows would give the same links: either way, each link is the first choice of both its rows among
    those still free.
    """
    at = 0
    while at < len(order):
        right, score = hits[order[at]]["right"], scores[order[at]]
        best = hits[order[at]]["left"]
        while at < len(order) and hits[order[at]]["right"] == right and scores[order[at]] == score:
            if free[hits[order[at]]["left"]] < free[best]:
                best = hits[order[at]]["left"]
            at += 1
        if partners[right] == NO_ROW and free[best] != NO_ROW:
            partners[right] = free[best]
            free[best] = successors[free[best]]
