"""Fixed raw columns that reach every cleaning rule. Two releases that clean alike turn them into the same values."""

import polars as pl

from data_owner.cleaning.cleaner import clean
from data_owner.columns.vocabulary import CATEGORY_SYNONYMS, MISSING, MISSING_UNLESS_NAME, MONTHS
from data_owner.reading import JOINER
from protocol.schema import FieldSpec, Kind, Schema

MARKERS = ("refused", "1900-01-01", "-99")
_NOTHING = ["", ".", " - ", "REFUSED", *sorted(MISSING | MISSING_UNLESS_NAME)]
_SCRIPTS = [
    *("Strauß", "ŁUKASZ", "Zoë", "Zoe\u0308", "Søren Æbelø", "İpek Işık", "Nguyễn Đức", "Ｊｏ\u200bｈｎ"),
    *("Наталья Щёкина", "ΟΔΥΣΣΈΑΣ", "محمد", "שרה", "王伟", "さくら", "김민준", "प्रिया"),
]

# Each inner list is one column, since a column's cells decide together how some of them are read.
PROBES: dict[Kind, list[list[str]]] = {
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


def clean_probe(kind: Kind, column: list[str]) -> list[str | None]:
    """The values of one probe column, as a field of this kind."""
    schema = Schema(missing=MARKERS, fields={"probe": FieldSpec(kind=kind)})
    return clean(pl.DataFrame({"probe": column}), schema)["probe"].to_list()


def cleaned_probes(schema: Schema) -> pl.DataFrame:
    """Records for any schema, which between them hold every cleaned probe in every field of its kind."""
    by_kind = {
        kind: [value for column in PROBES[kind] for value in clean_probe(kind, column)]
        for kind in {spec.kind for spec in schema.fields.values()}
    }
    rows = max(map(len, by_kind.values()))
    return pl.DataFrame(
        pl.Series(field, [by_kind[spec.kind][row % len(by_kind[spec.kind])] for row in range(rows)], pl.String)
        for field, spec in schema.fields.items()
    )
