"""All that the linkage unit can make of match keys without a guess: who shares tags with whom, and what the atoms show.

An *entry* is a person in one submission. The entries that seem to be one person make a *node*, and an *edge* joins two
nodes that share a tag, who are strangers or relatives.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding.runs import Numbers
from data_owner.people import grouping
from linkage_bench.privacy.slots.owners import Submission
from linkage_bench.privacy.vectors import Vectors
from protocol.match_keys.layout import RECORD_SLOTS, TAG_BYTES
from protocol.match_keys.patterns import EQUAL, Patterns, Tallies, from_text, patterns_of, tally

_FARTHEST = 4  # apart in a run of equal tags, for two slots to be compared. Only a weakened build has many longer runs


class Pairs(NamedTuple):
    """`ends` is [2, pair]. Each pair shares so many `slots`, over which its `tallies` are summed."""

    ends: Numbers
    slots: Numbers
    tallies: Tallies

    @property
    def patterns(self) -> Patterns:
        """As the linkage unit scores them."""
        return patterns_of(self.tallies, self.slots)

    @property
    def features(self) -> Vectors:
        """The number of slots, and the mean tallies of one. Unlike a pattern, they show a conflict between variants."""
        shares = self.tallies.reshape(len(self.slots), 3 * self.tallies.shape[1]) / self.slots[:, None]
        return np.column_stack([self.slots, shares]).astype(np.float32)

    def where(self, chosen: NDArray[np.bool_] | Numbers) -> Self:
        """Those pairs alone."""
        return type(self)(self.ends[:, chosen], self.slots[chosen], self.tallies[chosen])


class View(NamedTuple):
    """The `pairs` of entries that share a tag, in any two submissions. Entries with one number in `refs` have one ref.

    `context` has what an entry's submission shows: its owner, its number, its size, and the decoys that it added.
    """

    pairs: Pairs
    refs: Numbers
    context: Vectors

    @classmethod
    def of(cls, submissions: Sequence[Submission], fields: int) -> Self:
        """Each owner's submissions are in the order in which they were sent."""
        context, before = [], dict[int, tuple[int, Numbers]]()
        for owner, refs, records, decoys in submissions:
            is_equal = from_text(list(decoys.patterns), fields + 1)[:, :-1] == EQUAL
            counts = np.array(list(decoys.patterns.values()), np.int64) @ np.c_[is_equal, np.ones(len(is_equal), int)]
            turn, earlier = before.get(owner, (0, 0 * counts))
            before[owner] = turn + 1, counts
            own = [owner % 2, turn, len(refs), len(records) / len(refs), *(counts - earlier) / len(refs)]
            context.append(np.tile(np.array(own, np.float32), (len(refs), 1)))
        everybody = np.concatenate([sent.owner << 32 | sent.refs for sent in submissions])
        return cls(_sharing(submissions, fields), np.unique(everybody, return_inverse=True)[1], np.concatenate(context))


class Graph(NamedTuple):
    """`nodes` has each entry's node. `links` are the pairs within a node, and `edges` the closest pair of two nodes."""

    nodes: Numbers
    links: Pairs
    edges: Pairs
    context: Vectors

    @classmethod
    def of(cls, view: View, is_link: NDArray[np.bool_]) -> Self:
        """The graph, if those of the pairs are of one person."""
        nodes = components(view.refs.max() + 1, view.refs[view.pairs.ends[:, is_link]])[view.refs]
        pairs = view.pairs._replace(ends=np.sort(nodes[view.pairs.ends], axis=0))
        pairs = pairs.where(np.argsort(-pairs.slots, kind="stable"))
        is_within = pairs.ends[0] == pairs.ends[1]
        edges = pairs.where(~is_within)
        edges = edges.where(np.unique(edges.ends[0] << 32 | edges.ends[1], return_index=True)[1])
        return cls(nodes, pairs.where(is_within), edges, view.context[np.unique(nodes, return_index=True)[1]])

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.context)

    @property
    def firsts(self) -> Numbers:
        """Each node's first entry."""
        return np.unique(self.nodes, return_index=True)[1]

    def classes(self, field: int, least: int = EQUAL) -> Numbers:
        """Each node's class: those to whom a chain of edges leads, with at least this digit in the field."""
        return components(self.size, self.edges.ends[:, self.edges.patterns[:, field] >= least])


class Simulation(NamedTuple):
    """A graph that the attacker has made from its list, so that it knows which of the `people` each node is."""

    graph: Graph
    people: Numbers


def components(count: int, ends: Numbers) -> Numbers:
    """The number of each node's connected component."""
    return np.unique(grouping.components(count, ends[0], ends[1]), return_inverse=True)[1]


def _sharing(submissions: Sequence[Submission], fields: int) -> Pairs:
    """Unlike the unit's own join, this takes all submissions at once, and keeps the tallies as they are."""
    records = np.concatenate([sent.records for sent in submissions])
    counts = np.concatenate([np.full(len(sent.refs), len(sent.records) // len(sent.refs)) for sent in submissions])
    entries = np.arange(len(counts)).repeat(counts)
    tags = np.zeros((len(records) * RECORD_SLOTS, 8), np.uint8)
    tags[:, :TAG_BYTES] = records[:, : RECORD_SLOTS * TAG_BYTES].reshape(-1, TAG_BYTES)
    atoms = np.ascontiguousarray(records[:, RECORD_SLOTS * TAG_BYTES :]).view("<u4").reshape(-1, fields)
    order = tags.view("<u8").ravel().argsort()
    in_order = tags.view("<u8").ravel().take(order)

    found, starts = [], np.flatnonzero(in_order[1:] == in_order[:-1])
    for apart in range(1, _FARTHEST + 1):
        found.append(order[np.stack([starts, starts + apart])])
        starts = starts[:-1][np.diff(starts) == 1]
    slots = np.sort(np.concatenate(found, axis=1), axis=0)
    keys = entries[slots[0] // RECORD_SLOTS] << 32 | entries[slots[1] // RECORD_SLOTS]
    distinct, places, shared = np.unique(keys, return_inverse=True, return_counts=True)
    tallies = tally(atoms.take(slots[0], axis=0), atoms.take(slots[1], axis=0)).reshape(len(keys), 3 * fields)
    sums = np.column_stack([np.bincount(places, column, len(distinct)) for column in tallies.T])
    return Pairs(np.stack(np.divmod(distinct, 2**32)), shared, sums.astype(np.uint16).reshape(-1, fields, 3))
