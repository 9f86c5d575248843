"""The register: who has which ref, and who is dropped or withdrawn, for a copy of the home that has missed something.

A note is one byte for its version, and then a Parquet table of the entries that a submission has changed.
"""

import io
from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from data_owner.project.study_tables import StudyTables, among, hash_ids, recording
from protocol.errors import InputError

_VERSION = b"\x01"


def changes(before: StudyTables | None, after: StudyTables, ref_key: bytes) -> bytes:
    """The note that brings a register from `before` to `after`. With no `before`, it is the whole register."""
    entries = after.absent
    if before:
        entries = entries.join(before.absent, on=entries.columns, how="anti", nulls_equal=True)
    packed = io.BytesIO()
    entries.write_parquet(packed)
    return _VERSION + packed.getvalue()


def caught_up(tables: StudyTables, notes: Iterable[bytes], ref_key: bytes) -> StudyTables:
    """The tables of a home that has missed these notes, which come oldest first."""
    absent = tables.absent
    for note in notes:
        if note[:1] != _VERSION:
            raise InputError("A later release has sent your records. Upgrade Pivotlink.", code="home-unreadable")
        absent = pl.concat([absent, pl.read_parquet(note[1:])]).unique("hash", keep="last")
    return undone(tables, replace(tables, absent=absent), ref_key)


def undone(before: StudyTables, now: StudyTables, ref_key: bytes) -> StudyTables:
    """The tables from `before` a file, without the people who have withdrawn by `now`."""
    withdrawn = now.absent.filter("withdrawn")
    is_out = among("ref", withdrawn["ref"]) | hash_ids(before.records["id"], ref_key).is_in(withdrawn["hash"].implode())
    absent = pl.concat([before.absent, withdrawn]).unique("hash", keep="last")
    absent = recording(absent, before.records.filter(is_out), ref_key, withdrawn=True)
    return replace(before, records=before.records.filter(~is_out), absent=absent)


def withdrawn_refs(tables: StudyTables) -> pl.Series:
    """The refs of all who have withdrawn, which the linkage unit must neither hold nor remember."""
    return tables.absent.filter("withdrawn")["ref"].unique().sort()
