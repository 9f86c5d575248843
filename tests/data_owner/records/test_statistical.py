"""The files of SAS, SPSS and Stata give what the same table gives as CSV."""

import gzip
import sys
from datetime import date
from functools import partial
from pathlib import Path

import polars as pl
import pyreadstat
import pytest

from data_owner.records.reading import DayNumbers, statistical
from protocol.errors import InputError
from tests.data_owner.records.tables import HEADER, PEOPLE, encode, records, save
from tests.data_owner.records.test_mapping import read, refusal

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
