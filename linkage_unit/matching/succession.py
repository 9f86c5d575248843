"""A reinvited home sends its people under new refs. Each takes the place of the earlier ref that it surely is.

That is decided from the seat's own records alone, so it holds for people whom no other party has. Equal records come
first, and then the encoding's surest links. Anybody else is new, since no key is better than a twin's. The memory is
then rewritten with the new refs, and the run goes on as after any full extract.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.edges import File
from linkage_unit.matching.encodings import encoding_of
from linkage_unit.matching.memory import Dataset, Dropped, Edges, Keyed, Members, Memory, Parted, places_of
from linkage_unit.search.candidates import Runner, Task
from linkage_unit.search.kernels.bits import Packed
from linkage_unit.search.work import Work
from protocol.terms import Delivery, Pairing, Terms
from protocol.wire import REF_BYTES, is_among, order_of

_Places = NDArray[np.intp]


class Heirs(NamedTuple):
    """In the party of this `name`, `new[i]` is the ref of the person who was `old[i]`. The old refs are sorted."""

    name: str
    old: Packed
    new: Packed

    def of(self, refs: Packed) -> Packed:
        """The refs, each replaced by its heir if it has one."""
        places, renamed = places_of(refs, self.old), refs.copy()
        renamed[places >= 0] = self.new[places[places >= 0]]
        return renamed


def find_heirs(
    old: Dataset, new: Dataset, memory: Memory, terms: Terms, work: Work, runner: Runner = Task.run
) -> Heirs:
    """One to one, the people of a seat's `new` home who are those of its `old` one. A ref in both stays itself."""
    if not (len(old.refs) and len(new.refs)):
        return Heirs(old.name, old.refs[:0], new.refs[:0])
    before, after = (File(dataset, None) for dataset in (old, new))
    digests = before.difference.digests, after.difference.digests
    olds, news = _equal(*digests, _clusters(old, memory))

    is_open = ~np.isin(digests[0], digests[1]), ~np.isin(digests[1], digests[0])
    if is_open[0].any() and is_open[1].any():
        as_pairs = {"result": Delivery.PAIRS, "pairs": Pairing.ONE_TO_ONE, "grades": True, "probabilities": False}
        comparison = encoding_of(terms).load()(before.side, after.side, terms.model_copy(update=as_pairs), work, runner)
        left, right = links = comparison.links().people
        is_heir = comparison.are_same_people(links) & is_open[0][left] & is_open[1][right]
        is_heir &= _is_unambiguous(digests[0], _clusters(old, memory))[left] & _is_unique(digests[1])[right]
        olds, news = np.concatenate([olds, left[is_heir]]), np.concatenate([news, right[is_heir]])

    kept = np.flatnonzero(~is_among(old.refs[olds], new.refs) & ~is_among(new.refs[news], old.refs))
    kept = kept[np.argsort(olds[kept])]
    return Heirs(old.name, old.refs[olds[kept]], new.refs[news[kept]])


def succeeded(memory: Memory, heirs: Heirs) -> Memory:
    """The memory as it would be if the heirs had always had their refs."""
    name, own = heirs.name, memory.members.get(heirs.name)
    if own is None:
        return memory
    refs, order = _renamed(own.refs, heirs)
    moved, edges = np.argsort(order), dict(memory.edges)
    for names, each in memory.edges.items():
        if name in names:
            hits, end = each.hits.copy(), "left" if name == names[0] else "right"
            hits[end] = moved[hits[end]]
            edges[names] = Edges(each.rule, hits)
    former, dropped = memory.former.get(name, Keyed()), memory.dropped.get(name, Dropped())
    former_refs, former_order = _renamed(former.refs, heirs)
    is_absent = ~is_among(dropped.refs, heirs.new)  # an heir may have had another key from a file that was undone
    parted = memory.parted.get(name, Parted())
    now, _, marked = (np.hstack([heirs.of(rows[:, :REF_BYTES]), rows[:, REF_BYTES:]]) for rows in parted)
    return replace(
        memory,
        # An undo brings the earlier refs back, so their partings stay too.
        parted=memory.parted | {name: parted._replace(now=np.vstack([parted.now, now]), marked=marked)},
        members=memory.members | {name: Members(refs, own.digests[order], own.clusters[order])},
        edges=edges,
        former=memory.former | {name: Keyed(former_refs, former.keys[former_order])},
        dropped=memory.dropped | {name: Dropped._make(column[is_absent] for column in dropped)},
    )


def _renamed(refs: Packed, heirs: Heirs) -> tuple[Packed, _Places]:
    """The refs with their heirs in their places and sorted again, and the place that each had."""
    renamed = heirs.of(refs)
    order = order_of(renamed)
    return renamed[order], order


def _clusters(old: Dataset, memory: Memory) -> _Places:
    """A number for each person, which two share only if they have one key."""
    numbers = -1 - np.arange(len(old.refs))
    if own := memory.members.get(old.name):
        places = places_of(old.refs, own.refs)
        numbers[places >= 0] = own.clusters[places[places >= 0]]
    return numbers


def _equal(old: NDArray[np.uint64], new: NDArray[np.uint64], clusters: _Places) -> tuple[_Places, _Places]:
    """The pairs of people with equal digests, unless the pairing could have gone another way that changes a key."""
    by_old, by_new = np.argsort(old, kind="stable"), np.argsort(new, kind="stable")
    first, end = (np.searchsorted(old[by_old], new[by_new], side) for side in ("left", "right"))
    own_first, own_end = (np.searchsorted(new[by_new], new[by_new], side) for side in ("left", "right"))
    fits = own_end - own_first <= end - first
    olds, news = by_old[(first + np.arange(len(new)) - own_first)[fits]], by_new[fits]
    is_sure = _is_unambiguous(old, clusters)[olds]
    return olds[is_sure], news[is_sure]


def _is_unambiguous(digests: NDArray[np.uint64], clusters: _Places) -> NDArray[np.bool_]:
    """Whether all who have the same records as this person have the same key too."""
    _, firsts, groups = np.unique(digests, return_index=True, return_inverse=True)
    return np.asarray(np.bincount(groups, clusters != clusters[firsts][groups])[groups] == 0)


def _is_unique(digests: NDArray[np.uint64]) -> NDArray[np.bool_]:
    return _is_unambiguous(digests, np.arange(len(digests)))
