"""Two files of match keys 1, from the slots that people share to their matches.

A join finds every pair that shares a tag, and it is quick. So all those pairs are scored before the thresholds are
chosen, and a study joins its files afresh at every run.
"""

from math import log2
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.comparison import Comparison, Judgement, Matches, Pairs, matters
from linkage_unit.matching.solving import greedy_places
from linkage_unit.matching.version1.cuts import Cut, choose_cuts
from linkage_unit.matching.version1.relatives import (
    find_relatives,
    less_like_relatives,
    less_relatives,
    look_like_one_person,
)
from linkage_unit.search.candidates import JOIN
from linkage_unit.search.join_1 import patterns_of
from linkage_unit.search.threads import unlocked_property
from protocol.match_keys.layout import Histogram, Layout
from protocol.match_keys.version1.agreement import (
    ALIKE,
    NONE,
    SOME,
    Groups,
    Likeness,
    compare_fields,
    groups_of,
    levels,
    lowest_score,
    score,
    total_weight,
)
from protocol.messages import Caveat

# The fields are few if they have fewer bits of entropy than this beyond log2 of the larger file's size. Over 2^-5, or
# 3%, of its people then have a stranger who is equal, as with names only.
_ENOUGH_BITS = 5


class _Decided(NamedTuple):
    """The matches, each one's group and likeness, each group's cut, and the number of pairs that seem relatives."""

    matches: Matches
    groups: Groups
    likeness: Likeness
    cuts: list[Cut]
    relatives: float


class SlotComparison(Comparison):
    """A score is the weight of the shared slots, and a strength is log2(score / the threshold of the pair's group).

    The threshold that is told and stored is the lowest group's, as a share of the highest score.
    """

    def matches(self) -> Matches:
        """As `Comparison.matches`."""
        return self._decided.matches

    def judge(self, links: Pairs) -> Judgement:
        """As `Comparison.judge`. The estimate is that of the one-to-one links, whatever the pairing."""
        matches, _, likeness, cuts, relatives = self._decided
        count = int(matches.is_one_to_one.sum())
        doubts = {Caveat.FEW_FIELDS: self._has_few_fields and count, Caveat.RELATIVES: matters(relatives, count)}
        return Judgement(
            threshold=float(f"{matches.threshold:.2g}"),
            basis="estimated",
            links=count,
            false_links=min(sum(cut.false_links for cut in cuts), float(count)),
            caveats=tuple(caveat for caveat, applies in doubts.items() if applies),
            sure=self._grades(links) if self._terms.grades else None,
            agreeing=tuple(np.count_nonzero(likeness.compress(matches.is_one_to_one, axis=1), axis=1).tolist()),
        )

    def are_same_people(self, links: Pairs) -> NDArray[np.bool_]:
        """As `Comparison.are_same_people`. A blank looks like another value here, so a blank personal field fails."""
        personal = self._decided.likeness[[field.personal for field in self._layout.fields]]
        return np.asarray(self._grades(links) & (personal != ALIKE).all(axis=0)[self.matches().places_of(links)])

    @unlocked_property
    def _decided(self) -> _Decided:
        left, right, layout = self._left.people, self._right.people, self._layout
        if (
            len(
                histograms := [
                    own for own in (self._left.strangers, self._right.strangers) if isinstance(own, Histogram)
                ]
            )
            != 2
        ):
            raise ValueError("Match keys cannot be linked without both owners' histograms.")
        work = self._work.scope("join", stop=0.9)
        ours, theirs, patterns = patterns_of(self._runner(JOIN, left.words, right.words.view(np.uint8), work).hits)
        likeness = compare_fields(patterns, layout)
        scores = score(patterns, likeness, layout)
        level, groups = levels(scores), groups_of(likeness, layout)

        first = np.sort(greedy_places(ours, theirs, scores))  # the links that there would be with no threshold
        first = first[scores[first] > 0]
        cuts = choose_cuts(level[first], groups[first], (len(left), len(right)), histograms, layout)
        relatives = find_relatives(patterns.take(first, axis=1), likeness.take(first, axis=1), layout)
        cuts[NONE], concerned = less_relatives(cuts[NONE], relatives, level[first], groups[first])
        cuts[SOME] = less_like_relatives(cuts[SOME], relatives, level[first][groups[first] == SOME])

        lowest = np.array([cut.level for cut in cuts])
        above = np.flatnonzero((level >= lowest[groups]) & (scores > 0))
        scores, groups, thresholds = scores[above], groups[above], lowest_score(lowest)
        share = min(float(thresholds.min()) / total_weight(layout), 1)
        matches = Matches(ours[above], theirs[above], scores, np.log2(scores / thresholds[groups]), share)
        self._work.report(1)
        return _Decided(matches, groups, likeness.take(above, axis=1), cuts, concerned)

    def _grades(self, links: Pairs) -> NDArray[np.bool_]:
        matches, groups, likeness, cuts, _ = self._decided
        is_clear = levels(matches.scores.astype(np.int64)) >= np.array([cut.clear for cut in cuts])[groups]
        is_sure = is_clear & look_like_one_person(likeness, self._layout) & (not self._has_few_fields)
        return np.asarray(is_sure[matches.places_of(links)])

    @property
    def _has_few_fields(self) -> bool:
        bits = sum(field.entropy for field in self._layout.fields) / 10  # a layout has them in tenths
        return bits < log2(max(len(self._left.people), len(self._right.people))) + _ENOUGH_BITS

    @property
    def _layout(self) -> Layout:
        return cast(Layout, self._terms.match_keys)
