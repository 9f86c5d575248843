"""What one run of a study leaves for the next, so that only new and corrected people are searched again."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.people import People
from linkage_unit.rows import StoredRows
from linkage_unit.search.kernels.bits import Hits, Packed, Rows, to_words
from linkage_unit.search.kernels.compiling import kernel
from linkage_unit.search.kernels.instructions import word_at
from protocol.errors import PivotlinkError
from protocol.match_keys.layout import Strangers
from protocol.studies import KEY_BYTES, Corrections
from protocol.wire import REF_BYTES, Chunk, as_strings

Arrays = Mapping[str, NDArray[Any]]
Names = tuple[str, str]  # of two parties in alphabetical order

_VERSION = 1
_ODD = 0x9E3779B97F4A7C15
NO_REFS: Packed = np.empty((0, REF_BYTES), np.uint8)
_PERSON = np.dtype([("digest", "<u8"), ("cluster", "<u4"), ("key", np.uint8, KEY_BYTES)])


class Keyed(NamedTuple):
    """Sorted refs of one party, and a person key for each."""

    refs: Packed = NO_REFS
    keys: Packed = np.empty((0, KEY_BYTES), np.uint8)


class Dropped(NamedTuple):
    """The sorted refs that have left a party's file, and their keys.

    `is_merged` marks those that shared their key with another of the party's refs, as only release 2 let them.
    """

    refs: Packed = NO_REFS
    keys: Packed = np.empty((0, KEY_BYTES), np.uint8)
    is_merged: NDArray[np.bool_] = np.empty(0, np.bool_)


class Parted(NamedTuple):
    """Rows of a ref and a key: a party's partings `now`, and the `earlier` ones from before its last file.

    `marked` has those of its people who had a key when another party parted somebody from it.
    """

    now: Packed = np.empty((0, REF_BYTES + KEY_BYTES), np.uint8)
    earlier: Packed = now
    marked: Packed = now


@dataclass(frozen=True, repr=False)
class Dataset:
    """One party's current people. `refs` are distinct, and `people` gives each filter's row among them.

    In a study, the refs are sorted. Since the last run, the party has `withdrawn` some refs and made some `claims`.
    Any other ref that has gone was dropped. If it `undoes` the file that the last run left, that comes before its new
    files, each with its `corrections` or none.
    """

    name: str
    refs: Packed
    filters: Packed | StoredRows
    people: Rows
    strangers: Strangers | None = None  # with match keys
    gold: Packed | None = None  # each filter's gold tag, if the terms have them
    withdrawn: Packed = field(default_factory=NO_REFS.copy)
    claims: Keyed = field(default_factory=Keyed)
    corrections: Sequence[Corrections | None] = ()
    undoes: bool = False


@dataclass(frozen=True, repr=False)
class Members:
    """One party's people as a run saw them: their refs, a digest of each one's filters, and each one's cluster."""

    refs: Packed
    digests: NDArray[np.uint64]
    clusters: Rows


@dataclass(frozen=True)
class Rule:
    """How two files are linked: their threshold on the encoding's scale, and what was estimated when it was chosen.

    `drift` is the share of the two files that has changed since then. The rest is as in `Judgement`.
    """

    threshold: float
    links: int = 0
    false_links: float | None = None
    caveats: tuple[str, ...] = ()
    drift: float = 0
    agreeing: tuple[int, ...] = ()
    present: tuple[int, ...] = ()


@dataclass(frozen=True, repr=False)
class Edges:
    """The rule of two files, and what the encoding keeps of their matches."""

    rule: Rule
    hits: Hits

    def unchanged(self, left: "Difference", right: "Difference") -> Hits:
        """The hits of people who are still as they were, by their places now."""
        ours, theirs = left.now[self.hits["left"]], right.now[self.hits["right"]]
        kept = self.hits.compress(is_kept := (ours >= 0) & (theirs >= 0))
        kept["left"], kept["right"] = ours[is_kept], theirs[is_kept]
        return kept


@dataclass(frozen=True, repr=False)
class Told:
    """A `figure` of the outcome, as JSON has it, and the number of `people` that it was worked out from.

    `stamps` has 64 bits for each of those who has neither changed nor left since.
    """

    figure: Any
    people: int
    stamps: NDArray[np.uint64]


@dataclass(frozen=True, repr=False)
class Memory:
    """`keys[c]` is the person key of cluster c. `told` has the figures that outlast a small change, by their names."""

    members: dict[str, Members] = field(default_factory=dict)
    edges: dict[Names, Edges] = field(default_factory=dict)
    keys: Packed = field(default_factory=lambda: np.empty((0, KEY_BYTES), np.uint8))
    told: dict[str, Told] = field(default_factory=dict)
    dropped: dict[str, Dropped] = field(default_factory=dict)
    former: dict[str, Keyed] = field(default_factory=dict)
    parted: dict[str, Parted] = field(default_factory=dict)

    def keyed(self, name: str) -> Keyed:
        """The keys of a party's people."""
        return Keyed(own.refs, self.keys[own.clusters]) if (own := self.members.get(name)) else Keyed()

    def split(self) -> tuple[dict[str, Chunk], dict[str, NDArray[Any]]]:
        """For an undo log: a row of bytes for each person of each party, and arrays that have no ref and no key."""
        people = {}
        for name, own in self.members.items():
            rows = np.empty(len(own.refs), _PERSON)
            rows["digest"], rows["cluster"], rows["key"] = own.digests, own.clusters, self.keys[own.clusters]
            people[name] = Chunk(own.refs, rows.view(np.uint8).reshape(-1, _PERSON.itemsize))
        return people, Memory(edges=self.edges, told=self.told).to_arrays()

    @classmethod
    def joined(cls, people: dict[str, Chunk], kept: dict[str, NDArray[np.bool_]], rest: Arrays | None) -> Self:
        """What `split` gave, without the people who are not `kept`, and perhaps without the rest."""
        rows = {name: own.filters.ravel().view(_PERSON) for name, own in people.items()}
        members = {name: Members(people[name].refs, own["digest"], own["cluster"]) for name, own in rows.items()}
        everybody = np.concatenate([np.empty(0, _PERSON), *rows.values()])
        keys = np.zeros((int(everybody["cluster"].max(initial=0)) + 1, KEY_BYTES), np.uint8)
        keys[everybody["cluster"]] = everybody["key"]
        memory, edges = cls.from_arrays(rest) if rest else cls(), {}
        for (left, right), each in memory.edges.items():
            if left in kept and right in kept:
                hits = each.hits[kept[left][each.hits["left"]] & kept[right][each.hits["right"]]]
                for end, name in (("left", left), ("right", right)):
                    hits[end] = np.cumsum(kept[name])[hits[end]] - 1
                edges[left, right] = Edges(each.rule, hits)
        return replace(memory, members=members, edges=edges, keys=keys)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Plain arrays under names that hold nobody's text."""
        rules = [[*names, asdict(edges.rule)] for names, edges in self.edges.items()]
        told = {name: [each.figure, each.people] for name, each in self.told.items()}
        about = json.dumps({"version": _VERSION, "parties": list(self.members), "rules": rules, "told": told})
        arrays: dict[str, NDArray[Any]] = {"about": np.frombuffer(about.encode(), np.uint8), "keys": self.keys}
        for number, (name, members) in enumerate(self.members.items()):
            arrays |= {f"{part}_{number}": array for part, array in vars(members).items()}
            if dropped := self.dropped.get(name):
                arrays |= {f"dropped_{part}_{number}": array for part, array in dropped._asdict().items()}
            if former := self.former.get(name):
                arrays |= {f"former_{part}_{number}": array for part, array in former._asdict().items()}
            if parted := self.parted.get(name):
                arrays |= {f"parted_{part}_{number}": array for part, array in parted._asdict().items()}
        arrays |= {f"stamps_{name}": each.stamps for name, each in self.told.items()}
        return arrays | {f"edges_{number}": edges.hits for number, edges in enumerate(self.edges.values())}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """The memory that `to_arrays` gave."""
        about = json.loads(arrays["about"].tobytes())
        if about["version"] > _VERSION:
            raise PivotlinkError("The study was last matched by a later release of Pivotlink.", code="later-memory")
        members = {
            name: Members(*(arrays[f"{part}_{number}"] for part in ("refs", "digests", "clusters")))
            for number, name in enumerate(about["parties"])
        }
        edges = {
            (one, other): Edges(
                Rule(**rule | {name: tuple(rule.get(name, ())) for name in ("caveats", "agreeing", "present")}),
                arrays[f"edges_{number}"],
            )
            for number, (one, other, rule) in enumerate(about["rules"])
        }
        told = {
            name: Told(figure, people, arrays[f"stamps_{name}"])
            for name, (figure, people) in about.get("told", {}).items()
        }
        dropped = {
            name: Dropped(*(arrays[f"dropped_{part}_{number}"] for part in Dropped._fields))
            for number, name in enumerate(about["parties"])
            if f"dropped_refs_{number}" in arrays
        }
        former = {
            name: Keyed(*(arrays[f"former_{part}_{number}"] for part in Keyed._fields))
            for number, name in enumerate(about["parties"])
            if f"former_refs_{number}" in arrays
        }
        parted = {
            name: Parted(*(arrays[f"parted_{part}_{number}"] for part in Parted._fields))
            for number, name in enumerate(about["parties"])
            if f"parted_now_{number}" in arrays
        }
        return cls(members, edges, arrays["keys"], told, dropped, former, parted)


class Undone(NamedTuple):
    """The `memory` from before a submission that is being undone. It `is_whole` if nothing has been erased from it."""

    memory: Memory
    is_whole: bool


class Difference:
    """A party's people, set against what the last run saw of them.

    `earlier[p]` is where person p stood then, or -1. `is_new[p]` says that p is new or corrected. `now[q]` is where the
    earlier person q stands now, or -1 if q is gone or corrected. `drift` is the share of the file that has changed,
    of the smaller of its two sizes. So a file that takes back a wrong one counts for as much as that one did.
    """

    def __init__(self, refs: Packed, people: People, before: Members | None) -> None:
        self.digests = _digests(people)
        self.earlier = places_of(refs, before.refs) if before else np.full(len(refs), -1)
        self.is_new = self.earlier < 0
        self.now = np.full(len(before.refs) if before else 0, -1)
        if before:
            self.is_new[~self.is_new] = before.digests[self.earlier[~self.is_new]] != self.digests[~self.is_new]
            self.now[self.earlier[~self.is_new]] = np.flatnonzero(~self.is_new)
        self.drift = max(int(self.is_new.sum()), int(np.sum(self.now < 0))) / max(1, min(len(refs), len(self.now)))


def places_of(refs: Packed, among: Packed) -> NDArray[np.intp]:
    """Where each ref stands among those sorted ones, or -1."""
    if np.array_equal(refs, among):
        return np.arange(len(refs))
    if not len(among):
        return np.full(len(refs), -1)
    ours, theirs = as_strings(refs), as_strings(among)
    places = np.searchsorted(theirs, ours).clip(max=len(theirs) - 1)
    return np.where(theirs[places] == ours, places, -1)


def _digests(people: People) -> NDArray[np.uint64]:
    """64 bits that change with a person's filters, whatever their order. They guard against chance, not malice."""
    sums, done = np.empty(len(people.rows), np.uint64), 0
    for block in people.rows.blocks():
        _sum_rows(block if block.shape[1] % 8 == 0 else to_words(block).view(np.uint8), sums[done:])
        done += len(block)
    return np.add.reduceat(sums ^ sums >> np.uint64(29), people.starts[:-1]) if len(people) else sums


@kernel
def _sum_rows(rows: Packed, sums: NDArray[np.uint64]) -> None:
    for row in range(len(rows)):
        total, factor = np.uint64(0), np.uint64(_ODD)
        for at in range(row * rows.shape[1], (row + 1) * rows.shape[1], 8):
            mixed = (np.uint64(word_at(rows, at)) | np.uint64(word_at(rows, at + 4)) << np.uint64(32)) * factor
            total += (mixed ^ mixed >> np.uint64(32)) * factor
            factor += np.uint64(2) * np.uint64(_ODD)
        sums[row] = total
