"""Partings: an owner's word that one of its people is not whom the other owners have under a person key.

A parting is a ref and a key. The ref's cluster never gets that key, and has no record of another owner that has the key
now, or had it when the parting came. When the parting ends, the ref asks for the key as if it were back after a drop.
Neither step depends on whether anybody else has the key, so neither shows that.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.memory import Dataset, Dropped, Keyed, Memory, Parted, places_of
from linkage_unit.search.kernels.bits import Packed, Rows
from protocol.studies import KEY_BYTES
from protocol.wire import REF_BYTES, as_strings, is_among

Pair = tuple[bytes, bytes]  # a ref and a key
_ByKey = defaultdict[bytes, list[tuple[str, int]]]  # people, each as a party's name and a number


class Partings:
    """Those of one run. `kept` is for its memory, and `before` is the memory that it starts from."""

    def __init__(self, datasets: Sequence[Dataset], before: Memory, latest: Memory) -> None:
        self._datasets, self._latest = datasets, latest
        self._last = {dataset.name: latest.parted.get(dataset.name, Parted()) for dataset in datasets}
        lists = {dataset.name: _lists(dataset, self._last[dataset.name]) for dataset in datasets}
        self._now = {name: now for name, (now, _) in lists.items()}
        self._holders: dict[str, list[Pair]] = {}
        self.kept: dict[str, Parted] = {}
        for dataset in datasets:
            name, others = dataset.name, [other for other in lists if other != dataset.name]
            in_force = {key for other in others for _, key in self._now[other]}
            undoable = {key for other in others for _, key in lists[other][1]}
            new = in_force - {key for other in others for _, key in _pairs(self._last[other].now)}
            absent = latest.dropped.get(name, Dropped())
            elsewhere = Keyed(absent.refs, absent.keys), dataset.claims
            marked = [pair for pair in _pairs(self._last[name].marked) if pair[1] in in_force or pair[1] in undoable]
            marked = _staying(dataset, [*marked, *_having(new, latest.keyed(name), *elsewhere)])
            self._holders[name] = [*marked, *_having(in_force, before.keyed(name), *elsewhere)] if in_force else []
            self.kept[name] = Parted(*map(_packed, (*lists[name], marked)))

    @property
    def have_changed(self) -> bool:
        """Whether any has come or ended since the last run."""
        return any(len(changed_refs(self._last[name], own)) for name, own in self.kept.items())

    def apart(self) -> tuple[Rows, Rows]:
        """The pairs of people who may not share a cluster. Those of the datasets are numbered one after another."""
        parted, holders, start = _ByKey(list), _ByKey(list), 0
        for dataset in self._datasets:
            for found, pairs in ((parted, self._now[dataset.name]), (holders, self._holders[dataset.name])):
                places = places_of(_packed(pairs)[:, :REF_BYTES], dataset.refs).tolist()
                for place, (_, key) in zip(places, pairs, strict=True):
                    if place >= 0:
                        found[key].append((dataset.name, start + place))
            start += len(dataset.refs)
        ends = {(one, other) for key in parted for us, one in parted[key] for them, other in holders[key] if us != them}
        ones, others = np.array(sorted(ends), np.uint32).reshape(-1, 2).T
        return ones, others

    def barred(self) -> list[Keyed]:
        """For each dataset, the refs and the keys that they may not have. A ref may be there more than once."""
        return [Keyed(*np.hsplit(self.kept[dataset.name].now, [REF_BYTES])) for dataset in self._datasets]

    def with_keys_back(self) -> Memory:
        """The latest memory, in which the ref of each parting that has ended is a dropped one with the earliest key."""
        dropped = dict(self._latest.dropped)
        for name, last in self._last.items():
            in_force = {key for _, key in self._now[name]}
            if ended := [pair for pair in _pairs(last.now) if pair[1] not in in_force]:
                own = dropped.get(name, Dropped())
                refs, keys = np.hsplit(np.vstack([_packed(ended), np.hstack([own.refs, own.keys])]), [REF_BYTES])
                is_merged = np.append(np.zeros(len(ended), np.bool_), own.is_merged)
                firsts = np.unique(as_strings(refs), return_index=True)[1]
                dropped[name] = Dropped(refs[firsts], keys[firsts], is_merged[firsts])
        return replace(self._latest, dropped=dropped)


def changed_refs(before: Parted, after: Parted) -> Packed:
    """The refs of the partings that have come or ended."""
    return _packed(set(_pairs(before.now)) ^ set(_pairs(after.now)))[:, :REF_BYTES]


def are_regrouped(dataset: Dataset) -> NDArray[np.bool_]:
    """Which of a party's people are, on its word, the same as before, whatever records they have come with."""
    return _are_among(dataset, (ref for each in dataset.corrections if each for ref in each.regrouped))


def are_unmerged(dataset: Dataset) -> NDArray[np.bool_]:
    """Which of a party's people leave those with whom release 2 gave them one key."""
    return _are_among(dataset, (ref for each in dataset.corrections if each for ref in each.unmerged))


def _are_among(dataset: Dataset, refs: Iterable[str]) -> NDArray[np.bool_]:
    return is_among(dataset.refs, np.frombuffer(bytes.fromhex("".join(refs)), np.uint8).reshape(-1, REF_BYTES))


def _lists(dataset: Dataset, last: Parted) -> tuple[list[Pair], list[Pair]]:
    """A party's partings in this run, and those from before its last file."""
    now, earlier = _pairs(last.earlier if dataset.undoes else last.now), _pairs(last.earlier)
    for each in dataset.corrections:
        earlier = now
        now = [(bytes.fromhex(one.ref), bytes.fromhex(one.person)) for one in each.parted] if each else now
    return _staying(dataset, now), _staying(dataset, earlier)


def _staying(dataset: Dataset, pairs: list[Pair]) -> list[Pair]:
    is_withdrawn = is_among(_packed(pairs)[:, :REF_BYTES], dataset.withdrawn)
    return list(dict.fromkeys(pair for pair, is_out in zip(pairs, is_withdrawn, strict=True) if not is_out))


def _having(keys: set[bytes], *lists: Keyed) -> list[Pair]:
    wanted = np.frombuffer(b"".join(keys), np.uint8).reshape(-1, KEY_BYTES)
    found = ((own, is_among(own.keys, wanted)) for own in lists)
    return [pair for own, has in found for pair in _pairs(np.hstack([own.refs[has], own.keys[has]]))]


def _pairs(rows: Packed) -> list[Pair]:
    return [(row[:REF_BYTES].tobytes(), row[REF_BYTES:].tobytes()) for row in rows]


def _packed(pairs: Iterable[Pair]) -> Packed:
    return np.frombuffer(b"".join(map(b"".join, pairs)), np.uint8).reshape(-1, REF_BYTES + KEY_BYTES)
