"""Signs that a field is read from the wrong column, or in the wrong way.

A sign stops the run if it contradicts what the schema expects, or what the field's name says. Any other is a caution.
The limits are wide, since two files are seldom of one population. No message holds a value of the file.
"""

import re
from collections.abc import Iterator
from datetime import date

import polars as pl

from data_owner.checks.contents import Sign, of_contents, of_exchanged_names, of_one_sex, of_personal_numbers
from data_owner.checks.expectations import Tally
from data_owner.checks.sample import Sample
from data_owner.cleaning import survey_file
from data_owner.columns.headers import BIRTH_DATE, SHARED_ID, Attribute, attributes_of, topic_of
from data_owner.messages.errors import Caution
from data_owner.reading import ReadOptions
from protocol.schema import Encoding, Kind, Schema
from protocol.text import header_key

_SLIPS = 2  # so many odd cells prove nothing
_ENOUGH_ROWS = 20  # to speak of a column's span of years, or of its share of blanks

# Every population has the same sexes, months and days, and an "unknown" or "other" is far rarer than this.
_CLOSED, _STRANGE_IF_CLOSED = (Attribute.SEX, Attribute.BIRTH_MONTH, Attribute.BIRTH_DAY), 0.25
_STRANGE = 0.8  # of another category's values or a code's shapes, which differ from region to region
_LOST_ZEROS = 0.04  # typing errors shorten fewer codes; about 8% of American and German postcodes start with 0

_OVERLAP = 0.1  # a death register and a maternity ward have about this share of their birth dates in common years
_RECENT_YEARS, _NEARLY_ALL = 15, 0.9  # the events of an extract are that recent, and a children's hospital's births not
_ADULT_YEARS = 40  # a span that starts so long ago is not one of children, even rounded to a decade
_YEARS_OF_EVENTS = 30  # few extracts span more, and most populations' births do
_EVENT = re.compile(r"admi[st]|discharg|death|died|^dod$|visit|diagnos|aufnahme|entlass|sterbe|deces|ingreso|ricovero")
_OLDEST, _IMPLAUSIBLE = 115, 0.1  # the greatest age, and more birth dates beyond it than slips and placeholders make

_OFTEN_MISSING = 0.2  # twice the share of blanks that costs 0.01 to 0.08 of F1 in docs/measurements/quality.md
# Many people have none of these, and many owners do not ask for them.
_OPTIONAL, _OFTEN_MISSING_IF_OPTIONAL = (Attribute.MIDDLE_NAME, Attribute.PHONE, Attribute.OTHER), 0.5

_SMALL_TOP_UP = 200  # rows; so few may all come from one clinic or one year
# Signs that an unusual group of people can give, though every column is right.
_OF_THE_POPULATION = {"field-empty", "often-missing", "unexpected-values", "unexpected-shapes", "unexpected-years"}


def sign_in(name: str, schema: Schema, tally: Tally, sample: Sample, *, is_top_up: bool = False) -> Sign | None:
    """The gravest sign that this field gives, if any."""
    field = _Field(name, schema, tally, sample)
    of_kind = {Kind.CATEGORY: field.values, Kind.DATE: field.years, Kind.CODE: field.shapes}.get(tally.kind)
    signs = [*(of_kind() if of_kind and tally.present else ()), *field.blanks()]
    if tally.present:
        signs += [*of_contents(name, schema, sample), *of_exchanged_names(name, schema, sample)]
    if tally.kind is Kind.CATEGORY and tally.present and attributes_of(schema)[name] is Attribute.SEX:
        signs += of_one_sex(name, tally.classes, sample)
    if tally.kind is Kind.CODE and topic_of(name) is SHARED_ID:
        signs += of_personal_numbers(name, sample.values[name])
    if is_top_up:
        signs = [eased for sign in signs if (eased := _in_a_top_up(sign, tally.rows))]
    return max(signs, key=lambda sign: sign.stops, default=None)


def sign_in_gold(numbers: pl.Series, schema: Schema, sample: Sample) -> Sign | None:
    """The gravest sign in a gold field's cleaned numbers. Most people may lack one, so blanks are none."""
    tally = Tally(Kind.CODE)
    tally.add(numbers)
    shapes = _Field(numbers.name, schema.as_read, tally, sample).shapes(is_gold=True) if tally.present else ()
    return max([*shapes, *of_personal_numbers(numbers.name, numbers)], key=lambda sign: sign.stops, default=None)


def often_missing(attribute: Attribute) -> float:
    """The share of blanks beyond which a field earns a warning."""
    return _OFTEN_MISSING_IF_OPTIONAL if attribute in _OPTIONAL else _OFTEN_MISSING


def _in_a_top_up(sign: Sign, rows: int) -> Sign | None:
    """A top-up is no sample of the first file: it may be three corrections, one clinic's week, or the newborns."""
    code = sign.caution.code
    if code in _OF_THE_POPULATION and rows < _ENOUGH_ROWS:
        return None
    if code == "recent-births" or (code in _OF_THE_POPULATION and rows < _SMALL_TOP_UP):
        return Sign(sign.caution, stops=False)
    return sign


class _Field:
    def __init__(self, name: str, schema: Schema, tally: Tally, sample: Sample) -> None:
        self._name, self._schema, self._tally, self._sample = name, schema, tally, sample
        self._expect = schema.fields[name].expect
        self._attribute = attributes_of(schema)[name]

    def _exceeds(self, count: int, share: float) -> bool:
        return count > max(_SLIPS, share * self._tally.present)

    def _share(self, count: int) -> str:
        return f"{count / self._tally.present:.0%}"

    def blanks(self) -> Iterator[Sign]:
        name, tally, most = self._name, self._tally, self._expect.max_missing
        is_optional = self._attribute in _OPTIONAL
        is_over = most is not None and tally.missing > most + 1e-9
        limit = f", where the schema expects at most {most:.0%}" if is_over else ", which lowers their scores"
        if not tally.present:
            cause = f"{name}: no row has a value{'' if is_optional else ', so every score is lower'}."
            yield Sign(Caution(cause, code="field-empty", field=name), is_over and not is_optional)
        elif tally.rows >= _ENOUGH_ROWS and (is_over or tally.missing > often_missing(self._attribute)):
            cause = f"{name} is missing in {tally.missing:.0%} of the rows{limit}."
            yield Sign(Caution(cause, code="often-missing", field=name), is_over)

    def values(self) -> Iterator[Sign]:
        name, counts, is_sex = self._name, self._tally.classes, self._attribute is Attribute.SEX
        if not self._expect.values:
            numbered = sum(counts[value] for value in counts if value.isdigit())
            if is_sex and self._exceeds(min(numbered - counts["9"], counts["f"] + counts["m"]), _STRANGE_IF_CLOSED):
                cause = f"{name} is coded partly as letters and partly as numbers."
                yield Sign(Caution(cause, code="sex-not-letters", field=name), stops=True)
            elif is_sex and self._exceeds(numbered, 0.5):
                cause = f"{name} is coded as numbers, which match only if the other owner has the same ones."
                yield Sign(Caution(cause, code="sex-as-numbers", field=name), stops=False)
            return
        expected = self._cleaned(self._expect.values)
        strange = self._tally.present - sum(counts[value] for value in expected)
        if self._exceeds(strange, _STRANGE_IF_CLOSED if self._attribute in _CLOSED else _STRANGE):
            listed = ", ".join(self._expect.values)
            cause = f"{name}: {self._share(strange)} of the values are none of those that the schema expects: {listed}."
            numbers = self._exceeds(sum(counts[value] for value in counts if value.isdigit()), 0.5)
            if is_sex and numbers and {"f", "m"} <= expected:
                yield Sign(Caution(cause, code="sex-not-letters", field=name), stops=True)
            elif is_sex and not numbers and {"1", "2"} <= expected:
                yield Sign(Caution(cause, code="sex-not-numbers", field=name), stops=True)
            else:
                yield Sign(Caution(cause, code="unexpected-values", field=name), stops=True)

    def _cleaned(self, values: tuple[str, ...]) -> set[str]:
        """The schema may say Female where cleaning says f."""
        alone = self._schema.model_copy(
            update={"fields": {self._name: self._schema.fields[self._name]}, "encoding": Encoding()}
        )
        raw = pl.DataFrame({self._name: values})
        cleaned = survey_file([raw], alone, ReadOptions()).clean(raw).values
        return set(cleaned[self._name].drop_nulls())

    def shapes(self, *, is_gold: bool = False) -> Iterator[Sign]:
        name, counts, expected = self._name, self._tally.classes, self._expect.shapes
        lost = f"{name}: many codes are too short, and a spreadsheet has probably dropped their leading zeros."
        for shape in expected:
            if shape.startswith("0") and self._has_lost_zeros(len(shape)):
                yield Sign(Caution(lost, code="lost-zeros", field=name), stops=True)
        known = {shape.replace("0", "N") for shape in expected}
        strange = self._tally.present - sum(counts[shape] for shape in counts if shape.replace("0", "N") in known)
        if expected and self._exceeds(strange, _STRANGE):
            cause = (
                f"{name}: {self._share(strange)} of the codes have none of the shapes that the schema expects: "
                f"{', '.join(expected)} (N is a digit, and A a letter)."
            )
            yield Sign(Caution(cause, code="unexpected-shapes", field=name), stops=True)
        if is_gold or self._attribute is Attribute.POSTCODE or topic_of(name) is SHARED_ID:
            length = max((len(shape) for shape in counts if self._exceeds(counts[shape], _LOST_ZEROS)), default=0)
            if counts["N" * length] and self._has_lost_zeros(length):
                yield Sign(Caution(lost, code="lost-zeros", field=name), stops=False)

    def _has_lost_zeros(self, length: int) -> bool:
        """Typing errors lengthen about as many codes as they shorten, so only the excess of short ones counts."""
        counts = self._tally.classes
        short = counts["N" * (length - 1)] + counts["N" * (length - 2)] - counts["N" * (length + 1)]
        return self._exceeds(short, _LOST_ZEROS) and 10 * counts["0".ljust(length, "N")] < short

    def years(self) -> Iterator[Sign]:
        name, tally, now = self._name, self._tally, date.today().year
        if tally.dated > _SLIPS and topic_of(name) is BIRTH_DATE:
            yield from self._births(now)
        if tally.dated >= _ENOUGH_ROWS and self._expect.years:
            first, last = self._expect.years
            own_first, own_last = tally.span(tally.dated / 100)
            covers = own_first <= (first + min(last, now)) // 2 <= own_last  # all ages, where the inviter has children
            if (inside := tally.between(first, last)) < _OVERLAP * tally.dated and not covers:
                cause = (
                    f"{name}: {self._share(tally.dated - inside)} of the dates lie outside the years that the "
                    f"schema expects, {first} to {last}."
                )
                yield Sign(Caution(cause, code="unexpected-years", field=name), stops=True)

    def _births(self, now: int) -> Iterator[Sign]:
        """Nobody is born after their other dates, or in the future, and few files hold only children."""
        name, tally, years = self._name, self._tally, self._expect.years
        is_recent = tally.between(now - _RECENT_YEARS, now) >= max(_ENOUGH_ROWS, _NEARLY_ALL * tally.dated)
        headers = self._sample.columns.headers_of(name)
        is_headed_so = all(topic_of(header) is BIRTH_DATE for header in headers)
        own_first, own_last = tally.span(tally.dated / 20)
        is_in_doubt = own_last - own_first <= _YEARS_OF_EVENTS or not is_headed_so
        others = self._sample.other_dates(name) if is_recent or is_in_doubt else {}
        if earlier := [header for header, order in others.items() if order < 0]:
            header = max(earlier, key=lambda header: topic_of(header) is BIRTH_DATE)
            cause = f"{name}: most of the dates are later than those in the column {header!r}, so they are not births."
            yield Sign(Caution(cause, code="earlier-dates", field=name, header=header), stops=True)
        elif is_in_doubt and self._sample.changes_within_people(name):
            cause = f"{name}: the dates change from one row of a person to the next, so they are not births."
            yield Sign(Caution(cause, code="wrong-contents", field=name), stops=True)
        elif not is_headed_so and (events := [header for header in headers if _EVENT.search(header_key(header))]):
            cause = f"{name}: it is read from the column {events[0]!r}, whose header is that of an event."
            yield Sign(Caution(cause, code="wrong-contents", field=name), stops=True)
        elif is_recent and (not years or years[0] <= now - _ADULT_YEARS):
            cause = f"{name}: nearly all of the dates lie in the last {_RECENT_YEARS} years, as those of events do."
            # A file that has its events in another column may well be one of children.
            has_events = is_headed_so and 1 in others.values()
            yield Sign(Caution(cause, code="recent-births", field=name), stops=not has_events)

        first, last = years or (0, now)  # with no span to go by, the file may be a historical one
        odd = tally.dated - tally.between(min(first, now - _OLDEST), max(last, now))
        if tally.dated >= _ENOUGH_ROWS and self._exceeds(odd, _IMPLAUSIBLE):
            ago = f", or more than {_OLDEST} years ago" if years else ""
            cause = f"{name}: {self._share(odd)} of the dates lie in the future{ago}."
            yield Sign(Caution(cause, code="unexpected-years", field=name), stops=bool(years))
