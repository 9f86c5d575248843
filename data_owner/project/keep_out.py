"""The keep-out list: who has withdrawn and what was corrected, in a form that outlives the home, for its seat's next.

A home's own hashes are under the key of its refs, which is lost with it. So beside them, the entries (study_tables.py)
of the withdrawn have *lasting* hashes, under a key that comes from the study's and the seat's name. They are one byte
longer, and so never equal to the others. The linkage unit keeps them for the seat, encrypted: a byte for the version,
a nonce, and under AES-256-GCM a Parquet table of each person's ref, lasting hashes and digests.

The table also has the corrections, and the entries of the people whom they name. The new home takes those for dropped
people. So its files give them their earlier refs, by which the corrections and the linkage unit's partings know them.
"""

import io
import secrets
from dataclasses import replace

import polars as pl
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from data_owner.messages.errors import MismatchError
from data_owner.people.sketches import SKETCHES
from data_owner.project.corrections import with_the_same
from data_owner.project.keys import derive
from data_owner.project.likeness import EVIDENCE
from data_owner.project.pseudonyms import make_refs
from data_owner.project.state import Saved
from data_owner.project.study_tables import (
    CORRECTIONS,
    ENTRIES,
    StudyTables,
    among,
    completed,
    hash_ids,
    hash_person_values,
    is_pair_in,
    marking,
    to_keep,
    with_evidence,
)
from protocol.errors import InputError
from protocol.wire import REF_BYTES

NAMES = pl.Schema({"id": pl.String(), "person": pl.String()})

_VERSION, _NONCE_BYTES = b"\x01", 12
_HASHES = {"hash": ("id", hash_ids), "value": ("person", hash_person_values)}  # each with its column of the records


class KeepOut:
    """One seat's list. `rows` are frames with the columns `NAMES`, and `absent` is a table of entries."""

    def __init__(self, saved: Saved) -> None:
        master, seat = bytes.fromhex(saved.master or ""), saved.party.encode()
        self._ref_key, self._inherits = bytes.fromhex(saved.ref_key or ""), saved.is_reinvited
        self._barred_key = derive(self._ref_key, saved.project_id, "barred")
        self._hash_key, self._key = (
            derive(master, saved.project_id, f"keep-out-{purpose}", seat) for purpose in ("hash", "list")
        )

    def recognising(self, absent: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
        """The entries, with this home's own hashes for those of the rows whom an earlier home has passed on."""
        if not self._inherits:
            return absent
        for name, (column, hashing) in _HASHES.items():
            is_due = ~pl.col("withdrawn") & (pl.col(name).bin.size() > REF_BYTES)
            if absent.select(is_due.any()).item():
                texts = rows[column].drop_nulls().unique()
                pairs = pl.DataFrame({name: self._lasting(name, texts), "own": hashing(texts, self._ref_key)})
                absent = absent.join(pairs, on=name, how="left", maintain_order="left")
                absent = absent.with_columns(pl.coalesce(pl.when(is_due).then("own"), name).alias(name)).drop("own")
        return self._copying(absent, rows, to_lasting=False)

    def noting(
        self, absent: pl.DataFrame, rows: pl.DataFrame, before: pl.DataFrame, after: pl.DataFrame
    ) -> pl.DataFrame:
        """The entries, with lasting hashes for the withdrawn among the `rows` and the records `before` a change.

        A new home could not tell two people with one ID apart, so whatever the records have `after` it gets none.
        """
        if not absent["withdrawn"].any():
            return absent
        rows = pl.concat(some.select("id", "person") for some in (rows, before))
        gone = rows.select(pl.when(~among(column, after[column])).then(column) for column in rows.columns)
        absent = self._copying(absent, gone, to_lasting=True)
        for name, (column, _) in _HASHES.items():
            come = self._lasting(name, after.filter(~among(column, before[column]))[column].drop_nulls())
            absent = absent.with_columns(pl.when(~among(name, come)).then(name))
        return absent

    def barring(self, tables: StudyTables, rows: pl.DataFrame) -> StudyTables:
        """The tables, with one more withdrawn person for each `line` of the rows, and with whomever that names."""
        hashes = {name: self._lasting(name, rows[column]) for name, (column, _) in _HASHES.items()}
        labels = rows.select(pl.coalesce(*NAMES).last().over("line")).to_series()
        refs = make_refs(labels, self._barred_key)  # the same for a list that is given twice
        named = tables.absent.filter(pl.any_horizontal(among(name, own) for name, own in hashes.items()))["ref"]
        absent = marking(tables.absent, with_the_same(named, tables.corrections), withdrawn=True)
        barred = _as_entries(pl.DataFrame({**hashes, "ref": refs}).with_columns(withdrawn=True))
        return replace(tables, absent=to_keep(pl.concat([absent, barred])))

    def packed(self, tables: StudyTables) -> bytes:
        """The list for the linkage unit."""
        absent = tables.absent.with_columns(pl.when(pl.col(name).bin.size() > REF_BYTES).then(name) for name in _HASHES)
        digest = pl.when(~pl.col("undone")).then("digest")  # an undone file's record may be somebody else's
        table = absent.filter("withdrawn").select("ref", *_HASHES, digest).unique().sort(pl.all())
        table = table.filter(pl.any_horizontal(pl.exclude("ref").is_not_null())).with_columns(withdrawn=True)
        corrections = tables.corrections.select(correction=pl.struct(*CORRECTIONS))
        table = pl.concat([table, self._corrected(replace(tables, absent=absent)), corrections], how="diagonal")
        content, nonce = io.BytesIO(), secrets.token_bytes(_NONCE_BYTES)
        table.write_parquet(content, compression="zstd", statistics=False)
        return _VERSION + nonce + AESGCM(self._key).encrypt(nonce, content.getvalue(), _VERSION)

    def unpacked(self, packed: bytes, tables: StudyTables) -> StudyTables:
        """A new home's tables, with the entries and corrections of a list. A seat that has left none has no bytes."""
        if not packed:
            return tables
        if packed[:1] > _VERSION:
            raise InputError("A later release has withdrawn your people. Upgrade Pivotlink.", code="home-unreadable")
        try:
            content = AESGCM(self._key).decrypt(packed[1 : 1 + _NONCE_BYTES], packed[1 + _NONCE_BYTES :], _VERSION)
        except (InvalidTag, ValueError):
            cause = "The linkage unit's list of your withdrawn people is damaged. Tell its operator."
            raise MismatchError(cause, code="keep-out-damaged") from None
        table = pl.read_parquet(content)
        corrections = table["correction"].drop_nulls().struct.unnest()
        return replace(tables, absent=_as_entries(table.drop_nulls("ref")), corrections=corrections)

    def _corrected(self, tables: StudyTables) -> pl.DataFrame:
        """The entries of those whom the corrections name, and of their duplicates, one of whom has their key."""
        named, group = pl.concat(tables.corrections.select("ref", "other_ref")), pl.coalesce("carrier", "ref")
        absent = tables.absent.filter(~pl.col("withdrawn"), ~pl.col("undone"))
        groups = pl.concat(some.filter(among("ref", named)).select(group) for some in (tables.records, absent))
        rows, absent = (some.filter(group.is_in(groups.to_series().implode())) for some in (tables.records, absent))
        rows = with_evidence(rows)
        rows = rows.with_columns(**{name: self._lasting(name, rows[column]) for name, (column, _) in _HASHES.items()})
        entries = pl.concat(some.select("ref", *_HASHES, "carrier", "rank", *EVIDENCE) for some in (rows, absent))
        return to_keep(entries).with_columns(withdrawn=False)

    def _lasting(self, name: str, texts: pl.Series) -> pl.Series:
        return pl.select(pl.lit(_HASHES[name][1](texts, self._hash_key)) + b"\x00").to_series()

    def _copying(self, absent: pl.DataFrame, rows: pl.DataFrame, *, to_lasting: bool) -> pl.DataFrame:
        """Give each withdrawn person who has one kind of hash of an ID or a value in the rows the other kind too."""
        if (withdrawn := absent.filter("withdrawn")).is_empty():
            return absent
        copies = withdrawn.select("ref", *_HASHES)
        for name, (column, hashing) in _HASHES.items():
            texts = rows[column].drop_nulls().unique()
            own, lasting = hashing(texts, self._ref_key), self._lasting(name, texts)
            pairs = pl.DataFrame({name: own, "other": lasting} if to_lasting else {name: lasting, "other": own})
            copies = copies.join(pairs, on=name, how="left", maintain_order="left").drop(name).rename({"other": name})
        is_new = (pl.col(name).is_not_null() & ~is_pair_in(withdrawn, name, "ref") for name in _HASHES)
        copies = copies.filter(pl.any_horizontal(is_new)).with_columns(withdrawn=True)
        return to_keep(pl.concat([absent, _as_entries(copies)]))


def _as_entries(table: pl.DataFrame) -> pl.DataFrame:
    entries = completed(table.with_columns(readmitted=False, undone=False, held=False), ENTRIES)
    return entries.with_columns(pl.col(SKETCHES).fill_null(0))
