"""The people who have left a study, known only by keyed hashes of their IDs and person values.

The table has a row for each `hash`. `ref` groups the hashes of one person. `withdrawn` is true for a person who is
kept out of later files, and false for a row that a replacing file dropped: that may come back, or be withdrawn yet.
"""

from typing import NamedTuple

import polars as pl

from data_owner.keys.refs import make_refs
from data_owner.records.people.grouping import PERSON_PREFIX, is_placeholder
from data_owner.study.roster import among

ABSENT = pl.Schema({"hash": pl.Binary(), "ref": pl.Binary(), "withdrawn": pl.Boolean()})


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
    """The table with these rows of the roster too. A person value that was not believed is not their own."""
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


def admit(rows: pl.DataFrame, roster: pl.DataFrame, absent: pl.DataFrame, ref_key: bytes) -> Admission:
    """Leave out the rows of withdrawn people, and learn any further IDs and person values that they show."""
    if absent.is_empty():
        return Admission(rows, rows["id"].clear(), absent)
    hashed = _hashed(rows, ref_key)
    withdrawn = absent.filter("withdrawn")
    by_id = hashed.join(withdrawn, left_on="id_hash", right_on="hash", suffix="_of").filter(
        ~among("person", roster["person"])
    )
    # A withdrawn ID under a new person value brings that value with it, unless the value is somebody else's already.
    absent = _with(absent, by_id.select(ref="ref_of", hash="person_hash").drop_nulls(), withdrawn=True)
    by_value = hashed.join(absent.filter("withdrawn"), left_on="person_hash", right_on="hash", suffix="_of")
    # A row that stayed when its person value was withdrawn had been found to be somebody else's.
    by_value = by_value.join(roster.select("id", "person"), on=["id", "person"], how="anti")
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
