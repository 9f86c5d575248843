"""A file as it is really saved gives the clean file's filters, or a message that names the cause."""

import csv
import gzip
import io
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_owner.columns.mapping import MappedTable
from data_owner.messages.catalogue import COMMAND_LINE
from data_owner.reading import ReadOptions, load_schema, open_table
from data_owner.reading.splitting import split_rows
from data_owner.reading.table import JOINER, PADDING, Block, Header, pick_columns, tidy
from protocol.errors import InputError
from tests.data_owner.reading.tables import HEADER, PEOPLE, SCHEMA, as_csv, as_xlsx, encode, records, save

TABLE = [HEADER, *PEOPLE]
CLEAN = as_csv(TABLE)


def as_parquet(**typed):
    content = io.BytesIO()
    pl.DataFrame(PEOPLE, HEADER, orient="row").with_columns(**typed).write_parquet(content)
    return content.getvalue()


def typed_rows():
    return [HEADER, *([*row[:3], date.fromisoformat(row[3]), float(row[4]) if row[4] else None] for row in PEOPLE)]


BIRTHS = pl.col("birth_date").str.to_datetime()
SPELLINGS = {
    "semicolons": as_csv(TABLE, delimiter=";"),
    "tabs": as_csv(TABLE, delimiter="\t"),
    "bars": as_csv(TABLE, delimiter="|"),
    "separator line": "\ufeffsep=~\r\n" + as_csv(TABLE, delimiter="~"),
    "crlf": as_csv(TABLE, lineterminator="\r\n"),
    "cr": as_csv(TABLE, lineterminator="\r"),
    "no final line end": CLEAN.rstrip(),
    "end-of-file mark": CLEAN + "\x1a",
    "quoted after a bom": as_csv(TABLE, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "spaces around quotes": as_csv(TABLE, quoting=csv.QUOTE_ALL).replace('","', '" , "'),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a bom": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "windows-1252 that shows late": as_csv([[*HEADER, "notes"], [""] * 5 + [" " * 100_000], *PEOPLE]).encode("cp1252"),
    "a long header": as_csv([[*(f"x{n:019}" for n in range(8000)), *HEADER], *([""] * 8000 + r for r in PEOPLE)]),
    "a long name of a column": as_csv([["x, " * 50_000, *HEADER], *(["", *row] for row in PEOPLE)]),
    "long titles": ("# " + "x" * 70_000 + "\n") * 3 + CLEAN,
    "a long note": as_csv([[*HEADER, "note"], *([*row, "x, " * 50_000] for row in PEOPLE)]),
    "a line of JSON above": '{"source": "registry"}\n' + CLEAN,
    "a cell that names a charset": as_csv([[*HEADER, "note"], *([*row, "charset=windows-1252"] for row in PEOPLE)]),
    "titles": "Registry export, March; all ids\n\n# Source: surname index\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": as_csv([HEADER, *([*row, "", ""] for row in PEOPLE)]),
    "trailing cells left off": CLEAN.replace(",\n", "\n"),
    "other headers": as_csv([[" ID", "Given Name", "SURNAME\u00a0", "BirthDate", "post-code"], *PEOPLE]),
    "other order": as_csv([row[::-1] for row in TABLE]),
    "unused columns alike": as_csv([[*HEADER, "x", "x"], *([*row, "1\n2", '"'] for row in PEOPLE)]),
    "unseen padding": as_csv([[f"\u200b{cell}\u00a0" for cell in row] for row in TABLE]),
    "text formulas": CLEAN.replace("007", '="007"').replace("4165", '"=""4165"""'),
    "line break in a cell": CLEAN.replace("Anne-Marie", '"Anne\r\nMarie"'),
    "text after a quotation": CLEAN.replace("Anne-Marie", '"Anne" Marie'),
    "database nulls": CLEAN.replace(",\n", ",\\N\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzipped utf-16": gzip.compress(CLEAN.encode("utf-16")),
    "gzipped windows-1252 in two members": b"".join(gzip.compress(p.encode("cp1252")) for p in CLEAN.partition("Zo")),
    "xlsx": as_xlsx(People=TABLE),
    "typed xlsx": as_xlsx(People=typed_rows()),
    "later sheet": as_xlsx(Empty=[], Notes=[["id", "meaning"]], People=[["Title"], [], *([None, *r] for r in TABLE)]),
    "parquet": as_parquet(),
    "typed parquet": as_parquet(
        birth_date=BIRTHS.dt.date(),
        postcode=pl.Series([4165.0, 2072.0, float("nan"), 3127.0]),
        surname=pl.col("surname").cast(pl.Categorical),
        given_name=pl.col("given_name").str.split("-"),
        unused=pl.struct("id"),
    ),
    "zoned parquet": as_parquet(
        birth_date=BIRTHS.dt.replace_time_zone("Australia/Sydney"),
        postcode=pl.Series([Decimal("4165.00"), Decimal("2072.00"), None, Decimal("3127.00")]),
        surname=pl.col("surname").cast(pl.Binary),
    ),
}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return records(encode(tmp_path_factory.mktemp("clean"), CLEAN))


def test_ids_come_back_as_given(expected):
    assert list(expected) == ["007", "7", "a b", "=1+1"]
    assert len(set(expected.values())) == 4


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_filters(tmp_path, expected, spelling):
    encoded = encode(tmp_path, SPELLINGS[spelling])
    assert records(encoded) == expected
    assert encoded.set_aside.is_empty()


@pytest.mark.parametrize("columns", [["First", "Second"], ["first+second"]])
def test_columns_are_mapped_and_joined(tmp_path, expected, columns):
    rows = [["Key", "First", "Second", "Family + Name", "Y", "M", "D", "postcode"]]
    for key, given_name, surname, born, postcode in PEOPLE:
        first, _, second = given_name.partition("-")
        rows.append([key, first, second or "N/A", surname, *born.split("-"), postcode])
    mapping = {"Given Name": columns, "surname": ["Family + Name"], "birth_date": ["Y+M+D"]}
    assert records(encode(tmp_path, rows, id_column="key", columns=mapping)) == expected


def test_options_override(tmp_path, expected):
    assert records(encode(tmp_path, CLEAN.encode("cp850"), encoding="cp850")) == expected
    assert records(encode(tmp_path, as_xlsx(Old=TABLE[:2], New=TABLE), sheet="new")) == expected


def test_a_guessed_legacy_encoding_is_mentioned(tmp_path):
    assert "--encoding" in COMMAND_LINE.note(encode(tmp_path, CLEAN.encode("cp1252")).notes[0])


@pytest.mark.parametrize("name", ["Mül\u00adler", "Ab\u00adel", "A\u200bb\u200be\u200bl", "李\u00ad", "É\u00ad" * 9])
def test_valid_utf_8_is_read_as_that_however_short_and_odd(tmp_path, name):
    table = open_table(save(tmp_path, f"id,name\n1,{name}x\n"), ReadOptions(), ["id"])
    assert (next(table.read([1]))["1"].to_list(), table.notes) == ([f"{name}x"], ())


def test_whole_numbers_in_typed_cells_are_ids_without_a_fraction(tmp_path):
    workbook = as_xlsx(People=[HEADER, [123456789012345, "Ada", "King", datetime(1950, 3, 24, 9), 1]])
    assert encode(tmp_path, workbook).ids.to_list() == ["123456789012345"]
    parquet = as_parquet(id=pl.Series([1.0, 2.0, 30.0, 4.5]), birth_date=datetime(1950, 3, 24, tzinfo=UTC))
    assert encode(tmp_path, parquet).ids.to_list() == ["1", "2", "30", "4.5"]


LAID_OUT = [[], [], ["", "Title"], ["", *HEADER], ["", "1", "Two\nlines"], [], ["", "2", "Ada"]]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (as_csv(LAID_OUT), [5, 7]),
        ("sep=,\n" + as_csv(LAID_OUT), [5, 7]),
        (as_xlsx(People=[[cell or None for cell in row] for row in LAID_OUT]), [5, 7]),
        (as_parquet(), [2, 3, 4, 5]),
    ],
    ids=["csv", "separator line", "xlsx", "parquet"],
)
def test_rows_are_numbered_as_a_spreadsheet_shows_them(tmp_path, content, rows):
    batches = MappedTable(save(tmp_path, content), SCHEMA, ReadOptions())
    assert [row for batch in batches for row in batch.rows["row"]] == rows


REFUSALS = {
    "empty": ("", {}, "is empty"),
    "blank": ("\ufeff\r\n,,\n", {}, "is empty"),
    "empty workbook": (as_xlsx(People=[]), {}, "is empty"),
    "header alone": ([HEADER], {}, "no records"),
    "no header": (PEOPLE, {}, "Add a header row"),
    "no id": ([row[1:] for row in TABLE], {}, "--id-column"),
    "near header": (CLEAN.replace("surname", "surnames"), {}, '--column "surname=surnames"'),
    "header twice": ([[*row, row[2]] for row in TABLE], {}, "Columns 3 and 6 are both headed 'surname'"),
    "unknown field": (CLEAN, {"columns": {"town": ["x"]}}, "schema does not have"),
    "open quote": (CLEAN.replace("Zoë", '"Zoë'), {}, "Row 3 opens a quotation mark"),
    "cut short": (CLEAN[:-20], {}, "Row 5 opens a quotation mark"),
    "wrong encoding": (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "--encoding"),
    "mixed encodings": (CLEAN.encode() + b"\n" * 200_000 + b"9,Zo\xeb,,,\n", {}, "not UTF-8 text throughout"),
    "cyrillic code page": ("id,surname\n1,Иванова Екатерина Сергеевна\n".encode("cp1251"), {}, "--encoding"),
    "unknown encoding": (CLEAN, {"encoding": "klingon"}, "no text encoding called klingon"),
    "gzipped workbook": (gzip.compress(as_xlsx(People=TABLE)), {}, "Unpack"),
    "gzip cut short": (gzip.compress(CLEAN.encode())[:-30], {}, "cut short"),
    "gzip cut short far down": (gzip.compress((CLEAN + "\n" * 300_000).encode())[:-8], {}, "cut short"),
    "gzip with a wrong checksum": (gzip.compress(CLEAN.encode())[:-8] + bytes(8), {}, "damaged"),
    "two sheets": (as_xlsx(Old=TABLE, New=TABLE), {}, "'Old', 'New'. Choose one with --sheet"),
    "unknown sheet": (as_xlsx(People=TABLE), {"sheet": "Folk"}, "one of: 'People'"),
    "damaged workbook": (as_xlsx(People=TABLE)[:900], {}, "damaged"),
    "damaged parquet": (as_parquet()[:300], {}, "damaged"),
}


@pytest.mark.parametrize("fault", REFUSALS)
def test_a_refusal_names_the_cause_and_no_cell(tmp_path, fault):
    content, options, cause = REFUSALS[fault]
    with pytest.raises(InputError) as refusal, COMMAND_LINE.advising():
        encode(tmp_path, content, **options)
    assert cause in str(refusal.value)
    assert not any(cell in str(refusal.value) for row in PEOPLE for cell in row[1:4] if len(cell) > 2)


@pytest.mark.parametrize(("name", "cause"), [("absent.csv", "No such file"), (".", "is a folder")])
def test_what_is_no_file_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        MappedTable(tmp_path / name, SCHEMA, ReadOptions())


@settings(max_examples=60)
@given(st.lists(st.lists(st.text('ab,"\né', max_size=3), min_size=2, max_size=3), max_size=8), st.integers(1, 30))
def test_blocks_of_any_size_give_back_the_rows_that_were_written(rows, size):
    blocks = split_rows(io.StringIO(as_csv(rows)), ",", size)
    assert [line.split(separator) for lines, separator in blocks for line in lines] == rows


def by_the_csv_module(text, separator):
    """The rows, or the number of the first that leaves a quotation open."""
    lines, rows = io.StringIO(text).readlines(), []
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while (start := reader.line_num) < len(lines):
        try:
            rows.append(next(reader) or [""])
        except csv.Error:
            if reader.line_num > start + 1 or lines[start].count('"') % 2:
                return len(rows) + 1
            rows += csv.reader([lines[start]], delimiter=separator, skipinitialspace=True)
    return [[cell.strip(" \n") for cell in row] for row in rows]


@pytest.mark.parametrize("separator", [",", "|", "\t", "^"])
def test_any_quoting_is_read_as_by_the_csv_module(separator):
    draw = random.Random(1)
    pieces = ["a", "é", " ", '"', '"b"', '"b"', '""', f'"{separator}"', '"\n"', *[separator, "\n"] * 3]
    for _ in range(150):
        text = "".join(draw.choices(pieces, k=draw.randrange(25)))
        try:
            blocks = list(split_rows(io.StringIO(text), separator, draw.choice([3, 10, 100])))
            found = [[cell.strip(" \n") for cell in line.split(by)] for lines, by in blocks for line in lines]
        except InputError as error:
            found = error.facts["row"]
        assert found == by_the_csv_module(text, separator)


@pytest.mark.parametrize("separator", [",", "|", "\t", JOINER])
def test_a_few_untidy_cells_among_many_are_all_found(separator):
    draw = random.Random(2)
    odd = ["", '="7"', ' ="7"', *(form.format(pad) for pad in PADDING for form in ("{}", "{}a", "a{}", "a{}b"))]
    rows = [draw.choices(["a"] * 10 * len(odd) + odd, k=3) for _ in range(2000)]
    rows = [row for row in rows if separator not in "".join(row) and "a" in "".join(row)]
    block = Block(pl.Series(["header", *map(separator.join, rows)]), separator)
    (batch,) = pick_columns(iter([block]), Header(0, 3, 0, list("xyz")), range(3))
    assert [batch[str(at)].to_list() for at in range(3)] == [
        tidy(pl.Series(cells)).to_list() for cells in zip(*rows, strict=True)
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_schema_opens_however_it_was_saved(tmp_path, encoding):
    text = 'missing = ["non déclaré"]\r\n[fields]\r\nsurname\u00a0= "name"\r\n'
    schema = load_schema(save(tmp_path, text.encode(encoding)))
    assert (schema.missing, list(schema.fields)) == (("non déclaré",), ["surname"])
