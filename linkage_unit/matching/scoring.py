"""Step 2, scoring: from pairs of filters to pairs of the records that they stand for."""

from dataclasses import replace

from linkage_unit.matching.pairs import Groups, ScoredPairs


def score(candidates: ScoredPairs, groups: Groups) -> ScoredPairs:
    """Pairs of records, from candidates whose left side is the number of a group in `groups`.

    A record has one filter, so a pair of records scores what its filters do. A group of identical records stays one
    pair, under the group's first row: spelling it out could make millions of pairs that solving does not need.
    """
    if groups.are_single:
        return candidates
    hits = candidates.hits.copy()
    hits["left"] = groups.firsts[hits["left"]]
    return replace(candidates, hits=hits)
