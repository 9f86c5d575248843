"""One-to-one linking in stages, from a high threshold down to the chosen one.

The greedy rule takes the best pairs first, so the links above any threshold depend on no pair below it. They are final,
and their people can leave both files before the costly search at the low threshold.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np

from linkage_unit.matching.comparison import Linked, Pairs
from linkage_unit.matching.solving import in_order, is_unrivalled, solve
from linkage_unit.matching.stage_plans import BestMatches, Stage, plan_stages
from linkage_unit.matching.threshold import Choice, Matcher
from linkage_unit.search.candidates import Task
from linkage_unit.search.kernels.bits import join
from linkage_unit.search.lsh import SAMPLE
from linkage_unit.search.pairs import Groups, ScoredPairs
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.work import TooManyPairsError, Work
from protocol.terms import Method, Pairing

_FEWEST_PAIRS = 5_000_000_000  # of a left and a right filter. Fewer are searched in a second, which planning would take
_SAMPLE_FOR_EXACT = 250  # people, who show the share that leaves at a stage to within a few points


def link_in_stages(matcher: Matcher, choice: Choice, work: Work) -> Linked:
    """The links under the terms. Small files, all pairs and the paper's other methods take one stage."""
    left, right, scorer, terms = matcher.left, matcher.right, matcher.scorer, matcher.terms
    unlinked, is_lsh = Unlinked(matcher), terms.method is Method.LSH
    samples = None
    is_large = len(left.words) * len(right.words) >= _FEWEST_PAIRS
    if is_large and terms.pairs is Pairing.ONE_TO_ONE and (is_lsh or terms.method is Method.PIVOT):
        with suppress(TooManyPairsError):  # which one stage then refuses at once, or leaves the crowds out
            count = SAMPLE if is_lsh else _SAMPLE_FOR_EXACT
            samples = BestMatches.of_two_samples(left, right, scorer, choice, count, work)
    if not samples:
        return unlinked.link(choice.threshold, choice.for_search, None, work.scope("candidates"))

    stages = plan_stages(left.words, right.words, samples[0], choice, terms.recall if is_lsh else None)
    linked = unlinked.link_all(stages, work)
    if not is_lsh:
        return linked
    if all(stage.draw is None for stage in stages):
        return replace(linked, recall=1, exact_search=True)
    return replace(linked, recall=samples[1].recall(left, right, scorer, linked.people))


class Unlinked:
    """The people of two files who have no link yet."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher, self._pairing, left = matcher, matcher.terms.pairs, matcher.left
        # When every pair is wanted, searching equal people once would save no pairs.
        self._groups = left.equals if self._pairing is Pairing.ONE_TO_ONE else Groups.of_one(len(left))
        self._is_free = np.ones(len(matcher.right), np.bool_)

    def link_all(self, stages: list[Stage], work: Work) -> Linked:
        """The links of all the stages."""
        starts, parts = list(accumulate((stage.price for stage in stages), initial=0.0)), []
        for number, stage in enumerate(stages):
            name = f"stage {stage.threshold.value} {stage.draw is None} {stage.suggests}"
            part = work.scope(name, starts[number] / starts[-1], starts[number + 1] / starts[-1])
            task = Task(stage.for_search, masks=np.array(part.once("tables", stage.draw)) if stage.draw else None)
            link = self._link_suggested if stage.suggests else self.link
            parts.append(link(stage.threshold, stage.for_search, task, part))
        lefts, rights = (np.concatenate([each.people[side] for each in parts]) for side in (0, 1))
        return Linked(in_order(lefts, rights), left_out=any(each.left_out for each in parts))

    def link(self, threshold: Threshold, for_search: Threshold, task: Task | None, work: Work) -> Linked:
        """Link those whose score reaches the threshold, and take them out."""
        firsts, free = self._groups.firsts, np.flatnonzero(self._is_free)
        found = self._matcher.match(threshold, for_search, firsts, free, task, work)
        return Linked(self._take_out(found.pairs), found.recall, found.exact_search, found.left_out)

    def _link_suggested(self, threshold: Threshold, for_search: Threshold, task: Task, work: Work) -> Linked:
        """Link the pairs that the task finds and that prove to have no rival, and take them out.

        A pair that outscores every other pair of its two people is a link of the greedy rule. So only the people of
        the suggested pairs are searched exactly, and only down to this threshold. The rest wait for a later stage.
        """
        matches, exact = partial(self._matcher.match, threshold, for_search), Task(for_search)
        firsts, free = self._groups.firsts, np.flatnonzero(self._is_free)
        hits = matches(firsts, free, task, work.scope("suggestions", 0, 0.2)).pairs.hits
        lefts, rights = np.unique(hits["left"]), np.unique(hits["right"])
        of_rights = matches(firsts, rights, exact, work.scope("right rivals", 0.2, 0.6))
        # Few queries are quicker than many, unless the index would then be much larger than the left file's.
        others, swap = free[~np.isin(free, rights)], len(free) <= 2 * len(self._matcher.left)
        of_lefts = matches(lefts, others, exact, work.scope("left rivals", 0.6, 1), swap=swap)

        hits = join([of_rights.pairs.hits, of_lefts.pairs.hits])
        are_rivals_known = np.isin(hits["left"], lefts) & np.isin(hits["right"], rights)
        are_rivals_known &= not (of_rights.left_out or of_lefts.left_out)
        links = hits[are_rivals_known & is_unrivalled(ScoredPairs(hits, threshold))]
        return Linked(self._take_out(ScoredPairs(links, threshold)))

    def _take_out(self, matches: ScoredPairs) -> Pairs:
        """Solve these matches, and return the links, whose people are then no longer free."""
        people = solve(matches, self._groups, self._pairing)
        self._groups, self._is_free[people[1]] = self._groups.without(people[0]), False
        return people
