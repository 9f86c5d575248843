"""A whole linkage under a project's terms, in four steps over `ScoredPairs`.

1. `find_candidates` searches for the pairs of filters that are similar enough to matter.
2. `score` turns pairs of filters into scored pairs of people.
3. `decide` keeps the pairs that are matches.
4. `solve` chooses the links among the matches.

The threshold is chosen before all four, from samples, because the search can only skip what lies below a known one.
Large one-to-one linkages take the four steps in several `stages`, from a high threshold down to the chosen one.
After them, `judge` says how far the links can be trusted. Match keys take the same steps, in `match_keys`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.judging import judge, rounded_share
from linkage_unit.matching.match_keys import Matches, field_agreement, match
from linkage_unit.matching.people import Numbers, People
from linkage_unit.matching.scoring import Scorer
from linkage_unit.matching.stages import link_in_stages
from linkage_unit.matching.threshold import Choice
from linkage_unit.search.buckets import GROUP, share_a_table
from linkage_unit.search.candidates import JOIN, Runner, Task
from linkage_unit.search.exact import Plan, lowest_price, search
from linkage_unit.search.kernels.bits import Packed, Rows, to_words
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.work import Checkpoints, Work
from protocol.match_keys.layout import Histogram
from protocol.messages import Caveat, Outcome
from protocol.terms import MAX_PAIRS, Measure, Pairing, Terms


@dataclass(frozen=True)
class Links:
    """The linked people, sorted by the left and then by the right, and what the owners are told of them.

    `sure` is each link's grade, if the terms ask for grades.
    """

    left: Rows
    right: Rows
    outcome: Outcome
    sure: NDArray[np.bool_] | None = None


def link(
    left: Packed,
    right: Packed,
    terms: Terms,
    *,
    threads: int,
    people: tuple[Numbers | None, Numbers | None] = (None, None),
    histograms: Sequence[Histogram | None] = (),
    max_pairs: int = MAX_PAIRS,
    checkpoints: Checkpoints | None = None,
    on_progress: Callable[[float], None] | None = None,
    runner: Runner = Task.run,
    scope: str = "link",
) -> Links:
    """Link two arrays of filters. The same filters and terms always give the same links.

    `people` gives each filter's person on either side, counting up from 0. Without it, each filter is a person.
    Under terms with match keys, the arrays have a vector for each person, and `histograms` are the two owners'.

    A call with the `checkpoints` and the `scope` of an interrupted one goes on from there, so linkages of other
    filters or terms that share the store must each have a scope of their own. `on_progress` gets the share that is
    done, and may raise to stop the work. `runner` says where the search runs. If more than `max_pairs` pairs reach a
    threshold that the terms give, `TooManyPairsError` is raised.
    """
    with Work(threads, max_pairs, checkpoints, on_progress).scope(scope).keeping_in_touch() as work:
        if terms.match_keys:
            return _links_of(match(to_words(left), right, terms.match_keys, histograms, work, runner), terms)
        ours, theirs = (
            People.of(to_words(side, threads), owners) for side, owners in zip((left, right), people, strict=True)
        )
        return _link_filters(ours, theirs, terms, work, runner)


def _link_filters(left: People, right: People, terms: Terms, work: Work, runner: Runner) -> Links:
    scorer = Scorer(left, right, terms, work.threads)
    choice = Choice(left, right, scorer, terms, work.scope("threshold", stop=0))
    linked = link_in_stages(left, right, scorer, choice, terms, work, runner)
    judgement = judge(left, right, linked.people, choice, scorer, terms)
    outcome = Outcome(
        threshold=choice.threshold.value,
        basis=choice.basis,
        false_link_share=judgement.false_link_share,
        caveats=(*judgement.caveats, *([Caveat.CROWDS] if linked.left_out else [])),
        recall=None if linked.recall is None else round(linked.recall, 3),
        exact_search=linked.exact_search,
    )
    return Links(*linked.people, outcome, judgement.sure)


def _links_of(matches: Matches, terms: Terms) -> Links:
    kept = matches.is_link | (terms.pairs is Pairing.ALL)
    count = int(matches.is_link.sum())
    outcome = Outcome(
        threshold=float(f"{matches.thresholds.min():.2g}"),
        basis="estimated",
        false_link_share=rounded_share(matches.false_links, count) if count else None,
        caveats=matches.caveats,
        field_agreement=field_agreement(matches.agreeing, count),
    )
    return Links(matches.left[kept], matches.right[kept], outcome, matches.is_sure[kept] if terms.grades else None)


# Compiling kernels before they are needed, or loading them from the cache.


def warm_up(*, everything: bool = False) -> None:
    """Get the kernels of a small job with default terms ready, which is what a first user waits for.

    Those of large files, LSH and match keys are compiled by the first job that needs them, or here with `everything`.
    """
    filters = np.random.default_rng(0).integers(256, size=(256, 64), dtype=np.uint8)  # enough to estimate a threshold
    link(filters, filters, Terms(filter_bits=512), threads=1)
    if everything:
        words, threshold = to_words(filters), Threshold(Measure.DICE, 1)
        lowest_price(words, words, threshold)
        search(Plan("rings", 2, 1).build(words, threshold, 1), filters, Work(1))
        masks = np.full((1, words.shape[1], GROUP), 255, np.uint64)
        share_a_table(words, words, Task(threshold, masks=masks).run(words, filters, Work(1)).hits, masks)
        JOIN.run(words, filters, Work(1))
