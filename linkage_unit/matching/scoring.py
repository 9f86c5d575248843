"""Step 2, scoring: from pairs of filters to scored pairs of people."""

from dataclasses import replace

import numpy as np

from linkage_unit.matching.evidence import Scorer
from linkage_unit.matching.pairs import ScoredPairs
from linkage_unit.matching.people import People, best_of_each
from linkage_unit.matching.threads import spans

_WHOLE = 30_000  # an adjusted score is kept as a fraction of this, which fits a hit and every threshold in thousandths
_AT_ONCE = 2**20  # pairs, whose working takes about 100 MB


def score(candidates: ScoredPairs, left: People, right: People, scorer: Scorer) -> ScoredPairs:
    """Pairs of people, each with the score of its best pair of variants. The candidates' array is reused."""
    hits = candidates.hits
    if scorer.adjusted:
        for block in (hits[part] for part in spans(len(hits), _AT_ONCE)):
            block["common"] = scorer(left, block["left"], right, block["right"]) * _WHOLE + 1e-6
            block["total"] = 2 * _WHOLE
        candidates = replace(candidates, threshold=None)
    if not (left.have_variants or right.have_variants):
        return candidates
    hits["left"], hits["right"] = left.owners[hits["left"]], right.owners[hits["right"]]
    best = best_of_each(hits["left"].astype(np.uint64) << 32 | hits["right"], candidates.dice)
    return replace(candidates, hits=hits[best])
