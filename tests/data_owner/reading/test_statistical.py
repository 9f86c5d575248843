"""The files of SAS, SPSS and Stata give what the same table gives as CSV."""

import gzip
import sys
from datetime import date, datetime
from functools import partial
from pathlib import Path

import polars as pl
import pyreadstat
import pytest

import data_owner
from data_owner.reading import DayNumbers, open_table, read_options, statistical
from protocol.errors import InputError
from tests.data_owner.checks.crowds import crowd
from tests.data_owner.columns.test_mapping import read, refusal
from tests.data_owner.reading.tables import HEADER, PEOPLE, encode, records, save

TYPED = pl.DataFrame(PEOPLE, HEADER, orient="row").with_columns(
    pl.col("birth_date").str.to_date(), pl.col("postcode").cast(pl.Float64, strict=False)
)
WRITERS = {
    "xpt": pyreadstat.write_xport,
    "sav": pyreadstat.write_sav,
    "compressed sav": partial(pyreadstat.write_sav, row_compress=True),
    "zsav": partial(pyreadstat.write_sav, compress=True),
    "dta": pyreadstat.write_dta,
    "dta of Stata 12": partial(pyreadstat.write_dta, version=12),
}
# pyreadstat cannot write this format. ReadStat's command made it from TYPED, and left the dates as day numbers.
SAS7BDAT = gzip.decompress((Path(__file__).parent / "people.sas7bdat.gz").read_bytes())


def write(folder, kind, table=TYPED, **options):
    if kind == "sas7bdat":
        return save(folder, SAS7BDAT, kind)
    WRITERS[kind](table, folder / kind, **options)
    return folder / kind


@pytest.mark.parametrize("chunk_rows", [2, 3])
@pytest.mark.parametrize("kind", [*WRITERS, "sas7bdat"])
def test_each_format_gives_the_filters_of_the_csv(tmp_path, monkeypatch, kind, chunk_rows):
    monkeypatch.setattr(statistical, "CHUNK_ROWS", chunk_rows)
    options = {"dta of Stata 12": {"encoding": "utf-8"}, "sas7bdat": {"day_numbers": DayNumbers.SAS}}.get(kind, {})
    encoded = encode(tmp_path, write(tmp_path, kind).read_bytes(), **options)
    assert records(encoded) == records(encode(tmp_path, [HEADER, *PEOPLE]))


DAYS = (date(1950, 3, 24) - date(1960, 1, 1)).days
SPSS_SECONDS = (date(1950, 3, 24) - date(1582, 10, 14)).days * 86_400


@pytest.mark.parametrize(
    ("kind", "shown_as", "number"),
    [
        *(("xpt", shown_as, DAYS) for shown_as in ("DATE9.", "DDMMYY10.", "WORDDATE18.", "E8601DA10.")),
        *(("xpt", shown_as, DAYS * 86_400 + 3600) for shown_as in ("DATETIME20.", "DTDATE9.", "E8601DT19.")),
        *(("dta", shown_as, DAYS) for shown_as in ("%td", "%tdDD/NN/CCYY", "%d")),
        ("dta", "%tcDDmonCCYY_HH:MM", DAYS * 86_400_000 + 1000),
        *(("sav", shown_as, SPSS_SECONDS) for shown_as in ("ADATE10", "EDATE10", "DATETIME20")),
    ],
)
def test_a_number_that_is_shown_as_a_date_is_that_date(tmp_path, kind, shown_as, number):
    table = pl.DataFrame({"id": [1.0, 2.0, 3.0], "born": [float(number), None, 1e18]})
    rows, _ = read(write(tmp_path, kind, table, variable_format={"born": shown_as}), {"born": "date"})
    assert rows.select("id", "born").rows() == [("1", "1950-03-24"), ("2", None), ("3", None)]


def cells(path, expected=(), **reading):
    """The table and its columns, as an export reads them."""
    table = open_table(path, read_options(**reading), expected)
    batch = pl.concat(table.read(range(len(table.headers))))
    return table, {header: batch[str(at)].to_list() for at, header in enumerate(table.headers)}


MOMENT = datetime(2015, 2, 14, 14, 30, 5)
DAY, TIME = "2015-02-14", "2015-02-14 14:30:05"
SAS_SECONDS = (MOMENT - datetime(1960, 1, 1)).total_seconds()
SPSS_MOMENT = (MOMENT - datetime(1582, 10, 14)).total_seconds()
SAS_DAYS = SAS_SECONDS // 86_400
# For each kind of file and number: the display formats, what is read, and what they show if that is less.
FORMATS = {
    ("xpt", SAS_DAYS): [
        ("WEEKV. WEEKU11. JULIAN7. NLDATE20. DEUDFWDX. MINGUO10. yymmddn8. DDMMYY.", DAY, None),
        ("YEAR. YEAR4. NLDATEYR. YYMMDD2.", DAY, "2015"),
        ("YYQ. YYQC6. YYQRS. NLDATEYQ.", DAY, "2015-Q1"),
        ("MONYY. MONYY7. YYMMN6. MMYYS. YYMON. EURDFMY. NLDATEYM.", DAY, "2015-02"),
        ("WEEKV6. YYWEEKV.", DAY, "2015-W07"),
        ("WEEKU6. WEEKW5.", DAY, "2015-W06"),
        ("QTR. QTRR3.", DAY, "Q1"),
        ("MONNAME. NLDATEMN. WORDDATE9.", DAY, "February"),
        ("MONTH2.", DAY, "2"),
        ("DAY.", DAY, "14"),
        ("JULDAY.", DAY, "45"),
        ("DATE5. NLDATEMD.", DAY, "--02-14"),
        ("DOWNAME. WEEKDAY. WEEKDATE9.", DAY, "Saturday"),
        ("BEST12. YEARS. DAYCARE. MONTHF. TIMEPT. QTRFMT.", "20133", None),
    ],
    ("xpt", SAS_SECONDS): [
        ("DATETIME20. E8601DT19. B8601DZ. DATEAMPM. NLDATMAP.", TIME, None),
        ("DTDATE9. E8601DN.", DAY, None),
        ("DTYEAR. NLDATMYR.", DAY, "2015"),
        ("DTYYQC.", DAY, "2015-Q1"),
        ("DTMONYY7.", DAY, "2015-02"),
        ("TOD8. TIMEAMPM.", TIME, "14:30:05"),
    ],
    ("xpt", SAS_DAYS * 86_400): [("DATETIME20.", DAY, None)],
    ("xpt", SAS_SECONDS + 0.25): [("DATETIME22.2", f"{TIME}.250", None)],
    ("xpt", 52_205): [("TIME8. HHMM5. MMSS.", "14:30:05", None), ("TOD8. E8601TM.", "14:30:05", "14:30:05")],
    ("xpt", -108_000.5): [("TIME12.1", "-30:00:00.500", None)],
    ("sav", SPSS_MOMENT): [
        ("DATE11 JDATE7 SDATE10", DAY, None),
        ("QYR8", DAY, "2015-Q1"),
        ("MOYR8", DAY, "2015-02"),
        ("WKYR10", DAY, "2015-W07"),
        ("DATETIME20 YMDHMS19", TIME, None),
    ],
    ("sav", 183_600): [("TIME8 DTIME11 MTIME8", "51:00:00", None)],
    ("sav", 2): [("WKDAY9", "Monday", None), ("MONTH9 F8.2", "2", None)],
    ("dta", SAS_DAYS): [
        ("%td %-tdDD/NN/CCYY %dD_m_Y %tdCCYY.JJJ %tdDayname,_Month_dd,_CCYY", DAY, None),
        ("%tdCCYY %tdCY %tdYY!d!a!y", DAY, "2015"),
        ("%tdMon_CCYY %tdCCYY-NN %dm_Y", DAY, "2015-02"),
        ("%tdCCYY!qq", DAY, "2015-Q1"),
        ("%tdCCYY!hh", DAY, "2015-H1"),
        ("%tdCCYY!www", DAY, "2015-W07"),
        ("%tdMonth", DAY, "February"),
        ("%tg %9.0g", "20133", None),
    ],
    ("dta", SAS_SECONDS * 1000): [
        ("%tc %tcCCYY-NN-DD_HH:MM:SS", TIME, None),
        ("%tcDDmonCCYY", DAY, None),
        ("%tcCCYY", DAY, "2015"),
        ("%tcHH:MM", TIME, "14:30:05"),
    ],
    ("dta", (SAS_SECONDS + 25) * 1000): [("%tC", TIME, None)],
    ("dta", 52_205_000): [("%tcHh:MM_am", "14:30:05", "14:30:05")],
    ("dta", 662): [("%tm %tmMon_CCYY %-tm", "2015-03", None), ("%tq", "2125-Q3", None), ("%th", "2291-H1", None)],
    ("dta", 2866): [("%tw", "2015-W07", None)],
    ("dta", -1): [("%tm", "1959-12", None), ("%tq", "1959-Q4", None), ("%tw", "1959-W52", None)],
    ("dta", 2015): [("%ty", "2015", None)],
}


@pytest.mark.parametrize(("kind", "number"), FORMATS)
def test_every_format_of_dates_and_times_is_read_as_what_it_stores(tmp_path, kind, number):
    expected = {display: rest for displays, *rest in FORMATS[kind, number] for display in displays.split()}
    displays = {f"v{at}": display for at, display in enumerate(expected)}
    frame = pl.DataFrame({name: [float(number), None, 1e30] for name in displays})
    table, columns = cells(write(tmp_path, kind, frame, variable_format=displays))
    found = {}
    for at, (name, display) in enumerate(displays.items()):
        shown = table.shown[at](pl.Series([*columns[name][:2], "a label"])).to_list() if at in table.shown else None
        assert columns[name][1] is None
        assert shown is None or shown[1:] == [None, "a label"]
        found[display] = [columns[name][0], shown and shown[0]]
    assert found == expected


def test_a_field_that_is_no_whole_date_is_linked_on_what_its_column_shows(tmp_path):
    frame = pl.DataFrame({"id": [1.0], "y": [SAS_DAYS], "m": [SAS_DAYS], "d": [SAS_DAYS]})
    path = write(tmp_path, "xpt", frame, variable_format={"y": "YEAR4.", "m": "MONTH.", "d": "DAY."})
    assert read(path, {"y": "number", "m": "date"})[0].select("y", "m").row(0) == ("2015", DAY)
    assert read(path, {"born": "date"}, columns={"born": "y+m+d"})[0]["born"][0].split("\x1f") == ["2015", "2", "14"]


def test_business_days_are_refused_by_name_only_when_they_are_used(tmp_path):
    path = write(tmp_path, "dta", TYPED.with_columns(visit=12.0), variable_format={"visit": "%tbclinic"})
    assert "column 'visit'" in refusal(path, {"visit": "date"})
    assert "surname" in data_owner.draft_schema(path)


@pytest.mark.parametrize("kind", ["sav", "dta"])
@pytest.mark.parametrize(
    ("field", "labels", "linked"),
    [
        ("dose", {5: "5 mg", 10: "10 mg"}, ["5 mg", "10 mg"]),
        ("dose", {1: "1-year", 5: "5-year"}, ["1-year", "5-year"]),
        ("street", {1: "1 Low Road", 2: "12 High Street"}, ["1 Low Road", "12 High Street"]),
        ("town", {1: "1 Leeds", 2: "2 York"}, ["Leeds", "York"]),
        ("sex", {1: "1. Male", 2: "[2] Female"}, ["Male", "Female"]),
        ("sex", {1: "1 Male", 2: "2-Female", 9: "Unknown"}, ["Male", "Female", "Unknown"]),
    ],
)
def test_labels_arrive_whole_and_are_linked_without_their_numbering(tmp_path, kind, field, labels, linked):
    frame = pl.DataFrame({"id": range(len(labels)), field: list(labels)})
    path = write(tmp_path, kind, frame, variable_value_labels={field: labels})
    assert cells(path)[1][field] == list(labels.values())
    assert read(path, {field: "category"})[0][field].to_list() == linked
    for name in (min(labels), labels[min(labels)], linked[0]):
        assert read(path, {field: "category"}, recode={field: {name: "x"}})[0][field].to_list() == ["x", *linked[1:]]


def test_a_draft_knows_a_sex_with_numbered_labels(tmp_path):
    frame = crowd(300).with_columns(sex=pl.int_range(300) % 2 + 1)
    path = write(tmp_path, "sav", frame, variable_value_labels={"sex": {1: "1. Male", 2: "2. Female"}})
    assert 'values = ["F", "M"]' in data_owner.draft_schema(path)


@pytest.mark.parametrize("version", [5, 8])
@pytest.mark.parametrize("is_joined", [False, True], ids=["one library", "joined end to end"])
def test_the_members_of_a_transport_file_are_like_sheets(tmp_path, monkeypatch, version, is_joined):
    members = {
        "DM": {"id": ["1", "2", "3"], "surname": ["Li", "Wu", "Ng"]},
        "AE": {"id": ["2"], "term": ["Rash"]},
        "OLD": {"id": ["7"], "surname": ["Oz"]},
    }
    files = [
        write(tmp_path, "xpt", pl.DataFrame(table), table_name=name, file_format_version=version).read_bytes()
        for name, table in members.items()
    ]
    path = save(tmp_path, files[0] + b"".join(file[0 if is_joined else 240 :] for file in files[1:]))
    monkeypatch.setattr(statistical, "CHUNK_ROWS", 2)
    assert {name: cells(path, sheet=name.lower())[1] for name in members} == members
    assert cells(path, ["id", "term"])[1] == members["AE"]
    assert "Several members have the columns: 'DM', 'OLD'. Choose one with --sheet" in refusal(
        path, {"surname": "name"}
    )
    assert "one of: 'DM', 'AE', 'OLD'" in refusal(path, {"surname": "name"}, sheet="VS")


@pytest.mark.parametrize("kind", ["xpt", "sav", "dta of Stata 12"])
@pytest.mark.parametrize(
    ("encoding", "name"),
    [("latin-1", "Zoë"), ("L1", "Zoë"), ("mac_roman", "Zoë"), ("1251", "Зоя"), ("sjis", "ソ山"), ("U8", "Zoë")],
)
def test_any_of_pythons_names_for_an_encoding_is_taken(tmp_path, kind, encoding, name):
    blank = "Q" * len(name.encode(encoding))
    labels = {} if kind == "xpt" else {"variable_value_labels": {"town": {1: blank}}}
    content = write(tmp_path, kind, pl.DataFrame({"name": [blank], "town": [1.0]}), **labels).read_bytes()
    path = save(tmp_path, content.replace(blank.encode(), name.encode(encoding)))
    assert cells(path, encoding=encoding)[1] == {"name": [name], "town": [name if labels else "1"]}
    assert "no text encoding called klingon" in refusal(path, {"name": "name"}, encoding="klingon")


def test_a_users_own_sas_format_is_no_date(tmp_path):
    path = write(tmp_path, "xpt", pl.DataFrame({"id": [1.0], "cause": [3.0]}), variable_format={"cause": "DTHCAUSE."})
    assert read(path, {"cause": "category"})[0]["cause"][0] == "3"


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_labels_are_read_where_they_are_the_values(tmp_path, kind):
    table = pl.DataFrame({"id": [1, 2, 3], "sex": [1, 2, 3], "postcode": [4000, 2000, 4000], "nhs": [1, 2, 2]})
    labels = {
        "id": {1: "pilot"},
        "sex": {1: "1. Male", 2: "Female"},
        "postcode": {4000: "Brisbane"},
        "nhs": {1: "007", 2: "A12"},
    }
    path = write(tmp_path, kind, table, variable_value_labels=labels)
    fields = {"sex": "category", "postcode": "code", "nhs": "code"}
    rows, notes = read(path, fields)
    assert rows.select("id", *fields).rows() == [
        ("1", "Male", "4000", "007"),
        ("2", "Female", "2000", "A12"),
        ("3", "3", "4000", "A12"),
    ]
    assert notes == ["Value labels are read in place of codes: sex, nhs."]
    assert read(path, fields, recode={"sex": {1: "M", "female": "F", 3: None}})[0]["sex"].to_list() == ["M", "F", None]


def test_user_missing_values_are_missing(tmp_path):
    table = pl.DataFrame({"id": [1.0, 2.0], "sex": [1.0, 9.0], "surname": ["Li", "XXX"]})
    spss = write(
        tmp_path,
        "sav",
        table,
        missing_ranges={"sex": [{"lo": 8, "hi": 9}], "surname": ["XXX"]},
        variable_value_labels={"sex": {9: "Refused"}},
    )
    fields = {"sex": "category", "surname": "name"}
    assert read(spss, fields)[0].select(*fields).rows() == [("1", "Li"), (None, None)]
    tagged = table.with_columns(sex=pl.Series([1.0, "a"], dtype=pl.Object))
    labels = {"sex": {1: "Male", "a": "Refused"}}
    stata = write(tmp_path, "dta", tagged, missing_user_values={"sex": ["a"]}, variable_value_labels=labels)
    assert read(stata, fields)[0]["sex"].to_list() == ["Male", None]


@pytest.mark.parametrize("kind", ["xpt", "sav", "dta"])
def test_long_ids_keep_their_digits(tmp_path, kind):
    table = pl.DataFrame({"id": [1234567890123456.0, 1e16], "surname": "Li"})
    rows, (caution,) = read(write(tmp_path, kind, table), {"surname": "name"})
    assert rows["id"].to_list() == ["1234567890123456", "10000000000000000"]
    assert caution.code == "rounded-ids"


@pytest.mark.parametrize("kind", [*WRITERS, "sas7bdat"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, kind):
    content = write(tmp_path, kind).read_bytes()
    for length in (40, len(content) // 2 + 1, len(content) - 90):
        assert "cut short" in refusal(save(tmp_path, content[:length]), {"surname": "name"})


def test_text_in_another_encoding_is_named_as_the_cause(tmp_path):
    content = write(tmp_path, "xpt").read_bytes().replace("Strauß".encode(), "Strauß ".encode("cp1252"))
    assert "--encoding" in refusal(save(tmp_path, content), {"surname": "name"})
    assert read(save(tmp_path, content), {"surname": "name"}, encoding="windows-1252")[0]["surname"][0] == "Strauß"


def test_without_the_extra_the_message_names_it(tmp_path, monkeypatch):
    path = write(tmp_path, "sav")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"is an SPSS file.*\[stats]"):
        read(path, {"surname": "name"})
