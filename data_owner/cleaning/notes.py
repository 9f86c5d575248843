"""What a sample of a file shows that the owner should know: what cleaning took out, and what it cannot mend."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from datetime import date, timedelta

import polars as pl

from data_owner.cleaning.cells import Fault
from data_owner.cleaning.evidence import SLIPS, TAIL, span
from data_owner.cleaning.frequent import count_people
from data_owner.columns.headers import Attribute, attributes_of
from data_owner.messages.errors import Caution, Note
from data_owner.reading import DateOrder
from protocol.errors import InputError
from protocol.schema import Kind, Schema

_DEFAULT_DAY_SHARE = 0.02  # seven times one day's share of births
_HARMLESS_SHARE = 0.05  # below this, few namesakes share a year, and an address tells those apart
_DEFAULT_DAY_PEOPLE = 10  # fewer can be chance in a small file
_DAYS = [date(2000, 1, 1) + timedelta(days) for days in range(366)]
_AROUND = (-3, -2, -1, 1, 2, 3)
_FEW_ROWS, _FEW_SHARE = 5, 0.01  # so few values in another script bring a note, and no warning

# Letter by letter these lose their vowels (محمد is `mhmd`), or follow a system that people do not use for their own
# names (김 is `gim`). Cyrillic, Greek, Armenian, Georgian and kana come out near their usual spellings.
_SCRIPTS = {
    "Arabic script": ["Arabic"],
    "Hebrew script": ["Hebrew"],
    "Chinese characters or kanji, which are read as Mandarin": ["Han"],
    "Hangul": ["Hangul"],
    "a script of South Asia": [
        *("Devanagari", "Bengali", "Gurmukhi", "Gujarati", "Oriya", "Tamil", "Telugu", "Kannada", "Malayalam"),
        *("Sinhala", "Thaana", "Tibetan"),
    ],
    "a script of South-East Asia": ["Thai", "Lao", "Khmer", "Myanmar"],
    "Ethiopic or Syriac script": ["Ethiopic", "Syriac"],
}


def on_placeholders(before: pl.DataFrame, after: pl.DataFrame) -> Iterator[Note]:
    """A note of the fields that have lost a well-known placeholder."""
    if fields := [field for field in before.columns if not before[field].equals(after[field])]:
        yield Note(f"{', '.join(fields)}: well-known placeholders are taken as missing.", code="placeholders")


def on_frequent(frequent: Mapping[str, frozenset[str]], schema: Schema) -> Iterator[Note]:
    """A note for each field that has implausibly frequent values, and one for all the names."""
    names = [field for field in frequent if schema.fields[field].kind is Kind.NAME]
    for field, shared in frequent.items():
        if field not in names[1:]:
            what = ("whole name" if field in names else "value") + (" is" if len(shared) == 1 else "s are")
            yield Note(
                f"{', '.join(names) if field in names else field}: {len(shared)} {what} shared by implausibly many "
                "people, and taken as missing.",
                code="frequent-values",
                field=field,
            )


def on_years(field: str, values: pl.Series, faults: pl.Series, order: DateOrder | None) -> Iterator[Note]:
    """The span of years in a sample of cleaned dates. Raises if most of them are impossible."""
    is_impossible = (faults == Fault.IMPOSSIBLE.value).fill_null(False)
    possible = values.filter(~is_impossible).drop_nulls()
    if is_impossible.sum() > max(len(possible), SLIPS):
        cause = f"Most values of {field} are impossible as dates"
        if order:
            raise InputError(f"{cause} in the order {order}.", code="impossible-in-order", field=field)
        raise InputError(f"{cause}.", code="impossible-dates", field=field)
    if len(possible):
        first, last = span(possible.str.head(4).cast(pl.Int32))
        tails = f", but for the earliest and the latest {TAIL:.0%}" if TAIL * len(possible) >= 1 else ""
        cause = f"{field}: the years run from {first} to {last}{tails}."
        yield Note(cause, code="span-of-years", field=field, first=first, last=last)


def on_birthdays(values: pl.DataFrame, schema: Schema) -> Iterator[Note]:
    """A warning for each birth date that falls on some day too often, as registers write a day that is not known."""
    attributes = attributes_of(schema)
    dates = [[name] for name in schema.fields if attributes[name] is Attribute.BIRTH_DATE]
    parts = {attributes[name]: name for name in schema.fields}
    if Attribute.BIRTH_MONTH in parts and Attribute.BIRTH_DAY in parts:
        dates.append([parts[Attribute.BIRTH_MONTH], parts[Attribute.BIRTH_DAY]])
    for fields in dates:
        known = values.drop_nulls(fields)
        birthdays = known.select(pl.concat_str(pl.col(fields).str.zfill(2)).str.tail(4)).to_series()
        counted = Counter(dict(birthdays.alias("day").value_counts().iter_rows()))
        counts = [counted[f"{day:%m%d}"] for day in _DAYS]
        frequent = {}
        for at, day in enumerate(_DAYS):
            # A cohort that was born in one season has as many on the days around.
            around = sum(counts[(at + step) % len(counts)] for step in _AROUND)
            fewest = max(_DEFAULT_DAY_PEOPLE, _DEFAULT_DAY_SHARE * known.height, around / 2)
            rows = known.filter(birthdays == f"{day:%m%d}") if counts[at] >= fewest else None
            if rows is not None and count_people(rows, schema, fields) >= fewest:
                frequent[day] = counts[at]
        if frequent:
            first, *others = sorted(frequent, key=lambda day: -frequent[day])
            more = f" or one of {len(others)} other days" if others[1:] else "".join(f" or {_said(d)}" for d in others)
            share = sum(frequent.values()) / known.height
            is_harmless = share < _HARMLESS_SHARE and Attribute.ADDRESS in parts
            yield (Note if is_harmless else Caution)(
                f"{fields[-1]}: {share:.0%} of the birthdays are {_said(first)}{more}, which usually "
                "means that the day is not known. Namesakes among those people may be linked wrongly, unless other "
                "fields tell them apart.",
                code="january-first" if first == _DAYS[0] else "frequent-birthday",
                field=fields[-1],
            )


def _said(day: date) -> str:
    return f"{day.day} {day:%B}"


def on_scripts(raw: pl.DataFrame, schema: Schema, accepted: Collection[str]) -> Iterator[Note]:
    """A note or a warning for each name or text field in a script that will not match its Latin spelling."""
    for field, spec in schema.fields.items():
        if spec.kind not in (Kind.NAME, Kind.TEXT):
            continue
        cells = raw[field].filter(raw[field].str.contains(r"[^\x00-\u052f]"))
        patterns = {name: "|".join(rf"\p{{{script}}}" for script in scripts) for name, scripts in _SCRIPTS.items()}
        if not (count := int(cells.str.contains("|".join(patterns.values())).sum())):
            continue
        script = max(patterns, key=lambda name: cells.str.contains(patterns[name]).sum())
        share = count / raw[field].count()
        are_few = share < _FEW_SHARE or (count <= _FEW_ROWS and share < 0.5)
        cause = (
            f"{field}: {'a few' if are_few else f'{share:.0%} of the'} values are in {script}. They will match the "
            "same script, but often not their usual spelling in Latin letters."
        )
        if are_few or field in accepted:
            yield Note(cause, code="some-other-script", field=field)
        else:
            yield Caution(cause, code="other-script", field=field)
