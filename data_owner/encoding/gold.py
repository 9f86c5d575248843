"""The gold field: a number that measures the links, and plays no part in making them.

It is not among a schema's `fields`, so no encoding, grouping or check sees it. Its keyed tag travels beside a row, in
the column `gold`, and is put after the person's record only as that is sent. docs/spec/encoding.md specifies it.
"""

import hmac
from dataclasses import dataclass

import numpy as np
import polars as pl
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from numpy.typing import NDArray

from data_owner.cleaning import Cleaned, cleaned_probes
from data_owner.cleaning.cleaner import Cleaner
from data_owner.encoding.interface import Upload
from data_owner.reading import Conventions
from protocol.schema import FieldSpec, Kind, Schema
from protocol.terms import GOLD_BYTES

_NUMBER = "health_no"  # whatever a gold field is called, it is cleaned as this one is


@dataclass(frozen=True)
class GoldField:
    """A schema's gold field, and what cleans its cells."""

    name: str
    cleaner: Cleaner

    @classmethod
    def of(cls, schema: Schema) -> "GoldField | None":
        """None if the schema has none. Version 2 of cleaning applies in any schema, since it knows placeholders."""
        for name, spec in schema.gold.items():
            fields = {_NUMBER: FieldSpec(kind=Kind.CODE, missing=spec.missing)}
            alone = Schema(version=2, missing=schema.missing, fields=fields)
            return cls(name, Cleaner(alone, {_NUMBER: Conventions()}))
        return None

    def clean(self, cells: pl.DataFrame) -> Cleaned:
        """The numbers among a batch's raw cells."""
        cleaned = self.cleaner.clean(cells[self.name].to_frame(_NUMBER))
        return Cleaned(*(frame.rename({_NUMBER: self.name}) for frame in (cleaned.values, cleaned.faults)))

    @staticmethod
    def tags_of_probes(master: bytes) -> bytes:
        """Equal for two programs that clean and tag numbers alike."""
        numbers = cleaned_probes(Schema(version=2, fields={_NUMBER: FieldSpec(kind=Kind.CODE)}))[_NUMBER]
        return tags_of(numbers, master).fill_null(0).to_numpy().astype(">u8").tobytes()


def tags_of(numbers: pl.Series, master: bytes) -> pl.Series:
    """The tag of each cleaned number, as a big-endian integer, or null for a blank."""
    key = HKDFExpand(SHA256(), 32, b"pivotlink/1/encoding/gold").derive(master)
    distinct = numbers.drop_nulls().unique()
    tags = [int.from_bytes(hmac.digest(key, number.encode(), "sha256")[:GOLD_BYTES]) for number in distinct]
    known = pl.DataFrame({"number": distinct, "gold": pl.Series(tags, dtype=pl.UInt64)})
    return numbers.to_frame("number").join(known, on="number", how="left", maintain_order="left")["gold"]


def tags_by_person(rows: pl.DataFrame, person: str) -> pl.DataFrame:
    """The `gold` of each person who has one, from that of all the owner's rows.

    It is the number that most of the person's numbered rows have, if nobody else has it in any row.
    """
    counts = rows.select(person, "gold").drop_nulls().group_by(person, "gold").len()
    is_usual = 2 * pl.col("len") > pl.col("len").sum().over(person)
    return counts.filter(is_usual & pl.col("gold").is_unique()).drop("len")


def tags_for(people: pl.Series, rows: pl.DataFrame) -> NDArray[np.uint64]:
    """The tag of each of these people, or 0. The `rows` name their person in a column of the same name."""
    tags = tags_by_person(rows, people.name)
    return (
        people.to_frame().join(tags, on=people.name, how="left", maintain_order="left")["gold"].fill_null(0).to_numpy()
    )


def with_tags(upload: Upload, tags: NDArray[np.uint64]) -> Upload:
    """The upload of any encoding, with each person's tag after their first record, and zeros after the others."""

    def records(people: NDArray[np.integer]) -> NDArray[np.uint8]:
        counts = upload.counts[people]
        ends = np.zeros(counts.sum(), ">u8")
        ends[np.cumsum(counts) - counts] = tags[people]
        return np.hstack([upload.records(people), ends.view(np.uint8).reshape(-1, GOLD_BYTES)])

    return upload._replace(records=records)
