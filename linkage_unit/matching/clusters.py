"""One run of a study: search every pair of files and every file within itself, cluster, and name the clusters."""

import hashlib
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.edges import PairSearch, joined_edges
from linkage_unit.matching.estimation import CAUTIOUS_DICE
from linkage_unit.matching.judging import FEWEST_LINKS, rounded_share
from linkage_unit.matching.match_keys import field_agreement
from linkage_unit.matching.memory import Arrays, Edges, File, Holding, Members, Memory, Names
from linkage_unit.search.candidates import Runner, Task
from linkage_unit.search.kernels.bits import NO_ROW, Packed, Rows
from linkage_unit.search.kernels.compiling import kernel
from linkage_unit.search.pairs import ScoredPairs
from linkage_unit.search.work import Checkpoints, Work
from protocol.studies import KEY_BYTES, StudyOutcome
from protocol.terms import MAX_PAIRS, Terms

# Clustering: the strongest edge first, and two clusters merge only if their members are alike on the whole.
#
# An edge's strength is how far its score lies above its own files' threshold. Two members with no edge count against a
# merge. So one weak edge cannot chain two people together, while a record that is like all of a cluster joins it.

Strengths = NDArray[np.float64]

NO_EDGE = 0.05  # what two members without an edge count against a merge: about the strength of a weak edge. By trial


def merge(count: int, ones: Rows, others: Rows, strengths: Strengths) -> Rows:
    """Each of `count` records' cluster, numbered in the order of their first records.

    An edge of negative strength starts no merge, but counts for less against one than no edge does. Edges of equal
    strength are taken in the order of their records, so the order in which they are given does not matter.
    """
    ends, far_ends = np.concatenate([ones, others]), np.concatenate([others, ones])
    by_end = np.argsort(ends.astype(np.uint64) << 32 | far_ends)
    starts = np.searchsorted(ends[by_end], np.arange(count + 1))
    neighbours, weights = far_ends[by_end], np.concatenate([strengths, strengths])[by_end] + NO_EDGE

    starting = np.flatnonzero(strengths >= 0)
    order = starting[np.lexsort((others[starting], ones[starting], -strengths[starting]))]
    leaders, successors = np.arange(count, dtype=np.uint32), np.full(count, NO_ROW, np.uint32)
    state = leaders, successors, np.ones(count, np.int64), np.full((count, 2), -1, np.int64)
    _merge(ones[order], others[order], (starts, neighbours, weights), state, NO_EDGE)
    firsts = np.full(count, count)
    np.minimum.at(firsts, leaders, np.arange(count))
    return np.asarray(np.cumsum(firsts[leaders] == np.arange(count))[firsts[leaders]] - 1, np.uint32)


@kernel
def _merge(
    ones: Rows,
    others: Rows,
    graph: tuple[NDArray[np.intp], Rows, Strengths],
    state: tuple[Rows, Rows, NDArray[np.int64], NDArray[np.int64]],
    no_edge: float,
) -> None:
    """A cluster is a chain of `successors` from its leader. `refused` has its last refusal, to spare a repeat."""
    starts, neighbours, weights = graph
    leaders, successors, sizes, refused = state
    for edge in range(len(ones)):
        small, large = leaders[ones[edge]], leaders[others[edge]]
        if sizes[small] > sizes[large]:
            small, large = large, small
        if small == large or (refused[small, 0] == large and refused[small, 1] == sizes[small] + sizes[large]):
            continue
        total, member = 0.0, small
        while member != NO_ROW:
            for at in range(starts[member], starts[member + 1]):
                if leaders[neighbours[at]] == large:
                    total += weights[at]
            member = successors[member]
        if total < no_edge * sizes[small] * sizes[large] - 1e-9:
            refused[small, 0], refused[small, 1] = large, sizes[small] + sizes[large]
            continue
        member = last = small
        while member != NO_ROW:
            leaders[member], last, member = large, member, successors[member]
        successors[last], successors[large] = successors[large], small
        sizes[large] += sizes[small]


# Person keys that outlive runs: which cluster inherits which key, when evidence has merged or split people.


def inherit_keys(clusters: Rows, earlier: NDArray[np.intp], earlier_keys: Packed) -> Packed:
    """Each cluster's key. `earlier` gives each record's cluster in the last run, or -1 for a new record.

    A key is offered to the cluster that has most of its records. A cluster takes the offer that most of its records
    had, and without any it gets a new random key. In a tie, the earlier cluster and the lesser key win.
    """
    count = int(clusters.max()) + 1 if len(clusters) else 0
    keys = np.frombuffer(secrets.token_bytes(count * KEY_BYTES), np.uint8).reshape(count, KEY_BYTES).copy()
    known = earlier >= 0
    pairs, records = np.unique(earlier[known] << 32 | clusters[known], return_counts=True)
    old, new = pairs >> 32, pairs & 0xFFFFFFFF
    offers = _firsts(old, np.lexsort((new, -records, old)))
    old, new, records = old[offers], new[offers], records[offers]
    leading = np.ascontiguousarray(earlier_keys[old, :8]).view(">u8").ravel()
    taken = _firsts(new, np.lexsort((leading, -records, new)))
    keys[new[taken]] = earlier_keys[old[taken]]
    return keys


def _firsts(groups: NDArray[np.intp], order: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.asarray(order[np.diff(groups[order], prepend=-1) != 0])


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
    clusters = _merge_edges(sum(len(file.refs) for file in files), starts, edges, terms)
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


def _merge_edges(count: int, starts: dict[str, int], edges: dict[Names, Edges], terms: Terms) -> Rows:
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
