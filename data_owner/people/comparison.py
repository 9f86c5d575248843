"""A file's distinct records, and the level at which two of them agree in each field, for many pairs at once."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.columns.headers import HOUSEHOLD, Attribute, attributes_of
from data_owner.people.judgement import FieldRole
from data_owner.people.sketches import SHORTEST_NUMBER, day_for_month
from data_owner.people.spelling import Indices, Lexicon
from protocol.schema import FieldSpec, Kind, Schema

Levels = NDArray[np.uint8]

# A home keeps only a hash and a sketch of the values that it has sent. Such a value is this mark, the hash, and the
# mark again. No cleaned value has it.
HIDDEN = "~"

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
_SKETCHED = {
    FieldRole.GIVEN_NAME: ("given",),
    FieldRole.SURNAME: ("surname",),
    FieldRole.FULL_NAME: ("given", "surname"),
    FieldRole.BIRTH: ("birth",),
    FieldRole.IDENTIFIER: ("number",),
}


# So many letters make room for one more edit in a similar value: Stephen and Steven are similar, Ann and Ian are not.
_LETTERS_AN_EDIT = 3
_NAME_EDITS = 2  # with three, long names of different people would be similar: Alexander and Alejandro
_DAYS_A_DIGIT = np.array([372_000, 37_200, 3720, 372, 310, 31, 10, 1])  # of YYYYMMDD, if all months had 31 days
_DATE_PARTS = (slice(0, 4), slice(4, 6), slice(6, 8))


class Level(IntEnum):
    """How two values compare, from the closest down."""

    EXACT = 0
    SWAPPED = 1  # given name and surname, the words of a full name, or day and month
    TYPO = 2  # one edit, or a number within its tolerance
    SHORT = 3  # an initial, a nickname, some of the words, or a date without its day
    SIMILAR = 4  # a few edits, a date with one wrong part or within a month, or a year alone
    DIFFERENT = 5
    MISSING = 6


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
    Rows with `HIDDEN` values need their `sketches`.
    """

    def __init__(
        self, values: pl.DataFrame, people: pl.Series, schema: Schema, sketches: pl.DataFrame | None = None
    ) -> None:
        values, kinds = _with_roles(values, schema)
        self.lexicon = Lexicon(values)
        codes = pl.DataFrame({str(place): self.lexicon.codes(column) for place, column in enumerate(values)})
        sketched = [] if sketches is None else sketches.columns
        owned = codes.with_columns(people.alias("person"), *(() if sketches is None else sketches))
        owned = owned.sort(pl.all()).filter(pl.struct(*codes.columns, "person").rle_id().diff().fill_null(1) > 0)
        self.held = owned.select(pl.struct(codes.columns).rle_id()).to_series().to_numpy()
        self.held_by: Indices = owned["person"].to_numpy()
        firsts = np.flatnonzero(np.diff(self.held, prepend=-1))
        self.holders = self.held_by[firsts]
        self.fields = [Field(*kind, owned[str(place)].to_numpy()[firsts]) for place, kind in enumerate(kinds)]
        self.sketches = {name: owned[name].to_numpy()[firsts] for name in sketched}
        self.is_hidden = self.lexicon.texts.str.starts_with(HIDDEN).to_numpy()  # of each code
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
        as_given = pl.concat_str((named[part] for part in _BIRTH_PARTS if part in named), ignore_nulls=True)
        hidden = pl.when(as_given.str.contains(HIDDEN)).then(HIDDEN + as_given + HIDDEN)
        values = values.with_columns(hidden.otherwise(pl.concat_str(parts).replace("00000000", None)).alias(year))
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
    if spec.kind is Kind.CATEGORY:
        return FieldRole.CATEGORY
    is_long = column.filter(~column.str.starts_with(HIDDEN)).str.len_bytes() >= SHORTEST_NUMBER
    return FieldRole.IDENTIFIER if spec.kind is Kind.CODE and 2 * is_long.sum() > len(is_long) else FieldRole.TRAIT


def compare(variants: Variants, left: Indices, right: Indices) -> Levels:
    """A row of levels for each field, with a column for each pair."""
    lexicon = variants.lexicon
    levels = np.stack([_levels(lexicon, field, field.codes[left], field.codes[right]) for field in variants.fields])
    for role, names in _SKETCHED.items() if variants.sketches else ():
        for place in variants.places(role)[:1]:
            codes = variants.fields[place].codes
            is_hidden = variants.is_hidden[codes[left]] | variants.is_hidden[codes[right]]
            at = np.flatnonzero(is_hidden & (levels[place] != Level.EXACT) & (levels[place] != Level.MISSING))
            sketches = (variants.sketches[name] for name in names)
            levels[place, at] = np.max([_of_sketches(role, own[left[at]], own[right[at]]) for own in sketches], axis=0)
    if variants.names:
        places = list(variants.names)
        given, surname = (variants.fields[place] for place in places)
        unlike = np.flatnonzero(levels[places].min(axis=0) >= Level.SIMILAR)
        left, right = left[unlike], right[unlike]
        crossed = np.stack(
            [
                _levels(lexicon, surname, given.codes[left], surname.codes[right]),
                _levels(lexicon, surname, surname.codes[left], given.codes[right]),
            ]
        )
        # One name alone is not enough: James Lee and Lee Smith have nothing in common.
        is_swapped = (crossed.min(axis=0) <= Level.TYPO) & (crossed != Level.DIFFERENT).all(axis=0)
        crossed = np.sort(crossed[:, is_swapped], axis=0)  # it is not known which is the given name: take the worse
        levels[places[0], unlike[is_swapped]] = np.maximum(crossed[1], int(Level.SWAPPED))
        levels[places[1], unlike[is_swapped]] = crossed[0]
    return levels


def _levels(lexicon: Lexicon, field: Field, left: Indices, right: Indices) -> Levels:
    levels = np.where(left == right, Level.EXACT, Level.DIFFERENT).astype(np.uint8)
    levels[(left == 0) | (right == 0)] = Level.MISSING
    unequal = np.flatnonzero(levels == Level.DIFFERENT)
    left, right = left[unequal], right[unequal]
    match field.spec.kind:
        case Kind.NAME | Kind.TEXT:
            levels[unequal] = _of_words(lexicon, field, left, right)
        case Kind.DATE:
            levels[unequal] = _of_dates(lexicon.starts[left], lexicon.starts[right])
        case Kind.CODE:
            levels[unequal[lexicon.distances(left, right, 1) <= 1]] = Level.TYPO
        case Kind.NUMBER if field.spec.tolerance:
            ours, theirs = (lexicon.texts.gather(side).cast(pl.Float64, strict=False) for side in (left, right))
            levels[unequal[np.abs(ours.to_numpy() - theirs.to_numpy()) < field.spec.tolerance]] = Level.TYPO
    return levels


def _of_sketches(role: FieldRole, left: NDArray[np.uint64], right: NDArray[np.uint64]) -> Indices:
    """For unequal values. A wrong digit of a date moves one bit, a wrong letter two, and two swapped letters three."""
    shared = np.bitwise_count(left & right)
    fewest, most = np.sort([np.bitwise_count(left & ~right), np.bitwise_count(right & ~left)], axis=0)
    if role is FieldRole.BIRTH:
        is_swapped = (most > 0) & (day_for_month(left) == right)
        tests = [is_swapped, (shared == 5) & (fewest == 1), (shared == 4) & (fewest == 0) & (most > 0)]
        return np.select(tests, [Level.SWAPPED, Level.TYPO, Level.SHORT], Level.DIFFERENT)
    is_typo, is_near = ((most <= bits) & (shared > fewest) for bits in (2, 3))
    if role is FieldRole.IDENTIFIER:
        return np.where(is_near, Level.TYPO, Level.DIFFERENT)
    is_short = (fewest <= 1) & (shared > 2)
    return np.select([is_typo, is_short, is_near], [Level.TYPO, Level.SHORT, Level.SIMILAR], Level.DIFFERENT)


def _of_words(lexicon: Lexicon, field: Field, left: Indices, right: Indices) -> Indices:
    is_name = field.spec.kind is Kind.NAME
    longer = np.maximum(lexicon.lengths[left], lexicon.lengths[right])
    limit = np.clip(longer // _LETTERS_AN_EDIT, 1, _NAME_EDITS if is_name else None)
    distances = lexicon.distances(left, right, limit)
    is_short = lexicon.is_short_form(left, right)
    if field.role is FieldRole.GIVEN_NAME:
        is_short |= lexicon.is_nickname(left, right)
    is_reordered = is_short & (lexicon.lengths[left] == lexicon.lengths[right]) & (field.role is FieldRole.FULL_NAME)
    return np.select(
        [distances == 0, is_reordered, (distances == 1) & (longer > 2), is_short, (distances <= limit) & (longer > 2)],
        [Level.EXACT, Level.SWAPPED, Level.TYPO, Level.SHORT, Level.SIMILAR],
        Level.DIFFERENT,
    )


def _of_dates(left: NDArray[np.uint8], right: NDArray[np.uint8]) -> Indices:
    """Each row has the digits of YYYYMMDD, with zeros for an unknown part."""
    ours, theirs = (np.ascontiguousarray(side.T).astype(np.int16) - ord("0") for side in (left, right))
    differs = ours != theirs
    year, month, day = (~differs[part].any(axis=0) for part in _DATE_PARTS)
    no_year, no_month, no_day = (~ours[part].any(axis=0) | ~theirs[part].any(axis=0) for part in _DATE_PARTS)
    is_whole = ~(no_year | no_month | no_day)
    is_swapped = year & (ours[4:] == theirs[[6, 7, 4, 5]]).all(axis=0)
    is_transposed = (differs[1:] & (ours[1:] == theirs[:-1]) & (ours[:-1] == theirs[1:])).any(axis=0)
    is_typo = differs.sum(axis=0) == 1 + is_transposed
    # Registers write 1 January where they know only the year.
    is_new_year = (ours[4:].T == (0, 1, 0, 1)).all(axis=1) | (theirs[4:].T == (0, 1, 0, 1)).all(axis=1)
    is_within_a_month = is_whole & (np.abs(_DAYS_A_DIGIT @ (ours - theirs)) <= 31)
    return np.select(
        [
            is_whole & is_swapped,
            is_whole & is_typo & (year | ~is_new_year),
            year & month & no_day & ~no_month,
            (year & (no_month | is_new_year))
            | (year & day & ~no_day)
            | is_within_a_month
            | (month & day & ~no_month & ~no_day & ~is_new_year),
        ],
        [Level.SWAPPED, Level.TYPO, Level.SHORT, Level.SIMILAR],
        Level.DIFFERENT,
    )
