"""Two files of match keys, from the tags that people share to their matches. docs/spec/scoring.md has the method.

A join finds every pair that shares a tag. A study keeps those pairs, so that a top-up joins only the people who have
changed. Which of the pairs are matches is decided afresh at every run.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import log2
from typing import NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.comparison import (
    FEWEST_LINKS,
    Comparison,
    Judgement,
    Likely,
    Matches,
    Pairs,
    Side,
    Study,
    matters,
)
from linkage_unit.matching.identifiers import find_vetoes
from linkage_unit.matching.probabilities import Candidates, chances_of
from linkage_unit.search.candidates import Runner
from linkage_unit.search.join import Shared, Slots, most_pairs, shared_tags
from linkage_unit.search.threads import unlocked_property
from linkage_unit.search.work import TooManyPairsError, Work
from protocol.match_keys.evidence import Floats, agreeing, field_digits, has_required
from protocol.match_keys.layout import Decoys, Layout
from protocol.match_keys.patterns import BLANK, EQUAL, Patterns, distinct, from_text
from protocol.messages import Caveat
from protocol.terms import Terms

THRESHOLD = 0.5  # a match is likelier true than false
_NEAR_MISS = 0.01  # a pair of a lower chance hardly moves a certainty
_JOINING = 0.8  # of the progress
_FEW_CHANGED = 0.1  # of a study's people. With more, it saves little to leave the others out of the join

_MANY_SLOTS_DIGIT, _IN_USE = 5, 0.1  # for more than 16 slots
_OUTNUMBER = 4
_SURE = 0.99
_ASSUMED_DECOYS, _LEAST_U = 20, 0.05  # a small file has hardly any, so some are assumed that agree by chance
_THIN = 0.65  # of the entropy of the fields that a usual link has, which a sure one must agree in
# The fields are few if they have fewer bits of entropy than this beyond log2 of the larger file's size. Over 2^-7, or
# about 1%, of its people then have a stranger who is equal, as with names only.
_ENOUGH_BITS = 7


class Decided(NamedTuple):
    """The `matches`, each one's `chance` and pattern, and how many pairs were left out as `relatives`.

    `weights` has what each field's agreement and its disagreement count for, in bits.
    The `caveats` are about personal numbers.
    """

    matches: Matches
    chance: Floats
    patterns: Patterns
    relatives: float
    weights: Floats
    caveats: tuple[Caveat, ...]


class MatchKeyComparison(Comparison):
    """A score is the model's z, and a strength is the log of the pair's odds."""

    @classmethod
    def among(cls, study: Study, terms: Terms, work: Work, runner: Runner) -> Iterator[Self]:
        """As `Comparison.among`. One join serves all the files."""
        joining = work.scope(study.scope(range(len(study.sides))), stop=_JOINING)
        shared = _joined(study, joining, runner) if study.pairs else {}
        comparisons = super().among(study, terms, work.scope("deciding", _JOINING), runner)
        for places, comparison in zip(study.pairs, comparisons, strict=True):
            comparison._shared = shared.pop(places)
            yield comparison

    def matches(self) -> Matches:
        """As `Comparison.matches`."""
        likely, kept = self._decided.matches, self._decided.chance > THRESHOLD
        own = likely.left[kept], likely.right[kept], likely.scores[kept], likely.strengths[kept]
        return Matches(*own, THRESHOLD, kept=self._shared, apart=likely.apart)

    def likely(self) -> Likely:
        """As `Comparison.likely`."""
        return Likely(self._decided.matches.left, self._decided.matches.right, self._decided.chance)

    def judge(self, links: Pairs) -> Judgement:
        """As `Comparison.judge`."""
        (chance, patterns), relatives, count = self._of(links), self._decided.relatives, len(links[0])
        doubts = {
            Caveat.THIN_RECORDS: matters(int(_is_thin(patterns).sum()), count),
            Caveat.FEW_FIELDS: self._has_few_fields and count,
            **dict.fromkeys(self._decided.caveats, True),
            Caveat.RELATIVES: count and matters(relatives, count),
        }
        judgement = Judgement(
            threshold=THRESHOLD,
            basis="estimated",
            links=count,
            false_links=float(count - chance.sum()),
            caveats=tuple(caveat for caveat, applies in doubts.items() if applies),
            sure=self._grades(chance, patterns) if self._terms.grades else None,
            agreeing=tuple(np.count_nonzero(agreeing(patterns, self._layout), axis=0).tolist()),
            present=tuple(np.count_nonzero(patterns[:, :-1] != BLANK, axis=0).tolist()),
        )
        if not self._terms.probabilities:
            return judgement
        differs = ~np.isin(patterns[:, :-1], (BLANK, EQUAL))
        bits = np.uint64(1) << np.arange(differs.shape[1], dtype=np.uint64)
        return replace(judgement, chances=chance, differs=differs @ bits, weights=self._decided.weights)

    def are_same_people(self, links: Pairs) -> NDArray[np.bool_]:
        """As `Comparison.are_same_people`. Dummies make equal people's records differ, so equal fields count too."""
        chance, patterns = self._of(links)
        fields, differs = self._layout.fields, ~np.isin(patterns[:, :-1], (BLANK, EQUAL))
        is_identified = (patterns[:, :-1] == EQUAL)[:, [field.identifying for field in fields]].any(axis=1)
        is_own = is_identified | ~differs[:, [field.personal for field in fields]].any(axis=1)
        return np.asarray(self._grades(chance, patterns) & is_own | ~differs.any(axis=1))

    def _of(self, links: Pairs) -> tuple[Floats, Patterns]:
        """The chance and the pattern of each link."""
        matches, chance, patterns, *_ = self._decided
        places = matches.places_of(links)
        return chance[places], patterns[places]

    @unlocked_property
    def _decided(self) -> Decided:
        """It has the near misses too."""
        sides = self._left, self._right
        if len(decoys := [side.strangers for side in sides if isinstance(side.strangers, Decoys)]) != 2:
            raise ValueError("Match keys cannot be linked without both owners' decoys.")
        sizes = len(self._left.people), len(self._right.people)
        decided = decide(self._shared, decoys, sizes, self._layout, _NEAR_MISS)
        self._work.report(1)
        return decided

    @unlocked_property
    def _shared(self) -> Shared:
        joining = self._work.scope("join", stop=_JOINING)
        return shared_tags(_slots([self._left, self._right]), joining, self._runner)[0, 1]

    def _grades(self, chance: Floats, patterns: Patterns) -> NDArray[np.bool_]:
        """A sure link is likely, agrees in most of a usual record and in its personal fields, and is equal in the
        required ones. A twin in each file looks like one person with a wrong name, and no decoy may show that.
        """
        fields, agrees = self._layout.fields, agreeing(patterns, self._layout)
        digits, entropies = field_digits(patterns, self._layout), np.array([field.entropy for field in fields])
        is_usual = _is_usual(patterns)
        is_whole = agrees @ entropies >= _THIN * (is_usual @ entropies)
        is_same = agrees[:, is_usual & [field.personal for field in fields]].all(axis=1)
        is_equal = (digits[:, [field.required for field in fields]] == EQUAL).all(axis=1)
        return np.asarray((chance >= _SURE) & is_whole & is_same & is_equal & (not self._has_few_fields))

    @property
    def _has_few_fields(self) -> bool:
        bits = sum(field.entropy for field in self._layout.fields) / 10  # a layout has them in tenths
        return bits < log2(max(len(self._left.people), len(self._right.people))) + _ENOUGH_BITS

    @property
    def _layout(self) -> Layout:
        return cast(Layout, self._terms.match_keys)


def _slots(sides: Sequence[Side]) -> list[Slots]:
    return [Slots(side.people.rows, side.people.starts) for side in sides]


def _joined(study: Study, work: Work, runner: Runner) -> dict[tuple[int, int], Shared]:
    """The pairs that share a tag. Where few people have changed, the others' pairs are those of the last run."""
    files, changes = _slots(study.sides), study.differences
    is_new = [own.is_new for own in changes]
    is_known = all((i, j) in study.earlier or is_new[i].all() or is_new[j].all() for i, j in study.pairs)
    if not is_known or np.concatenate(is_new).mean() > _FEW_CHANGED:
        return shared_tags(files, work, runner)
    shared = shared_tags(files, work, runner, only=is_new)
    for (i, j), earlier in study.earlier.items():
        both = np.concatenate([earlier.unchanged(changes[i], changes[j]), shared[i, j]])
        if len(both) > most_pairs(files[i], files[j], work):
            raise TooManyPairsError(work.max_pairs)
        shared[i, j] = both.take(np.argsort(both["left"].astype(np.uint64) << 32 | both["right"], kind="stable"))
    return shared


def decide(
    shared: Shared,
    decoys: list[Decoys],
    sizes: tuple[int, int],
    layout: Layout,
    threshold: float = THRESHOLD,
) -> Decided:
    """The matches among the pairs that share a tag, which are sorted by the left person and then by the right."""
    allowed = has_required(shared["pattern"], layout)
    left, right, patterns = (shared[column][allowed] for column in ("left", "right", "pattern"))
    of_decoys = from_text([text for own in decoys for text in own.patterns], patterns.shape[1])
    counts = np.array([count for own in decoys for count in own.patterns.values()], np.float64) * has_required(
        of_decoys, layout
    )
    within = sum(own.people**2 for own in decoys) / 2
    close = float(counts @ (of_decoys[:, -1] >= _MANY_SLOTS_DIGIT)) * sizes[0] * sizes[1] / within
    vetoes = find_vetoes(patterns, of_decoys, counts, layout)
    apart = left[vetoes.pairs], right[vetoes.pairs]
    left, right, patterns = left[~vetoes.pairs], right[~vetoes.pairs], patterns[~vetoes.pairs]
    both = np.concatenate([patterns, of_decoys])
    both[:, np.flatnonzero(_is_out_of_use(patterns, close, layout))] = BLANK
    known, places = distinct(both)
    places, decoy_places = np.split(places, [len(patterns)])
    counts = np.bincount(decoy_places, counts, len(known)).astype(np.float64)
    z, chance, relatives = chances_of(Candidates(left, right, places, known, sizes, counts, within), layout)
    weights = _weights(known, np.bincount(places, chance, len(known)), counts, layout)
    kept = np.flatnonzero(chance > threshold)
    chance, limits = chance[kept], (1e-6, 1 - 1e-6)
    strengths = np.log(chance.clip(*limits) / (1 - chance.clip(*limits)))
    matches = Matches(left[kept], right[kept], z[kept], strengths, threshold, apart=apart)
    return Decided(matches, chance, patterns[kept], relatives, weights, vetoes.caveats)


def _weights(patterns: Patterns, true: NDArray[np.number], decoys: Floats, layout: Layout) -> Floats:
    """[field, 2]: log2(m / u) and log2((1 - m) / (1 - u)), the agreement weights of Fellegi and Sunter.

    m is the share of the true pairs that agree, where both have the field. u is the same for the decoys, which are the
    strangers alike enough to be compared. So these weights are lower than those against any two people.

    The owners are told them, and in a study may learn neither who was linked nor how many. So a field that few links
    have gets no weights, and m is in hundredths, or that of a field which never differs would show the count.
    """
    agrees, has = agreeing(patterns, layout), patterns[:, :-1] != BLANK
    by_chance = np.array([max(2 ** (-field.entropy / 10), _LEAST_U) for field in layout.fields])
    held = true @ has
    m = (true @ agrees / held.clip(min=1)).round(2).clip(0.01, 0.99)
    u = (decoys @ agrees + _ASSUMED_DECOYS * by_chance) / (decoys @ has + _ASSUMED_DECOYS)
    return np.asarray(np.log2(np.column_stack([m / u, (1 - m) / (1 - u)])) * (held.round() >= FEWEST_LINKS)[:, None])


def _is_usual(patterns: Patterns) -> NDArray[np.bool_]:
    """Whether each field is there in most of these links."""
    return np.asarray(2 * np.count_nonzero(patterns[:, :-1] != BLANK, axis=0) > len(patterns))


def _is_thin(patterns: Patterns) -> NDArray[np.bool_]:
    """Whether each link lacks most of the fields that a usual one has. Namesakes may be among those, and no decoy."""
    usual = patterns[:, np.flatnonzero(_is_usual(patterns))]
    return np.asarray(2 * np.count_nonzero(usual == BLANK, axis=1) > usual.shape[1])


def _is_out_of_use(patterns: Patterns, strangers: float, layout: Layout) -> NDArray[np.bool_]:
    """Whether each field hardly ever agrees in the pairs that share many slots, as when one file has sex as 1 and 2.

    It agrees within each file, so to differ in it would pass for the mark of a link. But if those pairs are no more
    than the `strangers` that are expected to, or agree in nothing personal, they are relatives, and every field counts.
    """
    close = agreeing(patterns[patterns[:, -1] >= _MANY_SLOTS_DIGIT], layout)
    is_out = (np.count_nonzero(close, axis=0) + 1) / (len(close) + 1) < _IN_USE
    is_own = np.array([field.personal or field.identifying for field in layout.fields])
    are_links = len(close) > _OUTNUMBER * strangers and (~is_out[is_own]).any()
    return np.asarray(is_out & (are_links | ~is_own))
