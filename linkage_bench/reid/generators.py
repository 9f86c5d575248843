"""The generators, on arrays. Each takes a level of difficulty and a source of randomness."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import rankdata

from linkage_bench.reid.arrays import (
    Floats,
    Indices,
    correlations,
    principal_axes,
    square_root,
    squared_distances,
    standardise,
)
from linkage_bench.reid.tables import Sheet, read_sheet
from protocol.errors import InputError

# Bezdek's fuzzy c-means.

_ROUNDS = 300  # ends a run that settles too slowly
_SETTLED = 1e-7  # no share moved further in a round; a smaller value buys digits with more rounds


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


# Multivariate microaggregation: groups of k to 2k - 1 similar records, each replaced by its group's centre.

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


# Additive Gaussian noise whose standard deviation is `share` times each column's.


def add_noise(values: Floats, share: float, rng: np.random.Generator) -> Floats:
    """The values, with independent noise added to each."""
    return values + share * standardise(values).deviation * rng.standard_normal(values.shape)


def add_correlated_noise(values: Floats, share: float, rng: np.random.Generator) -> Floats:
    """The noise has the table's own correlations, so the masked table keeps them."""
    noise = rng.standard_normal(values.shape) @ square_root(correlations(values))
    return values + share * standardise(values).deviation * noise


# Global recoding: every value gives way to its ancestor in a hierarchy.


def band_ends(column: Floats, level: int) -> tuple[Indices, Indices]:
    """For each record, the records with the least and the greatest value of its band.

    The hierarchy is a binary tree over the distinct values in order, so a band has 2 ** level of them. Those left
    over join the last band.
    """
    distinct, holders, places = np.unique(column, return_index=True, return_inverse=True)
    count = int(np.isfinite(distinct).sum())
    width = min(2**level, count)
    last = count // width - 1
    bands = np.minimum(places // width, last)
    return holders[bands * width], holders[np.where(bands == last, count, (bands + 1) * width) - 1]


def band_midpoints(values: Floats, level: int) -> Floats:
    """Each value replaced by the middle of its band, at this level of the hierarchy."""
    return np.column_stack([column[np.array(band_ends(column, level))].mean(axis=0) for column in values.T])


class Hierarchy:
    """A table whose first column has the values, under their column's header. Each further column is more general."""

    def __init__(self, path: Path, level: int) -> None:
        tree = read_sheet(path)
        self._path = path
        self.header = tree.headers[0]
        if level >= len(tree.columns):
            raise InputError(f"{path} has {len(tree.columns) - 1} levels above its values. Lower --level.")
        for at, children in enumerate(tree.columns[: level + 1]):
            if children.has_nulls():
                raise InputError(f"Row {tree.first_row(children.is_null())} of {path} has a blank. Fill it in.")
            if at < level:
                edges = pl.DataFrame({"child": children, "parent": tree.columns[at + 1]})
                forks = edges.select(pl.col("parent") != pl.col("parent").first().over("child")).to_series()
                if forks.any():
                    raise InputError(
                        f"Row {tree.first_row(forks)} of {path} gives an entry of {tree.name(at)} a second parent. "
                        "A hierarchy is a tree: keep one."
                    )
        self._ancestors = dict(zip(tree.columns[0], tree.columns[level], strict=True))

    def recode(self, sheet: Sheet, position: int) -> pl.Series:
        """The column with each value replaced by its ancestor. A value that the hierarchy lacks is an error."""
        cells = sheet.columns[position]
        recoded = cells.replace_strict(self._ancestors, default=None, return_dtype=pl.String)
        if (is_unlisted := recoded.is_null() & cells.is_not_null()).any():
            raise InputError(
                f"The value of {sheet.name(position)} in row {sheet.first_row(is_unlisted)} is not in the first "
                f"column of {self._path}. Add it there, spelt the same way."
            )
        return recoded


# Rank swapping: within a column, records exchange values with others of nearly the same rank.


def widest_swap(records: int, percent: float) -> int:
    """In ranks. The decimal is taken as written, since 0.57 × 10,000 is just under 5,700 in floating point."""
    return int(Fraction(str(percent)) * records / 100)


def donors(column: Floats, percent: float, rng: np.random.Generator) -> Indices:
    """For each record, the record whose value it takes. Blanks stay where they are.

    Equal values rank at random. In the order of the rows, only the first and last holders of a common value could
    lose it, and a reader would know that all the rows between are true.
    """
    # The ties have a stream of their own, so that they do not disturb the draws of partners.
    by_rank = np.lexsort((rng.spawn(1)[0].random(len(column)), column))[: np.isfinite(column).sum()]
    sources = np.arange(len(column))
    sources[by_rank] = by_rank[_pair_ranks(len(by_rank), widest_swap(len(by_rank), percent), rng)]
    return sources


def swap_ranks(values: Floats, percent: float, rng: np.random.Generator) -> Floats:
    """Each column swapped on its own, between records whose ranks differ by up to `percent` of the records."""
    return np.column_stack([column[donors(column, percent, rng)] for column in values.T])


def _pair_ranks(count: int, widest: int, rng: np.random.Generator) -> list[int]:
    """From the lowest up, each free rank takes a random free partner within reach. At most one is left over."""
    partners = list(range(count))
    draws = iter(rng.random(count).tolist())
    within_reach = list(range(min(widest, count)))
    for rank in range(count):
        if rank + widest < count:
            within_reach.append(rank + widest)
        while partners[rank] == rank and within_reach:
            drawn = int(next(draws) * len(within_reach))
            within_reach[drawn], within_reach[-1] = within_reach[-1], within_reach[drawn]
            if (other := within_reach.pop()) > rank:  # ranks already passed are dropped as they are met
                partners[rank], partners[other] = other, rank
    return partners


# New records with the statistics of the old.

_REFINEMENTS = 20  # bounds the time spent on correlations that cannot be reached
_CLOSE_ENOUGH = 0.002  # the error at which refining stops; a smaller one takes more rounds


def exact_moments(values: Floats, rows: int, rng: np.random.Generator) -> Floats:
    """The same means and sample covariances, in time linear in the records.

    Random columns are made exactly uncorrelated, then stretched along the table's principal axes. Working from the
    standardised records, never from their covariance matrix, keeps every digit if that is singular or badly scaled.
    """
    scores, mean, deviation = standardise(values)
    _, lengths, axes = principal_axes(scores)
    if rows <= len(lengths):
        raise InputError(
            f"The table varies in {len(lengths)} independent directions, so no fewer than {len(lengths) + 1} records "
            "can have its covariances. Raise --rows."
        )
    spreads = lengths * np.sqrt((rows - 1) / (len(values) - 1))
    return np.asarray(mean + deviation * (_uncorrelated(rows, len(lengths), rng) * spreads @ axes))


def latin_hypercube(values: Floats, rows: int, rng: np.random.Generator) -> Floats:
    """One value from each of `rows` equally likely strata of each column, ordered to keep the rank correlations.

    The order is that of correlated normal scores (Iman and Conover). Their correlations are then corrected, round
    by round, by what the result still lacks.
    """
    places = (np.arange(len(values)) + 0.5) / len(values)
    margins = np.column_stack(
        [np.interp((np.arange(rows) + rng.random(rows)) / rows, places, np.sort(column)) for column in values.T]
    )
    margin_ranks = rankdata(margins, axis=0)
    wanted = correlations(rankdata(values, axis=0))
    width = values.shape[1]
    normal = _uncorrelated(rows, width, rng) if rows > width else rng.standard_normal((rows, width))

    aim, best, least_error = wanted, margins, np.inf
    for _ in range(_REFINEMENTS):
        order = (normal @ square_root(aim)).argsort(axis=0).argsort(axis=0)
        lacking = wanted - correlations(np.take_along_axis(margin_ranks, order, axis=0))
        if (error := np.abs(np.triu(lacking, 1)).max()) < least_error:
            best, least_error = np.take_along_axis(margins, order, axis=0), error
        if error < _CLOSE_ENOUGH:
            break
        aim = aim + lacking
    return rng.permutation(best)


def _uncorrelated(rows: int, width: int, rng: np.random.Generator) -> Floats:
    """Orthonormal columns that are orthogonal to a constant too, and so have mean 0."""
    return np.linalg.qr(np.column_stack([np.ones(rows), rng.standard_normal((rows, width))])).Q[:, 1:]
