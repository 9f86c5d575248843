"""Text files: their encodings, and quotation marks that enclose nothing."""

import csv

import polars as pl
import pytest

from data_owner.reading import open_table, read_options, text
from protocol.errors import InputError
from tests.data_owner.reading.tables import as_csv, save

HEADER = ["id", "name", "street", "postcode"]


def table_of(folder, content, **reading):
    return open_table(save(folder, content), read_options(**reading), HEADER)


def cells(folder, content, **reading):
    table = table_of(folder, content, **reading)
    positions = range(len(table.headers))
    return [list(row) for row in pl.concat(table.read(positions)).select(map(str, positions)).rows()]


def people(count=8, **changes):
    """A change such as `street_3` is to that column of the row with that ID."""
    rows = [[str(n), "Ann", f"{n} High Street", "4165"] for n in range(count)]
    for place, value in changes.items():
        column, _, row = place.partition("_")
        rows[int(row)][HEADER.index(column)] = value
    return rows


def unquoted(rows, separator="|", header=HEADER):
    return "".join(separator.join(row) + "\n" for row in [header, *rows])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", ["Ann", "Zoë", "O’Brien", "Þórð Ægisdóttir", "Mül\u00adler"])
@pytest.mark.parametrize("rows", [1, 6000])
def test_an_encoding_is_found_however_few_and_late_the_accents(tmp_path, encoding, name, rows):
    written = people(rows, **{f"name_{rows - 1}": name})
    assert cells(tmp_path, unquoted(written).encode(encoding)) == written


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["Иванова", "محمد", "李芳", "Łukasz", "𠮷田"])
def test_utf_16_needs_no_bom_in_any_script(tmp_path, encoding, name):
    written = people(name_2=name, name_5=name)
    assert cells(tmp_path, unquoted(written).encode(encoding)) == written


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_character_may_lie_across_the_end_of_the_sample(tmp_path, monkeypatch, encoding):
    written = people(name_4="𠮷田", name_6="Zoë")
    for size in range(40, 200, 2):
        monkeypatch.setattr(text, "_SAMPLE_BYTES", size)
        assert cells(tmp_path, unquoted(written).encode(encoding)) == written


@pytest.mark.parametrize(("name", "encoding"), [("Иванова", "cp1251"), ("Παπαδάκη", "cp1253"), ("אברהם", "cp1255")])
def test_another_script_is_not_taken_for_windows_1252(tmp_path, name, encoding):
    written = people(name_3=name)
    with pytest.raises(InputError) as refusal:
        cells(tmp_path, unquoted(written).encode(encoding))
    assert refusal.value.code == "undecodable"
    assert cells(tmp_path, unquoted(written).encode(encoding), encoding=encoding) == written


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("name", ["Ann", "Zoë"])
def test_wide_characters_that_are_not_recognised_stop_the_run(tmp_path, encoding, name):
    content = unquoted([[row[0], name + "\0" * 40, *row[2:]] for row in people()]).encode(encoding)
    with pytest.raises(InputError) as refusal:
        cells(tmp_path, content)
    assert refusal.value.code == "undecodable"
    assert cells(tmp_path, content, encoding=encoding)[0] == ["0", name, "0 High Street", "4165"]


ONLY_AS_TEXT = {
    "one mark": people(street_3='"3 High Street'),
    "two that open": people(street_1='"1 High Street', street_5='"5 High Street'),
    "two that pair up across columns": people(name_1='"Ann', street_5='5 High Street"'),
    "in the last column": people(postcode_7='"4165'),
    "alone in its cell": people(street_3='"'),
    "beside a nickname": people(street_3='"3 High Street', name_1='"Bob"'),
    "two that pair up far apart": people(9000, street_1='"1 High Street', street_8998='8998 High Street"'),
}


@pytest.mark.parametrize("separator", ["|", ",", "\t"])
@pytest.mark.parametrize("case", ONLY_AS_TEXT)
def test_stray_quotes_are_text_where_no_other_reading_is_sound(tmp_path, case, separator):
    content = unquoted(ONLY_AS_TEXT[case], separator)
    assert cells(tmp_path, content) == ONLY_AS_TEXT[case]
    assert [note.code for note in table_of(tmp_path, content).notes] == ["quotes-as-text"]


@pytest.mark.parametrize("top", ['"Registry export\nid|name|street|postcode', 'id|"name|street|postcode'])
def test_a_stray_quote_does_not_swallow_the_header(tmp_path, top):
    assert cells(tmp_path, unquoted(people(), header=[top])) == people()


PAIR = {"street_1": '"1 High Street', "street_4": '4 High Street"'}
AMBIGUOUS = {
    "a pair in one column": people(**PAIR),
    "a pair in neighbouring rows": people(street_1='"1 High Street', street_2='2 High Street"'),
    "a pair in the last column": people(postcode_1='"4165', postcode_2='4165"'),
    "a pair in the first column": people(id_1='"1', id_2='2"'),
    "a pair in one row": people(name_1='"Ann', street_1='1 High Street"'),
    "a pair in one row above a footer": [*people(name_1='"Ann', street_1='1 High"'), ["8 rows", None, None, None]],
    "a pair above a footer": [*people(**PAIR), ["8 rows", None, None, None]],
    "a pair around a short row": [[*row[:3], None] if row[0] == "2" else row for row in people(**PAIR)],
    "one mark above a footer": [*people(street_1='"1 High Street'), ["8 rows", None, None, None]],
}


@pytest.mark.parametrize("case", AMBIGUOUS)
def test_ambiguous_quotes_stop_the_run_until_the_owner_says(tmp_path, case):
    content = unquoted([list(filter(None, row)) for row in AMBIGUOUS[case]])
    with pytest.raises(InputError) as refusal:
        cells(tmp_path, content)
    assert (refusal.value.code, refusal.value.facts["row"]) == ("stray-quote", 3)
    assert "High" not in str(refusal.value)
    assert cells(tmp_path, content, quotes="text") == AMBIGUOUS[case]


def test_the_owner_can_say_that_a_pair_encloses_one_cell(tmp_path):
    content = unquoted(people(3, street_1='"1 High Street', street_2='2 High Street"'))
    assert cells(tmp_path, content, quotes="csv") == people(2, street_1="1 High Street|4165\n2|Ann|2 High Street")


QUOTED = as_csv([HEADER, *people()], quoting=csv.QUOTE_ALL)
NOTES = {f"street_{n}": '"Flat 1\nHigh Street"' for n in range(10, 14)}


@pytest.mark.parametrize(
    "content",
    [
        QUOTED.replace('"1 High Street"', '"1 High Street'),
        QUOTED[:-2],
        unquoted(people(postcode_7='"41'))[:-1],
        unquoted(people(name_6='"Ann, Jr"', **PAIR), ","),
        unquoted(people(20, street_1='"1 High Street', street_7='7 High Street"', **NOTES), ","),
    ],
    ids=["a lost mark", "cut short", "cut short in its only quotation", "a pair", "a pair among line breaks"],
)
def test_a_file_that_quotes_its_cells_is_not_read_past_a_stray_mark(tmp_path, content):
    with pytest.raises(InputError) as refusal:
        cells(tmp_path, content)
    assert refusal.value.code == "stray-quote"


def test_cells_with_line_breaks_are_read_though_one_looks_like_rows_by_chance(tmp_path):
    written = people(postcode_1="Seen\ntoday", postcode_2="Well,\n\nthin", postcode_3="Has\ncough, fever, rash, pain")
    assert cells(tmp_path, as_csv([HEADER, *written])) == written
