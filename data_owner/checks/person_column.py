"""Noticing that a file has several rows a person, and finding the column that says which rows are one person."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from data_owner.checks.contents import Sign
from data_owner.checks.sample import Sample, are_serial_numbers
from data_owner.columns.headers import (
    BIRTH,
    EVENT_DATE,
    ROW_ID,
    SHARED_ID,
    Attribute,
    attributes_of,
    header_words,
    topic_of,
)
from data_owner.columns.mapping import PERSON_COLUMN
from data_owner.encoding.files import Preparation
from data_owner.messages.errors import Caution
from data_owner.people.judgement import judge_sketches
from data_owner.people.sketches import SKETCHES, sketch
from protocol.schema import Kind, Schema

MANY_REPEATS = 0.02  # of the rows; a register's own duplicates are fewer
_APART = 0.15  # of a person column's people; more than the worst registers have under two numbers
_SLIPS = 2  # so many repeats say nothing of how a file is laid out
_WORTH_A_LOOK = 0.002  # of the rows: with fewer repeats, the file's other columns are not read
_FOLLOWS = 0.7  # of a person's repeats keep their number; the others were registered twice
_FILLED, _FILLED_IF_OWN = 0.5, 0.95  # of the rows have a value in a person column, and in one that the owner issues
# The share of a column's groups that may hold two people, as typing errors make it seem. A header that says "patient"
# is believed more readily than one that could be a household's.
_MIXED_IF_HEADED, _MIXED = 0.1, 0.01
_PERSON_WORDS = {"mrn", "patient", "pat", "patid", "pid", "person", "client", "subject", "member", "usubjid", "urn"}
_IDS_COMPARED = 2_000  # enough to tell whether an ID's rows are one person


class Repeats(NamedTuple):
    """The share of the rows that repeat an earlier row's person, and the header of the likely person column."""

    share: float
    header: str | None


def find_repeats(sample: Sample, joined_by: pl.Series | None = None) -> Repeats:
    """A person column has one value for the rows with one name and birth date, and no two people under one value.

    `joined_by` are the cells of a person column. The repeats are then those that it leaves apart, among its people.
    """
    schema = sample.schema
    identity = _identity(sample.values, schema)
    is_first = joined_by.is_first_distinct() & joined_by.is_not_null() if joined_by is not None else None
    if is_first is not None:
        identity = identity.head(len(is_first)).set(~is_first, None)
    repeats = identity.count() - identity.drop_nulls().n_unique()
    share = repeats / (len(identity) if is_first is None else max(1, int(is_first.sum())))
    if repeats <= _SLIPS or share < _WORTH_A_LOOK:
        return Repeats(0, None)
    linked_on = {
        header: spec.kind for name, spec in schema.fields.items() for header in sample.columns.headers_of(name)
    }
    sketches, merits = _sketches(sample.values, schema), {}
    for header, cells in sample.cells.items():
        topic = topic_of(header)
        is_headed = topic in (ROW_ID, SHARED_ID) or _is_headed(header)
        if topic not in (ROW_ID, SHARED_ID, EVENT_DATE, None) or linked_on.get(header, Kind.CODE) is not Kind.CODE:
            continue
        if cells.count() < _FILLED * len(cells) or not are_serial_numbers(cells):
            continue
        pairs = pl.DataFrame({"identity": identity.head(len(cells)), "cell": cells}).drop_nulls()
        follows, could = (pairs.height - keys.n_unique() for keys in (pairs, pairs["identity"]))
        mixed = _mixed_share(cells, sketches.head(len(cells)))
        if follows > max(_SLIPS, _FOLLOWS * could) and mixed <= (_MIXED_IF_HEADED if is_headed else _MIXED):
            # The owner's own number is in every row and has no typing errors, unlike one that is issued elsewhere.
            is_own = header not in linked_on and _may_be_own(header, cells)
            merits[header] = (is_own, is_headed, follows * (1 - mixed))
    return Repeats(share, max(merits, key=lambda header: merits[header], default=None))


def of_person_column(sample: Sample, rows: int) -> Iterator[Sign]:
    """A number for each admission gives a person many people, of whom at most one is linked. The file has `rows`."""
    chosen = sample.columns.person_header
    identity = _identity(sample.values, sample.schema).drop_nulls()
    if not chosen or not identity.is_duplicated().any() or chosen not in sample.cells:
        return
    cells = sample.cells[chosen]
    share, header = find_repeats(sample, cells)
    if not header:
        return
    # The start of a long file has only some of a person's rows. Any register has a few people under two numbers, and
    # their national number shows it, so a few repeats count only against a column that joins nothing.
    is_many = share > _APART or (
        share > MANY_REPEATS * len(cells) / rows
        and cells.drop_nulls().is_unique().all()
        and _may_be_own(header, sample.cells[header])
        and not _is_headed(chosen)
    )
    if is_many:
        cause = (
            f"The person column {chosen!r} gives one person several values, as a number for each admission would: "
            f"{share:.0%} of its people are the same as another. The column {header!r} groups their rows."
        )
        yield Sign(Caution(cause, code="person-column-splits", field=PERSON_COLUMN, header=header), stops=True)


def _may_be_own(header: str, cells: pl.Series) -> bool:
    return topic_of(header) is not SHARED_ID and cells.count() >= _FILLED_IF_OWN * len(cells)


def _is_headed(header: str) -> bool:
    return bool(_PERSON_WORDS.intersection(header_words(header)))


def ids_are_people(preparation: Preparation, schema: Schema) -> bool:
    """Whether the rows that share an ID look like one person. It reads the file twice more."""
    ids = pl.concat(batch.rows["id"] for batch in preparation.columns).drop_nulls()
    repeated = ids.filter(ids.is_duplicated()).unique(maintain_order=True).head(_IDS_COMPARED).implode()
    groups, cells = [], []
    for batch in preparation.columns:
        is_wanted = batch.rows["id"].is_in(repeated)
        groups.append(batch.rows["id"].filter(is_wanted))
        cells.append(batch.cells.filter(is_wanted))
    values = preparation.survey.clean(pl.concat(cells)).values
    return _mixed_share(pl.concat(groups), _sketches(values, schema)) <= _MIXED_IF_HEADED


def _identifying_fields(schema: Schema) -> list[str]:
    """The names and the birth date, which a person's rows agree in. Without both, every field."""
    attributes = attributes_of(schema)
    names = [name for name, spec in schema.fields.items() if spec.kind is Kind.NAME]
    names = [name for name in names if attributes[name] is not Attribute.MIDDLE_NAME]
    births = [name for name in schema.fields if attributes[name] in BIRTH]
    births = [name for name in births if topic_of(name) is not EVENT_DATE]
    return [*names, *births] if names and births else list(schema.fields)


def _identity(values: pl.DataFrame, schema: Schema) -> pl.Series:
    """A hash of the identifying fields, or null where so few have a value that namesakes would share it."""
    fields = [name for name in _identifying_fields(schema) if values[name].count()] or values.columns
    present = pl.sum_horizontal(pl.col(fields).is_not_null())
    return values.select(pl.when(present >= min(3, len(fields))).then(pl.struct(fields).hash())).to_series()


def _mixed_share(groups: pl.Series, sketches: pl.DataFrame) -> float:
    """Of the groups whose rows can be compared, the share with a row that is unlike the first. 1 if there are none.

    To be suggested, a column must pass this test, which is stricter than the one by which grouping refuses it.
    """
    rows = sketches.with_columns(group=groups).drop_nulls("group")
    firsts = rows.select(pl.col(SKETCHES).replace(0, None).first(ignore_nulls=True).over("group").fill_null(0))
    judged = judge_sketches(rows, firsts)
    rows = rows.select("group", alike=judged.alike, unlike=judged.unlike).filter(~pl.col("group").is_first_distinct())
    mixed = rows.filter(pl.col("alike") | pl.col("unlike")).group_by("group").agg(pl.any("unlike"))["unlike"]
    return int(mixed.sum()) / len(mixed) if len(mixed) else 1


def _sketches(values: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """Without the personal number, which may be the very column that is in question."""
    return sketch(values, schema).with_columns(number=pl.lit(0, pl.UInt64))
