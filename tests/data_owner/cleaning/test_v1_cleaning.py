"""The rules of version 1, most of which later versions share."""

import json
import unicodedata
from datetime import date

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_owner.cleaning import survey_file
from data_owner.cleaning.cells import CellRule
from data_owner.cleaning.cleaner import Cleaner
from data_owner.cleaning.probes import COLUMNS_BY_KIND
from data_owner.messages.catalogue import COMMAND_LINE
from data_owner.reading import Conventions, DateOrder, DayNumbers, ReadOptions
from protocol.errors import InputError
from protocol.schema import Kind, Schema
from tests import ROOT

VECTORS = json.loads((ROOT / "docs/vectors/cleaning.json").read_text("utf-8"))


def clean(raw, schema, order=None):
    return survey_file([raw], schema, ReadOptions(date_order=order)).clean(raw).values


def cleaned(kind, cells, missing=(), order=None):
    schema = Schema(version=1, encoding={"profile": "filters"}, missing=missing, fields={"field": kind})
    return clean(pl.DataFrame({"field": cells}, {"field": pl.String}), schema, order)["field"].to_list()


def notes(kind, cells):
    found = survey_file(
        [pl.DataFrame({"field": cells})],
        Schema(version=1, encoding={"profile": "filters"}, fields={"field": kind}),
        ReadOptions(),
    )
    return " ".join(map(COMMAND_LINE.note, found.notes))


def test_the_published_vectors_hold_and_are_the_records_that_owners_compare():
    probes = {}
    for column in VECTORS["columns"]:
        cells, values = map(list, zip(*column["cells"], strict=True))
        assert cleaned(column["kind"], cells, VECTORS["missing"]) == values
        probes.setdefault(column["kind"], []).append(cells)
    assert probes == COLUMNS_BY_KIND


@pytest.mark.parametrize(
    ("kind", "value", "spellings"),
    [
        ("name", "annemarie", ["Anne-Marie", "Anne Marie", "ANNEMARIE", "anne\u2011marie", "Anne\u00ad\u200bMarie"]),
        ("name", "obrien", ["O'Brien", "O Brien", "OBrien", "O’BRIEN", "O´Brien", "Oʼbrien"]),
        ("name", "strauss", ["Strauß", "STRAUSS", "STRAUẞ"]),
        ("name", "lukasz", ["Łukasz", "ŁUKASZ"]),
        ("text", "12 st marys rd", ["12 St. Mary's Rd", "12,\u00a0ST MARY’S  RD."]),
        ("code", "4165", ["4165", "4165.0", "4 165", "4.165E+03", "４１６５"]),
        ("code", "4000", ["4,000", "4.000", "4000.000", "4E+03"]),
        ("code", "007", ["007", "0-07"]),
        ("category", "6", ["6", "06", "6.0", "June"]),
        ("category", "f", ["F", "f.", "Female", "weiblich"]),
        ("number", "-1234.5", ["-1234.50", "−1,234.5", "-1.234,5", "(1 234,5)", "1234.5-", "-1.2345e3"]),
    ],
)
def test_spellings_of_one_value(kind, value, spellings):
    assert cleaned(kind, spellings) == [value] * len(spellings)


@pytest.mark.parametrize("name", ["Наталья", "Йордан", "Οδυσσέας", "Ευάγγελος", "عائشة", "王", "김", "Nguyễn", "Işık"])
def test_a_name_in_any_script_survives_in_any_case_and_form(name):
    values = set(cleaned("name", [name, name.upper(), name.lower(), unicodedata.normalize("NFD", name)]))
    assert len(values) == 1
    assert len(values.pop()) >= len(name) - 1


@pytest.mark.parametrize("kind", Kind)
def test_missing_values(kind):
    cells = [None, "", " ", ".", "-", "?", "N/A", "n/a", "#N/A", "\\N", "Unknown", "withheld", "WITHHELD"]
    assert cleaned(kind, cells, missing=["Withheld"]) == [None] * len(cells)


def test_a_placeholder_is_missing_however_it_is_spelt():
    dates = ["1900-01-01", "01/01/1900", "1900-01-01 00:00:00", "1900-01-02"]
    assert cleaned("date", dates, missing=["1900-01-01"]) == [None, None, None, "19000102"]
    assert cleaned("category", ["-1", "1"], missing=["-1"]) == [None, "1"]


def test_people_named_null_are_people():
    assert cleaned("name", ["Null", "NULL", "Na", "NA", "nan"]) == ["null", "null", "na", "na", "nan"]
    assert "`missing`" in notes("name", ["NULL"])
    assert cleaned("code", ["Null", "NULL", "Na", "NA", "nan"]) == [None] * 5


def test_null_is_no_name_where_the_file_or_the_schema_shows_that():
    raw = pl.DataFrame({"surname": ["NULL", "Null", "NA"], "born": ["1950-03-24", "NULL", None]})
    assert clean(raw, Schema(version=1, encoding={"profile": "filters"}, fields={"surname": "name", "born": "date"}))[
        "surname"
    ].to_list() == [
        None,
        "null",
        "na",
    ]
    assert cleaned("name", ["Na", *["NA"] * 10])[:2] == ["na", None]
    assert cleaned("name", ["NA"] * 10 + ["Kim"] * 2000)[0] == "na"
    assert cleaned("name", ["NULL", "Null"], missing=["NULL"]) == [None, "null"]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d-%m-%Y", "%d%m%Y", "%m%d%Y", "%d %m %Y"),
        *("%d/%m/%y", "%m/%d/%y", "%y-%m-%d", "%y%m%d", "%d%b%Y", "%d%b%y", "%d-%b-%y", "%A, %B %d, %Y"),
        *(
            "%d%b%Y:00:00:00",
            "%Y-%m-%dT23:59:59.5+10:00",
            "%m/%d/%Y 12:00:00 AM",
            "%d.%m.%Y 0.00.00",
            "%b %d %Y 1:00PM",
        ),
    ],
)
def test_date_forms(form):
    days = [date(1950, 3, 24), date(1931, 12, 1), date(2004, 2, 29), date(2011, 10, 12), date(1999, 1, 2)]
    assert cleaned("date", [day.strftime(form) for day in days]) == [f"{day:%Y%m%d}" for day in days]


def test_day_numbers_are_excels_only_where_the_column_fits():
    assert cleaned("date", ["18346", "36526.75", "1950"]) == ["19500324", "20000101", "19050503"]
    assert cleaned("date", ["1950", "1962", "18346"]) == [None] * 3
    assert cleaned("date", ["-3570", "14610", "-12"]) == [None] * 3


def test_one_date_in_a_late_batch_decides_the_order():
    batches = [pl.DataFrame({"born": ["03/04/1950"] * 500}), pl.DataFrame({"born": ["03/24/1950"]})]
    found = survey_file(
        batches, Schema(version=1, encoding={"profile": "filters"}, fields={"born": "date"}), ReadOptions()
    )
    assert found.conventions["born"].date_order is DateOrder.MDY
    assert "--date-order" in COMMAND_LINE.note(found.notes[0])


def test_slips_neither_stop_nor_flip_the_order():
    slips = ["03/24/1950", "04/25/1950"]
    assert cleaned("date", ["03/04/1950", *slips, *["24/03/1950"] * 5])[:2] == ["19500403", "19502403"]
    strays = ["03/04/1950", *["1950-03-24"] * 20]
    assert cleaned("date", strays)[0] == "19500403"
    assert "--date-order" in notes("date", strays)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["03/04/1950", "01/02/1960"], "every date is possible both as dmy and as mdy"),
        (["03/04/1950", *["24/03/1950", "03/24/1950"] * 20], "20 dates are possible only as dmy and 20 only as mdy"),
        (["24/03/12", "13/04/15"], "both as dmy and as ymd"),
    ],
)
def test_an_order_that_cannot_be_decided_asks_for_the_flag(cells, cause):
    with pytest.raises(InputError, match=f"{cause}. Pass --date-order"), COMMAND_LINE.advising():
        cleaned("date", cells)


def test_the_flag_settles_only_what_is_open():
    assert cleaned("date", ["03/04/1950", "1950-04-03"], order=DateOrder.MDY) == ["19500304", "19500403"]
    assert cleaned("date", ["01/01/1950", "02/02/1960"]) == ["19500101", "19600202"]


def test_the_column_decides_the_decimal_mark():
    assert cleaned("number", ["1,234", "0,5"]) == ["1.234", "0.5"]
    assert cleaned("number", ["1,234", "0.5"]) == ["1234", "0.5"]
    assert "decimal point" in notes("number", ["1.234"])
    with pytest.raises(InputError, match="decimals or thousands"):
        cleaned("number", ["1,234", "7"])


CELLS = st.one_of(
    st.text(max_size=6),
    st.text("0129aANen -.,/+:\x1f", max_size=12),
    st.from_regex(r"(17|19|21|00)(00|04)-[01][0-3]-[023][019]", fullmatch=True),
    st.sampled_from(["NA", "Na", "not known", "Gone-Away", "1900-01-01", "9" * 5000]),
)
FORMS = {
    Kind.TEXT: r"^[a-z0-9]+( [a-z0-9]+)*$",
    Kind.DATE: r"^[0-9]{8}$",
    Kind.NUMBER: r"^(0|-?(0\.[0-9]*[1-9]|[1-9][0-9]*(\.[0-9]*[1-9])?))$",
}


@settings(max_examples=40)
@given(st.lists(CELLS, min_size=10, max_size=30))
def test_cleaning_a_column_is_cleaning_each_cell_and_gives_canonical_values(cells):
    schema = Schema(
        version=1,
        encoding={"profile": "filters"},
        missing=["gone-away", "1900-01-01"],
        fields={kind.value: kind for kind in Kind},
    )
    conventions = Conventions(day_numbers=DayNumbers.EXCEL, nulls=frozenset({"NA"}))
    columns = Cleaner(schema, dict.fromkeys(schema.fields, conventions)).clean(
        pl.DataFrame(dict.fromkeys(schema.fields, cells))
    )
    for field in schema.fields:
        values = columns.values[field]
        assert list(zip(values, columns.faults[field], strict=True)) == list(
            map(CellRule(schema, field, conventions), cells)
        )
        assert values.str.contains(FORMS.get(field, r"^[a-z0-9]+$")).all()


@pytest.mark.parametrize(
    "stamp",
    [
        "Fri Mar 24 01:30:00 CET 1950",
        "Fri Mar 24 01:30:00 1950",
        "1950-03-24-01.30.00.000000",
        "19500324013000+0100",
        "19500324013000.000-0500",
        "19500324 013000",
    ],
)
def test_timestamps_of_java_db2_and_hl7_are_read(stamp):
    assert cleaned("date", [stamp]) == ["19500324"]


def test_six_digit_dates_that_lost_a_zero_are_not_day_numbers():
    assert cleaned("date", ["240350", "250350.0", "10350", "20350.0"]) == [f"195003{d:02}" for d in (24, 25, 1, 2)]
    assert cleaned("date", ["18346"] * 9 + ["250350"])[0] == "19500324"


def test_german_sex_codes_match_english_ones():
    assert cleaned("category", ["w", "W", "m"]) == cleaned("category", ["F", "Female", "M"])


def test_garbled_letters_are_counted():
    garbled = [name.encode().decode("cp1252") for name in ("Müller", "Strauß", "Dvořák")]
    assert "3 with garbled letters" in notes("name", garbled)
    assert not notes("name", ["JOÃO", "Åsa", "Änne", "IRMÃ"])
