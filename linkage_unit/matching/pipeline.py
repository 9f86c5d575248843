"""A whole linkage under a project's terms, in four steps over `ScoredPairs`.

1. `find_candidates` searches for the pairs of filters that are similar enough to matter.
2. `score` turns pairs of filters into pairs of the records that they stand for.
3. `decide` keeps the pairs that are matches.
4. `solve` chooses the links among the matches.

The threshold is chosen before all four, from samples, because the search can only skip what lies below a known one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linkage_unit.matching.candidates import Runner, Task, find_candidates
from linkage_unit.matching.indexes.planning import Plan
from linkage_unit.matching.indexes.search import search
from linkage_unit.matching.kernels.bits import Packed, Rows, to_words
from linkage_unit.matching.pairs import Groups
from linkage_unit.matching.scoring import score
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.solving import solve
from linkage_unit.matching.threshold import choose_threshold, decide
from linkage_unit.matching.work import Checkpoints, Work
from protocol.messages import Outcome
from protocol.terms import MAX_PAIRS, Measure, Pairing, Terms


@dataclass(frozen=True)
class Links:
    """Row numbers of the linked pairs, sorted by left row and then by right, and what the owners are told of them."""

    left: Rows
    right: Rows
    outcome: Outcome


def link(
    left: Packed,
    right: Packed,
    terms: Terms,
    *,
    threads: int,
    max_pairs: int = MAX_PAIRS,
    checkpoints: Checkpoints | None = None,
    on_progress: Callable[[float], None] | None = None,
    runner: Runner = Task.run,
    scope: str = "link",
) -> Links:
    """Link two arrays of filters, one record a row. The same filters and terms always give the same links.

    A call with the `checkpoints` and the `scope` of an interrupted one goes on from there, so linkages of other
    filters or terms that share the store must each have a scope of their own. `on_progress` gets the share that is
    done, and may raise to stop the work. `runner` says where the search runs. If more than `max_pairs` pairs reach the
    threshold, `TooManyPairsError` is raised.
    """
    work = Work(threads, max_pairs, checkpoints, on_progress).scope(scope)
    words = to_words(left, threads)
    choice = choose_threshold(words, right, terms, work.scope("threshold", stop=0))
    # When every pair is wanted, searching identical filters once would save no pairs.
    groups = Groups.of_identical(words) if terms.pairs is Pairing.ONE_TO_ONE else Groups.of_one(len(words))
    words = groups.distinct(words)

    candidates = find_candidates(words, right, choice.threshold, terms, work.scope("candidates"), runner)
    scored = score(candidates.pairs, groups)
    matches = decide(scored, choice.threshold)
    left_rows, right_rows = solve(matches, groups, terms.pairs)

    outcome = Outcome(
        threshold=choice.threshold.value,
        basis=choice.basis,
        false_link_share=choice.false_link_share(len(left_rows)),
        recall=None if candidates.recall is None else round(candidates.recall, 3),
        exact_search=candidates.exact_search,
    )
    return Links(left_rows, right_rows, outcome)


def warm_up() -> None:
    """Compile the default method's kernels, or load them from the cache, so that no job waits for that."""
    filters = np.random.default_rng(0).integers(256, size=(256, 16), dtype=np.uint8)  # enough to estimate a threshold
    link(filters, filters, Terms(filter_bits=128), threads=1)
    search(Plan("rings", 2, 1).build(to_words(filters), Threshold(Measure.DICE, 1), 1), filters, Work(1))
