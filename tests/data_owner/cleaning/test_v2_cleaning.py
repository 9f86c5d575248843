"""Encoding 2's rules for cells and columns."""

import json
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_owner.cleaning import cleaned_probes, survey_file
from data_owner.cleaning.cells import CellRule
from data_owner.cleaning.cleaner import Cleaner, ColumnCleaner
from data_owner.cleaning.probes import KINDS, PROBES
from data_owner.messages.catalogue import COMMAND_LINE
from data_owner.messages.errors import Caution
from data_owner.reading import Conventions, DayNumbers, read_options
from protocol.errors import InputError
from protocol.schema import Kind, Schema
from tests import ROOT
from tests.data_owner.reading.tables import encode

VECTORS = json.loads((ROOT / "docs/vectors/cleaning-2.json").read_text("utf-8"))
DAYS = [date(1981, 1, 2) + timedelta(97 * step) for step in range(100)]
DIGITS = [f"{day:%Y%m%d}" for day in DAYS]


def read(field, cells, **reading):
    raw = pl.DataFrame({field: cells}, {field: pl.String})
    found = survey_file([raw], Schema(fields={field: KINDS[field]}), read_options(**reading))
    return found.clean(raw).values[field].to_list(), list(map(COMMAND_LINE.note, found.notes))


def cleaned(field, cells, **reading):
    return read(field, cells, **reading)[0]


def stop(cells, **reading):
    with pytest.raises(InputError) as caught, COMMAND_LINE.advising():
        cleaned("birth_date", cells, **reading)
    return str(caught.value)


def midnights(zone):
    return [datetime(*day.timetuple()[:3], tzinfo=ZoneInfo(zone)).astimezone(UTC) for day in DAYS]


def test_the_published_vectors_hold_and_are_the_records_that_owners_compare():
    probed = cleaned_probes(Schema(fields=KINDS))
    for table, probe in zip(VECTORS["tables"], PROBES[2], strict=True):
        cells, values = zip(*table["rows"], strict=True)
        raw = pl.DataFrame(list(cells), list(table["fields"]), orient="row")
        schema = Schema(missing=VECTORS["missing"], fields=table["fields"])
        found = survey_file([raw], schema, read_options(day_numbers=table.get("day_numbers"))).clean(raw).values
        assert found.rows() == list(map(tuple, values))
        assert raw.equals(pl.DataFrame(dict(probe.columns)))
        assert all(set(column) <= set(probed[column.name]) for column in found)


@pytest.mark.parametrize(
    ("field", "value", "spellings"),
    [
        ("given_name", "anne marie", ["Anne-Marie", "ANNE  MARIE", "Dr. Anne\u2011Marie", "Anne Marie (Mrs)"]),
        ("surname", "obrien", ["O'Brien", "O’BRIEN", "Prof O´Brien"]),
        ("surname", "herr", ["Herr", "Frau Herr"]),
        ("full_name", "zoe van dijk", ["VAN DIJK, Zoë", "Ms Zoe van Dijk", "van Dijk,Dr Zoe", "Zoe van Dijk, MD"]),
        ("full_name", "tom king jr", ["KING, Tom, Jr.", "Tom King, Jr", "KING JR, Tom"]),
        ("sex", "f", ["F", "W", "Female", "weiblich"]),
        ("birth_month", "6", ["06", "June", "juin"]),
        ("birth_date", "19500300", ["195003", "1950-03", "3/1950", "Mar 1950", "Mar-50", "1950-03-99", "??.03.1950"]),
        ("birth_date", "19500000", ["1950", "1950.0", "1950-00-00", "1950-99-99", "00/00/1950", "19500000"]),
    ],
)
def test_spellings_of_one_value(field, value, spellings):
    assert cleaned(field, spellings) == [value] * len(spellings)


def test_words_for_sex_and_months_mean_nothing_in_another_category():
    assert cleaned("ward", ["W", "F", "Mar", "3", "Yes"]) == ["w", "f", "mar", "3", "y"]


@pytest.mark.parametrize("form", ["%Y%m", "%m%Y"])
@pytest.mark.parametrize("years", [range(1940, 2020), range(2001, 2013)])
def test_six_digits_are_months_where_the_column_shows_it(form, years):
    months = [date(year, month, 1) for year in years for month in (2, 7, 11)]
    assert cleaned("birth_date", [month.strftime(form) for month in months]) == [f"{m:%Y%m}00" for m in months]


@pytest.mark.parametrize("form", ["%y%m%d", "%d%m%y", "%m%d%y"])
def test_six_digits_are_otherwise_whole_dates(form):
    days = [*DAYS, date(2020, 1, 3), date(2003, 1, 20), date(1950, 3, 19)]
    assert cleaned("birth_date", [day.strftime(form) for day in days]) == [f"{day:%Y%m%d}" for day in days]


def test_six_digits_that_may_be_either_stop_the_run_and_the_advice_works():
    cells = ["200103", "200104", "200111"]
    assert "--date-order ymd" in stop(cells)
    assert cleaned("birth_date", cells, date_order="ymd") == ["20200103", "20200104", "20200111"]
    assert "may be months" in stop([f"{day:%Y%m}" for day in DAYS] + [f"{day:%y%m%d}" for day in DAYS])


def test_mostly_impossible_dates_stop_the_run():
    assert "impossible as dates" in stop([f"{day:%Y-%d-%m}" for day in DAYS])
    assert "another --date-order" in stop([f"{day:%d/%m/%Y}" for day in DAYS], date_order="mdy")
    assert cleaned("birth_date", ["1950-02-31", *["9999-12-31"] * 9, "1950-03-24"])[0] == "19500231"


@pytest.mark.parametrize(
    ("zone", "form"),
    [
        ("Europe/Berlin", "%Y-%m-%dT%H:%M:%SZ"),
        ("Europe/Berlin", "%d.%m.%Y %H:%M"),
        ("Europe/London", "%Y-%m-%d %H:%M:%S.000"),
        ("Africa/Lagos", "%Y%m%d%H%M%S+0000"),
        ("Asia/Kolkata", "%m/%d/%Y %I:%M:%S %p UTC"),
        ("Australia/Sydney", "%d%b%Y:%H:%M:%S"),
    ],
)
def test_local_midnight_in_utc_is_corrected_with_a_note(zone, form):
    values, notes = read("birth_date", [time.strftime(form) for time in midnights(zone)])
    assert values == DIGITS
    assert "read as the next day" in " ".join(notes)


@pytest.mark.parametrize(
    ("zone", "form"), [("Africa/Lagos", "%F %T"), ("Asia/Shanghai", "%FT%TZ"), ("Pacific/Auckland", "%FT%TZ")]
)
def test_late_hours_that_may_mean_something_else_stop_the_run_and_the_advice_works(zone, form):
    cells = [time.strftime(form) for time in midnights(zone)]
    assert "--accept birth_date" in stop(cells)
    assert cleaned("birth_date", cells, accept="Birth Date") == [f"{time:%Y%m%d}" for time in midnights(zone)]


@pytest.mark.parametrize(
    "time", ["00:00:00Z", "05:00:00Z", "12:00:00Z", "23:59:59", "{hour:02}:00:00Z", "23:{minute:02}"]
)
def test_other_times_are_cut_off(time):
    cells = [f"{day}T{time.format(hour=at % 24, minute=at % 60)}" for at, day in enumerate(DAYS)]
    assert cleaned("birth_date", cells) == DIGITS


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Berlin"])
def test_parquet_timestamps_give_the_local_day(tmp_path, zone):
    stamps = pl.Series(midnights("Europe/Berlin"))
    people = pl.DataFrame({"id": range(len(DAYS)), "given_name": "Ada", "surname": "King", "postcode": "4165"})
    filters = []
    for born in (stamps.dt.convert_time_zone(zone) if zone else stamps.dt.replace_time_zone(None), pl.Series(DAYS)):
        people.with_columns(birth_date=born).write_parquet(tmp_path / "stamps")
        filters.append(encode(tmp_path, (tmp_path / "stamps").read_bytes()).filters)
    assert (filters[0] == filters[1]).all()


@pytest.mark.parametrize(
    ("origin", "zero"), [("excel", date(1899, 12, 30)), ("sas", date(1960, 1, 1)), ("unix", date(1970, 1, 1))]
)
def test_day_numbers_count_from_the_named_origin(origin, zero):
    values, notes = read("birth_date", [str((day - zero).days) for day in DAYS], day_numbers=origin)
    assert values == DIGITS
    assert notes == ["birth_date: the years run from 1981 to 2007, but for the earliest and the latest 1%."]


def test_day_numbers_are_guessed_only_where_one_origin_fits():
    values, notes = read("birth_date", ["44000"])
    assert values == ["20200618"]
    assert "Excel's" in notes[0]
    cause = stop([*(str((day - date(1960, 1, 1)).days) for day in DAYS[:20]), "-1"])
    assert "Excel's 1900, 1921 to 1925; from SAS's 1960, 1981 to 1985; from Unix's 1970, 1991 to 1995" in cause
    assert "--day-numbers sas" in cause


def test_a_stray_number_among_written_dates_is_no_day_number():
    assert cleaned("birth_date", ["18346", *map(str, DAYS)])[0] is None
    assert cleaned("birth_date", ["1950", *map(str, DAYS)], day_numbers="sas")[0] == "19500000"


@pytest.mark.parametrize(
    ("name", "script"), [("خالد", "Arabic"), ("שרה", "Hebrew"), ("佐藤", "kanji"), ("김", "Hangul")]
)
def test_a_script_that_will_not_match_latin_letters_is_named(name, script):
    latin = [f"Name{at}x" for at in range(200)]
    many = [name + "ー" * at for at in range(20)]
    (caution,) = read("surname", latin + many)[1]
    assert isinstance(caution, Caution)
    assert script in caution
    for (note,) in (read("surname", [*latin, name])[1], read("surname", many, accept="surname")[1]):
        assert script in note
        assert not isinstance(note, Caution)


def test_scripts_that_match_bring_no_note():
    assert read("surname", ["Щёкина", "Οδυσσέας", "Nguyễn", "さくら"])[1] == []


CELLS = st.one_of(
    st.text(max_size=6),
    st.text("0129aANdDrRmMw -.,/+:?'\x1f", max_size=12),
    st.from_regex(r"(17|19|21|00)(00|04)-[019][0-39]-[0239][019]", fullmatch=True),
    st.sampled_from(["NA", "not known", "Gone-Away", "Dr Who", "Mr", "Herr-Ann", "Female", "01", "9" * 5000]),
)
FORMS = {Kind.NAME: r"^[a-z0-9]+( [a-z0-9]+)*$", Kind.DATE: r"^[0-9]{8}$", Kind.CODE: r"^[a-z0-9]+$"}
CONVENTIONS = st.builds(
    Conventions,
    nulls=st.just(frozenset({"NA"})),
    day_numbers=st.sampled_from([None, *DayNumbers]),
    month_layout=st.sampled_from([None, "YYYYMM"]),
    day_before=st.booleans(),
)


@settings(max_examples=20)
@given(st.lists(CELLS, min_size=10, max_size=30), CONVENTIONS)
def test_cleaning_a_column_is_cleaning_each_cell_and_gives_canonical_values(cells, conventions):
    fields = ("surname", "full_name", "birth_date", "address", "health_no")
    schema = Schema(
        missing=["gone-away", "1904-01-01"], fields={**{name: KINDS[name] for name in fields}, "sex": "code"}
    )
    cleaner = Cleaner(schema, dict.fromkeys(schema.fields, conventions))
    raw = pl.DataFrame(dict.fromkeys(schema.fields, cells))
    columns, records = cleaner.clean_cells(raw), cleaner.clean(raw).values
    for field, spec in schema.fields.items():
        found = list(zip(columns.values[field], columns.faults[field], strict=True))
        assert found == list(map(CellRule(schema, field, conventions), cells))
        assert records[field].str.contains(FORMS.get(spec.kind, ".")).all()


@pytest.mark.parametrize("version", [1, 2])
def test_mistyped_iso_dates_are_cleaned_in_bulk_as_they_are_one_by_one(version):
    years = ("0000", "0950", "1799", "1800", "1900", "2000", "2199", "2200", "9171", "9999")
    parts = [f"{number:02}" for number in (0, 1, 2, 9, 12, 13, 28, 29, 30, 31, 32, 90, 99)]
    cells = [f"{year}-{month}-{day}" for year in years for month in parts for day in parts]
    schema = Schema(
        version=version, encoding={"profile": "filters"}, missing=("1900-13-13", "1/1/1800"), fields={"born": "date"}
    )
    rule = CellRule(schema, "born", Conventions())
    assert list(zip(*ColumnCleaner(rule).clean(pl.Series(cells)), strict=True)) == list(map(rule, cells))
