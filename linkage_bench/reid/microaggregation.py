"""Multivariate microaggregation: groups of k to 2k - 1 similar records, each replaced by its group's centre.

The groups come from MDAV or, in the fuzzy kind, from Bezdek's fuzzy c-means.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from linkage_bench.reid.arrays import (
    Floats,
    Indices,
    squared_distances,
    standardise,
)

_ROUNDS = 300  # ends a run that settles too slowly
_SETTLED = 1e-7  # no share moved further in a round; a smaller value buys digits with more rounds


_BLOCK_RECORDS = 2000  # MDAV takes quadratic time, so a larger table is first cut into blocks of similar records
_COMMON_CATEGORIES = 30  # each takes a dimension; rarer ones are told apart by their place in order
_BLANK_DISTANCE = 10  # standard deviations, so that records with the same blanks go together
_FUZZINESS = 1.5  # near 1 a record belongs to its nearest centre alone; higher values spread it over more


def microaggregate(values: Floats, k: int, categorical: Sequence[int] = ()) -> Floats:
    """The centre has the mean of each number and the commonest of each category. Blanks stay blank."""
    points = _points(values, categorical)
    groups = np.empty(len(values), np.intp)
    found = (block[group] for block in _blocks(points, np.arange(len(points)), k) for group in _mdav(points[block], k))
    for number, members in enumerate(found):
        groups[members] = number
    centres = [(_modes if at in categorical else _means)(column, groups) for at, column in enumerate(values.T)]
    return np.where(np.isnan(values), np.nan, np.column_stack(centres))


def microaggregate_fuzzily(values: Floats, k: int, rng: np.random.Generator) -> Floats:
    """Each record draws a centre by its fuzzy memberships, so that the groups' sizes do not give k away."""
    points = _points(values, ())
    masked = np.empty_like(values)
    for block in _blocks(points, np.arange(len(points)), k):
        groups = list(_mdav(points[block], k))
        labels = np.empty(len(block), np.intp)
        labels[np.concatenate(groups)] = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        crisp = np.column_stack([_means(column, labels) for column in values[block].T])
        centres = np.array([points[block[group]].mean(axis=0) for group in groups])
        shares = memberships(points[block], centres, _FUZZINESS)
        drawn = crisp[[groups[number][0] for number in rng.multinomial(1, shares).argmax(axis=1)]]
        masked[block] = np.where(np.isnan(drawn), crisp, drawn)
    return np.where(np.isnan(values), np.nan, masked)


def _points(values: Floats, categorical: Sequence[int]) -> Floats:
    blanks = np.isnan(values)
    parts = [standardise(values).scores, _BLANK_DISTANCE * blanks[:, blanks.any(axis=0)].astype(float)]
    for at in categorical:
        codes, counts = np.unique(values[~blanks[:, at], at], return_counts=True)
        parts.append(values[:, [at]] == codes[np.argsort(-counts, kind="stable")[:_COMMON_CATEGORIES]])
    parts[0][:, categorical] /= _COMMON_CATEGORIES
    return np.hstack(parts)


def _blocks(points: Floats, members: Indices, k: int) -> Iterator[Indices]:
    """Halve along the direction of most variance, at a multiple of k."""
    if len(members) <= max(_BLOCK_RECORDS, 4 * k):
        yield members
        return
    centred = points[members] - points[members].mean(axis=0)
    along = centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
    for half in np.split(members[np.argsort(along, kind="stable")], [len(members) // (2 * k) * k]):
        yield from _blocks(points, half, k)


def _mdav(points: Floats, k: int) -> Iterator[Indices]:
    """Maximum distance to average vector: group the record farthest from the mean, then the one farthest from that."""
    members = np.arange(len(points))
    from_last: Floats | None = None
    while len(members) >= 2 * k:
        from_mean = from_last is None
        away = _distances(points, points.mean(axis=0)) if from_last is None else from_last
        distances = _distances(points, points[away.argmax()])
        nearest, rest = np.split(np.argpartition(distances, k - 1), [k])
        yield members[nearest]
        members, points, from_last = members[rest], points[rest], distances[rest] if from_mean else None
    yield members


def _distances(points: Floats, origin: Floats) -> Floats:
    differences = points - origin
    return np.asarray(np.einsum("ij,ij->i", differences, differences))


def _means(column: Floats, groups: Indices) -> Floats:
    """Summed from each group's least value, so that equal values keep every digit."""
    least = np.full(groups.max() + 1, np.nan)
    np.fmin.at(least, groups, column)
    excess = np.bincount(groups, np.nan_to_num(column - least[groups]))
    return np.asarray(least + excess / np.maximum(np.bincount(groups, np.isfinite(column)), 1))[groups]


def _modes(column: Floats, groups: Indices) -> Floats:
    """Of equally common categories, the last in order."""
    present = np.isfinite(column)
    pairs, counts = np.unique(np.column_stack([groups, column])[present], axis=0, return_counts=True)
    modes = dict(pairs[np.argsort(counts, kind="stable")].tolist())
    return np.array([modes.get(group, np.nan) for group in groups.tolist()])


def memberships(points: Floats, centres: Floats, fuzziness: float) -> Floats:
    """Each row sums to 1. As `fuzziness` falls towards 1, the nearest centre takes all."""
    distances = np.maximum(squared_distances(points, centres), np.finfo(float).tiny)
    weights = (distances.min(axis=1, keepdims=True) / distances) ** (1 / (fuzziness - 1))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def fuzzy_c_means(points: Floats, clusters: int, rng: np.random.Generator, fuzziness: float = 2) -> Floats:
    """Each point's share in each cluster: a row for each point, which sums to 1."""
    shares = rng.dirichlet(np.ones(clusters), len(points))
    for _ in range(_ROUNDS):
        weights = shares**fuzziness
        before, shares = shares, memberships(points, weights.T @ points / weights.sum(axis=0)[:, None], fuzziness)
        if np.abs(shares - before).max() < _SETTLED:
            break
    return shares
