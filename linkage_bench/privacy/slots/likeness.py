"""Which two people of the attacker's list an edge may join, given its pattern.

Two kinds of evidence are mixed. Pairs who share a tag under the attacker's keys are likely to do so under the owners'
too. For any other pair, the pattern must fit how alike the two people are in each field.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from data_owner.encoding.interface import Roles
from data_owner.encoding.minhashes import FIELD_BYTES, MINHASHES
from data_owner.encoding.runs import Numbers
from data_owner.encoding.slots import gate, ladder
from data_owner.encoding.slots.file import File
from linkage_bench.privacy.slots.builds import weakened, widened
from linkage_bench.privacy.slots.owners import People, SetUp, with_blanks
from linkage_bench.privacy.slots.view import Simulation
from linkage_bench.privacy.vectors import Vectors
from protocol.match_keys.layout import RECORD_SLOTS
from protocol.match_keys.patterns import EQUAL, MOST_SLOTS_DIGIT, Patterns

_MEASURING_KEYS = 2  # so that the list's MinHashes measure a likeness better than an edge does
_LEVELS = 15  # of likeness. The last is for equal values
_EXACT = 2  # the digit for the slots from which more of them hardly sharpen a pattern
_MOST_CANDIDATES, _FAINT = 4000, 0.003  # for one pattern, and the least weight of one beside the likeliest


class Candidates(NamedTuple):
    """The `chances` that an edge leads from `ones` to `others`. The rest of 1 is for pairs that no key showed."""

    ones: Numbers
    others: Numbers
    chances: Vectors


def trial_pairs(people: People, set_up: SetUp, keys: int) -> tuple[Numbers, Numbers]:
    """The pairs of the list who share tags under so many keys, as `one << 32 | other`, and those tags' number.

    They are the decoys of one file of everybody, whose gate is widened to that of an owner's smaller file.
    """
    layout, everybody, found = people.encoding.layout, np.arange(len(people)), []
    size, partners = round(len(people) / (1 - set_up.overlap / 2) / set_up.owners), set_up.owners - 1
    records = ladder.records_for(layout, size)
    recipes, slots = ladder.recipes_for(layout, size, partners, records), RECORD_SLOTS * records
    roles = Roles(*np.ones((2, len(people)), np.bool_))
    rng = np.random.default_rng(0)
    weaknesses = tuple(each for each in set_up.weaknesses if each != "repeated tags")  # or there would be no decoys
    with weakened(weaknesses), widened(len(people) / size):
        for number in range(keys):
            key, seat = bytes([number]) * 32, set_up.seat(number % set_up.owners)
            signatures = with_blanks(people.encoding.encoder(key).encode(people.values), set_up, rng)
            file = File(signatures, everybody, everybody, layout, key)
            admitted = gate.admit(file, recipes, slots, seat, roles, np.uint64(1), lambda share: None)
            found.append(_as_keys(file.people[np.concatenate(admitted.decoys, axis=1)]))
    return np.unique(np.concatenate(found), return_counts=True)


class Likeness:
    """Learnt from the edges of the simulations. `edgeless` has each person's chance of having no edge."""

    def __init__(
        self, people: People, simulations: Sequence[Simulation], tried: tuple[Numbers, Numbers], listed: float
    ) -> None:
        """`tried` is what `trial_pairs` gave, and `listed` the share of the attacked people who are on the list."""
        self.count, self._listed, self.candidates = len(people), listed, cache(self._candidates)
        signatures = (people.encoding.encoder(bytes([n]) * 32).encode(people.values) for n in range(_MEASURING_KEYS))
        lanes = [each.T.reshape(-1, FIELD_BYTES, self.count)[:, :MINHASHES] for each in signatures]
        self._lanes = np.ascontiguousarray(np.concatenate(lanes, axis=1))  # [field, lane, person]
        self._levels = np.arange(self._lanes.shape[1] + 1) * (_LEVELS - 1) // self._lanes.shape[1]

        pairs = np.concatenate([own[graph.edges.ends] for graph, own in simulations], axis=1)
        patterns = np.concatenate([graph.edges.patterns for graph, _ in simulations])
        self._learn_digits(pairs, patterns)

        # How often a tried pair is an edge of so many slots, by the doublings of its tags under the attacker's keys.
        self._pairs, kinds = np.stack(np.divmod(tried[0], 2**32)), np.frexp(tried[1])[1]
        is_tried, slots = np.isin(_as_keys(pairs), tried[0]), patterns[:, -1]
        rates = np.full((MOST_SLOTS_DIGIT + 1, kinds.max(initial=0) + 1), 0.02)
        np.add.at(rates, (slots[is_tried], kinds[tried[0].searchsorted(_as_keys(pairs[:, is_tried]))]), 1)
        self._rates = (rates / (np.bincount(kinds, minlength=1) + 1) / len(simulations)).astype(np.float32)[:, kinds]
        self._tried_share = np.bincount(slots, is_tried, len(rates)) / (np.bincount(slots, minlength=len(rates)) + 1)
        self.edgeless = np.exp(-np.bincount(self._pairs.ravel(), np.tile(self._rates.sum(axis=0), 2), self.count))
        self._tried_levels = self._levels_of(self._pairs)
        self._fit = cache(lambda field, slots, digit: self._digits[field, slots, digit].take(self._tried_levels[field]))

    def partners(self, person: int, pattern: Patterns) -> Vectors:
        """Each person's chance of being at the far end of such an edge from this one, by their likeness alone."""
        equal = (self._lanes == self._lanes[:, :, person, None]).view(np.uint8).sum(axis=1, dtype=np.uint8)
        chances = np.ones(self.count, np.float32)
        for ratios, digit, own in zip(self._ratios, pattern[:-1], equal, strict=True):
            chances *= ratios[min(pattern[-1], _EXACT), digit, self._levels].take(own)
        chances[person] = 0
        return np.asarray(chances * (self._listed / chances.sum()) + (1 - self._listed) / self.count)

    def _candidates(self, *pattern: int) -> Candidates:
        weights = self._rates[pattern[-1]].copy()
        for field, digit in enumerate(pattern[:-1]):
            weights *= self._fit(field, min(pattern[-1], _EXACT), digit)
        kept = np.flatnonzero(weights > _FAINT * weights.max(initial=0))
        kept = kept[_largest(weights[kept], _MOST_CANDIDATES)]
        chances = np.tile(
            weights[kept] / weights.sum() * np.float32(self._tried_share[pattern[-1]] * self._listed**2 / 2), 2
        )
        return Candidates(self._pairs[:, kept].ravel(), self._pairs[::-1, kept].ravel(), chances)

    def _learn_digits(self, pairs: Numbers, patterns: Patterns) -> None:
        """Both tables are [field, slots, digit, level]: P(digit | level), and P(level | digit) / P(level)."""
        anybody = np.random.default_rng(0).integers(self.count, size=(2, 50_000))
        usual = np.array([np.bincount(own, minlength=_LEVELS) + 0.5 for own in self._levels_of(anybody)])
        usual = (usual / usual.sum(axis=1, keepdims=True))[:, None, None]
        counts = np.zeros((len(usual), _EXACT + 1, EQUAL + 1, _LEVELS))
        for field, levels in enumerate(self._levels_of(pairs)):
            np.add.at(counts[field], (patterns[:, -1].clip(max=_EXACT), patterns[:, field], levels), 1)
        # A small file has few edges, so each cell borrows a little from all fields and all numbers of slots.
        pooled = counts.sum(axis=(0, 1)) + 0.01
        digits = counts + 2 * pooled / pooled.sum(axis=0)
        levels = counts + usual + 2 * pooled / pooled.sum(axis=1, keepdims=True)
        self._digits = (digits / digits.sum(axis=2, keepdims=True)).astype(np.float32)
        self._ratios = (levels / levels.sum(axis=3, keepdims=True) / usual).astype(np.float32)

    def _levels_of(self, pairs: Numbers) -> Numbers:
        """[field, pair]"""
        equal = [(own.take(pairs[0], axis=1) == own.take(pairs[1], axis=1)).sum(axis=0) for own in self._lanes]
        return np.asarray(self._levels[np.array(equal)])


def _largest(weights: Vectors, count: int) -> Numbers:
    return np.argpartition(weights, -count)[-count:] if len(weights) > count else np.arange(len(weights))


def _as_keys(pairs: Numbers) -> Numbers:
    return np.asarray(pairs.min(axis=0) << 32 | pairs.max(axis=0))
