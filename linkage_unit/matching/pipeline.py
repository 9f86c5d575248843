"""A whole linkage under a project's terms: choose the threshold, search, and solve."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np

from linkage_unit.matching.candidates import Approximation, Runner, Task
from linkage_unit.matching.indexes.planning import Plan
from linkage_unit.matching.indexes.search import search
from linkage_unit.matching.kernels.bits import Packed, Rows, Words, take, to_words
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.solving import group_identical, one_to_one
from linkage_unit.matching.threshold.estimation import Estimate, estimate_threshold
from linkage_unit.matching.work import Checkpoints, Work
from protocol.messages import Outcome
from protocol.terms import MAX_PAIRS, Measure, Method, Pairing, Terms


@dataclass(frozen=True)
class Links:
    """Row numbers of the linked pairs, sorted by left row and then by right."""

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
) -> Links:
    """`on_progress` gets the share that is done after every step, and may raise to stop the work."""
    work = Work(threads, max_pairs, checkpoints, on_progress)
    words = to_words(left, threads)
    threshold, cut = _decide_threshold(words, right, terms, work)

    groups = group_identical(words) if terms.pairs is Pairing.ONE_TO_ONE else None
    if groups and len(groups.firsts) < len(words):
        words = take(words, groups.firsts)
    if terms.method is Method.LSH:
        found, recall = Approximation(words, right, threshold, terms.recall, work).run(runner)
    else:
        found, recall = runner(Task(threshold, terms.method), words, right, work), None
    hits = found.hits

    left_rows, right_rows = one_to_one(hits, groups, len(right)) if groups else (hits["left"], hits["right"])
    order = np.argsort(left_rows.astype(np.uint64) << 32 | right_rows)
    return Links(left_rows[order], right_rows[order], _outcome(threshold, cut, len(order), recall))


def _decide_threshold(words: Words, right: Packed, terms: Terms, work: Work) -> tuple[Threshold, Estimate | None]:
    if terms.threshold != "auto":
        return Threshold(terms.measure, terms.threshold), None

    def choose() -> Packed:
        floor = float(Threshold(terms.measure, terms.floor).dice)
        cut = estimate_threshold(words, to_words(right), floor, work.threads, terms.pairs)
        return np.frombuffer(json.dumps(asdict(cut)).encode(), np.uint8)

    cut = Estimate(**json.loads(work.once("threshold", choose).tobytes()))
    # Rounded down, so that the Jaccard threshold keeps a pair that is exactly at the cut.
    value = cut.dice if terms.measure is Measure.DICE else int(10_000 * cut.dice / (2 - cut.dice)) / 10_000
    return Threshold(terms.measure, max(value, terms.floor)), cut


def _outcome(threshold: Threshold, cut: Estimate | None, links: int, recall: float | None) -> Outcome:
    share = cut.false_link_share(links) if cut else None
    return Outcome(
        threshold=threshold.value,
        basis="terms" if cut is None else "cautious" if share is None else "estimated",
        false_link_share=share,
        recall=None if recall is None else round(recall, 3),
    )


def warm_up() -> None:
    """Compile the default method's kernels, or load them from the cache, so that no job waits for that."""
    filters = np.random.default_rng(0).integers(256, size=(256, 16), dtype=np.uint8)  # enough to choose a cut
    link(filters, filters, Terms(filter_bits=128), threads=1)
    search(Plan("rings", 2, 1).build(to_words(filters), Threshold(Measure.DICE, 1), 1), filters, Work(1))
