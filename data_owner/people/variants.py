"""A person's variants: its distinct filters or, if those are too many, the ones that say most."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

_HASHED_AT_ONCE = 1 << 12  # filters that fit the processor's cache
_COMPLETE = 0.9  # of a person's most set bits: a missing value costs more than a tenth, and chance less
_SHORT_FORM_WEIGHT = 0.25  # a name that a person has had comes before one that they may have been given


def choose_variants(
    filters: NDArray[np.uint8], people: NDArray[np.int64], whole: int, most: int
) -> tuple[NDArray[np.intp], int]:
    """Which filters to send, in the order of their people, and how many people had more than `most` to choose from.

    `people` has each filter's person, or -1 to leave it out. The first `whole` filters are rows, and the others short
    forms. Both the choice and the order within a person follow from the filters alone, so neither shows the rows'
    order, nor which variant is the latest or the commonest.
    """
    candidates = pl.DataFrame({"person": people}).with_row_index("at").filter(pl.col("person") >= 0)
    has_several = np.bincount(candidates["person"])[candidates["person"].to_numpy()] > 1
    several = candidates.filter(has_several)
    distinct = (
        several.with_columns(hash=pl.Series(_hashes(filters, several["at"].to_numpy())))
        .group_by("person", "hash")
        .agg(pl.col("at").min(), rows=pl.len())
        .sort("person", "hash")
    )
    has_too_many = pl.len().over("person") > most
    too_many = distinct.filter(has_too_many)
    is_chosen = _farthest_first(filters, too_many, whole, most) if too_many.height else np.zeros(0, np.bool_)
    parts = (
        candidates.filter(~has_several),
        distinct.filter(~has_too_many),
        too_many.filter(is_chosen),
    )
    chosen = pl.concat(part.select("person", "at") for part in parts).sort("person", maintain_order=True)
    return chosen["at"].to_numpy().astype(np.intp), too_many["person"].n_unique()


def _farthest_first(filters: NDArray[np.uint8], candidates: pl.DataFrame, whole: int, most: int) -> NDArray[np.bool_]:
    """Choose `most` of each person's candidates, for all people at once.

    The first is the commonest complete row. Each next one has the most bits that the nearest chosen one lacks. A
    former surname or address has many such bits, a typing error few, and a row with blanks none. Squared, they are
    weighted by 1 + log2(rows), so that a form which recurs is preferred to the same form mistyped.
    """
    person = candidates["person"].rle_id().to_numpy()
    starts = np.flatnonzero(candidates["person"].is_first_distinct())
    own, is_whole = filters[candidates["at"].to_numpy()], candidates["at"].to_numpy() < whole
    weight = (1 + np.log2(candidates["rows"].to_numpy())) * np.where(is_whole, 1, _SHORT_FORM_WEIGHT)
    new_bits = np.bitwise_count(own).sum(axis=1, dtype=np.float64)
    is_complete = is_whole & (new_bits >= _COMPLETE * np.maximum.reduceat(new_bits * is_whole, starts)[person])
    gain = is_complete * weight * new_bits
    is_chosen = np.zeros(len(own), np.bool_)
    for _ in range(most):
        best = np.flatnonzero(gain == np.maximum.reduceat(gain, starts)[person])
        best = best[np.searchsorted(best, starts)]  # the first of each person's equals
        is_chosen[best] = True
        new_bits = np.minimum(new_bits, np.bitwise_count(own & (~own[best])[person]).sum(axis=1, dtype=np.uint16))
        gain = np.where(is_chosen, -1, weight * new_bits**2)
    return is_chosen


def _hashes(filters: NDArray[np.uint8], places: NDArray[np.uint32]) -> NDArray[np.uint64]:
    """A random linear hash of each filter's bytes. Two different filters collide less than once in 2**56."""
    factors = np.random.default_rng(0).integers(2**64, size=filters.shape[1], dtype=np.uint64)
    parts = np.array_split(places, 1 + len(places) // _HASHED_AT_ONCE)
    return np.concatenate([filters[part] @ factors for part in parts])
