"""Joining the tables a group at a time, with a checkpoint after each group."""

from functools import partial

import numpy as np

from linkage_unit.matching.indexes.planning import search_rows
from linkage_unit.matching.kernels.bits import Words
from linkage_unit.matching.kernels.hits import HIT, Hits, join
from linkage_unit.matching.lsh.buckets import Buckets, Masks, share_a_table
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.work import Found, Tally, Work


def search_tables(left: Words, right: Words, threshold: Threshold, masks: Masks, work: Work) -> Found:
    """The pairs at or above the threshold that share at least one of these tables, each once."""
    buckets = Buckets(left, right, masks, threshold.needed(64 * left.shape[1]), work.threads)
    tally, parts = Tally(work.max_pairs), []

    def run(group: int) -> Hits:
        """The group's hits. A query that met its first crowd is noted among them, as a hit without common bits."""
        before = buckets.crowded.copy()
        hits = buckets.join_group(group, tally)
        notes = np.zeros(len(newly_crowded := np.flatnonzero(buckets.crowded > before)), HIT)
        notes["right"] = newly_crowded
        return join([*hits, notes])

    for group in range(len(masks)):
        saved = work.once(f"group-{group}", partial(run, group))
        buckets.crowded[saved["right"][saved["common"] == 0]] = True
        parts.append(saved[saved["common"] > 0])
        buckets.remember(parts[-1])
        tally.resume(sum(map(len, parts)))
        work.report((group + 1) / (len(masks) + 1))

    hits, crowded = join(parts), buckets.crowded
    if crowded.any():
        # Only pairs that share a table are kept, so the result does not depend on which buckets were crowded,
        # and is the same however the records are sharded.
        exact = search_rows(left, right, np.flatnonzero(crowded), threshold, work)
        hits = join([hits[~crowded[hits["right"]]], exact[share_a_table(left, right, exact, masks)]])
        tally.resume(len(hits))
    work.report(1)
    return Found(hits, tally.comparisons)
