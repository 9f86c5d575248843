"""Which rows are one person."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.people.screening import UNENCODABLE, Reason, refuse_repeated_ids
from data_owner.people.sketches import SKETCHES, compare
from protocol.errors import InputError

# No UTF-8 text has this byte, so the ref of a person value is never that of an ID.
PERSON_PREFIX = b"\xff"

_NOBODY = (
    r"(?i)^\W*(?:n\W?a|n\W?k|nan|nil|none|null|unk|unknown|unbekannt|inconnu|onbekend|desconocido|missing|blank|tbc|tbd"
    r"|temp|test|dummy|pending|not\W?(?:known|given|available|recorded|stated)|x{3,})?\W*$"
)
# These may be somebody's real number, as 0 is where people are counted from 0. The last is a rounded one.
_PERHAPS_NOBODY = r"(?i)^(?:[\W0]+|9[\W9]{3,}|-\d+|1{6,}|12345678\d{0,2}|\d[.,]\d+e\+\d+)$"

# A real person column has a shared number here and there. One in which a fifth of the repeated values are non-matches
# is a household's, a postcode or a ward, unless those are so few that they may be placeholders of the owner's own.
_WRONG_COLUMN_SHARE = 0.2
_FEW_PLACEHOLDERS = 4


@dataclass(frozen=True, repr=False)
class People:
    """A file's people, numbered from 0 in the order of their first encoded rows.

    `rows` has each row's `row`, `id`, final `reason` and `person`, which is null if the row is set aside. `labels` has
    what each person's ref is made from. `separated` lists the rows whose person value was not believed.
    """

    rows: pl.DataFrame
    labels: pl.Series
    separated: pl.Series

    def of_rows(self, chosen: pl.Series) -> NDArray[np.int64]:
        """The person of each chosen row, or -1 for one that is set aside."""
        return self.rows["person"].filter(chosen).cast(pl.Int64).fill_null(-1).to_numpy()


def is_placeholder(values: pl.Series) -> pl.Series:
    """Whether each person value is blank, or a word for one that is not known."""
    return values.str.contains(_NOBODY).fill_null(True)


def refuse_ids_of_two(rows: pl.DataFrame) -> None:
    """An ID may repeat only among the rows of one person."""
    if "person" in rows.columns:
        rows = rows.filter(pl.col("person").is_null() | pl.struct("id", "person").is_first_distinct())
    refuse_repeated_ids(rows)


def group_rows(rows: pl.DataFrame, *, is_part: bool = False) -> People:
    """`rows` has `row`, `reason` and `id` and, from a file with a person column, `person` and the sketches.

    A row that is unfit to encode is not set aside if its person has another, for it shares that person's links.
    `is_part` says that these are a few rows of many, so that one bad person value does not condemn the column.
    """
    refuse_ids_of_two(rows)
    is_encoded = pl.col("reason").is_null()
    if "person" not in rows.columns:
        numbered = rows.with_columns(person=pl.when(is_encoded).then(is_encoded.cum_sum() - 1))
        return People(numbered, rows.filter(is_encoded)["id"], rows["row"].clear())

    person = pl.col("person")
    is_record = is_encoded | pl.col("reason").is_in([reason.value for reason in UNENCODABLE])
    rows = rows.with_columns(pl.when(is_record).then(person))
    separated = _not_believed(rows, is_part)
    is_separated = pl.col("row").is_in(separated.implode())
    # The result names a row by its ID, so it cannot tell different people with one ID apart.
    is_ambiguous = pl.col("id").is_in(rows.filter(is_separated, pl.col("id").is_duplicated())["id"].implode())
    rows = rows.select(
        "row",
        "id",
        reason=pl.when(is_ambiguous).then(pl.lit(Reason.SHARED_ID.value, pl.Enum(Reason))).otherwise("reason"),
        label=pl.when(is_record & ~is_ambiguous).then(
            pl.coalesce(
                pl.when(~is_separated).then(pl.lit(PERSON_PREFIX) + person.cast(pl.Binary)),
                pl.col("id").cast(pl.Binary),
            )
        ),
    )
    labels = rows.filter(is_encoded).select(pl.col("label").unique(maintain_order=True)).with_row_index("person")
    numbered = rows.join(labels, on="label", how="left", maintain_order="left")
    numbered = numbered.select("row", "id", "person", reason=pl.when(person.is_null()).then("reason"))
    return People(numbered, labels["label"], separated)


def _not_believed(rows: pl.DataFrame, is_part: bool) -> pl.Series:
    """The rows that their person value must not join to others.

    Each is compared with its value's typical row. Where one is a non-match, only the rows that are like it stay
    together, and only if they are the majority.
    """
    person = pl.col("person")
    shared = rows.filter(person.is_not_null() & person.is_duplicated())
    if shared.is_empty():
        return shared["row"]
    completeness = pl.sum_horizontal(pl.col(SKETCHES) > 0)
    forms = shared.group_by("person", *SKETCHES).len().sort(completeness, "len", *SKETCHES, descending=True)
    typical = shared.select("person").join(forms.unique("person", keep="first"), on="person", maintain_order="left")
    is_alike, is_non_match = compare(shared, typical)
    shared = shared.select("row", "person", alike=pl.Series(is_alike), non_match=pl.Series(is_non_match))
    values = shared.group_by("person").agg(pl.len(), mixed=pl.col("non_match").any(), share=pl.col("alike").mean())
    values = values.with_columns(nobody=person.str.contains(_NOBODY), suspect=person.str.contains(_PERHAPS_NOBODY))
    shared = shared.join(values, on="person", maintain_order="left")
    rows_with_a_value = math.inf if is_part else rows["person"].count()
    _refuse_wrong_column(shared.filter(~pl.col("nobody"), ~pl.col("suspect")), rows_with_a_value)
    is_outvoted = ~pl.col("alike") | (pl.col("share") <= 0.5)
    return shared.filter(pl.col("nobody") | (pl.col("mixed") | pl.col("suspect")) & is_outvoted)["row"]


def _refuse_wrong_column(shared: pl.DataFrame, rows_with_a_value: float) -> None:
    # One stray row among a person's many is a slip, and no sign of a wrong column.
    mixed = shared.filter(pl.col("non_match").mean().over("person") >= _WRONG_COLUMN_SHARE)
    count, repeated = mixed["person"].n_unique(), shared["person"].n_unique()
    is_many = count > _FEW_PLACEHOLDERS or 2 * mixed.height > rows_with_a_value
    if is_many and count >= _WRONG_COLUMN_SHARE * repeated:
        second, value = mixed.filter("non_match").select("row", "person").row(0)
        first = mixed.filter(pl.col("person") == value, ~pl.col("non_match"))["row"][0]
        raise InputError(
            f"The person column does not tell people apart. Of its {repeated:,} repeated values, {count:,} join rows "
            f"that are plainly different people, such as rows {min(first, second)} and {max(first, second)}. "
            "They would get each other's links.",
            code="not-a-person-column",
            rows=(first, second),
        )


# A person's variants: its distinct filters, or those of them that say most.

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
    is_crowded = pl.len().over("person") > most
    crowded = distinct.filter(is_crowded)
    is_chosen = _farthest_first(filters, crowded, whole, most) if crowded.height else np.zeros(0, np.bool_)
    parts = (
        candidates.filter(~has_several),
        distinct.filter(~is_crowded),
        crowded.filter(is_chosen),
    )
    chosen = pl.concat(part.select("person", "at") for part in parts).sort("person", maintain_order=True)
    return chosen["at"].to_numpy().astype(np.intp), crowded["person"].n_unique()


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
