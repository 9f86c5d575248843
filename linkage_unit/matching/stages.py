"""One-to-one linking in stages, from a high threshold down to the chosen one.

The greedy rule takes the best pairs first, so the links above any threshold depend on no pair below it. They are final,
and their people can leave both files before the costly search at the low threshold.
"""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import numpy as np

from linkage_unit.matching.people import Numbers, People
from linkage_unit.matching.scoring import Scorer, score
from linkage_unit.matching.solving import in_order, is_unrivalled, solve
from linkage_unit.matching.stage_plans import BestMatches, Stage, plan_stages
from linkage_unit.matching.threshold import Choice, decide
from linkage_unit.search.candidates import Candidates, Runner, Task, find_candidates
from linkage_unit.search.kernels.bits import Rows, join
from linkage_unit.search.lsh import SAMPLE
from linkage_unit.search.pairs import Groups, ScoredPairs
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.work import TooManyPairsError, Work
from protocol.terms import Method, Pairing, Terms

# Running the four steps of a linkage once for each stage, on the people who have no link yet.


@dataclass(frozen=True)
class Linked:
    """The left and the right people of the links, in order. The other fields are as in `Candidates`."""

    people: tuple[Rows, Rows]
    recall: float | None = None
    exact_search: bool = False
    left_out: bool = False


class Unlinked:
    """The people of two files who have no link yet."""

    def __init__(self, left: People, right: People, scorer: Scorer, terms: Terms, runner: Runner) -> None:
        self._sides, self._scorer, self._terms, self._runner = (left, right), scorer, terms, runner
        # When every pair is wanted, searching equal people once would save no pairs.
        self._groups = left.equals if terms.pairs is Pairing.ONE_TO_ONE else Groups.of_one(len(left))
        self._is_free = np.ones(len(right), np.bool_)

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
        found = self._matches(threshold, for_search, self._groups.firsts, np.flatnonzero(self._is_free), task, work)
        return Linked(self._take_out(found.pairs), found.recall, found.exact_search, found.left_out)

    def _link_suggested(self, threshold: Threshold, for_search: Threshold, task: Task, work: Work) -> Linked:
        """Link the pairs that the task finds and that prove to have no rival, and take them out.

        A pair that outscores every other pair of its two people is a link of the greedy rule. So only the people of
        the suggested pairs are searched exactly, and only down to this threshold. The rest wait for a later stage.
        """
        matches, exact = partial(self._matches, threshold, for_search), Task(for_search)
        firsts, free = self._groups.firsts, np.flatnonzero(self._is_free)
        hits = matches(firsts, free, task, work.scope("suggestions", 0, 0.2)).pairs.hits
        lefts, rights = np.unique(hits["left"]), np.unique(hits["right"])
        of_rights = matches(firsts, rights, exact, work.scope("right rivals", 0.2, 0.6))
        # Few queries are quicker than many, unless the index would then be much larger than the left file's.
        others, swap = free[~np.isin(free, rights)], len(free) <= 2 * len(self._sides[0])
        of_lefts = matches(lefts, others, exact, work.scope("left rivals", 0.6, 1), swap=swap)

        hits = join([of_rights.pairs.hits, of_lefts.pairs.hits])
        are_rivals_known = np.isin(hits["left"], lefts) & np.isin(hits["right"], rights)
        are_rivals_known &= not (of_rights.left_out or of_lefts.left_out)
        links = hits[are_rivals_known & is_unrivalled(ScoredPairs(hits, threshold))]
        return Linked(self._take_out(ScoredPairs(links, threshold)))

    def _matches(
        self,
        threshold: Threshold,
        for_search: Threshold,
        lefts: Numbers,
        rights: Numbers,
        task: Task | None,
        work: Work,
        *,
        swap: bool = False,
    ) -> Candidates:
        """The first three steps, on these people. The left ones are indexed or, with `swap`, the right ones."""
        left, right = self._sides
        (ours, _), (theirs, _) = left.variants(lefts), right.variants(rights)
        if task and not (len(ours) and len(theirs)):
            return Candidates(ScoredPairs(join([]), threshold))
        if task:  # checkpoints hold places among these rows, so they serve only a search of these very rows
            work = work.scope(" ".join(hashlib.sha256(rows).hexdigest() for rows in (ours.data, theirs.data)))
        order = -1 if swap else 1
        indexed, streamed = (left.words_of(ours), right.words_of(theirs))[::order]
        found = find_candidates(indexed, streamed.view(np.uint8), for_search, self._terms, work, self._runner, task)
        hits = found.pairs.hits
        our_places, their_places = (hits["left"], hits["right"])[::order]
        hits["left"], hits["right"] = ours[our_places], theirs[their_places]
        return replace(found, pairs=decide(score(found.pairs, left, right, self._scorer), threshold))

    def _take_out(self, matches: ScoredPairs) -> tuple[Rows, Rows]:
        """The fourth step, whose links are returned."""
        people = solve(matches, self._groups, self._terms.pairs)
        self._groups, self._is_free[people[1]] = self._groups.without(people[0]), False
        return people


# A whole one-to-one linkage: sampling the best matches, planning the stages, and running them.

_FEWEST_PAIRS = 5_000_000_000  # of a left and a right filter. Fewer are searched in a second, which planning would take
_SAMPLE_FOR_EXACT = 250  # people, who show the share that leaves at a stage to within a few points


def link_in_stages(
    left: People, right: People, scorer: Scorer, choice: Choice, terms: Terms, work: Work, runner: Runner
) -> Linked:
    """The links under the terms. Small files, all pairs and the paper's other methods take one stage."""
    unlinked, is_lsh = Unlinked(left, right, scorer, terms, runner), terms.method is Method.LSH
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
