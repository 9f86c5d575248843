"""Running the four steps of a linkage once for each stage, on the people who have no link yet."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from linkage_unit.matching.candidates import Runner, Task, find_candidates
from linkage_unit.matching.evidence import Scorer
from linkage_unit.matching.kernels.bits import Rows
from linkage_unit.matching.lsh.design import SAMPLE
from linkage_unit.matching.pairs import Groups
from linkage_unit.matching.people import People
from linkage_unit.matching.scoring import score
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.solving import in_order, solve
from linkage_unit.matching.stages.matches import BestMatches
from linkage_unit.matching.stages.planning import Stage, plan_stages
from linkage_unit.matching.threshold import Choice, decide
from linkage_unit.matching.work import TooManyPairsError, Work
from protocol.terms import Method, Pairing, Terms

_FEWEST_PAIRS = 5_000_000_000  # of a left and a right filter. Fewer are searched in a second, which planning would take
_SAMPLE_FOR_EXACT = 250  # people, who show the share that leaves at a stage to within a few points


@dataclass(frozen=True)
class Linked:
    """The left and the right people of the links, in order. The other fields are as in `Candidates`."""

    people: tuple[Rows, Rows]
    recall: float | None = None
    exact_search: bool = False
    left_out: bool = False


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
            # Checkpoints hold row numbers among the unlinked, so they serve only a stage with these very people.
            who = hashlib.sha256(self._groups.firsts.tobytes() + self._is_free.tobytes()).hexdigest()
            name = f"stage {stage.threshold.value} {stage.draw is None} {who}"
            part = work.scope(name, starts[number] / starts[-1], starts[number + 1] / starts[-1])
            task = Task(stage.for_search, masks=np.array(part.once("tables", stage.draw)) if stage.draw else None)
            parts.append(self.link(stage.threshold, stage.for_search, task, part))
        lefts, rights = (np.concatenate([each.people[side] for each in parts]) for side in (0, 1))
        return Linked(in_order(lefts, rights), left_out=any(each.left_out for each in parts))

    def link(self, threshold: Threshold, for_search: Threshold, task: Task | None, work: Work) -> Linked:
        """Link those whose score reaches the threshold, and take them out."""
        (left, right), terms = self._sides, self._terms
        rows, _ = left.variants(self._groups.firsts)
        queries, _ = right.variants(np.flatnonzero(self._is_free))
        if task and not (len(rows) and len(queries)):
            return Linked((np.empty(0, np.uint32), np.empty(0, np.uint32)))
        found = find_candidates(
            left.words_of(rows), right.words_of(queries).view(np.uint8), for_search, terms, work, self._runner, task
        )
        hits = found.pairs.hits
        hits["left"], hits["right"] = rows[hits["left"]], queries[hits["right"]]
        matches = decide(score(found.pairs, left, right, self._scorer), threshold)
        people = solve(matches, self._groups, terms.pairs)
        self._groups, self._is_free[people[1]] = self._groups.without(people[0]), False
        return Linked(people, found.recall, found.exact_search, found.left_out)
