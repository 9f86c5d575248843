"""How two records of a file compare, field by field, for many pairs at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import cached_property
from itertools import permutations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.columns.headers import HOUSEHOLD, Attribute, attributes_of
from protocol.schema import FieldSpec, Kind, Schema

# Forms of a given name that neither a typing error nor a cut-off ending explains. Most are English or Spanish.

_FORMS = """
abigail abby gail, albert bert, alejandro alex, alexander alec sandy sasha xander, alexandra sandra sasha lexi,
alfred fred alfie, amanda mandy, andrew andy drew, angela angie, ann anne annie nancy, anthony tony, antonio tony toni,
arthur artie, barbara barbie babs, benjamin benny, bernard bernie, beverly bev, caroline carrie, charles charlie chuck
chas, catherine katherine kathryn cathy kathy kate katie kitty kay, charlotte lottie charlie, christina christine tina
chrissy, christopher kit, concepcion concha, cynthia cindy, daniel danny, david dave davy, deborah debra debbie,
dennis denny, dolores lola, donald donnie, dorothy dot dottie dolly, eduardo lalo, edward ed eddie ted teddy ned,
eleanor ellie nell nora, elizabeth liz lizzie beth betty betsy bess libby lisa, enrique quique, eugene gene,
florence flossie, frances fanny frankie, francis frank, francisco paco pancho, frederick freddie fritz, geoffrey jeff,
george geo georgie, gerald gerry jerry, guadalupe lupe, guillermo memo, harold harry hal, helen nell, henry harry hank,
ignacio nacho, isabel isabella bella, jacob jake, jacqueline jackie, james jim jimmy jamie jas, jennifer jenny,
jessica jessie, jesus chuy, john jack johnny jno, jonathan jonny, jose pepe, joseph joe joey, josephine josie,
judith judy, kathleen kathy kate katie, kenneth kenny, lawrence laurence larry, leonard lenny, manuel manolo manny,
margaret maggie meg peg peggy marge margie madge greta, martha marty, martin marty, mary molly polly mae, matthew matty,
michael mike mick mickey, michelle shelly, mohammed mohammad mohamed mohamad muhammad muhammed mohd md,
nicholas nick nicky, nicole nikki, oliver ollie, patricia patty patsy trish tricia, patrick paddy, rebecca becky becca,
richard rick ricky dick richie, robert rob robbie bob bobby bert robt, ronald ronnie, samantha sammy, samuel sammy,
sandra sandy, sarah sara sally sadie, stephen steven steve, susan susanna sue susie, terence terrence terry,
theodore ted teddy, theresa teresa terry tess, thomas tom tommy thos, timothy timmy, victoria vicky vicki tori,
virginia ginny, walter wally, william bill billy will willie liam wm, zachary zack
"""


def nickname_pairs() -> Iterator[tuple[str, str]]:
    """Every two forms of one name, both ways round."""
    for forms in _FORMS.split(","):
        yield from permutations(forms.split(), 2)


# How alike two values are as text, for many pairs at once.

Indices = NDArray[np.integer]
Mask = NDArray[np.bool_]

WIDTH = 32  # the bits of the word that holds a column of the distance table; longer values are compared by their start


class Lexicon:
    """A file's distinct values in alphabetical order. A value's code is its place, and code 0 is the missing value."""

    def __init__(self, values: pl.DataFrame) -> None:
        distinct = pl.concat([pl.Series([""]), *(column.drop_nulls().unique() for column in values)])
        self.texts = distinct.unique().sort()
        self.letters = np.zeros((len(self.texts), WIDTH), np.uint8)
        self._letter_sets = np.zeros(len(self.texts), np.uint64)
        joined = self.texts.str.replace_all(" ", "", literal=True).cast(pl.Binary)
        self.lengths = joined.bin.size().clip(upper_bound=WIDTH).cast(pl.Int16).to_numpy()
        for place in range(self.lengths.max()):
            self.letters[:, place] = letters = joined.bin.get(place, null_on_oob=True).fill_null(0).to_numpy()
            self._letter_sets |= (letters > 0).astype(np.uint64) << (letters % 64)

    def codes(self, values: pl.Series) -> NDArray[np.uint32]:
        """The code of each value, or 0 for one that the file does not have."""
        known = self.texts.to_frame("text").with_row_index("code")
        found = values.to_frame("text").join(known, on="text", how="left", maintain_order="left")
        return found["code"].fill_null(0).to_numpy()

    def distances(self, left: Indices, right: Indices, limit: Indices | int) -> NDArray[np.int16]:
        """The edit distance of each pair, spaces aside, or `WIDTH` where it is above the limit.

        An edit changes the length by one at most, and brings in one new letter at most. That rules out most pairs.
        """
        ours, theirs = self._letter_sets[left], self._letter_sets[right]
        least = np.maximum(np.bitwise_count(ours & ~theirs), np.bitwise_count(theirs & ~ours))
        near = np.flatnonzero(np.maximum(least, np.abs(self.lengths[left] - self.lengths[right])) <= limit)
        found = np.full(len(left), WIDTH, np.int16)
        found[near] = self._edit_distances(left[near], right[near])
        found[found > limit] = WIDTH
        return found

    def is_short_form(self, left: Indices, right: Indices) -> Mask:
        """Whether one value's words are all among the other's, or one is the start of the other."""
        ours, theirs = self._letter_sets[left], self._letter_sets[right]
        near = np.flatnonzero(((ours & theirs) == ours) | ((ours & theirs) == theirs))
        pairs = pl.DataFrame({"a": self.texts.gather(left[near]), "b": self.texts.gather(right[near])})
        tests = []
        for whole, part in (pl.col("a"), pl.col("b")), (pl.col("b"), pl.col("a")):
            tests.append(part.str.split(" ").list.set_difference(whole.str.split(" ")).list.len() == 0)
            tests.append(whole.str.starts_with(part))
        found = np.zeros(len(left), np.bool_)
        found[near] = pairs.select(pl.any_horizontal(tests)).to_series().to_numpy()
        return found

    def is_nickname(self, left: Indices, right: Indices) -> Mask:
        """Whether the two are well-known forms of one given name."""
        return np.isin(left.astype(np.int64) << 32 | right, self._nicknames)

    @cached_property
    def _nicknames(self) -> NDArray[np.int64]:
        left, right = (self.codes(pl.Series(names)) for names in zip(*nickname_pairs(), strict=True))
        return (left.astype(np.int64) << 32 | right)[(left > 0) & (right > 0)]

    def _edit_distances(self, left: Indices, right: Indices) -> NDArray[np.int16]:
        """Insertions, deletions, changes and swaps of neighbours, by Myers's bit vectors with Hyyrö's term for swaps.

        `up` and `down` mark where a column of the distance table rises and falls, so its last cell is their balance.
        """
        pattern, text, text_lengths = self.letters[left], self.letters[right], self.lengths[right]
        used = ((1 << self.lengths[left].astype(np.int64)) - 1).astype(np.uint32)
        up = np.full(len(left), 0xFFFF_FFFF, np.uint32)
        down = diagonal = matched_before = np.zeros(len(left), np.uint32)
        found = self.lengths[left].copy()
        for place in range(text_lengths.max(initial=0)):
            matched = np.packbits(pattern == text[:, place, None], bitorder="little").view("<u4")
            swapped = ((~diagonal & matched) << 1) & matched_before
            diagonal = (((matched & up) + up) ^ up) | matched | down | swapped
            rises, falls = (down | ~(diagonal | up)) << 1 | 1, (diagonal & up) << 1
            up, down, matched_before = falls | ~(diagonal | rises), rises & diagonal, matched
            ends = np.flatnonzero(text_lengths == place + 1)
            found[ends] = place + 1 + np.bitwise_count((up & used)[ends]) - np.bitwise_count((down & used)[ends])
        return found


# A file's distinct records as arrays of codes, and the part that each field plays in telling people apart.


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


# The comparison level of each field, for many pairs of variants at once.

Levels = NDArray[np.uint8]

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


def compare(variants: Variants, left: Indices, right: Indices) -> Levels:
    """A row of levels for each field, with a column for each pair."""
    lexicon = variants.lexicon
    levels = np.stack([_levels(lexicon, field, field.codes[left], field.codes[right]) for field in variants.fields])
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
            levels[unequal] = _of_dates(lexicon.letters[left, :8], lexicon.letters[right, :8])
        case Kind.CODE:
            levels[unequal[lexicon.distances(left, right, 1) <= 1]] = Level.TYPO
        case Kind.NUMBER if field.spec.tolerance:
            ours, theirs = (lexicon.texts.gather(side).cast(pl.Float64, strict=False) for side in (left, right))
            levels[unequal[np.abs(ours.to_numpy() - theirs.to_numpy()) < field.spec.tolerance]] = Level.TYPO
    return levels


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
