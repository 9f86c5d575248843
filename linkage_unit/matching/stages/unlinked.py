"""Running the four steps of a linkage once for each stage, on the people who have no link yet."""

import hashlib
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from linkage_unit.matching.candidates import Candidates, Runner, Task, find_candidates
from linkage_unit.matching.evidence import Scorer
from linkage_unit.matching.kernels.bits import Rows
from linkage_unit.matching.kernels.hits import join
from linkage_unit.matching.pairs import Groups, ScoredPairs
from linkage_unit.matching.people import Numbers, People
from linkage_unit.matching.scoring import score
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.solving import in_order, is_unrivalled, solve
from linkage_unit.matching.stages.planning import Stage
from linkage_unit.matching.threshold import decide
from linkage_unit.matching.work import Work
from protocol.terms import Pairing, Terms

_FEW = 0.25  # of the right records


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
            # Checkpoints hold row numbers among the unlinked, so they serve only a stage with these very people.
            who = hashlib.sha256(self._groups.firsts.tobytes() + self._is_free.tobytes()).hexdigest()
            name = f"stage {stage.threshold.value} {stage.draw is None} {stage.suggests} {who}"
            part = work.scope(name, starts[number] / starts[-1], starts[number + 1] / starts[-1])
            task = Task(stage.for_search, masks=np.array(part.once("tables", stage.draw)) if stage.draw else None)
            link = self._link_suggested if stage.suggests else self.link
            parts.append(link(stage.threshold, stage.for_search, task, part))
        lefts, rights = (np.concatenate([each.people[side] for each in parts]) for side in (0, 1))
        return Linked(in_order(lefts, rights), left_out=any(each.left_out for each in parts))

    def link(self, threshold: Threshold, for_search: Threshold, task: Task | None, work: Work) -> Linked:
        """Link those whose score reaches the threshold, and take them out."""
        found = self._matches(self._groups.firsts, np.flatnonzero(self._is_free), threshold, for_search, task, work)
        return Linked(self._take_out(found.pairs), found.recall, found.exact_search, found.left_out)

    def _link_suggested(self, threshold: Threshold, for_search: Threshold, task: Task, work: Work) -> Linked:
        """Link the pairs that the task finds and that prove to have no rival, and take them out.

        A pair that outscores every other of its two people is a link, whatever else is. So only the people of the
        suggested pairs are searched exactly, and only down to this threshold. The rest wait for a later stage.
        """

        def matches(lefts: Numbers, rights: Numbers, task: Task, work: Work) -> Candidates:
            return self._matches(lefts, rights, threshold, for_search, task, work)

        free, exact = np.flatnonzero(self._is_free), Task(for_search)
        suggested = matches(self._groups.firsts, free, task, work.scope("suggestions", 0, 0.2)).pairs.hits
        lefts, rights = np.unique(suggested["left"]), np.unique(suggested["right"])
        of_rights = matches(self._groups.firsts, rights, exact, work.scope("right rivals", 0.2, 0.6))
        of_lefts = matches(lefts, free[~np.isin(free, rights)], exact, work.scope("left rivals", 0.6, 1))
        hits = join([of_rights.pairs.hits, of_lefts.pairs.hits])
        is_link = is_unrivalled(ScoredPairs(hits, threshold)) & (not (of_rights.left_out or of_lefts.left_out))
        is_link &= np.isin(hits["left"], lefts) & np.isin(hits["right"], rights)
        return Linked(self._take_out(ScoredPairs(hits[is_link], threshold)))

    def _matches(
        self,
        lefts: Numbers,
        rights: Numbers,
        threshold: Threshold,
        for_search: Threshold,
        task: Task | None,
        work: Work,
    ) -> Candidates:
        """The first three steps, on these people."""
        left, right = self._sides
        (rows, _), (queries, _) = left.variants(lefts), right.variants(rights)
        if task and not (len(rows) and len(queries)):
            return Candidates(ScoredPairs(join([]), threshold))
        # A query costs more than an indexed record, so a stage streams the left ones if they are few.
        order = -1 if task and task.masks is None and len(rows) < _FEW * len(queries) else 1
        indexed, streamed = (left.words_of(rows), right.words_of(queries))[::order]
        found = find_candidates(indexed, streamed.view(np.uint8), for_search, self._terms, work, self._runner, task)
        hits = found.pairs.hits
        ours, theirs = (hits["left"], hits["right"])[::order]
        hits["left"], hits["right"] = rows[ours], queries[theirs]
        return replace(found, pairs=decide(score(found.pairs, left, right, self._scorer), threshold))

    def _take_out(self, matches: ScoredPairs) -> tuple[Rows, Rows]:
        """The fourth step, whose links are returned."""
        people = solve(matches, self._groups, self._terms.pairs)
        self._groups, self._is_free[people[1]] = self._groups.without(people[0]), False
        return people
