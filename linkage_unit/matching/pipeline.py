"""The links of two files under a project's terms, and what the owners are told of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.clusters import cluster
from linkage_unit.matching.comparison import Floats, Side, field_agreement, field_weights, rounded_share
from linkage_unit.matching.encodings import encoding_of
from linkage_unit.matching.gold import Tags, measure_links
from linkage_unit.matching.memory import Dataset
from linkage_unit.matching.people import Numbers, People
from linkage_unit.rows import StoredRows
from linkage_unit.search.buckets import GROUP, share_a_table
from linkage_unit.search.candidates import Runner, Task
from linkage_unit.search.exact import Plan, lowest_price, search
from linkage_unit.search.kernels.bits import Packed, Rows, to_words
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.work import Checkpoints, Work
from protocol.match_keys.layout import Decoys, FieldLayout, Layout, Strangers
from protocol.messages import Caveat, Outcome
from protocol.terms import MAX_PAIRS, Delivery, Measure, Terms
from protocol.wire import REF_BYTES


@dataclass(frozen=True)
class Links:
    """The linked people, sorted by the left and then by the right, and what the owners are told of them.

    The rest is as in `Judgement`.
    """

    left: Rows
    right: Rows
    outcome: Outcome
    sure: NDArray[np.bool_] | None = None
    chances: Floats | None = None
    differs: NDArray[np.uint64] | None = None


def link(
    left: Packed | StoredRows,
    right: Packed | StoredRows,
    terms: Terms,
    *,
    threads: int,
    people: tuple[Numbers | None, Numbers | None] = (None, None),
    strangers: Sequence[Strangers | None] = (None, None),
    gold: Sequence[Tags] = (),
    max_pairs: int = MAX_PAIRS,
    checkpoints: Checkpoints | None = None,
    on_progress: Callable[[float], None] | None = None,
    runner: Runner = Task.run,
    scope: str = "link",
) -> Links:
    """Link two arrays of filters, or of records of match keys. The same arrays and terms always give the same links.

    `people` gives each filter's person on either side, counting up from 0. Without it, each filter is a person.
    With match keys, `strangers` has each owner's decoys. The `gold` tags only measure the links.

    A call with the `checkpoints` and the `scope` of an interrupted one goes on from there, so linkages of other
    filters or terms that share the store must each have a scope of their own. `on_progress` gets the share that is
    done, and may raise to stop the work. `runner` says where the search runs. If more than `max_pairs` pairs reach a
    threshold that the terms give, `TooManyPairsError` is raised.
    """
    with Work(threads, max_pairs, checkpoints, on_progress).scope(scope).keeping_in_touch() as work:
        ours, theirs = (
            Side(People.of(filters, owners), own)
            for filters, owners, own in zip((left, right), people, strangers, strict=True)
        )
        comparison = encoding_of(terms).load()(ours, theirs, terms, work, runner)
        linked = comparison.links()
        judged = comparison.judge(linked.people)
    false_links = judged.false_links if judged.links else None
    outcome = Outcome(
        threshold=judged.threshold,
        basis=judged.basis,
        false_link_share=None if false_links is None else rounded_share(false_links, judged.links),
        caveats=(*judged.caveats, *([Caveat.CROWDS] if linked.left_out else [])),
        recall=None if linked.recall is None else round(linked.recall, 3),
        exact_search=linked.exact_search,
        field_agreement=field_agreement(judged.agreeing, judged.links),
        field_presence=field_agreement(judged.present, judged.links),
        field_weights=field_weights(judged.weights, judged.links),
        measured=measure_links(linked.people, gold[0], gold[1], len(ours.people)) if gold else None,
    )
    return Links(*linked.people, outcome, judged.sure, judged.chances, judged.differs)


def warm_up(*, filters: bool = False, everything: bool = False) -> None:
    """Compile the kernels of match keys, or those of a small job with `filters`, before any owner waits for them.

    Those for large files of filters and for LSH are compiled by the first job that needs them, or with `everything`.
    """
    some = np.random.default_rng(0).integers(256, size=(256, 64), dtype=np.uint8)  # enough to estimate a threshold
    if everything or not filters:
        layout = Layout(version=2, fields=(FieldLayout(entropy=200, minhash_entropy=0),))
        terms = Terms(filter_bits=8 * layout.record_bytes, match_keys=layout, result=Delivery.KEYS, probabilities=True)
        records, decoys = some.reshape(32, -1)[:, : layout.record_bytes].copy(), Decoys(people=32, patterns={})
        refs, people = np.arange(32, dtype=np.uint8).repeat(REF_BYTES).reshape(32, -1), np.arange(32, dtype=np.uint32)
        cluster([Dataset(name, refs, records, people, decoys) for name in "ab"], terms, None, threads=1)
    if everything or filters:
        link(some, some, Terms(filter_bits=512), threads=1)
    if everything:
        words, threshold = to_words(some), Threshold(Measure.DICE, 1)
        lowest_price(words, words, threshold)
        for plan in (Plan("rings", 2, 1), Plan("blocks", 2)):
            search(plan.build(words, threshold, 1), some, Work(1))
        masks = np.full((1, words.shape[1], GROUP), 255, np.uint64)
        share_a_table(words, words, Task(threshold, masks=masks).run(words, some, Work(1)).hits, masks)
