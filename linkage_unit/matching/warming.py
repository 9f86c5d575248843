"""Compiling kernels before they are needed, or loading them from the cache."""

import numpy as np

from linkage_unit.matching.candidates import JOIN, Task
from linkage_unit.matching.indexes.planning import Plan, lowest_price
from linkage_unit.matching.indexes.search import search
from linkage_unit.matching.kernels.bits import to_words
from linkage_unit.matching.lsh.buckets import GROUP, share_a_table
from linkage_unit.matching.pipeline import link
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.work import Work
from protocol.terms import Measure, Terms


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
