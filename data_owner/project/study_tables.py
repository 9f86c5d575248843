"""The tables that a study's home keeps: the owner's `records`, the people who are `absent`, and how files were read.

There are two sets of them, so that all change at one moment, when the ledger is saved. The rows have all that is needed
to revise them without the file:

| Column | Holds |
| --- | --- |
| `id`, `person` | The row's ID and its person value, which is null if it has none |
| `reason` | Null, or why the row could not be encoded. Such a row still shares the key of its person |
| `filter`, `short_forms` | The row's encodings, from which its person's variants are chosen |
| the `SKETCHES` | What shows that two rows under one person value or ID are different people |
| `traces` | What an export holds its cells against. It is null for a row from version 1 of the tables |
| `gold` | The tag of the row's gold number, if it has one |
| `ref` | The ref of the row's person. It is null while no row of that person could be encoded |
| `carrier`, `rank` | See carriers.py. A duplicate's carrier may have left since |
| `own` | With match keys, the percentage of the person's values that nobody else had when the person was sent |

A study that does not stand keeps only the columns `FOR_EXPORTS`.

The absent are known only by a keyed `hash` of each ID and person value, and `ref` groups the hashes of one person.
`withdrawn` is true for a person who is kept out of later files. It is false for a row that a replacing file dropped,
which may come back, or be withdrawn yet.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from data_owner.encoding.files import EncodedRows
from data_owner.people.grouping import PERSON_PREFIX, is_placeholder
from data_owner.people.screening import Reason
from data_owner.people.sketches import SKETCHES
from data_owner.people.variants import choose_variants
from data_owner.project.home import Home
from data_owner.project.pseudonyms import make_refs
from data_owner.project.traces import TRACES
from data_owner.reading import ReadOptions
from protocol.errors import InputError

RECORDS = pl.Schema(
    {
        "id": pl.String(),
        "person": pl.String(),
        "reason": pl.String(),
        "filter": pl.Binary(),
        "short_forms": pl.List(pl.Binary()),
        **dict.fromkeys(SKETCHES, pl.UInt64()),
        "traces": TRACES,
        "gold": pl.UInt64(),
        "ref": pl.Binary(),
        "carrier": pl.Binary(),
        "rank": pl.UInt32(),
        "own": pl.UInt8(),
    }
)
FOR_EXPORTS = ("id", *SKETCHES, "traces", "ref", "carrier")
ABSENT = pl.Schema({"hash": pl.Binary(), "ref": pl.Binary(), "withdrawn": pl.Boolean()})
_TABLES = ("roster", "absent", "set-aside", "reading")  # as their files are named


def as_records(encoded: EncodedRows) -> pl.DataFrame:
    """A file's rows with the columns `RECORDS`, `row` beside them and no ref yet."""
    filters, whole = as_binary(encoded.filters), len(encoded.filters) - len(encoded.short_sources)
    short_forms = pl.DataFrame(
        {"at": pl.Series(encoded.short_sources, dtype=pl.UInt32), "short_forms": filters.slice(whole)}
    )
    is_encoded = pl.col("reason").is_null()
    rows = encoded.rows.with_columns(at=pl.when(is_encoded).then(is_encoded.cum_sum() - 1))
    rows = rows.with_columns(filter=filters.gather(rows["at"]))
    rows = rows.join(short_forms.group_by("at").agg("short_forms"), on="at", how="left", maintain_order="left")
    return completed(rows).with_columns(rows["row"]).select("row", *RECORDS)


def completed(rows: pl.DataFrame) -> pl.DataFrame:
    """The columns `RECORDS` of these rows, with null in those that they lack."""
    return rows.select(
        (pl.col(name) if name in rows.columns else pl.lit(None)).cast(kind).alias(name)
        for name, kind in RECORDS.items()
    )


def as_screened(rows: pl.DataFrame) -> pl.DataFrame:
    """Numbered records, as `group_rows` takes them."""
    screened = rows.select("row", "id", pl.col("reason").cast(pl.Enum(Reason)), "person", *SKETCHES)
    return screened if rows["person"].count() else screened.drop("person")


def variants_of(rows: pl.DataFrame, most: int) -> tuple[pl.DataFrame, int]:
    """The `ref` and `filter` of each variant of these rows' people, by ref, and how many had more than `most`."""
    whole = rows.drop_nulls(["ref", "filter"])
    short = whole.select("ref", filter="short_forms").filter(pl.col("filter").list.len() > 0).explode("filter")
    candidates = pl.concat([whole.select("ref", "filter"), short])
    if candidates.is_empty():
        return candidates, 0
    people = candidates["ref"].rank("dense").cast(pl.Int64).to_numpy() - 1
    chosen, crowded = choose_variants(as_bytes(candidates["filter"]), people, whole.height, most)
    return candidates[chosen], crowded


def as_bytes(column: pl.Series) -> NDArray[np.uint8]:
    """A Binary column whose values are of one length, with a row of bytes for each. It must not be empty."""
    return column.bin.reinterpret(dtype=pl.Array(pl.UInt8, len(column[0]))).to_numpy()


def as_binary(rows: NDArray[np.uint8]) -> pl.Series:
    """The reverse of `as_bytes`."""
    return pl.Series(rows.ravel()).reshape((len(rows), rows.shape[1])).arr.to_list().cast(pl.Binary)


def among(column: str, values: pl.Series) -> pl.Expr:
    """Whether the column has one of these values. A null is among none."""
    return pl.col(column).is_in(values.drop_nulls().implode()).fill_null(False)


class _Reading(BaseModel):
    """It is kept as a table of one cell, since it holds values from the file. Its version is that of all four.

    Version 2 has traces and sketches of every row, and has the options of a study that does not stand too.
    Version 3 has the columns `carrier`, `own` and `gold`.
    """

    version: Literal[1, 2, 3] = 3
    options: ReadOptions | None


@dataclass(frozen=True, repr=False)
class StudyTables:
    """The `records`, the `absent`, the rows that the last file had `set_aside`, and how the `first` file was read."""

    records: pl.DataFrame
    absent: pl.DataFrame
    set_aside: pl.DataFrame
    first: ReadOptions | None


def read_tables(home: Home, slot: int | None) -> StudyTables:
    """One set of tables. Before the first file there is none, and the tables are empty."""
    if slot is None:
        set_aside = pl.DataFrame(schema={"row": pl.UInt32, "reason": pl.String})
        return StudyTables(RECORDS.to_frame(), ABSENT.to_frame(), set_aside, None)
    records, absent, set_aside, reading = (home.read_table(f"{name}-{slot}") for name in _TABLES)
    try:
        first = _Reading.model_validate_json(reading.item()).options
    except ValidationError:
        raise InputError(
            f"The tables in {home.folder} were written by a later release. Upgrade Pivotlink.",
            code="home-unreadable",
            path=home.folder,
        ) from None
    return StudyTables(completed(records), absent, set_aside, first)


def write_tables(home: Home, slot: int, tables: StudyTables) -> None:
    """Write the set that the ledger does not point to."""
    reading = pl.DataFrame({"json": [_Reading(options=tables.first).model_dump_json()]})
    for name, table in zip(_TABLES, (tables.records, tables.absent, tables.set_aside, reading), strict=True):
        home.write_table(f"{name}-{slot}", table)


def erase_tables(home: Home, slot: int) -> None:
    """Erase one set of tables, if the home has it."""
    for name in _TABLES:
        home.remove_table(f"{name}-{slot}")


def hash_ids(ids: pl.Series, ref_key: bytes) -> pl.Series:
    """The hash of each ID."""
    return make_refs(ids, ref_key)


def hash_person_values(values: pl.Series, ref_key: bytes) -> pl.Series:
    """The hash of each person value, which is its person's ref. A blank or a placeholder is nobody's, and has none."""
    real = values.filter(~is_placeholder(values)).unique()
    labels = pl.select(pl.lit(PERSON_PREFIX) + pl.lit(real).cast(pl.Binary)).to_series()
    hashes = pl.DataFrame({"value": real, "hash": make_refs(labels, ref_key)})
    return values.to_frame("value").join(hashes, on="value", how="left", maintain_order="left")["hash"]


def recording(absent: pl.DataFrame, rows: pl.DataFrame, ref_key: bytes, *, withdrawn: bool) -> pl.DataFrame:
    """The table with these records too. A person value that was not believed is not their own."""
    rows = _hashed(rows, ref_key).with_columns(ref=pl.coalesce("ref", "person_hash", "id_hash"))
    own_values = rows.filter(pl.col("person_hash") == pl.col("ref"))
    hashes = pl.concat([rows.select("ref", hash="id_hash"), own_values.select("ref", hash="person_hash")])
    return _with(absent, hashes, withdrawn=withdrawn)


def marking(absent: pl.DataFrame, refs: pl.Series, *, withdrawn: bool) -> pl.DataFrame:
    """The table with every hash of these people marked as withdrawn, or as free to come back."""
    return absent.with_columns(withdrawn=pl.when(among("ref", refs)).then(withdrawn).otherwise("withdrawn"))


class Admission(NamedTuple):
    """A file's rows that may be sent, the IDs of the rows that may not, and the table of the absent after that file."""

    rows: pl.DataFrame
    left_out: pl.Series
    absent: pl.DataFrame


def admit(rows: pl.DataFrame, records: pl.DataFrame, absent: pl.DataFrame, ref_key: bytes) -> Admission:
    """Leave out the rows of withdrawn people, and learn any further IDs and person values that they show."""
    if absent.is_empty():
        return Admission(rows, rows["id"].clear(), absent)
    hashed = _hashed(rows, ref_key)
    withdrawn = absent.filter("withdrawn")
    by_id = hashed.join(withdrawn, left_on="id_hash", right_on="hash", suffix="_of").filter(
        ~among("person", records["person"])
    )
    # A withdrawn ID under a new person value brings that value with it, unless the value is somebody else's already.
    absent = _with(absent, by_id.select(ref="ref_of", hash="person_hash").drop_nulls(), withdrawn=True)
    by_value = hashed.join(absent.filter("withdrawn"), left_on="person_hash", right_on="hash", suffix="_of")
    # A row that stayed when its person value was withdrawn had been found to be somebody else's.
    by_value = by_value.join(records.select("id", "person"), on=["id", "person"], how="anti")
    absent = _with(absent, by_value.select(ref="ref_of", hash="id_hash").drop_nulls(), withdrawn=True)

    is_out = hashed.select(among("id_hash", absent.filter("withdrawn")["hash"])).to_series()
    back = pl.concat([hashed["id_hash"].filter(~is_out), hashed["person_hash"].filter(~is_out)])
    absent = absent.filter(pl.col("withdrawn") | ~among("hash", back))
    return Admission(rows.filter(~is_out), rows["id"].filter(is_out), absent)


def _hashed(rows: pl.DataFrame, ref_key: bytes) -> pl.DataFrame:
    return rows.select("id", "person", "ref").with_columns(
        id_hash=hash_ids(rows["id"], ref_key), person_hash=hash_person_values(rows["person"], ref_key)
    )


def _with(absent: pl.DataFrame, hashes: pl.DataFrame, *, withdrawn: bool) -> pl.DataFrame:
    both = pl.concat([absent, hashes.select("hash", "ref", withdrawn=withdrawn)])
    return both.sort("withdrawn", descending=True, maintain_order=True).unique("hash", keep="first").sort("hash")
