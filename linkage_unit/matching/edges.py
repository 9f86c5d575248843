"""The scored pairs of two files of a study, or of one file with itself: found afresh, or brought up to date."""

from dataclasses import replace
from math import ceil

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.estimation import CAUTIOUS_DICE
from linkage_unit.matching.judging import judge
from linkage_unit.matching.match_keys import match
from linkage_unit.matching.memory import Edges, File, Rule
from linkage_unit.matching.people import People
from linkage_unit.matching.scoring import Scorer, score
from linkage_unit.matching.solving import solve
from linkage_unit.matching.threshold import Choice, decide
from linkage_unit.search.candidates import Runner, find_candidates
from linkage_unit.search.kernels.bits import HIT, Hits, join
from linkage_unit.search.pairs import Groups, ScoredPairs
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.work import Work
from protocol.match_keys.layout import Layout
from protocol.messages import Caveat
from protocol.terms import Measure, Pairing, Terms

# A threshold is chosen anew once this share of its two files has changed. A file half as large again has half as many
# non-matches again, which moves the best threshold by about 0.01.
_MOST_DRIFT = 0.5
# An estimated threshold suits links that stand alone. An edge must also pass the rules of the clustering, which refuse
# some of the false ones, so it may score this much less. By trial on the study in docs/quality.md
_ALLOWANCE = 0.01


class PairSearch:
    """Two files, which may be one and the same, and how they are searched."""

    def __init__(self, left: File, right: File, terms: Terms, work: Work, runner: Runner) -> None:
        self._left, self._right, self._terms, self._work, self._runner = left, right, terms, work, runner
        self._scorer = Scorer(left.people, right.people, terms, work.threads)
        self._left_out = False

    def updated(self, before: Edges | None) -> Edges | None:
        """The earlier edges with those of new and corrected people, or None if the threshold is out of date."""
        left, right = self._left, self._right
        drift = left.drift if left is right else left.drift + right.drift
        if before is None or before.rule.drift + drift > _MOST_DRIFT:
            return None
        ours, theirs = left.now[before.hits["left"]], right.now[before.hits["right"]]
        kept = before.hits[is_kept := (ours >= 0) & (theirs >= 0)]
        kept["left"], kept["right"] = ours[is_kept], theirs[is_kept]

        threshold, everyone = before.rule.threshold, np.arange(len(left.people))
        added = self._search(left.people, everyone, right.people, np.flatnonzero(right.is_new), threshold, "right")
        if left is right:  # a pair of two new people was found from both its ends
            added = added[(added["left"] < added["right"]) | ~left.is_new[added["left"]]]
            added["left"], added["right"] = np.sort([added["left"], added["right"]], axis=0)
        else:
            # The few new people are the queries on this side too, so that the cost goes with their number.
            unchanged = np.flatnonzero(~right.is_new)
            turned = self._search(right.people, unchanged, left.people, np.flatnonzero(left.is_new), threshold, "left")
            turned["left"], turned["right"] = turned["right"].copy(), turned["left"].copy()
            added = join([added, turned])
        return self._edges(replace(before.rule, drift=before.rule.drift + drift), join([kept, added]))

    def across(self) -> Edges:
        """All the edges of two files, at the threshold that suits them, and the estimate of their one-to-one links."""
        left, right = self._left.people, self._right.people
        choice = Choice(left, right, self._scorer, self._terms, self._work.scope("threshold", stop=0))
        threshold = float(choice.threshold.dice)
        if choice.estimate and threshold < CAUTIOUS_DICE:
            floor = ceil(1000 * Threshold(self._terms.measure, self._terms.floor).dice) / 1000
            threshold = max(round(threshold - _ALLOWANCE, 3), floor)
        hits = self._everything(threshold)
        links = solve(ScoredPairs(hits, None), Groups.of_one(len(left)), Pairing.ONE_TO_ONE)
        judged = judge(left, right, links, choice, self._scorer, self._terms)
        false_links = None if judged.false_link_share is None else judged.false_link_share * len(links[0])
        return self._edges(Rule(threshold, len(links[0]), false_links, judged.caveats), hits)

    def within(self, threshold: float) -> Edges:
        """All the edges of one file with itself, each pair once."""
        hits = self._everything(threshold)
        return self._edges(Rule(threshold), hits[hits["left"] < hits["right"]])

    def _everything(self, threshold: float) -> Hits:
        left, right = self._left.people, self._right.people
        return self._search(left, np.arange(len(left)), right, np.arange(len(right)), threshold, "all")

    def _search(
        self, one: People, indexed: NDArray[np.intp], other: People, queries: NDArray[np.intp], least: float, name: str
    ) -> Hits:
        """The pairs of these people of `one` and those of `other` that score at least so much."""
        if not (len(indexed) and len(queries)):
            return join([])
        terms, (rows, _), (query_rows, _) = self._terms, one.variants(indexed), other.variants(queries)
        threshold = for_search = Threshold(Measure.DICE, least)
        if terms.threshold != "auto":
            threshold = for_search = Threshold(terms.measure, terms.threshold)
        elif self._scorer.adjusted:
            lowered = Threshold(Measure.DICE, round(least - self._scorer.most_gain, 3))
            for_search = max(lowered, Threshold(terms.measure, terms.floor), key=lambda each: each.dice)
        work = self._work.scope(f"{name} {least}")
        words, packed = one.words_of(rows), other.words_of(query_rows).view(np.uint8)
        found = find_candidates(words, packed, for_search, terms, work, self._runner)
        self._left_out |= found.left_out
        hits = found.pairs.hits
        hits["left"], hits["right"] = rows[hits["left"]], query_rows[hits["right"]]
        return decide(score(found.pairs, one, other, self._scorer), threshold).hits

    def _edges(self, rule: Rule, hits: Hits) -> Edges:
        caveats = {*rule.caveats, *([Caveat.CROWDS] if self._left_out else [])}
        return Edges(replace(rule, caveats=tuple(sorted(caveats))), hits)


# The scored pairs of two files of a study with match keys. A join is quick, so every run makes it afresh.

_WHOLE = 30_000  # an edge keeps its score as a fraction of this
# The clustering reckons in Dice coefficients. On that scale, half as many slots are worth this much less, which puts
# a usual threshold, a sixtieth of the slots, near the usual Dice 0.7.
_HALVING = 0.05


def joined_edges(left: File, right: File, layout: Layout, work: Work, runner: Runner) -> Edges:
    """All the edges of two different files, and the estimate of their one-to-one links."""
    vectors = right.people.words.view(np.uint8)
    found = match(left.people.words, vectors, layout, (left.histogram, right.histogram), work, runner)
    hits, lowest = np.empty(len(found.left), HIT), found.thresholds.min()
    scores = found.scores * lowest / found.thresholds[found.groups]  # an edge counts by its lead over its own threshold
    hits["left"], hits["right"] = found.left, found.right
    hits["common"], hits["total"] = _WHOLE * _as_dice(scores), 2 * _WHOLE
    threshold = float(_as_dice(np.asarray(lowest))) - 2 / _WHOLE  # so that the weakest edge has some strength
    links, agreeing = int(found.is_link.sum()), tuple(found.agreeing.tolist())
    return Edges(Rule(threshold, links, found.false_links, found.caveats, agreeing=agreeing), hits)


def _as_dice(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.maximum(1 + _HALVING * np.log2(shares), 0))
