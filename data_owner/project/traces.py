"""Traces: keyed hashes of what a row was linked on, which a study's home keeps and never sends.

An export looks its cells up among them, to tell whether a row is the person's that its ID names, and whether a column
gives a linkage field back. A trace is 64 bits: 56 of the hash of a phrase, 7 for the item that the phrase is from, and
1 that says whether it is the item's whole value. Homes store them, so a change needs a new version of those tables.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from data_owner.columns.headers import Attribute, attributes_of
from data_owner.encoding.minhashes import BlockFunction
from data_owner.people.comparison import HIDDEN
from protocol.schema import Kind, Schema
from protocol.text import to_ascii

WORD = "[a-z]+|[0-9]+"
DAY_MARK = "#"  # before YYMMDD, the form in which any spelling of a date is looked up
TRACES = pl.List(pl.UInt64)

_BIRTH_PARTS = (Attribute.BIRTH_YEAR, Attribute.BIRTH_MONTH, Attribute.BIRTH_DAY)
_BLOCK, _HEAD = 16, 6  # a longer phrase is hashed by its start and its end, since IDs often share their start


class Item(NamedTuple):
    """Something that an export must not give back: a field, or one of the few things that `items_of` adds."""

    label: str
    kind: Kind
    attribute: Attribute = Attribute.OTHER


def items_of(schema: Schema) -> list[Item]:
    """A trace has its item's place in this list. The fields come first, and the last four are the same in any study."""
    attributes = attributes_of(schema)
    return [
        *(Item(name, schema.fields[name].kind, attributes[name]) for name in sorted(schema.fields)),
        Item("the whole name", Kind.NAME, Attribute.FULL_NAME),
        Item("the date of birth", Kind.DATE, Attribute.BIRTH_DATE),
        Item("the person value", Kind.CODE),
        Item("the ID", Kind.CODE),
    ]


class Tracer:
    """Makes one study's traces. Their key is derived from that of the exports, which the home keeps as long."""

    def __init__(self, schema: Schema, export_key: bytes) -> None:
        self.items = items_of(schema)
        self.whole_name, self.whole_birth, self.person, self.id = range(len(schema.fields), len(self.items))
        self._hash = BlockFunction(export_key, "traces")

    def hashes(self, phrases: pl.Series) -> pl.Series:
        """The hash of each phrase of ASCII letters and digits, none of them null. Leading zeros do not count."""
        text = pl.first().str.strip_chars_start("0")
        block = pl.when(text.str.len_bytes() > _BLOCK).then(text.str.head(_HEAD) + text.str.tail(_BLOCK - _HEAD))
        blocks = phrases.to_frame().select(block.otherwise(text).str.pad_end(_BLOCK).cast(pl.Binary)).to_series()
        as_bytes = np.ascontiguousarray(blocks.bin.reinterpret(dtype=pl.Array(pl.UInt8, _BLOCK)).to_numpy())
        return pl.Series("hash", self._hash(as_bytes)[:, 0] >> np.uint64(8) if len(phrases) else [], pl.UInt64)

    def of_values(self, values: pl.DataFrame) -> pl.Series:
        """The traces of each row of cleaned values. Fields that it lacks, or that are null, leave none."""
        found = [self._of(at, item.kind, values[item.label]) for at, item in self._fields_in(values)]
        parts = {item.attribute: pl.col(item.label) for _, item in reversed(list(self._fields_in(values)))}
        if {Attribute.GIVEN_NAME, Attribute.SURNAME} <= parts.keys():
            given, surname = parts[Attribute.GIVEN_NAME], parts[Attribute.SURNAME]
            first, last = given.str.extract(r"^(\S+)"), surname.str.replace_all(" ", "")
            forms = (pl.concat_str(form) for form in ((first, last), (last, first), (first.str.head(1), last)))
            found += [self._pack(self.whole_name, values.select(form).to_series(), False) for form in forms]
        if parts.keys() >= set(_BIRTH_PARTS):
            birth = values.select(pl.concat_str(parts[part].str.zfill(2) for part in _BIRTH_PARTS)).to_series()
            found.append(self._of(self.whole_birth, Kind.DATE, birth))
        return _by_row(found, values.height)

    def of_cells(self, item: int, kind: Kind, cells: pl.Series) -> pl.Series:
        """The traces of cells that have not been cleaned, such as IDs. A date must be YYYYMMDD."""
        return _by_row([self._of(item, kind, levelled(cells))], len(cells))

    def recalled(self, traces: pl.Series, known: pl.DataFrame) -> pl.DataFrame:
        """The values that left each row's traces, in the fields of the `known` values. Any other value is `HIDDEN`."""
        lines = unpacked(traces.to_frame("traces").with_row_index("at")).filter("whole")
        fields = list(self._fields_in(known))
        columns = []
        for at, item in fields:
            # The names share their values, so that a given name and a surname are known when they are swapped.
            alike = [other.label for _, other in fields if other == item or other.kind is item.kind is Kind.NAME]
            values = pl.concat([known[label].unique() for label in alike]).drop_nulls().unique().sort()
            texts = pl.DataFrame({"hash": self.hashes(_bare(values)), "text": values}).unique("hash", keep="first")
            own = lines.filter(item=at).join(texts, on="hash", how="left")
            found = own.select(pl.coalesce("text", pl.format(f"{HIDDEN}{{}}{HIDDEN}", "hash"))).to_series()
            places = pl.repeat(None, len(traces), dtype=pl.UInt32, eager=True).scatter(own["at"], np.arange(own.height))
            columns.append(found.gather(places).alias(item.label))
        return pl.DataFrame(columns)

    def _fields_in(self, values: pl.DataFrame) -> Iterator[tuple[int, Item]]:
        return ((at, item) for at, item in enumerate(self.items[: self.whole_name]) if item.label in values.columns)

    def _of(self, item: int, kind: Kind, values: pl.Series) -> pl.DataFrame:
        """The whole value, and those of its parts that say much by themselves."""
        whole = self._pack(item, _bare(values), True)
        match kind:
            case Kind.NAME:  # `anne` and `marie`
                parts = values.str.extract_all("[a-z]{3,}")
            case Kind.TEXT:  # `23forest` and `forestgrove`, since `grove` alone is no address
                parts = values.str.extract_all(WORD).list.eval(pl.element() + pl.element().shift(-1))
            case Kind.CODE:  # the 20347142 of P20347142, and the ends of a long number, which many files keep
                forms = ("^[^0-9]*([0-9]{4,})[^0-9]*$", "[0-9]{5}([0-9]{4})$", "[0-9]{3}([0-9]{6})$")
                parts = pl.select(pl.concat_list(values.str.extract(form) for form in forms)).to_series()
            case Kind.DATE:
                parts = DAY_MARK + values.str.extract("^[0-9]{2}([0-9]{4}(?:0[1-9]|[1-3][0-9]))$")
            case _:
                return whole
        parts_only = self._pack(item, parts, False).join(
            whole.with_columns(pl.col("trace") - 1), ["at", "trace"], "anti"
        )
        return pl.concat([whole, parts_only])

    def _pack(self, item: int, phrases: pl.Series, is_whole: bool) -> pl.DataFrame:
        rows = phrases.to_frame("phrase").with_row_index("at")
        rows = (rows.explode("phrase") if phrases.dtype == pl.List else rows).filter(pl.col("phrase") != "")
        return rows.select("at", trace=self.hashes(rows["phrase"]) * 256 + (2 * item + is_whole))


def unpacked(rows: pl.DataFrame) -> pl.DataFrame:
    """A line for each of the `traces` of these rows, with its `hash`, `item` and `whole` beside their other columns."""
    trace = pl.col("traces")
    lines = rows.explode("traces").drop_nulls("traces")
    parts = {"hash": trace // 256, "item": (trace % 256 // 2).cast(pl.UInt8), "whole": trace % 2 == 1}
    return lines.with_columns(**parts).drop("traces")


def joined(*traces: pl.Series) -> pl.Series:
    """Each row's traces from all of these. A null stands for none."""
    return pl.select(traces=pl.concat_list(pl.lit(some).fill_null([]) for some in traces)).to_series()


def levelled(cells: pl.Series) -> pl.Series:
    """Cells in lower-case ASCII, and without apostrophes, as cleaning has them."""
    others = cells.filter(cells.str.len_bytes() != cells.str.len_chars()).unique()
    plain = cells.replace(others, pl.Series(map(to_ascii, others), dtype=pl.String)) if len(others) else cells
    return plain.str.to_lowercase().str.replace_all("['`]", "")


def _bare(values: pl.Series) -> pl.Series:
    return values.str.replace_all("[^a-z0-9]", "")


def _by_row(found: list[pl.DataFrame], rows: int) -> pl.Series:
    none = pl.DataFrame(schema={"at": pl.UInt32, "trace": pl.UInt64})
    lists = pl.concat([none, *found]).group_by("at").agg(traces="trace")
    places = pl.select(at=pl.int_range(rows, dtype=pl.UInt32))
    return places.join(lists, on="at", how="left", maintain_order="left")["traces"].fill_null([])
