"""The register: who has which ref, and who is dropped or withdrawn, for a copy of the home that has missed something.

It is the entries (study_tables.py) of the records and of the absent. A *note* has what one submission changes in it:
a byte for its version, a byte that says whether it is the whole register, and a Parquet table of the entries that have
come, and of those that are `gone`. A ref that equals the entry's hash or value is left out there, as most do.
The corrections come and go in the same way, in rows that have only a `correction`.
"""

import io
from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from data_owner.project.refs import Recognition
from data_owner.project.study_tables import (
    CORRECTIONS,
    ENTRIES,
    StudyTables,
    among,
    entries_of,
    is_pair_in,
    marking,
    recording,
    to_keep,
)
from protocol.errors import InputError

_VERSION = 1
_FIRST_REF = pl.coalesce("value", "hash")


def changes(before: StudyTables | None, after: StudyTables, ref_key: bytes) -> bytes:
    """The note that brings a register from `before` to `after`, if they differ. With no `before`, it has everybody."""
    old, new = before.records if before else after.records.clear(), after.records
    old, new = (rows.select(pl.exclude("short_forms", "traces", "gold", "own")) for rows in (old, new))
    old, new = _without(old, new), _without(new, old)  # since hashing the IDs takes the most time
    old = _entries(old, before.absent if before else ENTRIES.to_frame(), ref_key)
    new = _entries(new, after.absent, ref_key)
    table = _difference(old, new)
    corrections = _difference(before.corrections if before else CORRECTIONS.to_frame(), after.corrections)
    if table.is_empty() and corrections.is_empty():
        return b""
    packed = io.BytesIO()
    table = table.with_columns(ref=pl.when(pl.col("ref").ne_missing(_FIRST_REF)).then("ref"))
    corrections = corrections.select("gone", correction=pl.struct(*CORRECTIONS))
    table = pl.concat([table.sort("value", "given", "hash"), corrections], how="diagonal")
    table.write_parquet(packed, compression="zstd", statistics=False)
    return bytes([_VERSION, before is None]) + packed.getvalue()


def caught_up(tables: StudyTables, notes: Iterable[bytes], ref_key: bytes, *, is_ahead: bool = False) -> StudyTables:
    """The tables of a home that has missed these notes, which come oldest first.

    It keeps the records that are still as the linkage unit has them. The unit's other people are absent, but `held`.
    If the home `is_ahead` by submissions that the unit has lost, a whole register may lack its withdrawals.
    """
    records, corrections = tables.records, tables.corrections
    own = entries_of(records, ref_key)
    entries = to_keep(pl.concat([own.drop_nulls("ref"), tables.absent]))
    for note in filter(None, notes):
        if note[0] != _VERSION:
            raise InputError("A later release has sent your records. Upgrade Pivotlink.", code="home-unreadable")
        table = pl.read_parquet(note[2:]).with_columns(ref=pl.coalesce("ref", _FIRST_REF))
        told, table = table.drop_nulls("correction"), table.filter(pl.col("correction").is_null())
        come, gone = (told.filter(gone=is_gone)["correction"].struct.unnest() for is_gone in (False, True))
        corrections = come if note[1] else pl.concat([_without(_without(corrections, gone), come), come])
        come, gone = (table.filter(gone=is_gone).drop("gone", "correction") for is_gone in (False, True))
        if note[1]:  # whom it lacks is not held, but their refs have been used
            lacking = _without(entries, come, ["hash", "value", "ref", "digest"]).with_columns(held=False)
            entries = pl.concat([lacking, entries.filter("withdrawn")]) if is_ahead else lacking
        entries = to_keep(pl.concat([_without(entries, gone), come]))
    entries = marking(entries, _withdrawn_refs(entries), withdrawn=True)

    same, withdrawn = ["hash", "value", "ref", "digest", "held"], entries.filter("withdrawn")
    is_unsent = pl.col("ref").is_null() & ~among("hash", withdrawn["hash"]) & ~among("value", withdrawn["value"])
    own = own.with_row_index("at")
    kept = pl.concat([own.filter(is_unsent)["at"], own.join(entries, on=same, how="semi", nulls_equal=True)["at"]])
    roles = entries.filter("held").select("ref", "carrier", "rank").unique("ref", keep="last")
    records = records[kept.sort()].update(roles, on="ref", include_nulls=True)
    return replace(tables, records=records, absent=_without(entries, own, same), corrections=corrections)


def undone(before: StudyTables, now: StudyTables, ref_key: bytes) -> StudyTables:
    """The tables from `before` a file, without the people who have withdrawn by `now`, under whatever ref.

    Whom only that file had is absent, so that their refs go to nobody else. It raises if a ref that stays had a
    withdrawn person's record, since the linkage unit gives a ref all its variants back.
    """
    records, withdrawn = before.records, _withdrawn_refs(now.absent)
    others = records.join(now.records, on=["id", "person", "ref", "filter"], how="anti", nulls_equal=True)
    others = others.with_row_index("row")
    out = others.filter(among("row", Recognition(others, now.records, now.absent, ref_key).left_out["row"]))
    shared = records.filter(~among("id", out["id"]), among("ref", now.records["ref"]))["ref"]
    withdrawn = pl.concat([withdrawn, out.filter(~among("ref", shared))["ref"], withdrawn_refs(before)])
    staying = records.filter(~among("ref", withdrawn), ~among("id", out["id"]))
    mixed = _without(out.filter(among("ref", staying["ref"])).drop_nulls("filter"), staying, ["ref", "filter"])
    if mixed.height or records.filter("lends", ~among("id", staying["id"]), among("carrier", staying["ref"])).height:
        cause = "Taking your last file back would bring back a record of somebody who has withdrawn."
        raise InputError(cause, code="undo-brings-back")

    known = pl.concat([records["ref"], before.absent["ref"]])
    later = recording(now.absent, now.records.filter(~among("ref", known)).drop_nulls("ref"), ref_key, withdrawn=False)
    later = later.filter(pl.col("withdrawn") | ~among("ref", known))
    later = later.with_columns(held=False, undone=pl.col("undone") | ~pl.col("withdrawn"))
    # The file may have given IDs to other people, and those are their earlier holders' again.
    earlier = pl.concat([entries_of(others, ref_key), before.absent])
    for name in ("hash", "value"):
        later = later.with_columns(pl.when(is_pair_in(earlier, name, "ref") | ~among(name, earlier[name])).then(name))
    leaving = records.filter(among("ref", withdrawn))
    absent = recording(pl.concat([before.absent, later]), leaving, ref_key, withdrawn=True)
    return replace(before, records=staying, absent=to_keep(marking(absent, withdrawn, withdrawn=True)))


def withdrawn_refs(tables: StudyTables) -> pl.Series:
    """The refs of all who have withdrawn, which the linkage unit must neither hold nor remember."""
    return _withdrawn_refs(tables.absent)


def _withdrawn_refs(entries: pl.DataFrame) -> pl.Series:
    return entries.filter("withdrawn")["ref"].unique().sort()


def _entries(records: pl.DataFrame, absent: pl.DataFrame, ref_key: bytes) -> pl.DataFrame:
    return to_keep(pl.concat([entries_of(records.drop_nulls("ref"), ref_key), absent]))


def _difference(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([_without(new, old).with_columns(gone=False), _without(old, new).with_columns(gone=True)])


def _without(rows: pl.DataFrame, others: pl.DataFrame, columns: list[str] | None = None) -> pl.DataFrame:
    return rows.join(others, on=columns or rows.columns, how="anti", nulls_equal=True, maintain_order="left")
