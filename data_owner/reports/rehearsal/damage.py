"""A copy of cleaned records, with the errors that set two registers apart."""

from random import Random
from string import ascii_lowercase, digits
from typing import NamedTuple

import polars as pl

from data_owner.records.schemes.v2.attributes import Attribute, attributes_of
from protocol.schema import Kind, Schema


class Mix(NamedTuple):
    """The shares of the errors that are a blank, another person's value, and a swap or a lost word."""

    blank: float
    replaced: float
    misplaced: float

    @property
    def mistyped(self) -> float:
        """All the others are typing errors."""
        return 1 - sum(self)


USUAL_MIX = Mix(0.15, 0.15, 0.1)  # registers differ widely in this, so these are round figures, which the reports state

_SWAPPABLE = (Attribute.GIVEN_NAME, Attribute.SURNAME)
_Record = dict[str, str | None]


def damaged(values: pl.DataFrame, schema: Schema, error_rate: float, mix: Mix, rng: Random) -> pl.DataFrame:
    """Each value has one error with the chance `error_rate`. A replaced one is another person's, as after a move."""
    names = [name for name, attribute in attributes_of(schema).items() if attribute in _SWAPPABLE]
    donors = {name: values[name].drop_nulls().to_list() for name in values.columns}
    records: list[_Record] = values.to_dicts()
    for record in records:
        for name, spec in schema.fields.items():
            if not (value := record[name]) or rng.random() >= error_rate:
                continue
            draw = rng.random()
            if draw < mix.blank:
                record[name] = None
            elif draw < mix.blank + mix.replaced or spec.kind in (Kind.CATEGORY, Kind.NUMBER):
                record[name] = next((one for one in rng.choices(donors[name], k=8) if one != value), value)
            elif draw < sum(mix) and (moved := _misplaced(record, name, spec.kind, names, rng)):
                record |= moved
            else:
                record[name] = _mistyped(value, spec.kind, rng)
    return pl.DataFrame(records, values.schema)


def _misplaced(record: _Record, name: str, kind: Kind, names: list[str], rng: Random) -> _Record:
    """Day and month swapped, a word left out, or the names swapped. Empty if none of those can happen."""
    value = record[name] or ""
    if kind is Kind.DATE:
        return {name: value[:4] + value[6:] + value[4:6]} if value[4:6] != value[6:] <= "12" else {}
    if len(words := value.split()) > 1:
        del words[rng.randrange(len(words))]
        return {name: " ".join(words)}
    if name in names and len(names) == 2:
        return {names[0]: record[names[1]], names[1]: record[names[0]]}
    return {}


def _mistyped(value: str, kind: Kind, rng: Random) -> str:
    """One character changed, added, dropped or swapped with the next. A date keeps its length and its century."""
    places = [at for at, character in enumerate(value) if character.isalnum() and (kind is not Kind.DATE or at > 1)]
    at = rng.choice(places or [0])
    head, character, tail = value[:at], value[at], value[at + 1 :]
    other = rng.choice((digits if character.isdigit() else ascii_lowercase).replace(character, ""))
    edits = [head + other + tail]
    if tail[:1].isalnum() and tail[0] != character:
        edits.append(head + tail[0] + character + tail[1:])
    if kind is not Kind.DATE:
        edits += [head + other + character + tail, " ".join((head + tail).split()) or other]
    return rng.choice(edits)
