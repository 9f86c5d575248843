"""From compared pairs to groups of people, in such a way that one weak link cannot join two people who differ.

Groups are merged in rounds, and each merge is judged on all that is known of both groups. A row without a given
name may fit two twins. Once it has joined one, that group has a given name, which keeps the other twin out.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from data_owner.duplicates.levels import Level, Levels
from data_owner.duplicates.model import Model
from data_owner.duplicates.rarity import Floats
from data_owner.duplicates.spelling import Indices, Mask
from data_owner.duplicates.variants import PERSONAL, Variants

_MERGE = np.log(2)  # the least odds of a merge: a wrong one is taken to do twice the harm of a missed one
_FIRM = np.log(20)  # a group takes links below these odds one at a time, and is judged again after each
_POSSIBLE = np.log(0.05)  # pairs below these odds are never merged, whatever else is known of their groups
_CLEARLY_BETTER = np.log(4)  # a row that fits two people joins one only if its odds there are so much higher
_ROUNDS = 50  # some ten are usual; this bounds the time that a group with very many weak links can take


@dataclass(frozen=True, repr=False)
class Evidence:
    """Pairs of people. `levels`, and their `chances` among unrelated people, have a row for each field."""

    left: Indices
    right: Indices
    levels: Levels
    chances: Floats

    def where(self, kept: Mask | Indices) -> Self:
        """Some of the pairs."""
        return type(self)(self.left[kept], self.right[kept], self.levels[:, kept], self.chances[:, kept])


class Clusters(NamedTuple):
    """`groups[p]` is the lowest person in p's group. `wrong` is how many of the merges are expected to be wrong, and
    `undecided` how many pairs of groups may be one person, yet were left apart.
    """

    groups: Indices
    wrong: float
    undecided: int


def cluster(evidence: Evidence, people: int, variants: Variants, model: Model) -> Clusters:
    """Merge people, numbered from 0, on this evidence."""
    is_possible = model.judge(evidence.levels, evidence.chances).odds > _POSSIBLE
    reach = components(people, evidence.left[is_possible], evidence.right[is_possible])
    evidence = evidence.where(reach[evidence.left] == reach[evidence.right])
    merger = _Merger(people, variants, model)
    groups, wrong = merger.merge(evidence)

    links, odds = merger.links(evidence, np.arange(people))
    is_refused = (odds > _MERGE) & (groups[links.left] != groups[links.right])
    if is_refused.any():
        refused = _best(people, links.where(is_refused), odds[is_refused])
        is_torn = refused > _best(people, links, odds) - _CLEARLY_BETTER
        groups, wrong = merger.merge(evidence.where(~is_torn[evidence.left] & ~is_torn[evidence.right]))
    links, _ = merger.links(evidence, groups)
    return Clusters(groups, wrong, int((model.judge(links.levels, links.chances).odds > _POSSIBLE).sum()))


def components(count: int, left: Indices, right: Indices) -> Indices:
    """For each of `count` nodes, the lowest node that these edges connect it to."""
    roots = np.arange(count)
    while (is_open := roots[left] != roots[right]).any():
        left, right = roots[left[is_open]], roots[right[is_open]]
        np.minimum.at(roots, np.maximum(left, right), np.minimum(left, right))
        while ((above := roots[roots]) != roots).any():
            roots = above
    return roots


class _Merger:
    def __init__(self, people: int, variants: Variants, model: Model) -> None:
        self._people = people
        self._model = model
        self._personal = variants.places(*PERSONAL)
        self._known = np.zeros(people, np.int64)  # a bit for each field that the person has a value of
        for place, field in enumerate(variants.fields):
            self._known[variants.held_by[field.codes[variants.held] > 0]] |= 1 << place

    def merge(self, evidence: Evidence) -> tuple[Indices, float]:
        """Each person's group, and how many of the merges are expected to be wrong."""
        groups: Indices = np.arange(self._people)
        wrong = 0.0
        for _ in range(_ROUNDS):
            evidence = evidence.where(groups[evidence.left] != groups[evidence.right])
            links, odds = self.links(evidence, groups)
            links, odds = links.where(odds > _MERGE), odds[odds > _MERGE]
            if not len(odds):
                break
            is_taken = self._choose(links, odds, self._known_of(groups))
            links, odds = links.where(is_taken), odds[is_taken]
            roots = components(self._people, links.left, links.right)
            best = _best(self._people, links, odds)
            doubts = np.exp(-np.logaddexp(0, best[np.isfinite(best)]))
            wrong += float(doubts.mean() * (roots != np.arange(self._people)).sum())
            groups = roots[groups]
        return groups, wrong

    def links(self, evidence: Evidence, groups: Indices) -> tuple[Evidence, Floats]:
        """One comparison for each two groups, and its odds, which are nil where it cannot identify anyone.

        Each field has the best level of any of their pairs, so that former names and addresses count. But a personal
        field that is never equal is different if half of the pairs say so, and so is any field that both groups have
        and that no pair compared.
        """
        ends = groups[evidence.left], groups[evidence.right]
        keys = np.minimum(*ends).astype(np.int64) << 32 | np.maximum(*ends)
        order = np.flatnonzero(ends[0] != ends[1])
        order = order[np.argsort(keys[order])]
        keys, evidence = keys[order], evidence.where(order)
        is_first = np.diff(keys, prepend=-1) > 0
        starts, link_of = np.flatnonzero(is_first), is_first.cumsum() - 1
        left, right = keys[starts] >> 32, keys[starts] & 0xFFFF_FFFF

        levels = np.minimum.reduceat(evidence.levels, starts, axis=1)
        at_best = np.where(evidence.levels == levels[:, link_of], evidence.chances, 1)
        chances = np.minimum.reduceat(at_best, starts, axis=1)
        known = self._known_of(groups)
        known_to_both = known[left] & known[right]
        for place, level in enumerate(evidence.levels):
            differs = (levels[place] == Level.MISSING) & (known_to_both >> place & 1 == 1)
            if place in self._personal:
                votes = np.bincount(link_of, (level == Level.DIFFERENT) * 2 - (level != Level.MISSING), len(starts))
                differs |= (votes >= 0) & (levels[place] > Level.SWAPPED) & (levels[place] < Level.DIFFERENT)
            levels[place, differs], chances[place, differs] = Level.DIFFERENT, 1
        odds = np.where(self._model.can_identify(levels), self._model.judge(levels, chances).odds, -np.inf)
        return Evidence(left, right, levels, chances), odds

    def _choose(self, links: Evidence, odds: Floats, known: NDArray[np.int64]) -> Mask:
        """The links to take in this round: all those that no other merge could bring evidence against.

        Firm links between groups that have the same fields go first. After them, a group takes only its best link
        of those that are weak or would tell it something new.
        """
        is_vague = (links.levels[self._personal] == Level.SHORT) | (links.levels[self._personal] == Level.SIMILAR)
        is_firm = (odds > _FIRM) & ~is_vague.any(axis=0)
        ours, theirs = known[links.left], known[links.right]
        is_taken: Mask = is_firm & (ours == theirs)
        if is_taken.any():
            return is_taken
        ranks = np.argsort(np.argsort(odds, kind="stable")).astype(np.float64)
        best = _best(self._people, links, ranks)
        suits_left = (ranks == best[links.left]) | (is_firm & (theirs & ~ours == 0))
        suits_right = (ranks == best[links.right]) | (is_firm & (ours & ~theirs == 0))
        suits_both: Mask = suits_left & suits_right
        return suits_both

    def _known_of(self, groups: Indices) -> NDArray[np.int64]:
        known = np.zeros_like(self._known)
        np.bitwise_or.at(known, groups, self._known)
        return known


def _best(people: int, links: Evidence, scores: Floats) -> Floats:
    """The highest score of each person's links."""
    best = np.full(people, -np.inf)
    for ends in links.left, links.right:
        np.maximum.at(best, ends, scores)
    return best
