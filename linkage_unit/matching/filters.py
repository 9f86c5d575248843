"""Two files of Bloom filters, compared in four steps. docs/spec/scoring.md gives the method.

1. `find_candidates` searches for the pairs of filters that are similar enough to matter.
2. `score` turns pairs of filters into scored pairs of people.
3. `decide` keeps the pairs that are matches.
4. `solve` chooses the links among the matches.

The threshold is chosen before all four, from samples, because the search can only skip what lies below a known one.
Large one-to-one linkages take the steps in several `stages`. A study does not: stages never look for a linked person's
other matches, and the clusters need those.
"""

from math import ceil

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.comparison import Comparison, Judgement, Linked, Matches, Pairs
from linkage_unit.matching.estimation import CAUTIOUS_DICE
from linkage_unit.matching.judging import judge
from linkage_unit.matching.memory import Difference, Edges
from linkage_unit.matching.people import Numbers
from linkage_unit.matching.scoring import Scorer
from linkage_unit.matching.stages import link_in_stages
from linkage_unit.matching.threshold import Choice, Matcher
from linkage_unit.search.candidates import Candidates
from linkage_unit.search.kernels.bits import Hits, join
from linkage_unit.search.pairs import ScoredPairs
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.threads import unlocked_property
from protocol.terms import Delivery, Measure

# An estimated threshold suits links that stand alone. In a study, a match must also pass the rules of the clustering,
# which refuse some of the false ones, so it may score this much less. It was found by trial on the region in
# docs/measurements/quality.md.
_ALLOWANCE = 0.01
# Of what twins differ in. Of 2,000 generated twins, three differed in less, such as Mark and Marko, and so did two
# thirds of corrected records.
_SLIGHT_CONFLICT = 0.25


class FilterComparison(Comparison):
    """Scores are on Dice's scale, and a strength is the score less the threshold."""

    def matches(self) -> Matches:
        """As `Comparison.matches`. In a study, an estimated threshold is lowered a little."""
        threshold = float(self._choice.threshold.dice)
        if self._terms.result is Delivery.KEYS and self._choice.estimate and threshold < CAUTIOUS_DICE:
            floor = ceil(1000 * Threshold(self._terms.measure, self._terms.floor).dice) / 1000
            threshold = max(round(threshold - _ALLOWANCE, 3), floor)
        found = self._search_everybody(threshold)
        return self._matches(found.pairs.hits, threshold, left_out=found.left_out)

    def links(self) -> Linked:
        """As `Comparison.links`, without ever holding the matches that one-to-one linking would drop."""
        return link_in_stages(self._matcher, self._choice, self._work)

    def judge(self, links: Pairs) -> Judgement:
        """As `Comparison.judge`."""
        return judge(self._matcher, self._choice, links)

    def are_same_people(self, links: Pairs) -> NDArray[np.bool_]:
        """As `Comparison.are_same_people`. A filter does not show which field differs, so none may differ much."""
        return np.asarray(judge(self._matcher, self._choice, links, _SLIGHT_CONFLICT).sure)

    def updated(self, earlier: Edges, left: Difference, right: Difference) -> Matches:
        """As `Comparison.updated`."""
        kept, threshold = earlier.unchanged(left, right), earlier.rule.threshold
        found = self._search(np.arange(len(left.is_new)), np.flatnonzero(right.is_new), threshold, "right")
        # The few new people are the queries on this side too, so that the cost goes with their number.
        more = self._search(np.flatnonzero(left.is_new), np.flatnonzero(~right.is_new), threshold, "left", swap=True)
        hits = join([kept, found.pairs.hits, more.pairs.hits])
        return self._matches(hits, threshold, left_out=found.left_out or more.left_out)

    @unlocked_property
    def _matcher(self) -> Matcher:
        left, right = self._left.people, self._right.people
        return Matcher(left, right, Scorer(left, right, self._terms, self._work.threads), self._terms, self._runner)

    @unlocked_property
    def _choice(self) -> Choice:
        return Choice(self._matcher, self._work.scope("threshold", stop=0))

    def _search_everybody(self, least: float) -> Candidates:
        return self._search(np.arange(len(self._left.people)), np.arange(len(self._right.people)), least, "all")

    def _search(self, lefts: Numbers, rights: Numbers, least: float, name: str, *, swap: bool = False) -> Candidates:
        """The pairs of these people that score at least so much, or that reach the threshold in the terms."""
        terms, scorer = self._terms, self._matcher.scorer
        threshold = for_search = Threshold(Measure.DICE, least)
        if terms.threshold != "auto":
            threshold = for_search = Threshold(terms.measure, terms.threshold)
        elif scorer.adjusted:
            lowered = Threshold(Measure.DICE, round(least - scorer.most_gain, 3))
            for_search = max(lowered, Threshold(terms.measure, terms.floor), key=lambda each: each.dice)
        work = self._work.scope(f"{name} {least}")
        return self._matcher.match(threshold, for_search, lefts, rights, None, work, swap=swap)

    def _matches(self, hits: Hits, threshold: float, *, left_out: bool) -> Matches:
        hits = hits[np.argsort(hits["left"].astype(np.uint64) << 32 | hits["right"])]
        scores = ScoredPairs(hits, None).dice
        strengths = np.maximum(scores - threshold, 0)
        return Matches(hits["left"], hits["right"], scores, strengths, threshold, left_out, hits)
