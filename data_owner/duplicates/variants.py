"""A file's distinct records as arrays of codes, and the part that each field plays in telling people apart."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.duplicates.spelling import Indices, Lexicon
from data_owner.records.schemes.v2.attributes import HOUSEHOLD, Attribute, attributes_of
from protocol.schema import FieldSpec, Kind, Schema


class FieldRole(Enum):
    """`FULL_NAME` is a whole name in one field, `PLACE` changes when a household moves, and `TRAIT` is all else."""

    GIVEN_NAME = auto()
    FULL_NAME = auto()
    MIDDLE_NAME = auto()
    SURNAME = auto()
    BIRTH = auto()
    SEX = auto()
    PLACE = auto()
    IDENTIFIER = auto()
    TRAIT = auto()


OWN_NAME = frozenset({FieldRole.GIVEN_NAME, FieldRole.FULL_NAME})
PERSONAL = OWN_NAME | {FieldRole.BIRTH, FieldRole.IDENTIFIER}  # what tells the people of one household apart

_ROLES = dict.fromkeys(HOUSEHOLD, FieldRole.PLACE) | {
    Attribute.GIVEN_NAME: FieldRole.GIVEN_NAME,
    Attribute.FULL_NAME: FieldRole.FULL_NAME,
    Attribute.MIDDLE_NAME: FieldRole.MIDDLE_NAME,
    Attribute.SURNAME: FieldRole.SURNAME,
    Attribute.BIRTH_DATE: FieldRole.BIRTH,
    Attribute.SEX: FieldRole.SEX,
}
_BIRTH_PARTS = {Attribute.BIRTH_YEAR: 4, Attribute.BIRTH_MONTH: 2, Attribute.BIRTH_DAY: 2}  # and their digits
# Most Vietnamese given names start with one of these, which tells only the sex and is often left out.
_SEX_MARK = "^(?:thi|van) "
_IDENTIFIER_LENGTH = 6  # a shorter code has too few values to be one person's own


@dataclass(frozen=True, repr=False)
class Field:
    """`codes[i]` is variant i's value, as a code of the lexicon."""

    role: FieldRole
    spec: FieldSpec
    codes: NDArray[np.uint32]


class Variants:
    """The distinct records among some rows, in the order of their values, so that the rows' order changes nothing.

    `holders[i]` is the first person to have variant i. `held` and `held_by` list every variant with each person who
    has it. `names` gives the places of the given name and the surname among `fields`, if there are both.
    """

    def __init__(self, values: pl.DataFrame, people: pl.Series, schema: Schema) -> None:
        values, kinds = _with_roles(values, schema)
        self.lexicon = Lexicon(values)
        codes = pl.DataFrame({str(place): self.lexicon.codes(column) for place, column in enumerate(values)})
        holdings = codes.with_columns(person=people).unique().sort(pl.all())
        self.held = holdings.select(pl.struct(codes.columns).rle_id()).to_series().to_numpy()
        self.held_by: Indices = holdings["person"].to_numpy()
        firsts = np.flatnonzero(np.diff(self.held, prepend=-1))
        self.holders = self.held_by[firsts]
        self.fields = [Field(*kind, holdings[str(place)].to_numpy()[firsts]) for place, kind in enumerate(kinds)]
        given, surnames = self.places(FieldRole.GIVEN_NAME), self.places(FieldRole.SURNAME)
        self.names = (given[0], surnames[0]) if given and surnames else None

    def __len__(self) -> int:
        return len(self.holders)

    def places(self, *roles: FieldRole) -> list[int]:
        """Where in `fields` those with these roles are."""
        return [place for place, field in enumerate(self.fields) if field.role in roles]


def _with_roles(values: pl.DataFrame, schema: Schema) -> tuple[pl.DataFrame, list[tuple[FieldRole, FieldSpec]]]:
    """A year, month and day of birth in three fields become one date, so that they can be swapped or partly known."""
    attributes = attributes_of(schema)
    named = {attribute: name for name, attribute in reversed(attributes.items())}
    specs = dict(schema.fields)
    year = named.get(Attribute.BIRTH_YEAR)
    if year and Attribute.BIRTH_DATE not in named:
        parts = [
            (pl.col(named[part]) if part in named else pl.lit(None, pl.String))
            .str.extract(rf"^(\d{{1,{digits}}})$")
            .fill_null("")
            .str.zfill(digits)
            for part, digits in _BIRTH_PARTS.items()
        ]
        values = values.with_columns(pl.concat_str(parts).replace("00000000", None).alias(year))
        attributes[year], specs[year] = Attribute.BIRTH_DATE, FieldSpec(kind=Kind.DATE)
        for part in named.keys() & {Attribute.BIRTH_MONTH, Attribute.BIRTH_DAY}:
            del specs[named[part]]
    kinds = [(_role(attributes[name], spec, values[name]), spec) for name, spec in specs.items()]
    columns = (
        values[name].str.replace(_SEX_MARK, "") if spec.kind is Kind.NAME else values[name]
        for name, spec in specs.items()
    )
    return pl.DataFrame(columns), kinds


def _role(attribute: Attribute, spec: FieldSpec, column: pl.Series) -> FieldRole:
    if attribute in _ROLES:
        return _ROLES[attribute]
    is_long = column.drop_nulls().str.len_bytes() >= _IDENTIFIER_LENGTH
    return FieldRole.IDENTIFIER if spec.kind is Kind.CODE and 2 * is_long.sum() > len(is_long) else FieldRole.TRAIT
