"""Two files of match keys, from the tags that people share to their matches. docs/spec/scoring.md has the method.

A join finds every pair that shares a tag, and it is quick. So a study joins its files afresh at every run.
"""

from math import log2
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.comparison import Comparison, Judgement, Matches, Pairs, matters
from linkage_unit.matching.probabilities import Candidates, Model, logistic
from linkage_unit.search.join import Slots, shared_tags
from linkage_unit.search.kernels.bits import Rows
from linkage_unit.search.threads import unlocked_property
from protocol.match_keys.evidence import Floats, agreeing, field_digits, has_required
from protocol.match_keys.layout import Decoys, Layout
from protocol.match_keys.patterns import BLANK, EQUAL, Patterns, distinct, from_text
from protocol.messages import Caveat

THRESHOLD = 0.5  # a match is likelier true than false

_SURE = 0.99
_THIN = 0.65  # of the entropy of the fields that a usual link has, which a sure one must agree in
# The fields are few if they have fewer bits of entropy than this beyond log2 of the larger file's size. Over 2^-5, or
# 3%, of its people then have a stranger who is equal, as with names only.
_ENOUGH_BITS = 5


class Decided(NamedTuple):
    """The `matches`, each one's `chance` and pattern, and how many pairs were left out as `relatives`."""

    matches: Matches
    chance: Floats
    patterns: Patterns
    relatives: float


class MatchKeyComparison(Comparison):
    """A score is the model's z, and a strength is the log of the pair's odds."""

    def matches(self) -> Matches:
        """As `Comparison.matches`."""
        return self._decided.matches

    def judge(self, links: Pairs) -> Judgement:
        """As `Comparison.judge`."""
        matches, chance, patterns, relatives = self._decided
        among, wanted = (left.astype(np.uint64) << 32 | right for left, right in ((matches.left, matches.right), links))
        places = np.searchsorted(among, wanted)
        chance, patterns, count = chance[places], patterns[places], len(places)
        doubts = {Caveat.FEW_FIELDS: self._has_few_fields and count, Caveat.RELATIVES: matters(relatives, count)}
        return Judgement(
            threshold=THRESHOLD,
            basis="estimated",
            links=count,
            false_links=float(count - chance.sum()),
            caveats=tuple(caveat for caveat, applies in doubts.items() if applies),
            sure=self._grades(chance, patterns) if self._terms.grades else None,
            agreeing=tuple(np.count_nonzero(agreeing(patterns, self._layout), axis=0).tolist()),
        )

    @unlocked_property
    def _decided(self) -> Decided:
        sides = self._left, self._right
        if len(decoys := [side.strangers for side in sides if isinstance(side.strangers, Decoys)]) != 2:
            raise ValueError("Match keys cannot be linked without both owners' decoys.")
        left, right = (Slots.of(side.people.words, side.people.starts) for side in sides)
        pairs = shared_tags(left, right, self._work.scope("join", stop=0.9))
        decided = decide(*pairs, decoys, (left.people, right.people), self._layout)
        self._work.report(1)
        return decided

    def _grades(self, chance: Floats, patterns: Patterns) -> NDArray[np.bool_]:
        """A sure link is likely, agrees in most of a usual record and in its personal fields, and is equal in the
        required ones. A twin in each file looks like one person with a wrong name, and no decoy may show that.
        """
        fields, agrees = self._layout.fields, agreeing(patterns, self._layout)
        digits, entropies = field_digits(patterns, self._layout), np.array([field.entropy for field in fields])
        is_usual = 2 * np.count_nonzero(digits != BLANK, axis=0) > len(digits)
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


def decide(
    left: Rows,
    right: Rows,
    patterns: Patterns,
    decoys: list[Decoys],
    sizes: tuple[int, int],
    layout: Layout,
    threshold: float = THRESHOLD,
) -> Decided:
    """The matches among the pairs that share a tag, which are sorted by the left person and then by the right."""
    allowed = has_required(patterns, layout)
    left, right, patterns = left[allowed], right[allowed], patterns[allowed]
    of_decoys = from_text([text for own in decoys for text in own.patterns], patterns.shape[1])
    counts = np.array([count for own in decoys for count in own.patterns.values()]) * has_required(of_decoys, layout)
    known, places = distinct(np.concatenate([patterns, of_decoys]))
    places, decoy_places = np.split(places, [len(patterns)])
    within = sum(own.people**2 for own in decoys) / 2
    model = Model(known, np.bincount(decoy_places, counts, len(known)).astype(np.float64), within, layout)
    z, chances, is_link, relatives = model.fit(Candidates(left, right, places), sizes)

    # Any other pair has a person with a better partner, so it is true only if that partner is in the file twice. Such
    # second records are as like as the first ones, and the surest of them show how many there are for each link.
    chance, others = chances[places], places[~is_link]
    rivals = np.log(sizes[0] * sizes[1] / within)
    share = (np.count_nonzero(logistic(z[others] - rivals) > _SURE) + 0.5) / (chance[is_link].sum() + 1)
    chance[~is_link] = np.minimum(chances, logistic(z - rivals + np.log(min(share, 1))))[others]
    kept = np.flatnonzero(chance > threshold)
    chance, limits = chance[kept], (1e-6, 1 - 1e-6)
    strengths = np.log(chance.clip(*limits) / (1 - chance.clip(*limits)))
    matches = Matches(left[kept], right[kept], z[places[kept]], strengths, threshold)
    return Decided(matches, chance, patterns[kept], relatives)
