"""Fixed raw tables that reach every cleaning rule. Two programs that clean alike turn them into the same values.

Owners compare those values when they confirm their key, and docs/vectors publishes them, so a probe never changes.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from functools import cache
from typing import Literal, NamedTuple

import polars as pl

from data_owner.cleaning.survey import survey_file
from data_owner.columns import vocabulary as words
from data_owner.columns.vocabulary import CATEGORY_SYNONYMS, MISSING, MISSING_UNLESS_NAME, MONTHS
from data_owner.reading import JOINER, DayNumbers, ReadOptions
from protocol.schema import Encoding, FieldSpec, Kind, Profile, Schema

# The fields of the probes. Their names give them their attributes.
KINDS = {
    **dict.fromkeys(("given_name", "surname", "full_name"), Kind.NAME),
    **dict.fromkeys(("postcode", "phone", "health_no", "birth_year"), Kind.CODE),
    **dict.fromkeys(("sex", "birth_month", "birth_day", "ward"), Kind.CATEGORY),
    **{"birth_date": Kind.DATE, "address": Kind.TEXT, "email": Kind.TEXT, "height": Kind.NUMBER},
}
_FIELD_OF_KIND = {
    Kind.NAME: "surname",
    Kind.TEXT: "address",
    Kind.CODE: "health_no",
    Kind.CATEGORY: "ward",
    Kind.DATE: "birth_date",
    Kind.NUMBER: "height",
}

_NOTHING = ["", ".", " - ", "REFUSED", *sorted(MISSING | MISSING_UNLESS_NAME)]
_SCRIPTS = [
    *("Strauß", "ŁUKASZ", "Zoë", "Zoe\u0308", "Søren Æbelø", "İpek Işık", "Nguyễn Đức", "Ｊｏ\u200bｈｎ"),
    *("Наталья Щёкина", "ΟΔΥΣΣΈΑΣ", "محمد", "שרה", "王伟", "さくら", "김민준", "प्रिया"),
]
_DAYS = ("18346", "18346.5", "12.0", "1950", "0", "-3570")


class Probe(NamedTuple):
    """A table of raw cells. It is cleaned as a whole, since its cells decide together how some of them are read."""

    columns: Mapping[str, Sequence[str]]
    day_numbers: DayNumbers | None = None


def _column(field: str, *cells: str, day_numbers: DayNumbers | None = None) -> Probe:
    return Probe({field: cells}, day_numbers)


def _table(header: str, rows: Iterable[str]) -> Probe:
    return Probe(dict(zip(header.split("|"), zip(*(row.split("|") for row in rows), strict=True), strict=True)))


def _sixty_people() -> Probe:
    """Groups of 24 share a name, a birth date or a number, and the surname Nguyen, which stays."""
    surnames = "Okafor Lindqvist Baptiste Chowdhury Murphy Zielinski Vega Tanaka Haddad Fox Petrov Quinn".split()  # noqa: SIM905
    rows = []
    for at in range(60):
        given = "".join("bdfgklmnprstvaeiou"[(at + 1) * step % 61 % 18] for step in (7, 11, 17, 23, 29, 37))
        name = "Mass|Casualty" if at < 24 else f"{given}|{'Nguyen' if at < 48 else surnames[at % 12]}"
        born = date(1977, 7, 7) if at >= 36 else date(1931, 2, 3) + timedelta(811 * at)
        rows.append(f"{name}|{born}|{4_000_000_001 if 24 <= at < 48 else 7**at % 9_999_999_967 + 10**10}")
    return _table("given_name|surname|birth_date|health_no", rows)


# Each inner list is one column, since a column's cells decide together how some of them are read.
COLUMNS_BY_KIND: dict[Kind, list[list[str]]] = {
    Kind.NAME: [
        ["Anne-Marie", "ANNE\u00a0MARIE", "O’Brien", "St. John 3rd", "NULL", f"Ada{JOINER}N/A{JOINER}King", *_SCRIPTS],
        ["Null", "Na", *["NULL"] * 10],
        _NOTHING,
    ],
    Kind.TEXT: [
        ["12/3  King´s Rd.,\nFlat B", "Stoke-on-Trent", f"7.0{JOINER}NULL{JOINER}Mill Lane", *_SCRIPTS],
        _NOTHING,
    ],
    Kind.CODE: [
        ["007", "sw1a 1aa", "+44 (20) 7946-0000", "4165.0", "4,000", "4.165E+03", "1.23457E+11", "٤١٦٥"],
        _NOTHING,
    ],
    Kind.CATEGORY: [["06", "6.0", "00", "Group B", *CATEGORY_SYNONYMS], _NOTHING],
    Kind.DATE: [
        [
            *("1950-03-24", "1950/3/4", "19500324", "19500324.0", "195003240130", "1950年3月24日", "1950-03-24+01:00"),
            *("1950-03-24T23:30:00-05:00", "19500324T0130", "24MAR1950:00:00:00", "24-MAR-50 01.30.00.000000 AM"),
            *("Friday, March 24th, 1950", "1-Jan-29", "1-Jan-30", "50-Mar-24", "1950-02-31", "1950-00-00"),
            *("0000-00-00", "99/99/9999", "1 Jan 1900", "1950", "03.1950", "spring", f"1950{JOINER}3.0{JOINER}24"),
        ],
        ["24.03.1950", "25/3/50", "26031950", "04/03/1950", "4031950", "040350", "03/24/1950"],
        ["3/24/1950 1:30 PM", "3/25/1950", "3/26/1950", "3/4/1950"],
        ["50-03-24", "510325", "520326", "04-03-02"],
        ["240350", "250350", "260350", "10350"],
        ["Fri Mar 24 01:30:00 CET 1950", "1950-03-24-01.30.00.000000", "19500324013000+0100", "19500324 0130"],
        ["18346", "18346.5", "1950", "59", "61"],
        [f"2 {month} 1950" for month in MONTHS],
        _NOTHING,
    ],
    Kind.NUMBER: [
        [
            "12.50",
            "+007",
            ".5",
            "-0.0",
            "−3",
            "(4)",
            "5-",
            "1,234",
            "1,234.5",
            "1'234",
            "1.2E+3",
            "$8",
            "-99.0",
            "9 kg",
        ],
        ["12,5", "1.234", "1.234,5", "1\u00a0234,5"],
        _NOTHING,
    ],
}
# They name the origin of their day numbers, since to infer it depends on the year.
_BY_KIND = [
    _column(_FIELD_OF_KIND[kind], *cells, day_numbers=DayNumbers.EXCEL if "18346" in cells else None)
    for kind, columns in COLUMNS_BY_KIND.items()
    for cells in columns
]
_BY_ATTRIBUTE = [
    # Names
    _column("given_name", "Mr", "John Mr", "Dame", *(f"{title} Ann" for title in words.TITLES + words.LEADING_TITLES)),
    _table("full_name|health_no", (f"{newborn} Ann Hurley|4165" for newborn in (*words.NEWBORNS, "Baby A"))),
    _column(
        "full_name",
        *("O'BRIEN, Mrs Zoë", "HERR, Hans", "Dr Ann Lee, MD", "Md Karim", "KING, Tom, Jr", "王，伟", "Unknown Lee"),
        *(f"Tom King, {generation}" for generation in words.GENERATIONS),
        *(f"{word} patient" for word in words.DESCRIPTIONS),
        *("Lady of the House", "Test 2", "XXX", "Zzzsmith", "Doe John", "Test Smith", "Ann Test", "Baby Lee"),
        *words.STOCK_NAMES,
    ),
    _column("given_name", *words.UNKNOWN, *words.NO_NAMES),
    _table(
        "given_name|surname|birth_date|address|health_no",
        [
            *("John|Doe|1950-03-24|1 Mill Lane|", "John|Doe|1950-03-24||", "John|Doe|1950-01-01|1 Mill Lane|"),
            *("John|Doe|1950|1 Mill Lane|4165", "Test|Patient|1950-03-24|1 Mill Lane|4165", "Ann|Baby|||"),
            *("Baby Boy|Hurley|2025-03-24||", "Baby Boy|Hurley|2025-03-24||4165", "Baby|Lee|1950-03-24|1 Mill Lane|"),
            *(f"Unknown|{word}|1950-03-{day:02}|1 Mill Lane|" for day, word in enumerate(words.LONE_DESCRIPTIONS, 1)),
            *(f"{word}|Lee|2025-03-{day:02}|1 Mill Lane|" for day, word in enumerate(words.MAYBE_NEWBORNS, 1)),
        ],
    ),
    _sixty_people(),
    # Other placeholders, and words that belong to one attribute
    _column("address", "No fixed abode, Leeds", "Unknown Street", "XXX", "0", "1 Homeless Way", *words.NO_ADDRESSES),
    _column("email", "noemail@example.com", "ann@example.com"),
    _column("postcode", "ZZ99 3VZ", "00000", "99999", "22222", "NFA", "inconnu"),
    _column("phone", "0000000000", "+44 0000 000000", "1234567890", "020 7946 0000"),
    _column("health_no", "999-99-9999", "111-11-1111", "123-45-6789", "987654321", "XXX-XX-XXXX", "999", "TBC"),
    _column("sex", "U", "9", "01", *CATEGORY_SYNONYMS),
    _column("birth_month", "99", "0", *CATEGORY_SYNONYMS),
    _table("birth_year|birth_month|birth_day", ["1900|1|1", "1950|1|1", "9999|3|99"]),
    # Dates
    _column("birth_date", "1950-03-24", "9999-12-31", *words.NO_DATES),
    _column(
        "birth_date",
        *("1950-03", "03/1950", "Mar 1950", "Mar-50", "1950.0", "1950-00-15", "1950-99-99", "1950-03-XX", "19500300"),
        *("??/03/1950", "03/00/1950", "UN-UNK-1950", "1950-13", "1950-03-24"),
    ),
    _column("birth_date", "195003", "196112", "197200", "200103"),
    _column("birth_date", *(f"{1 + year % 12:02}{year}" for year in range(1950, 1980))),
    *(_column("birth_date", *_DAYS, day_numbers=origin) for origin in DayNumbers),
    _column("birth_date", "1950-03-23T23:00:00Z", "1950-12-31T23:00:00.000+00:00", "1950-03-24"),
    _column("birth_date", *(f"3/{day}/1950 {10 + day % 2}:00:00 PM" for day in range(20, 24))),
    _column("birth_date", "1950-03-23 23:59:59", "1950-03-24 23:59:59"),
]

# By the `version` of a schema: its probes, and the markers of a missing value that they are cleaned with.
PROBES = {1: _BY_KIND, 2: _BY_KIND + _BY_ATTRIBUTE}
_MARKERS = {1: ("refused", "1900-01-01", "-99"), 2: ("refused", "1902-02-02", "-99")}


def cleaned_probes(schema: Schema) -> pl.DataFrame:
    """Records for any schema, which between them hold every cleaned probe in every field of its kind."""
    columns = {field: _cleaned(spec.kind, schema.version) for field, spec in schema.fields.items()}
    rows = max(map(len, columns.values()))
    return pl.DataFrame(
        pl.Series(field, [values[row % len(values)] for row in range(rows)], pl.String)
        for field, values in columns.items()
    )


@cache
def _cleaned(kind: Kind, version: Literal[1, 2]) -> list[str | None]:
    """Every value of this kind. A process works them out once, and only for the kinds that it meets."""
    tables = (_clean(probe, version) for probe in PROBES[version] if kind in map(KINDS.get, probe.columns))
    return [value for table in tables for column in table if KINDS[column.name] is kind for value in column]


def _clean(probe: Probe, version: Literal[1, 2]) -> pl.DataFrame:
    fields = {field: FieldSpec(kind=KINDS[field]) for field in probe.columns}
    encoding = Encoding(profile=Profile.FILTERS)  # the profile that has every version; cleaning is the same in all
    schema = Schema(version=version, missing=_MARKERS[version], encoding=encoding, fields=fields)
    raw = pl.DataFrame(dict(probe.columns))
    return survey_file([raw], schema, ReadOptions(day_numbers=probe.day_numbers)).clean(raw).values
