"""What one run of a study leaves for the next, so that only new and corrected people are searched again."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.people import People
from linkage_unit.search.kernels.bits import Hits, Packed, Rows
from linkage_unit.search.threads import spans
from protocol.errors import PivotlinkError
from protocol.match_keys.layout import Strangers
from protocol.studies import KEY_BYTES
from protocol.wire import REF_BYTES

Arrays = Mapping[str, NDArray[Any]]
Names = tuple[str, str]  # of two parties in alphabetical order, or of one party twice

_VERSION = 1
_AT_ONCE = 2**16  # filters, whose working takes 25 MB


@dataclass(frozen=True, repr=False)
class Dataset:
    """One party's current people. `refs` are distinct, and `people` gives each filter's row among them.

    In a study, the refs are sorted.
    """

    name: str
    refs: Packed
    filters: Packed
    people: Rows
    strangers: Strangers | None = None  # with match keys
    gold: Packed | None = None  # each filter's gold tag, if the terms have them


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
    """The rule of two files, or of one with itself, and what the encoding keeps of their matches."""

    rule: Rule
    hits: Hits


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

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Plain arrays under names that hold nobody's text."""
        rules = [[*names, asdict(edges.rule)] for names, edges in self.edges.items()]
        told = {name: [each.figure, each.people] for name, each in self.told.items()}
        about = json.dumps({"version": _VERSION, "parties": list(self.members), "rules": rules, "told": told})
        arrays: dict[str, NDArray[Any]] = {"about": np.frombuffer(about.encode(), np.uint8), "keys": self.keys}
        for number, members in enumerate(self.members.values()):
            arrays |= {f"{part}_{number}": array for part, array in vars(members).items()}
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
        return cls(members, edges, arrays["keys"], told)


class Difference:
    """A party's people, set against what the last run saw of them.

    `earlier[p]` is where person p stood then, or -1. `is_new[p]` says that p is new or corrected. `now[q]` is where the
    earlier person q stands now, or -1 if q is gone or corrected. `drift` is the share of the file that has changed.
    """

    def __init__(self, refs: Packed, people: People, before: Members | None) -> None:
        self.digests = _digests(people)
        self.earlier = _places(refs, before.refs) if before else np.full(len(refs), -1)
        self.is_new = self.earlier < 0
        self.now = np.full(len(before.refs) if before else 0, -1)
        if before:
            self.is_new[~self.is_new] = before.digests[self.earlier[~self.is_new]] != self.digests[~self.is_new]
            self.now[self.earlier[~self.is_new]] = np.flatnonzero(~self.is_new)
        self.drift = max(int(self.is_new.sum()), int(np.sum(self.now < 0))) / max(1, len(self.now))


def _places(refs: Packed, among: Packed) -> NDArray[np.intp]:
    if np.array_equal(refs, among):
        return np.arange(len(refs))
    if not len(among):
        return np.full(len(refs), -1)
    ours, theirs = (np.ascontiguousarray(side).view(f"S{REF_BYTES}").ravel() for side in (refs, among))
    places = np.searchsorted(theirs, ours).clip(max=len(theirs) - 1)
    return np.where(theirs[places] == ours, places, -1)


def _digests(people: People) -> NDArray[np.uint64]:
    """64 bits that change with a person's filters, whatever their order. They guard against chance, not malice."""
    factors = np.arange(1, 2 * people.words.shape[1], 2, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    sums = np.empty(len(people.words), np.uint64)
    for part in spans(len(sums), _AT_ONCE):
        mixed = people.words[part] * factors
        mixed ^= mixed >> np.uint64(32)
        sums[part] = (mixed * factors).sum(axis=1)
    return np.add.reduceat(sums ^ sums >> np.uint64(29), people.starts[:-1]) if len(people) else sums
