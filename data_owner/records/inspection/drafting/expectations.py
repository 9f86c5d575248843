"""The expectations that a draft states. The partner reads them, so they hold nothing that few people share."""

from collections import Counter
from collections.abc import Collection, Iterable

import polars as pl

from data_owner.records.inspection.tallies import Tally, tallies_for
from data_owner.records.inspection.topics import SHARED_ID, topic_of
from data_owner.records.schemes.v2.attributes import BIRTH, Attribute, attributes_of
from protocol.schema import Expectations, Kind, Schema

_SAMPLED_PEOPLE = 50_000  # so that a class of 1% is counted to within a tenth
_ENOUGH_PEOPLE = 100  # a smaller file gets no expectations
_FEW_PEOPLE, _FEW_SHARE = 20, 0.01  # whatever is stated, more than so many have; twice the usual small-cell limit
_COVERED = 0.9  # of the people: a list that leaves out more would not describe the column
_MAX_SHAPES = 8  # British postcodes have six
_SLACK = 0.5  # so much more of a column may be blank in the partner's file

# Only these categories have their values stated. Any other might be a few postcodes, towns or initials.
_LISTED = (Attribute.SEX, Attribute.BIRTH_MONTH, Attribute.BIRTH_DAY)
_BOTH_SEXES = ({"F", "M"}, {"1", "2"}, {"0", "1"})

_PERSON = ""  # no field has this name


def state_expectations(
    batches: Iterable[tuple[pl.DataFrame, pl.Series | None]], schema: Schema, guessed: Collection[str]
) -> dict[str, Expectations]:
    """From batches of cleaned values, each with its person column if there is one."""
    rows, present = 0, Counter[str]()
    sample: list[pl.DataFrame] = []
    for values, people in batches:
        rows += values.height
        present.update(values.count().row(0, named=True))
        marked = values.with_columns(pl.lit(people, pl.String).alias(_PERSON))
        sample = [_some_people(pl.concat([*sample, marked]), schema)]
    people_seen = sample[0]
    for key in _keys(schema):
        people_seen = people_seen.filter(key.is_null() | key.is_first_distinct())
    if people_seen.height < _ENOUGH_PEOPLE:
        return {}

    attributes, stated = attributes_of(schema), {}
    for name, tally in tallies_for(schema).items():
        tally.add(people_seen[name])
        most = round(1 - present[name] / rows + _SLACK, 1)
        is_listed = attributes[name] in _LISTED and name not in guessed
        stated[name] = Expectations(
            values=_values(tally, attributes[name]) if tally.kind is Kind.CATEGORY and is_listed else (),
            years=_years(tally) if tally.kind is Kind.DATE else None,
            shapes=_shapes(tally) if tally.kind is Kind.CODE else (),
            max_missing=most if most < 1 else None,
        )
    return stated


def _some_people(rows: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """Distinct records, chosen by a hash, so that their place in the file does not matter."""
    record = pl.struct(list(schema.fields)).hash()
    return rows.filter(record.is_first_distinct()).bottom_k(_SAMPLED_PEOPLE, by=record).sort(record)


def _keys(schema: Schema) -> list[pl.Expr]:
    """Rows that agree in any of these count as one person. That merges some namesakes, which errs on the safe side."""
    attributes = attributes_of(schema)
    groups = [
        [_PERSON],
        [name for name, spec in schema.fields.items() if spec.kind is Kind.NAME],
        [name for name, spec in schema.fields.items() if spec.kind is Kind.DATE and attributes[name] in BIRTH][:1],
        *([name] for name in schema.fields if topic_of(name) is SHARED_ID),
    ]
    keys = [pl.concat_str(group, separator=" ", ignore_nulls=True) for group in groups if group]
    return [pl.when(key != "").then(key) for key in keys]


def _few(tally: Tally) -> float:
    return max(_FEW_PEOPLE, _FEW_SHARE * tally.present)


def _common(tally: Tally) -> list[str]:
    common = [name for name, people in tally.classes.most_common() if people >= _few(tally)]
    return common if sum(tally.classes[name] for name in common) >= _COVERED * tally.present else []


def _values(tally: Tally, attribute: Attribute) -> tuple[str, ...]:
    values = {value.upper() for value in _common(tally)}
    if attribute is Attribute.SEX and values:  # a register of one sex may be linked with a file of both
        values = next((both for both in _BOTH_SEXES if values <= both), values)
    return tuple(sorted(values, key=lambda value: (len(value), value)))


def _years(tally: Tally) -> tuple[int, int] | None:
    if tally.dated < _ENOUGH_PEOPLE:
        return None
    first, last = tally.span(_few(tally))
    return first // 10 * 10, last // 10 * 10 + 9


def _shapes(tally: Tally) -> tuple[str, ...]:
    shapes = [shape for shape in _common(tally) if set(shape) <= set("0NA")]
    return tuple(sorted(shapes)) if len(shapes) <= _MAX_SHAPES else ()
