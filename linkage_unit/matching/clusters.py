"""One run of a study: match every two files, merge their people into clusters, and give each cluster a person key."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.certainty import certainties
from linkage_unit.matching.comparison import (
    FEWEST_LINKS,
    Floats,
    Likely,
    field_agreement,
    field_weights,
    rounded_share,
)
from linkage_unit.matching.edges import File, Matched, find_edges
from linkage_unit.matching.encodings import encoding_of
from linkage_unit.matching.gold import Tags, measure_clusters
from linkage_unit.matching.keys import Numbers, firsts_of, former_keys, give_keys, merged_before, remembered
from linkage_unit.matching.memory import Arrays, Dataset, Edges, Keyed, Members, Memory, Names, Rule, Told, Undone
from linkage_unit.matching.merging import Strengths, merge
from linkage_unit.matching.partings import Partings, are_regrouped, are_unmerged
from linkage_unit.search.candidates import Runner, Task
from linkage_unit.search.kernels.bits import Packed, Rows
from linkage_unit.search.work import Checkpoints, Work
from protocol.studies import StudyOutcome
from protocol.terms import MAX_PAIRS, Terms


@dataclass(frozen=True, repr=False)
class Clustering:
    """`keys[name]` has a person key for each of that party's refs. `memory` is the next run's `earlier`.

    `certainty[name]` has that of each key, if the terms ask for it and the encoding can give it.
    """

    keys: dict[str, Packed]
    outcome: StudyOutcome
    memory: dict[str, NDArray[Any]]
    certainty: dict[str, Floats]


def cluster(
    datasets: Sequence[Dataset],
    terms: Terms,
    earlier: Arrays | None,
    *,
    threads: int,
    undone: Sequence[Undone] = (),
    max_pairs: int = MAX_PAIRS,
    checkpoints: Checkpoints | None = None,
    on_progress: Callable[[float], None] | None = None,
    runner: Runner = Task.run,
) -> Clustering:
    """Give every person of every party a key. The clusters do not depend on the order of the datasets.

    With the `earlier` run's memory, only new and corrected people are searched, and keys stay where they can. If
    a submission is `undone`, the run starts from the memory before that instead. The other arguments are those of
    `link`, and `max_pairs` holds for each pair of files.
    """
    encoding, latest = encoding_of(terms), Memory.from_arrays(earlier) if earlier else Memory()
    before = undone[0].memory if undone else latest
    if len(undone) > 1:  # the rules that were chosen before one may have been chosen with the other
        before = replace(before, edges={})
    in_order = sorted(datasets, key=lambda dataset: dataset.name)
    files = [File(dataset, before.members.get(dataset.name)) for dataset in in_order]
    with Work(threads, max_pairs, checkpoints, on_progress).keeping_in_touch() as work:
        found = find_edges(files, before, encoding, terms, work, runner)

    # The people of all the files are numbered one after another.
    *firsts, _ = accumulate((len(file.refs) for file in files), initial=0)
    starts = {file.name: first for file, first in zip(files, firsts, strict=True)}
    changed = (file.difference.is_new & ~are_regrouped(own) for file, own in zip(files, in_order, strict=True))
    is_new, partings = np.concatenate([np.empty(0, np.bool_), *changed]), Partings(in_order, before, latest)
    merged = [merged_before(own, before, latest, are_unmerged(own)) + starts[own.name] for own in in_order]
    merging, apart = partial(_merged, merged, found, starts, encoding.weak_edge), partings.apart()
    if len(undone) == 1 and undone[0].is_whole and _is_as_before(files, before) and not partings.have_changed:
        # Another release may have made that run, so it is not left to the matching to come out the same.
        clusters = np.concatenate([before.members[file.name].clusters for file in files])
        found = {names: each._replace(rule=before.edges.get(names, each).rule) for names, each in found.items()}
    else:
        clusters = merging(*apart)
    latest = partings.with_keys_back()
    keys = give_keys(in_order, clusters, ~is_new, latest, [each.memory for each in undone], partings.barred())
    members = {
        file.name: Members(file.refs, file.difference.digests, clusters[starts[file.name] :][: len(file.refs)])
        for file in files
    }
    edges = {names: Edges(each.rule, each.matches.kept) for names, each in found.items()}

    certainty, told = {}, {}
    if terms.probabilities and encoding.explains:
        # A certainty that a parting could change would show that there had been a link.
        unparted = merging(*(ends[:0] for ends in apart)) if len(apart[0]) else clusters
        of_people = certainties(unparted, _likely(found, starts))[unparted]
        certainty = {file.name: of_people[starts[file.name] :][: len(file.refs)] for file in files}
        told["field_weights"] = _held("field_weights", _weights(found), _stamps(files), before, latest)
    if terms.gold:
        tags = Tags.joined([file.gold for file in files if file.gold], firsts)
        stamps = _stamps(files)
        np.add.at(stamps, *tags)
        measured = measure_clusters(clusters, tags, firsts).model_dump()
        told["measured"] = _held("measured", measured, stamps[tags.people], before, latest)
    figures = _estimate([each.rule for each in found.values()]) | {name: each.figure for name, each in told.items()}
    dropped = {dataset.name: remembered(dataset, latest) for dataset in in_order}
    keyed = {name: Keyed(each.refs, keys[each.clusters]) for name, each in members.items()}
    former = {name: former_keys(each, name, latest) for name, each in keyed.items()}
    return Clustering(
        keys={name: each.keys for name, each in keyed.items()},
        outcome=StudyOutcome(**figures),
        memory=Memory(members, edges, keys, told, dropped, former, partings.kept).to_arrays(),
        certainty=certainty,
    )


def _is_as_before(files: list[File], before: Memory) -> bool:
    return [file.name for file in files] == list(before.members) and not any(file.difference.drift for file in files)


def _merged(
    merged: list[Numbers], found: dict[Names, Matched], starts: dict[str, int], no_edge: float, ones: Rows, others: Rows
) -> Rows:
    """Each person's cluster. `ones` stay apart from `others`, and those whom release 2 `merged` together, as a node."""
    owners = np.arange(len(merged), dtype=np.uint32).repeat([len(own) for own in merged])
    firsts = np.concatenate([np.empty(0, np.intp), *merged])
    is_first = firsts == np.arange(len(owners))
    nodes = (np.cumsum(is_first) - 1).astype(np.uint32)[firsts]
    ends, far_ends, strengths = _graph(found, {name: nodes[start:] for name, start in starts.items()})
    ends, far_ends = np.append(ends, nodes[ones]), np.append(far_ends, nodes[others])
    strengths = np.append(strengths, np.full(len(ones), -np.inf))
    return np.asarray(merge(owners[is_first], ends, far_ends, strengths, no_edge=no_edge)[nodes])


def _graph(found: dict[Names, Matched], nodes: dict[str, Rows]) -> tuple[Rows, Rows, Strengths]:
    """The two ends and the strength of every edge. Of several between two nodes, the strongest counts."""
    ones, others, strengths = [np.empty(0, np.uint32)], [np.empty(0, np.uint32)], [np.empty(0)]
    for (left, right), (_, matches, *_) in found.items():
        ours, theirs = nodes[left][matches.left], nodes[right][matches.right]
        kept = firsts_of(pairs := ours.astype(np.intp) << 32 | theirs, np.lexsort((-matches.strengths, pairs)))
        ones += ours[kept], nodes[left][matches.apart[0]]
        others += theirs[kept], nodes[right][matches.apart[1]]
        strengths += matches.strengths[kept], np.full(len(matches.apart[0]), -np.inf)
    return np.concatenate(ones), np.concatenate(others), np.concatenate(strengths)


def _likely(found: dict[Names, Matched], starts: dict[str, int]) -> Likely:
    parts = [Likely(np.empty(0, np.uint32), np.empty(0, np.uint32), np.empty(0))] + [
        Likely(likely.left + np.uint32(starts[left]), likely.right + np.uint32(starts[right]), likely.chances)
        for (left, right), (_, _, likely, _) in found.items()
        if likely
    ]
    return Likely(*map(np.concatenate, zip(*parts, strict=True)))


def _estimate(rules: list[Rule]) -> dict[str, Any]:
    estimated = [(rule.false_links, rule.links) for rule in rules if rule.false_links is not None]
    if (links := sum(links for _, links in estimated)) < FEWEST_LINKS:
        return {}
    by_field = zip(*(rule.agreeing for rule in rules if rule.agreeing), strict=True)
    present = zip(*(rule.present for rule in rules if rule.present), strict=True)
    return {
        "false_link_share": rounded_share(sum(false for false, _ in estimated), links),
        "caveats": sorted({caveat for rule in rules for caveat in rule.caveats}),
        "field_agreement": field_agreement(list(map(sum, by_field)), links),
        "field_presence": field_agreement(list(map(sum, present)), links),
    }


def _weights(found: dict[Names, Matched]) -> tuple[tuple[float, float], ...] | None:
    """The mean of the pairs of files, by their links. Two files give a field no weight unless both have it."""
    parts = [(each.rule.links, each.weights) for each in found.values() if each.weights is not None]
    if not parts:
        return None
    links, weights = map(np.array, zip(*parts, strict=True))
    counted = np.tensordot(links, weights != 0, 1).clip(min=1)
    return field_weights(np.tensordot(links, weights, 1) / counted, links.sum())


def _stamps(files: list[File]) -> NDArray[np.uint64]:
    """For each person, 64 bits that change with the owner, the ref and the records."""
    stamps = [np.empty(0, np.uint64)]
    for file in files:
        high, low = np.ascontiguousarray(file.refs).view(np.uint64).T
        stamps.append(file.difference.digests + (high ^ low * np.uint64(zlib.crc32(file.name.encode()) | 1)))
    return np.concatenate(stamps)


def _held(name: str, figure: Any, stamps: NDArray[np.uint64], *memories: Memory) -> Told:
    """The `figure`, which is of the people with these `stamps`, or an earlier one if too few of them have changed.

    Otherwise the difference between two runs would show what became of the few.
    """
    stamps = np.unique(stamps)
    for earlier in filter(None, (memory.told.get(name) for memory in memories)):
        unchanged = np.intersect1d(stamps, earlier.stamps, assume_unique=True)
        if max(len(stamps), earlier.people) - len(unchanged) < FEWEST_LINKS:
            return Told(earlier.figure, earlier.people, unchanged)
    return Told(figure, len(stamps), stamps)
