"""A whole linkage under a project's terms: choose the threshold, search, and solve."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linkage_unit.matching.bits import Packed, Rows, Words, take, to_words
from linkage_unit.matching.hits import MAX_PAIRS
from linkage_unit.matching.methods import build_index
from linkage_unit.matching.planning import Plan
from linkage_unit.matching.search import search
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.solving import group_identical, one_to_one
from linkage_unit.matching.threshold import choose_cut
from linkage_unit.matching.work import Checkpoints, Work
from protocol.messages import Outcome
from protocol.terms import Measure, Pairing, Terms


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
) -> Links:
    """`on_progress` gets the share that is done after every step, and may raise to stop the work."""
    work = Work(threads, max_pairs, checkpoints, on_progress)
    words = to_words(left)
    outcome = _decide_threshold(words, right, terms, work)
    threshold = Threshold(terms.measure, outcome.threshold)

    groups = group_identical(words) if terms.pairs is Pairing.ONE_TO_ONE else None
    if groups and len(groups.firsts) < len(words):
        words = take(words, groups.firsts)
    hits = search(build_index(terms.method, words, right, threshold, threads), right, work).hits

    left_rows, right_rows = one_to_one(hits, groups, len(right)) if groups else (hits["left"], hits["right"])
    order = np.argsort(left_rows.astype(np.uint64) << 32 | right_rows)
    return Links(left_rows[order], right_rows[order], outcome)


def _decide_threshold(words: Words, right: Packed, terms: Terms, work: Work) -> Outcome:
    if terms.threshold != "auto":
        return Outcome(threshold=terms.threshold, basis="terms")

    def choose() -> Packed:
        cut = choose_cut(words, to_words(right), float(Threshold(terms.measure, terms.floor).dice), work.threads)
        value = cut.dice if terms.measure is Measure.DICE else round(cut.dice / (2 - cut.dice), 4)
        outcome = Outcome(
            threshold=max(value, terms.floor),
            basis="cautious" if cut.false_link_share is None else "estimated",
            false_link_share=cut.false_link_share,
        )
        return np.frombuffer(outcome.model_dump_json().encode(), np.uint8)

    return Outcome.model_validate_json(work.once("threshold", choose).tobytes())


def warm_up() -> None:
    """Compile the default method's kernels, or load them from the cache, so that no job waits for that."""
    filters = np.random.default_rng(0).integers(256, size=(64, 16), dtype=np.uint8)
    link(filters, filters, Terms(filter_bits=128), threads=1)
    search(Plan("rings", 2, 1).build(to_words(filters), Threshold(Measure.DICE, 1), 1), filters, Work(1))
