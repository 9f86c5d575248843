"""A whole one-to-one linkage: sampling the best matches, planning the stages, and running them."""

from contextlib import suppress
from dataclasses import replace

from linkage_unit.matching.candidates import Runner
from linkage_unit.matching.evidence import Scorer
from linkage_unit.matching.lsh.design import SAMPLE
from linkage_unit.matching.people import People
from linkage_unit.matching.stages.matches import BestMatches
from linkage_unit.matching.stages.planning import plan_stages
from linkage_unit.matching.stages.unlinked import Linked, Unlinked
from linkage_unit.matching.threshold import Choice
from linkage_unit.matching.work import TooManyPairsError, Work
from protocol.terms import Method, Pairing, Terms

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
