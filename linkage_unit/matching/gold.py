"""Precision and recall, measured by gold tags: keyed hashes of a number that one person has, which link nobody."""

from collections.abc import Sequence
from math import ceil, floor, sqrt
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.comparison import FEWEST_LINKS, Pairs
from linkage_unit.search.kernels.bits import Packed, Rows
from protocol.messages import Interval, Measured

_Z = 1.96  # for 95%
_STEPS = (1000, 500, 200, 100)  # in which a share may be told


class Tags(NamedTuple):
    """Person `people[i]` has the tag `values[i]`. No two people of one file have the same."""

    people: Rows
    values: NDArray[np.uint64]

    @classmethod
    def of(cls, tags: Packed, people: Rows) -> Self:
        """From each record's tag and person. A tag that two people have is a placeholder, or names neither for sure."""
        values = np.ascontiguousarray(tags).view(np.uint64).ravel()
        rows = np.flatnonzero(values)
        values, firsts, places = np.unique(values[rows], return_index=True, return_inverse=True)
        holders = people[rows[firsts]]
        is_own = np.bincount(places[people[rows] != holders[places]], minlength=len(values)) == 0
        return cls(holders[is_own], values[is_own])

    @classmethod
    def joined(cls, files: Sequence[Self], starts: Sequence[int]) -> Self:
        """The tags of several files, whose people are numbered on from their `starts`."""
        people = [tags.people + np.uint32(start) for tags, start in zip(files, starts, strict=True)]
        values = [tags.values for tags in files]
        return cls(np.concatenate([np.empty(0, np.uint32), *people]), np.concatenate([np.empty(0, np.uint64), *values]))


def measure_links(links: Pairs, left: Tags, right: Tags, left_people: int) -> Measured:
    """The measures of two files' links. The left file has so many people."""
    tags = Tags.joined([left, right], [0, left_people])
    ones, others = links[0], links[1] + np.uint32(left_people)
    are_tagged = np.isin(ones, tags.people) & np.isin(others, tags.people)
    return _measured(_numbered(ones[are_tagged], others[are_tagged]), tags)


def measure_clusters(clusters: Rows, tags: Tags, starts: Sequence[int]) -> Measured:
    """The measures of a study, in which two people of different files are linked if they have one key."""
    tagged = np.unique(tags.people)
    ones, others = _pairs_alike(tagged, clusters[tagged])
    are_across = np.searchsorted(starts, ones, side="right") != np.searchsorted(starts, others, side="right")
    return _measured(_numbered(ones[are_across], others[are_across]), tags)


def _measured(links: NDArray[np.uint64], tags: Tags) -> Measured:
    true = _numbered(*_pairs_alike(*tags))
    correct = len(np.intersect1d(links, true, assume_unique=True))
    return Measured(precision=_interval(correct, links), recall=_interval(correct, true))


def _pairs_alike(people: Rows, values: NDArray[np.unsignedinteger]) -> Pairs:
    """Every two of the people who have equal values, with the lower number first."""
    order = np.lexsort((people, values))
    people, values = people[order], values[order]
    ones, others, places, gap = [people[:0]], [people[:0]], np.arange(len(people)), 0
    while len(places):
        gap += 1
        places = places[places + gap < len(people)]
        places = places[values[places] == values[places + gap]]
        ones.append(people[places])
        others.append(people[places + gap])
    return np.concatenate(ones), np.concatenate(others)


def _numbered(ones: Rows, others: Rows) -> NDArray[np.uint64]:
    return np.unique(ones.astype(np.uint64) << 32 | others)


def _interval(correct: int, pairs: NDArray[np.uint64]) -> Interval | None:
    """Wilson's interval for the share of the pairs that are correct.

    One person's pairs are right or wrong together, so n counts people: each has a first record and a last one. The
    figures are told in steps of at least one person, and the bounds are rounded outwards.
    """
    ones, others = np.unique(pairs >> 32), np.unique(pairs & 0xFFFFFFFF)
    n = min(len(ones), len(others)) - len(np.intersect1d(ones, others, assume_unique=True))
    if n < FEWEST_LINKS:
        return None
    share, steps = correct / len(pairs), next(steps for steps in _STEPS if steps <= n)
    middle = (n * share + _Z**2 / 2) / (n + _Z**2)
    reach = _Z * sqrt(n * share * (1 - share) + _Z**2 / 4) / (n + _Z**2)
    return Interval(
        value=round(share * steps) / steps,
        low=max(floor((middle - reach) * steps), 0) / steps,
        high=min(ceil((middle + reach) * steps), steps) / steps,
    )
