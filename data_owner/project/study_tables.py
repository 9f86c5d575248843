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
| `carrier`, `rank`, `lends` | See carriers.py. A duplicate's carrier may have left since |
| `own` | With match keys, the percentage of the person's values that nobody else had when the person was sent |

A study that does not stand keeps only the columns `FOR_EXPORTS`.

`absent` has an *entry* for each row that has left, or has been corrected. It has no ID and no encoding:

| Column | Holds |
| --- | --- |
| `hash`, `value` | Keyed hashes of the row's ID and person value. Either is null if it was given by mistake. |
| `ref`, `carrier`, `rank` | As above. A person who was never sent has a random ref |
| the `EVIDENCE` | What the row's person is recognised by (likeness.py). An entry from release 2 has none |
| `withdrawn` | Whether the person is kept out of later files. Otherwise they may come back, or be withdrawn yet |
| `readmitted` | Whether the owner has let the person back in, though a duplicate of theirs may stay withdrawn |
| `undone` | Whether only a file that was taken back had the person, so that the ID and value may be another's |
| `held` | Whether another copy of the home has sent the row, so that the linkage unit holds its person |

The withdrawn have further entries, whose hashes outlive the home (keep_out.py).

`corrections` has a row for each correction in force (corrections.py), oldest first. It has no ID either:

| Column | Holds |
| --- | --- |
| `hash`, `ref`, `other_hash`, `other_ref` | The two IDs and their people. A *parting* has only the first |
| `is_same` | The decision |
| `was_one` | Whether the two shared a key before it |
| `key` | The key that a person is parted from, or under which release 2 had merged two who are different |
"""

import secrets
from dataclasses import dataclass, field
from typing import Literal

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
from data_owner.project.likeness import EVIDENCE, HAS_SKETCHES, evidence_of
from data_owner.project.pseudonyms import make_refs
from data_owner.project.traces import TRACES
from data_owner.reading import ReadOptions
from protocol.errors import InputError
from protocol.wire import REF_BYTES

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
        "lends": pl.Boolean(),
        "own": pl.UInt8(),
    }
)
FOR_EXPORTS = ("id", *SKETCHES, "traces", "ref", "carrier")
ENTRIES = pl.Schema(
    {
        **dict.fromkeys(("hash", "value", "ref", "carrier"), pl.Binary()),
        "rank": pl.UInt32(),
        **EVIDENCE,
        **dict.fromkeys(("withdrawn", "readmitted", "undone", "held"), pl.Boolean()),
    }
)
CORRECTIONS = pl.Schema(
    {
        **dict.fromkeys(("hash", "ref", "other_hash", "other_ref", "key"), pl.Binary()),
        **dict.fromkeys(("is_same", "was_one"), pl.Boolean()),
    }
)
HELD = {"withdrawn": False, "readmitted": False, "undone": False, "held": True}  # the state of a record's entry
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


def completed(rows: pl.DataFrame, columns: pl.Schema = RECORDS) -> pl.DataFrame:
    """These columns of the rows, with null in those that they lack."""
    return rows.select(
        (pl.col(name) if name in rows.columns else pl.lit(None)).cast(kind).alias(name)
        for name, kind in columns.items()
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


def is_pair_in(rows: pl.DataFrame, one: str, other: str) -> pl.Expr:
    """Whether two columns have values that one of these rows has together. A pair with a null is in none."""
    pairs = rows.drop_nulls([one, other]).select(pl.struct(one, other)).to_series()
    return pl.struct(one, other).is_in(pairs.implode())


class _Reading(BaseModel):
    """It is kept as a table of one cell, since it holds values from the file. Its version is that of all four.

    Version 2 has traces and sketches of every row, and has the options of a study that does not stand too.
    Version 3 has the columns `carrier`, `own` and `gold`, and entries in place of bare hashes.
    """

    version: Literal[1, 2, 3] = 3
    options: ReadOptions | None
    has_corrections: bool = False  # which are a fifth table


@dataclass(frozen=True, repr=False)
class StudyTables:
    """The `records`, the `absent`, the rows that the last file had `set_aside`, and how the `first` file was read."""

    records: pl.DataFrame
    absent: pl.DataFrame
    set_aside: pl.DataFrame
    first: ReadOptions | None
    corrections: pl.DataFrame = field(default_factory=CORRECTIONS.to_frame)

    def __post_init__(self) -> None:
        """However somebody comes to be withdrawn, no correction names them any more."""
        if not self.corrections.is_empty():
            withdrawn = self.absent.filter("withdrawn", ~among("ref", self.records["ref"]))["ref"]
            staying = self.corrections.filter(~among("ref", withdrawn), ~among("other_ref", withdrawn))
            object.__setattr__(self, "corrections", staying)


def read_tables(home: Home, slot: int | None) -> StudyTables:
    """One set of tables. Before the first file there is none, and the tables are empty."""
    if slot is None:
        set_aside = pl.DataFrame(schema={"row": pl.UInt32, "reason": pl.String})
        return StudyTables(RECORDS.to_frame(), ENTRIES.to_frame(), set_aside, None)
    records, set_aside, reading = (home.read_table(f"{name}-{slot}") for name in _TABLES if name != "absent")
    try:
        about = _Reading.model_validate_json(reading.item())
    except ValidationError:
        raise InputError(
            f"The tables in {home.folder} were written by a later release. Upgrade Pivotlink.",
            code="home-unreadable",
            path=home.folder,
        ) from None
    corrections = home.read_table(f"corrections-{slot}") if about.has_corrections else CORRECTIONS.to_frame()
    return StudyTables(completed(records), read_absent(home, slot), set_aside, about.options, corrections)


def read_absent(home: Home, slot: int) -> pl.DataFrame:
    """That one table of a set."""
    absent = home.read_table(f"absent-{slot}")
    if "held" not in absent.columns:  # such a hash is an ID's or a person value's, and one is never the other
        absent = absent.with_columns(value="hash", readmitted=False, undone=False, held=False)
        absent = completed(absent.with_columns(**dict.fromkeys(SKETCHES, 0)), ENTRIES)
    return absent


def write_tables(home: Home, slot: int, tables: StudyTables) -> None:
    """Write the set that the ledger does not point to."""
    about = _Reading(options=tables.first, has_corrections=not tables.corrections.is_empty())
    if about.has_corrections:
        home.write_table(f"corrections-{slot}", tables.corrections)
    else:
        home.remove_table(f"corrections-{slot}")
    reading = pl.DataFrame({"json": [about.model_dump_json()]})
    for name, table in zip(_TABLES, (tables.records, tables.absent, tables.set_aside, reading), strict=True):
        home.write_table(f"{name}-{slot}", table)


def erase_tables(home: Home, slot: int) -> None:
    """Erase one set of tables, if the home has it."""
    for name in (*_TABLES, "corrections"):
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


def with_evidence(rows: pl.DataFrame) -> pl.DataFrame:
    """Records with the columns `EVIDENCE`."""
    rows = rows.with_columns(pl.col(SKETCHES).fill_null(0))
    if (filters := rows["filter"].drop_nulls()).is_empty():
        return rows.with_columns(digest=pl.lit(None, pl.UInt64), sample=pl.lit(None, pl.Binary))
    digests, samples = evidence_of(as_bytes(filters))
    is_encoded = pl.col("filter").is_not_null()
    places = rows.select(pl.when(is_encoded).then(is_encoded.cum_sum() - 1)).to_series()
    return rows.with_columns(digest=pl.Series(digests).gather(places), sample=as_binary(samples).gather(places))


def entries_of(rows: pl.DataFrame, ref_key: bytes) -> pl.DataFrame:
    """The entry of each record, as one that is held."""
    hashes = {"hash": hash_ids(rows["id"], ref_key), "value": hash_person_values(rows["person"], ref_key)}
    return with_evidence(rows).with_columns(**hashes, **HELD).select(list(ENTRIES))


def to_keep(entries: pl.DataFrame) -> pl.DataFrame:
    """Entries as they are stored: each once, and with a sample only where there are no sketches to go by."""
    return entries.with_columns(sample=pl.when(~HAS_SKETCHES).then("sample")).unique(maintain_order=True)


def recording(absent: pl.DataFrame, rows: pl.DataFrame, ref_key: bytes, *, withdrawn: bool) -> pl.DataFrame:
    """The table with these records too."""
    entries = entries_of(rows, ref_key).with_columns(withdrawn=withdrawn, held=False, who=pl.coalesce("value", "hash"))
    unsent = entries.filter(pl.col("ref").is_null())["who"].unique()
    refs = pl.Series([secrets.token_bytes(REF_BYTES) for _ in range(len(unsent))], dtype=pl.Binary)
    entries = entries.join(pl.DataFrame({"who": unsent, "random": refs}), on="who", how="left", maintain_order="left")
    return to_keep(pl.concat([absent, entries.with_columns(ref=pl.coalesce("ref", "random")).select(list(ENTRIES))]))


def marking(absent: pl.DataFrame, refs: pl.Series, *, withdrawn: bool) -> pl.DataFrame:
    """The table with every entry of these people marked as withdrawn, or as free to come back."""
    is_theirs = among("ref", refs)
    return absent.with_columns(
        withdrawn=pl.when(is_theirs).then(withdrawn).otherwise("withdrawn"),
        readmitted=pl.when(is_theirs & (pl.col("withdrawn") != withdrawn)).then(not withdrawn).otherwise("readmitted"),
        held=pl.col("held") & ~(is_theirs & withdrawn),
    )
