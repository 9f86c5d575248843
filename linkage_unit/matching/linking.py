"""A whole linkage under a project's terms: choose the threshold, search, and solve."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from linkage_unit.matching.bits import Packed, Rows, Words, take, to_words
from linkage_unit.matching.checkpoints import Checkpoints, once
from linkage_unit.matching.hits import MAX_PAIRS, Hits
from linkage_unit.matching.planning import Plan
from linkage_unit.matching.search import build_index, join, refuse_flood, search
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.solving import group_identical, one_to_one
from linkage_unit.matching.threads import spans
from linkage_unit.matching.threshold import choose_cut
from protocol.messages import Outcome
from protocol.terms import Measure, Pairing, Terms

_STEP = 16_384  # queries between two checkpoints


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
    words = to_words(left)
    outcome = _decide_threshold(words, right, terms, threads, checkpoints)
    threshold = Threshold(terms.measure, outcome.threshold)

    groups = group_identical(words) if terms.pairs is Pairing.ONE_TO_ONE else None
    if groups and len(groups.firsts) < len(words):
        words = take(words, groups.firsts)
    hits = _search_in_steps(words, right, threshold, threads, max_pairs, checkpoints, on_progress or (lambda _: None))

    left_rows, right_rows = one_to_one(hits, groups, len(right)) if groups else (hits["left"], hits["right"])
    order = np.argsort(left_rows.astype(np.uint64) << 32 | right_rows)
    return Links(left_rows[order], right_rows[order], outcome)


def _decide_threshold(
    words: Words, right: Packed, terms: Terms, threads: int, checkpoints: Checkpoints | None
) -> Outcome:
    if terms.threshold != "auto":
        return Outcome(threshold=terms.threshold, basis="terms")

    def choose() -> Packed:
        cut = choose_cut(words, to_words(right), float(Threshold(terms.measure, terms.floor).dice), threads)
        value = cut.dice if terms.measure is Measure.DICE else round(cut.dice / (2 - cut.dice), 4)
        outcome = Outcome(
            threshold=max(value, terms.floor),
            basis="cautious" if cut.false_link_share is None else "estimated",
            false_link_share=cut.false_link_share,
        )
        return np.frombuffer(outcome.model_dump_json().encode(), np.uint8)

    return Outcome.model_validate_json(once(checkpoints, "threshold", choose).tobytes())


def _search_in_steps(
    words: Words,
    right: Packed,
    threshold: Threshold,
    threads: int,
    max_pairs: int,
    checkpoints: Checkpoints | None,
    on_progress: Callable[[float], None],
) -> Hits:
    index = build_index(words, right, threshold, threads)
    refuse_flood(index, right, max_pairs)
    parts: list[Hits] = []

    def run(step: slice) -> Hits:
        hits = search(index, right[step], threads, max_pairs, sum(map(len, parts))).hits
        hits["right"] += step.start
        return hits

    for step in spans(len(right), _STEP):
        parts.append(once(checkpoints, f"hits-{step.start}-{step.stop}", partial(run, step)))
        on_progress(step.stop / len(right))
    return join(parts)


def warm_up() -> None:
    """Compile every kernel, or load it from the cache, so that no job waits for that."""
    filters = np.random.default_rng(0).integers(256, size=(64, 16), dtype=np.uint8)
    link(filters, filters, Terms(filter_bits=128), threads=1)
    search(Plan("rings", 2, 1).build(to_words(filters), Threshold(Measure.DICE, 1), 1), filters, 1, MAX_PAIRS)
