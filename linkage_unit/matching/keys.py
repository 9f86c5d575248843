"""Which person key each cluster gets, and which keys are remembered for people who have been dropped.

A record *asks* for a key on one of five grounds, and each ground is settled before the next:

1. Its owner claims the key, which is from a run that a restore has lost.
2. It had the key before a submission that is being undone.
3. It is back after a drop. It does not get its key if only other clusters have that now.
4. It had the key in the last run.
5. It had the key before its last change of key. So a merge that is reversed leaves no trace.

A cluster that gets none of those has a new random key. On no ground does it get one that it was parted from.
"""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.memory import NO_REFS, Dataset, Dropped, Keyed, Memory, places_of
from linkage_unit.search.kernels.bits import Packed, Rows
from protocol.studies import KEY_BYTES
from protocol.wire import as_strings, is_among

Numbers = NDArray[np.intp]  # of a key for each record, or -1 for none
Flags = NDArray[np.bool_]


class Records(NamedTuple):
    """The people of all the files: each one's cluster, a bit for its owner, and the key that it `held` in the last run.

    `is_unchanged` says that it is neither new nor corrected. `former` is the key that it had before the one it held.
    """

    clusters: Rows
    owners: NDArray[np.uint64]
    held: Numbers
    is_unchanged: Flags
    former: Numbers


class Bars(NamedTuple):
    """What partings forbid: `pairs` of `key << 32 | cluster`, and for each key the `owners` that parted somebody."""

    pairs: Numbers
    owners: NDArray[np.uint64]


def give_keys(
    datasets: Sequence[Dataset],
    clusters: Rows,
    is_unchanged: Flags,
    latest: Memory,
    undone: Sequence[Memory],
    parted: Sequence[Keyed],
) -> Packed:
    """Each cluster's key. The people of the datasets are numbered one after another, and each has its `parted`."""
    bits = np.uint64(1) << np.arange(len(datasets), dtype=np.uint64)
    absent = [remembered(dataset, latest) for dataset in datasets]
    grounds = [
        [dataset.claims for dataset in datasets],
        *([memory.keyed(dataset.name) for dataset in datasets] for memory in undone),
        [_kept_for(dataset, latest) for dataset in datasets],
        [latest.former.get(dataset.name, Keyed()) for dataset in datasets],
    ]
    # Keys are numbered as in the last run, and those that it did not have come after them.
    lists = [each.keys for ground in grounds for each in ground] + [each.keys for each in absent]
    lists += [each.keys for each in parted]
    keys, numbers = _numbered(latest.keys, lists)
    numbered = iter(numbers)
    asked = [
        _joined([_for(dataset, own.refs, next(numbered)) for dataset, own in zip(datasets, ground, strict=True)])
        for ground in grounds
    ]

    (gone, shunned), held, barred = np.zeros((2, len(keys)), np.uint64), [], []
    for dataset, bit, of_absent in zip(datasets, bits, numbered, strict=False):
        own = latest.members.get(dataset.name)
        refs, had = (own.refs, own.clusters.astype(np.intp)) if own else (NO_REFS, np.empty(0, np.intp))
        held.append(_for(dataset, refs, had))
        gone[np.concatenate([of_absent, had[places_of(refs, dataset.refs) < 0]])] |= bit
    of_datasets = np.split(clusters, np.cumsum([len(dataset.refs) for dataset in datasets]))
    for dataset, bit, each, of_parted, own_clusters in zip(datasets, bits, parted, numbered, of_datasets, strict=False):
        places = places_of(each.refs, dataset.refs)
        barred.append(of_parted[places >= 0] << 32 | own_clusters[places[places >= 0]])
        shunned[of_parted] |= bit
    *firm, returning, former = asked
    owners = bits.repeat([len(dataset.refs) for dataset in datasets])
    records = Records(clusters, owners, _joined(held), is_unchanged, former)
    return inherit_keys(records, keys, gone, firm, returning, Bars(_joined(barred), shunned))


def inherit_keys(
    records: Records,
    known: Packed,
    gone: NDArray[np.uint64],
    firm: Sequence[Numbers],
    returning: Numbers,
    bars: Bars | None = None,
) -> Packed:
    """Each cluster's key. `gone` has for each of the `known` keys the owners in whose file it named somebody who left.

    On each ground, a key is offered to the cluster in which most records ask for it, and a cluster takes the offer that
    most of its records ask for. In a tie those that hold the key decide, and then the unchanged ones, since a corrected
    record may now be somebody else's. After them come those whose own key it is. Then the earlier cluster and the
    lesser key win.

    A key never passes from one of an owner's people to another that the owner had beside it. Nor does it pass to a new
    one while the first is still there, as when a twin turns out to be the better match, or was parted.
    """
    clusters, owners, held, is_unchanged, former = records
    count = int(clusters.max()) + 1 if len(clusters) else 0
    present, settled = _union(count, clusters, owners), _union(count, clusters[is_unchanged], owners[is_unchanged])
    live = _union(len(known), held[held >= 0], owners[held >= 0])
    leading = np.ascontiguousarray(known[:, :8]).view(">u8").ravel()
    chosen, is_free = np.full(count, -1), np.ones(len(known), np.bool_)
    way_back = np.where(np.append(live | gone, np.uint64(1))[former] == 0, former, -1)
    bars = bars or Bars(_joined([]), np.zeros_like(gone))
    way_back[np.isin(held << 32 | clusters, bars.pairs)] = -1  # a former key would show that there was a link
    for asked in (*firm, returning, held, way_back):
        asking = np.flatnonzero((asked >= 0) & (chosen[clusters] < 0))
        if not len(asking := asking[is_free[asked[asking]]]):
            continue
        pairs, places = np.unique(asked[asking] << 32 | clusters[asking], return_inverse=True)
        old, new = pairs >> 32, pairs & 0xFFFFFFFF
        (at, holding), (had_at, had) = (_found(own << 32 | clusters, pairs) for own in (held, former))
        # A key is a record's own if it has no other to go back to, or if it is the one that it would go back to.
        voters = at[holding], places[is_unchanged[asking]], np.append(places[way_back[asking] < 0], had_at[had])
        holders, unchanged, natives = (np.bincount(own, minlength=len(pairs)) for own in voters)

        named = _union(len(pairs), places, owners[asking]) | _union(len(pairs), at[holding], owners[holding])
        is_barred = (present[new] & (live[old] | bars.owners[old]) | settled[new] & gone[old]) & ~named != 0
        if asked is returning:
            is_barred |= (live[old] != 0) & (holders == 0)
        if asked is held:  # what the others may not take does not fall to a record that may be somebody else's
            is_barred |= np.isin(old, old[is_barred]) & (unchanged == 0)
        is_barred |= np.isin(pairs, bars.pairs)
        votes = (np.bincount(places) << 48 | holders << 32 | unchanged << 16 | natives)[~is_barred]
        old, new = old[~is_barred], new[~is_barred]

        offers = firsts_of(old, np.lexsort((new, -votes, old)))
        old, new, votes = old[offers], new[offers], votes[offers]
        taken = firsts_of(new, np.lexsort((leading[old], -votes, new)))
        chosen[new[taken]], is_free[old[taken]] = old[taken], False
    keys = np.frombuffer(secrets.token_bytes(count * KEY_BYTES), np.uint8).reshape(count, KEY_BYTES).copy()
    keys[chosen >= 0] = known[chosen[chosen >= 0]]
    return keys


def remembered(dataset: Dataset, latest: Memory) -> Dropped:
    """The keys of all the party's refs that are not in its file now, and that it has not withdrawn."""
    earlier, last = latest.dropped.get(dataset.name, Dropped()), latest.keyed(dataset.name)
    is_gone = places_of(last.refs, dataset.refs) < 0
    gone = Keyed(last.refs[is_gone], last.keys[is_gone])
    sharing = np.concatenate([last.keys[is_among(last.keys, gone.keys)], earlier.keys[earlier.is_merged]])
    distinct, counts = np.unique(as_strings(sharing), return_counts=True)
    is_merged = np.isin(as_strings(gone.keys), distinct[counts > 1])
    merged = np.concatenate([gone.refs[is_merged], earlier.refs[earlier.is_merged]])

    sources = dataset.claims, gone, earlier
    refs, keys = np.concatenate([own.refs for own in sources]), np.concatenate([own.keys for own in sources])
    is_withdrawn = is_among(refs, dataset.withdrawn)
    is_withdrawn[: len(dataset.claims.refs)] = False  # those claims came after it
    kept = np.flatnonzero((places_of(refs, dataset.refs) < 0) & ~is_withdrawn)
    kept = kept[np.unique(as_strings(refs[kept]), return_index=True)[1]]  # the first of each ref
    return Dropped(refs[kept], keys[kept], is_among(refs[kept], merged))


def former_keys(now: Keyed, name: str, latest: Memory) -> Keyed:
    """The key that each of a party's people had before the one that they have `now`, if they have had another."""
    last, earlier = latest.keyed(name), latest.former.get(name, Keyed())
    changed = places_of(rekeyed(last, now), last.refs)
    refs, keys = (np.concatenate([newer[changed], older]) for newer, older in zip(last, earlier, strict=True))
    kept = np.flatnonzero(places_of(refs, now.refs) >= 0)
    kept = kept[np.unique(as_strings(refs[kept]), return_index=True)[1]]  # the first of each ref
    return Keyed(refs[kept], keys[kept])


def merged_before(dataset: Dataset, before: Memory, latest: Memory, is_unmerged: Flags) -> Numbers:
    """For each of the party's people, the first of them with whom release 2 gave it one key, which may be itself."""
    dropped, own = latest.dropped.get(dataset.name, Dropped()), before.members.get(dataset.name)
    had = _for(dataset, own.refs, own.clusters.astype(np.intp)) if own else np.full(len(dataset.refs), -1)
    _, (of_dropped,) = _numbered(before.keys, [dropped.keys[dropped.is_merged]])
    had = np.where(had >= 0, had, _for(dataset, dropped.refs[dropped.is_merged], of_dropped))
    firsts, known = np.arange(len(had)), np.flatnonzero((had >= 0) & ~is_unmerged)
    _, places, groups = np.unique(had[known], return_index=True, return_inverse=True)
    firsts[known] = known[places][groups]
    return firsts


def rekeyed(before: Keyed, after: Keyed) -> Packed:
    """The refs that are in both, with different keys."""
    places = places_of(after.refs, before.refs)
    both = np.flatnonzero(places >= 0)
    return np.asarray(after.refs[both[as_strings(after.keys[both]) != as_strings(before.keys[places[both]])]])


def firsts_of(groups: Numbers, order: Numbers) -> Numbers:
    """The first of each group, in an `order` that keeps each group together."""
    return np.asarray(order[np.diff(groups[order], prepend=-1) != 0])


def _kept_for(dataset: Dataset, latest: Memory) -> Keyed:
    refs, keys, _ = latest.dropped.get(dataset.name, Dropped())
    kept = ~is_among(refs, dataset.withdrawn)
    return Keyed(refs[kept], keys[kept])


def _numbered(known: Packed, lists: Sequence[Packed]) -> tuple[Packed, list[Numbers]]:
    """The `known` keys and after them those of the `lists`, and where each key of a list first stands among all."""
    distinct, places = np.unique(as_strings(np.concatenate([known[:0], *lists])), return_inverse=True)
    others = distinct.view(np.uint8).reshape(-1, KEY_BYTES)
    numbers, at = len(known) + np.arange(len(others)), places_of(known, others)
    numbers[at[at >= 0]] = np.flatnonzero(at >= 0)
    return np.concatenate([known, others]), np.split(numbers[places], np.cumsum([len(each) for each in lists]))[:-1]


def _for(dataset: Dataset, refs: Packed, numbers: Numbers) -> Numbers:
    """The number of each of the dataset's people that is among the `refs`, and -1 for the others."""
    return np.asarray(np.append(numbers, -1)[places_of(dataset.refs, refs)])


def _found(wanted: Numbers, among: Numbers) -> tuple[Numbers, Flags]:
    """Where each would stand among those sorted numbers, and whether it does."""
    at = np.searchsorted(among, wanted).clip(max=len(among) - 1)
    return at, among[at] == wanted


def _joined(parts: list[Numbers]) -> Numbers:
    return np.concatenate([np.empty(0, np.intp), *parts])


def _union(count: int, groups: NDArray[np.integer], bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    union = np.zeros(count, np.uint64)
    np.bitwise_or.at(union, groups, bits)
    return union
