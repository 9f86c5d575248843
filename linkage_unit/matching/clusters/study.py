"""One run of a study: search every pair of files and every file within itself, cluster, and name the clusters."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.candidates import Runner, Task
from linkage_unit.matching.clusters.edges import PairSearch
from linkage_unit.matching.clusters.joined import joined_edges
from linkage_unit.matching.clusters.keys import inherit_keys
from linkage_unit.matching.clusters.memory import Arrays, Edges, File, Holding, Members, Memory, Names
from linkage_unit.matching.clusters.merging import Strengths, merge
from linkage_unit.matching.judging import FEWEST_LINKS, rounded_share
from linkage_unit.matching.kernels.bits import Packed, Rows
from linkage_unit.matching.match_keys.linking import field_agreement
from linkage_unit.matching.pairs import ScoredPairs
from linkage_unit.matching.threshold.estimation import CAUTIOUS_DICE
from linkage_unit.matching.work import Checkpoints, Work
from protocol.studies import StudyOutcome
from protocol.terms import MAX_PAIRS, Terms

# Few records have a duplicate in their own file, while their relatives are all there. So a pair within a file must
# score this much more than one across files to start a merge.
_OWN_FILE = 0.08
# A person who has a better partner in the other file is likelier a twin than a duplicate of it. So an edge loses this
# much of what it lacks of the best one at either end. Both were found by trial on the study in docs/quality.md.
_RIVAL = 0.7


@dataclass(frozen=True, repr=False)
class Clustering:
    """`keys[name]` has a person key for each of that party's refs. `memory` is the next run's `earlier`."""

    keys: dict[str, Packed]
    outcome: StudyOutcome
    memory: dict[str, NDArray[Any]]


def cluster(
    holdings: Sequence[Holding],
    terms: Terms,
    earlier: Arrays | None,
    *,
    threads: int,
    max_pairs: int = MAX_PAIRS,
    checkpoints: Checkpoints | None = None,
    on_progress: Callable[[float], None] | None = None,
    runner: Runner = Task.run,
) -> Clustering:
    """Give every person of every party a key. The clusters do not depend on the order of the holdings.

    With the `earlier` run's memory, only new and corrected people are searched, and keys stay where they can. The
    other arguments are those of `link`, and `max_pairs` holds for each pair of files.
    """
    before = Memory.from_arrays(earlier) if earlier else Memory()
    in_order = sorted(holdings, key=lambda holding: holding.name)
    files = [File(holding, before.members.get(holding.name), threads) for holding in in_order]
    with Work(threads, max_pairs, checkpoints, on_progress).keeping_in_touch() as work:
        edges = _find_edges(files, before, terms, work, runner)

    starts = dict(
        zip((file.name for file in files), accumulate(map(len, (f.refs for f in files)), initial=0), strict=False)
    )
    clusters = _merge(sum(len(file.refs) for file in files), starts, edges, terms)
    keys = inherit_keys(clusters, _earlier_clusters(files, before), before.keys)
    members = {
        file.name: Members(file.refs, file.digests, clusters[starts[file.name] :][: len(file.refs)]) for file in files
    }
    by_party = {name: keys[each.clusters] for name, each in members.items()}
    return Clustering(by_party, _outcome(edges), Memory(members, edges, keys).to_arrays())


def _find_edges(files: list[File], before: Memory, terms: Terms, work: Work, runner: Runner) -> dict[Names, Edges]:
    files = [file for file in files if len(file.refs)]
    own = [] if terms.match_keys else files  # no two people of one file share a tag
    pairs = [*combinations(files, 2), *zip(own, own, strict=True)]
    edges: dict[Names, Edges] = {}
    for done, (left, right) in enumerate(pairs):
        names = left.name, right.name
        # Checkpoints are of these very people. Every pair has an equal share of the progress, which so shows no size.
        content = hashlib.sha256(left.digests.tobytes() + right.digests.tobytes()).hexdigest()
        part = work.scope(f"{names} {content}", done / len(pairs), (done + 1) / len(pairs))
        if terms.match_keys:
            edges[names] = joined_edges(left, right, terms.match_keys, part, runner)
            continue
        search = PairSearch(left, right, terms, part, runner)
        found = search.updated(before.edges.get(names))
        edges[names] = found or (search.within(_own_threshold(left.name, edges)) if left is right else search.across())
        part.report(1)
    return edges


def _own_threshold(name: str, edges: dict[Names, Edges]) -> float:
    """A file's non-matches within itself are much like those that it has in the others."""
    across = [each.rule.threshold for names, each in edges.items() if name in names and len(set(names)) == 2]
    return round(median(across), 3) if across else CAUTIOUS_DICE


def _merge(count: int, starts: dict[str, int], edges: dict[Names, Edges], terms: Terms) -> Rows:
    ones, others, strengths = [np.empty(0, np.uint32)], [np.empty(0, np.uint32)], [np.empty(0)]
    for (left, right), each in edges.items():
        ones.append(each.hits["left"] + np.uint32(starts[left]))
        others.append(each.hits["right"] + np.uint32(starts[right]))
        strengths.append(_strengths(each, terms, is_within=left == right))
    return merge(count, np.concatenate(ones), np.concatenate(others), np.concatenate(strengths))


def _strengths(edges: Edges, terms: Terms, *, is_within: bool) -> Strengths:
    """How far each edge lies above its threshold, less what speaks against it."""
    scores, threshold = ScoredPairs(edges.hits, None).dice, edges.rule.threshold
    above = np.maximum(scores - threshold, 0)
    if is_within:  # near the top of the scale there is no room for the whole margin
        return above - (min(_OWN_FILE, (1 - threshold) / 3) if terms.threshold == "auto" else 0)
    best_rival = scores
    for end in (edges.hits["left"], edges.hits["right"]):
        best = np.zeros(int(end.max(initial=0)) + 1)
        np.maximum.at(best, end, scores)
        best_rival = np.maximum(best_rival, best[end])
    return above - _RIVAL * (best_rival - scores)


def _earlier_clusters(files: list[File], before: Memory) -> NDArray[np.intp]:
    parts = [np.empty(0, np.intp)]
    for file in files:
        clusters = before.members[file.name].clusters if file.name in before.members else np.empty(0, np.uint32)
        parts.append(np.append(clusters.astype(np.intp), -1)[file.earlier])
    return np.concatenate(parts)


def _outcome(edges: dict[Names, Edges]) -> StudyOutcome:
    rules = [each.rule for each in edges.values()]
    estimated = [(rule.false_links, rule.links) for rule in rules if rule.false_links is not None]
    if (links := sum(links for _, links in estimated)) < FEWEST_LINKS:
        return StudyOutcome()
    caveats = sorted({caveat for rule in rules for caveat in rule.caveats})
    agreeing = [rule.agreeing for rule in rules if rule.agreeing]
    return StudyOutcome(
        false_link_share=rounded_share(sum(false for false, _ in estimated), links),
        caveats=tuple(caveats),
        field_agreement=field_agreement(np.sum(agreeing, axis=0), links) if agreeing else None,
    )
