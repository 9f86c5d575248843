"""Joining rows into people by the owner's person column, as far as the rows bear it out."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.messages.errors import StoppedError
from data_owner.people.judgement import judge_sketches
from data_owner.people.screening import UNENCODABLE, Reason, refuse_repeated_ids
from data_owner.people.sketches import SKETCHES

# No UTF-8 text has this byte, so the ref of a person value is never that of an ID.
PERSON_PREFIX = b"\xff"

_NOBODY = (
    r"(?i)^\W*(?:n\W?a|n\W?k|nan|nil|none|null|unk|unknown|unbekannt|inconnu|onbekend|desconocido|missing|blank|tbc|tbd"
    r"|temp|test|dummy|pending|not\W?(?:known|given|available|recorded|stated)|x{3,})?\W*$"
)
# These may be somebody's real number, as 0 is where people are counted from 0. The last is a rounded one.
_PERHAPS_NOBODY = r"(?i)^(?:[\W0]+|9[\W9]{3,}|-\d+|1{6,}|12345678\d{0,2}|\d[.,]\d+e\+\d+)$"

# A real person column has a shared number here and there. One in which a fifth of the repeated values join plainly
# different people is a household's, a postcode or a ward, unless those are so few that they may be placeholders.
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

    Each is compared with its value's typical row. Where one is plainly different, only the rows that are like it
    stay together, and only if they are the majority.
    """
    person = pl.col("person")
    shared = rows.filter(person.is_not_null() & person.is_duplicated())
    if shared.is_empty():
        return shared["row"]
    completeness = pl.sum_horizontal(pl.col(SKETCHES) > 0)
    forms = shared.group_by("person", *SKETCHES).len().sort(completeness, "len", *SKETCHES, descending=True)
    typical = shared.select("person").join(forms.unique("person", keep="first"), on="person", maintain_order="left")
    judged = judge_sketches(shared, typical)
    shared = shared.select(
        "row", "person", alike=pl.Series(judged.alike), different=pl.Series(judged.plainly_different)
    )
    values = shared.group_by("person").agg(pl.len(), mixed=pl.col("different").any(), share=pl.col("alike").mean())
    values = values.with_columns(nobody=person.str.contains(_NOBODY), suspect=person.str.contains(_PERHAPS_NOBODY))
    shared = shared.join(values, on="person", maintain_order="left")
    rows_with_a_value = math.inf if is_part else rows["person"].count()
    _refuse_wrong_column(shared.filter(~pl.col("nobody"), ~pl.col("suspect")), rows_with_a_value)
    is_outvoted = ~pl.col("alike") | (pl.col("share") <= 0.5)
    return shared.filter(pl.col("nobody") | (pl.col("mixed") | pl.col("suspect")) & is_outvoted)["row"]


def _refuse_wrong_column(shared: pl.DataFrame, rows_with_a_value: float) -> None:
    # One stray row among a person's many is a slip, and no sign of a wrong column.
    mixed = shared.filter(pl.col("different").mean().over("person") >= _WRONG_COLUMN_SHARE)
    count, repeated = mixed["person"].n_unique(), shared["person"].n_unique()
    is_many = count > _FEW_PLACEHOLDERS or 2 * mixed.height > rows_with_a_value
    if is_many and count >= _WRONG_COLUMN_SHARE * repeated:
        second, value = mixed.filter("different").select("row", "person").row(0)
        first = mixed.filter(pl.col("person") == value, ~pl.col("different"))["row"][0]
        raise StoppedError(
            f"The person column does not tell people apart. Of its {repeated:,} repeated values, {count:,} join rows "
            f"that are plainly different people, such as rows {min(first, second)} and {max(first, second)}. "
            "They would get each other's links.",
            code="not-a-person-column",
            rows=(first, second),
        )


def components(count: int, left: NDArray[np.integer], right: NDArray[np.integer]) -> NDArray[np.integer]:
    """For each of `count` nodes, the lowest node that these edges connect it to."""
    roots = np.arange(count)
    while (is_open := roots[left] != roots[right]).any():
        left, right = roots[left[is_open]], roots[right[is_open]]
        np.minimum.at(roots, np.maximum(left, right), np.minimum(left, right))
        while ((above := roots[roots]) != roots).any():
            roots = above
    return roots
