"""The search for duplicates among cleaned records: block, compare, weigh and cluster.

Groups are merged in rounds, and each merge is judged on all that is known of both groups, so that one weak link cannot
join two people who differ. A row without a given name may fit two twins. Once it has joined one, that group has a given
name, which keeps the other twin out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.messages.errors import Caution
from data_owner.people.comparison import Field, Level, Levels, Variants, compare
from data_owner.people.frequencies import Floats, Rarity
from data_owner.people.grouping import components
from data_owner.people.judgement import (
    OWN_NAME,
    PERHAPS_SAME_PERSON,
    PERSONAL,
    SAME_PERSON,
    SURELY_SAME_PERSON,
    FieldRole,
    Mask,
    may_be_same_person,
)
from data_owner.people.model import NAMESAKES, TWINS, Model
from data_owner.people.spelling import Indices
from protocol.schema import Schema

_KEYS = 8  # the fields with most values; every two of them make a blocking key, so more would cost their square
_PAIRS_A_KEY = 1_000_000  # a short file can afford to compare larger blocks in full
_BLOCKS = (6, 100)  # the largest block that is compared in full, in the longest files and in the shortest

_PAIRS_AT_ONCE = 100_000  # a few tens of megabytes of working arrays
_UNRELATED = 0.99  # a pair that the priors give this chance of being unrelated is forgotten at once

_CLEARLY_BETTER = np.log(4)  # a row that fits two people joins one only if its odds there are so much higher
_ROUNDS = 50  # some ten are usual; this bounds the time that a group with very many weak links can take


class Found(NamedTuple):
    """`groups[p]` is the lowest person in p's group. The counts are those of `Duplicates`, which describes them."""

    groups: Indices
    wrong: float
    undecided: int
    relatives: int
    notes: list[str]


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


def find_duplicates(values: pl.DataFrame, holders: pl.Series, people: int, schema: Schema) -> Found:
    """`values` are cleaned rows, and `holders` says whose each is, among so many `people` numbered from 0."""
    variants = Variants(values, holders, schema)
    evidence, model = _weigh(variants, np.ones(people, np.bool_))
    groups, wrong, undecided = cluster(evidence, people, variants, model)
    return Found(groups, wrong, undecided, _count_relatives(evidence, groups, model), list(_cautions(variants)))


def find_sure_duplicates(variants: Variants, is_new: Mask) -> Indices:
    """The lowest person in each one's group, by the stricter rule for merges that nobody will look over.

    Two people of whom neither `is_new` are not compared.
    """
    evidence, model = _weigh(variants, is_new)
    return cluster(evidence, len(is_new), variants, model, is_strict=True).groups


def _weigh(variants: Variants, is_new: Mask) -> tuple[Evidence, Model]:
    """The pairs that may be one person or relatives, and the model that is estimated from them."""
    model, rarity, people = Model(variants), Rarity(variants), len(is_new)
    is_searched = np.bincount(variants.held, is_new[variants.held_by]) > 0
    left, right, levels = (
        np.concatenate(part, axis=-1) for part in zip(*_related(variants, model, rarity, is_searched), strict=True)
    )
    # Each further holder of a variant is compared with the first, since equal rows may yet be too thin to merge.
    is_further = (variants.held_by != variants.holders[variants.held]) & is_searched[variants.held]
    shared = variants.held[is_further]
    ours = variants.holders[np.concatenate([left, shared])]
    theirs = np.concatenate([variants.holders[right], variants.held_by[is_further]])
    left, right = np.concatenate([left, shared]), np.concatenate([right, shared])
    levels = np.concatenate([levels, compare(variants, shared, shared)], axis=1)

    # Frequencies must count people and not rows, so a first pass finds the people.
    evidence = Evidence(ours, theirs, levels, rarity.chances(left, right, levels))
    rarity = Rarity(variants, cluster(evidence, people, variants, model).groups)
    evidence = Evidence(ours, theirs, levels, rarity.chances(left, right, levels))
    model.fit(left, right, levels, evidence.chances, searched=1 - (1 - is_searched.mean()) ** 2)
    return evidence, model


def _related(
    variants: Variants, model: Model, rarity: Rarity, is_searched: Mask
) -> Iterator[tuple[Indices, Indices, Levels]]:
    """The candidate pairs that may be one person or relatives, with their levels, a batch at a time."""
    lefts, rights = candidate_pairs(variants)
    for start in range(0, len(lefts) + 1, _PAIRS_AT_ONCE):
        left, right = lefts[start : start + _PAIRS_AT_ONCE], rights[start : start + _PAIRS_AT_ONCE]
        is_open = (variants.holders[left] != variants.holders[right]) & (is_searched[left] | is_searched[right])
        left, right = left[is_open], right[is_open]
        levels = compare(variants, left, right)
        is_kept = model.explain(levels, rarity.chances(left, right, levels)).chances[-1] < _UNRELATED
        yield left[is_kept], right[is_kept], levels[:, is_kept]


def _count_relatives(evidence: Evidence, groups: Indices, model: Model) -> int:
    apart = evidence.where(groups[evidence.left] != groups[evidence.right])
    alike = apart.where(model.explain(apart.levels, apart.chances).chances[[TWINS, NAMESAKES]].sum(axis=0) > 0.5)
    return int(np.unique(np.sort([groups[alike.left], groups[alike.right]], axis=0), axis=1).shape[1])


def _cautions(variants: Variants) -> Iterator[Caution]:
    roles = {field.role for field in variants.fields if field.codes.any()}
    if FieldRole.IDENTIFIER in roles:
        return
    if FieldRole.BIRTH not in roles:
        yield Caution(
            "Without a birth date or a personal number, two people of one name at one address are merged, and one "
            "person at two addresses is not. The estimate cannot see either. Add such a field if you can.",
            code="no-birth-date",
        )
    if not roles & OWN_NAME:
        yield Caution(
            "Without a given name or a personal number, twins are merged, and the estimate cannot see that. "
            "Add such a field if you can.",
            code="no-given-name",
        )


def candidate_pairs(variants: Variants) -> tuple[Indices, Indices]:
    """The distinct pairs that share a rare value, or any two values, with the lower variant on the left.

    Their number grows with the file's length, never with its square.
    """
    columns = sorted((field.codes for field in variants.fields if field.role is not FieldRole.SEX), key=_count_values)
    columns = columns[::-1][:_KEYS]
    if variants.names:  # in alphabetical order, given name and surname are the same two values when they are swapped
        given, surname = (variants.fields[place].codes for place in variants.names)
        columns += [np.minimum(given, surname), np.maximum(given, surname)]
    largest = int(np.clip(_PAIRS_A_KEY // max(len(variants), 1), *_BLOCKS))
    found = np.empty(0, np.int64)
    for pairs in blocked_pairs(columns, largest, _skipped(variants, columns)):
        found = np.concatenate([found, pairs])
        found.sort(kind="stable")  # which merges the two sorted runs in one pass
        found = found[np.diff(found, prepend=-1) > 0]
    return (found >> 32).astype(np.uint32), found.astype(np.uint32)


def _count_values(codes: NDArray[np.uint32]) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _skipped(variants: Variants, columns: list[NDArray[np.uint32]]) -> set[tuple[int, int]]:
    """A name with the first or last of the two names is often one value twice, which would be no key at all."""
    if not variants.names:
        return set()
    names = [at for at, codes in enumerate(columns) if any(codes is variants.fields[p].codes for p in variants.names)]
    return {(name, len(columns) - back) for name in names for back in (1, 2)}


def blocked_pairs(
    columns: Sequence[NDArray[np.uint32]], largest: int, skipped: set[tuple[int, int]]
) -> Iterator[NDArray[np.int64]]:
    """For each key, the sorted pairs as `left << 32 | right`. Code 0 is missing, and shares nothing.

    A value that at most `largest` variants have is a block. Commoner values make blocks two at a time, but for the
    `skipped` pairs of columns. Such a block may still be large, so each variant meets only its next `largest - 1`
    neighbours there. Variants are in the order of their values, so neighbours are alike.
    """
    are_common = []
    for codes in columns:
        is_common = np.bincount(codes)[codes] > largest
        are_common.append(is_common & (codes > 0))
        members = np.flatnonzero(~is_common & (codes > 0))
        yield _neighbours(members, codes[members], largest)
    for one, other in combinations(range(len(columns)), 2):
        if (one, other) not in skipped:
            members = np.flatnonzero(are_common[one] & are_common[other])
            yield _neighbours(members, columns[one][members].astype(np.int64) << 32 | columns[other][members], largest)


def _neighbours(members: Indices, keys: Indices, window: int) -> NDArray[np.int64]:
    order = np.argsort(keys, kind="stable")
    members, keys = members[order].astype(np.int64), keys[order]
    starts, pairs = np.arange(len(keys)), []
    for step in range(1, window):
        starts = starts[starts + step < len(keys)]
        starts = starts[keys[starts] == keys[starts + step]]
        pairs.append(members[starts] << 32 | members[starts + step])
    return np.sort(np.concatenate(pairs))


def cluster(evidence: Evidence, people: int, variants: Variants, model: Model, *, is_strict: bool = False) -> Clusters:
    """Merge people, numbered from 0, on this evidence."""
    is_possible = model.explain(evidence.levels, evidence.chances).odds > PERHAPS_SAME_PERSON
    reach = components(people, evidence.left[is_possible], evidence.right[is_possible])
    evidence = evidence.where(reach[evidence.left] == reach[evidence.right])
    merger = _Merger(people, variants, model, is_strict)
    groups, wrong = merger.merge(evidence)

    links, odds = merger.links(evidence, np.arange(people))
    is_refused = (odds > SAME_PERSON) & (groups[links.left] != groups[links.right])
    if is_refused.any():
        refused = _best(people, links.where(is_refused), odds[is_refused])
        is_torn = refused > _best(people, links, odds) - _CLEARLY_BETTER
        groups, wrong = merger.merge(evidence.where(~is_torn[evidence.left] & ~is_torn[evidence.right]))
    links, _ = merger.links(evidence, groups)
    return Clusters(groups, wrong, int((model.explain(links.levels, links.chances).odds > PERHAPS_SAME_PERSON).sum()))


class _Merger:
    def __init__(self, people: int, variants: Variants, model: Model, is_strict: bool) -> None:
        self._people = people
        self._fields = variants.fields
        self._is_strict = is_strict
        self._model = model
        self._roles = [field.role for field in variants.fields]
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
            links, odds = links.where(odds > SAME_PERSON), odds[odds > SAME_PERSON]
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
        may_be = may_be_same_person(self._roles, levels < Level.DIFFERENT)
        odds = np.where(may_be, self._model.explain(levels, chances).odds, -np.inf)
        if self._is_strict:
            odds[(odds < SURELY_SAME_PERSON) | _may_be_relatives(self._fields, levels)] = -np.inf
        return Evidence(left, right, levels, chances), odds

    def _choose(self, links: Evidence, odds: Floats, known: NDArray[np.int64]) -> Mask:
        """The links to take in this round: all those that no other merge could bring evidence against.

        A link is firm unless a personal field is only vaguely alike, as an initial is. Firm links between groups that
        have the same fields go first. After them, a group takes only its best link of those that are not firm or would
        tell it something new.
        """
        is_vague = (links.levels[self._personal] == Level.SHORT) | (links.levels[self._personal] == Level.SIMILAR)
        is_firm = ~is_vague.any(axis=0)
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


def _may_be_relatives(fields: Sequence[Field], levels: Levels) -> Mask:
    """Whatever the odds, twins may be Daniel and Danial with consecutive numbers, and a son may share a birthday.

    So only one thing may be amiss. These count twice: a wholly different given name or number, a birth date that no
    slip explains, and another surname at another home. An equal personal number outweighs all that, unless a relative
    may have been given it: somebody of another given name, and of another birth date or sex.
    """

    def any_of(flags: Mask, *roles: FieldRole) -> Mask:
        return np.asarray(flags[[field.role in roles for field in fields]].any(axis=0))

    is_equal, is_present = levels <= Level.SWAPPED, levels != Level.MISSING
    is_unequal, is_different = is_present & ~is_equal, levels == Level.DIFFERENT
    has_married = any_of(is_different, FieldRole.SURNAME)
    amiss = [
        any_of(is_unequal, *OWN_NAME),
        any_of(is_different, *OWN_NAME),
        any_of(is_unequal, FieldRole.IDENTIFIER),
        any_of(is_different, FieldRole.IDENTIFIER),
        any_of(is_unequal, FieldRole.BIRTH),
        any_of(is_present & (levels >= Level.SIMILAR), FieldRole.BIRTH),
        has_married,
        has_married & ~any_of(levels < Level.DIFFERENT, FieldRole.PLACE),
        any_of(is_unequal, FieldRole.SEX),
        any_of(is_different, FieldRole.MIDDLE_NAME),
    ]
    has_borrowed = any_of(is_different, *OWN_NAME) & any_of(is_unequal, FieldRole.BIRTH, FieldRole.SEX)
    is_doubtful = np.where(any_of(is_equal, FieldRole.IDENTIFIER), has_borrowed, np.sum(amiss, axis=0) > 1)
    return np.asarray(is_doubtful | ~is_equal[[field.spec.required for field in fields]].all(axis=0))


def _best(people: int, links: Evidence, scores: Floats) -> Floats:
    """The highest score of each person's links."""
    best = np.full(people, -np.inf)
    for ends in links.left, links.right:
        np.maximum.at(best, ends, scores)
    return best
