"""A file in a format that is not read is refused by that format's name, by every reader."""

import bz2
import gzip
import io
import json
import lzma
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import polars as pl
import pytest

import data_owner
from data_owner.reading import load_clks, load_schema
from data_owner.reading.other_files import load_lines
from protocol.errors import InputError
from tests.data_owner.encoding.test_files import EXTERNAL
from tests.data_owner.reading.tables import HEADER, PEOPLE, as_csv, as_xlsx, as_zip, encode, save

TABLE = [HEADER, *PEOPLE]
CLEAN = as_csv(TABLE).encode()
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in PEOPLE]
FRAME = pl.DataFrame(OBJECTS)


def as_tar():
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("people.csv"))
    return content.getvalue()


def as_sqlite():
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table people (id)")
        return database.serialize()


def written(write):
    write(content := io.BytesIO())
    return content.getvalue()


def padded(rows, width=14):
    return ["".join(cell.ljust(width) for cell in row) for row in rows]


FORMATS = [
    ("a zip archive", as_zip({"people.csv": CLEAN})),
    ("a zip archive", as_zip({"people.xlsx": as_xlsx(People=TABLE)})),
    ("a zip archive", written(lambda file: zipfile.ZipFile(file, "w").close())),
    ("a Word document", as_zip({"word/document.xml": "<document/>"})),
    ("a tar archive", as_tar()),
    ("a tar archive", gzip.compress(as_tar())),
    ("compressed with bzip2", bz2.compress(CLEAN)),
    ("compressed with xz", lzma.compress(CLEAN)),
    ("an SQLite database", as_sqlite()),
    ("an Arrow or Feather file", written(FRAME.write_ipc)),
    ("an Avro file", written(FRAME.write_avro)),
    ("NDJSON", FRAME.write_ndjson()),
    ("NDJSON", gzip.compress(FRAME.write_ndjson().encode("utf-16"))),
    ("NDJSON", (json.dumps(dict.fromkeys(HEADER, "")) + "\r\n") * 3000),
    ("JSON", json.dumps(OBJECTS)),
    ("JSON", json.dumps(OBJECTS * 10_000)),
    ("JSON", json.dumps(OBJECTS, indent=2)),
    ("JSON", json.dumps({"people": OBJECTS}, indent=2)),
    ("XML", '<?xml version="1.0"?>\n<people>\n<person id="1"/>\n</people>'),
    ("HTML", "<table>\n<tr><td>id</td><td>surname</td></tr>\n</table>"),
    ("a file of HL7 messages", "MSH|^~\\&|PAS\rPID|1||007||King^Ada\r"),
    ("a fixed-width file", "\n".join(padded(TABLE)) + "\n"),
    ("a fixed-width file", "\n".join(map(str.rstrip, padded(TABLE)))),
    ("a fixed-width file", "".join(f"{n:06}ADA   KING  19500324F\n" for n in range(9))),
]


@pytest.mark.parametrize(("name", "content"), FORMATS, ids=[name for name, _ in FORMATS])
def test_the_refusal_names_the_format(tmp_path, name, content):
    with pytest.raises(InputError, match=f"people is {name}"):
        encode(tmp_path, content)
    with pytest.raises(InputError, match=f"people is {name}"):
        data_owner.draft_schema(tmp_path / "people")


def test_a_table_whose_cells_are_padded_is_not_taken_for_fixed_width(tmp_path):
    with pytest.raises(InputError, match="is a header"):
        encode(tmp_path, [[cell.ljust(14) for cell in row] for row in PEOPLE])


@pytest.mark.parametrize("load", [load_schema, load_lines, lambda path: load_clks(path, EXTERNAL)])
@pytest.mark.parametrize(
    ("name", "content"),
    [("a workbook", as_xlsx(People=TABLE)), ("a Parquet file", written(FRAME.write_parquet)), FORMATS[0]],
    ids=["xlsx", "parquet", "zip"],
)
def test_what_has_to_be_text_names_the_format_whatever_the_file_is_called(tmp_path, load, name, content):
    with pytest.raises(InputError, match=f"is {name}"):
        load(save(tmp_path, content, "file.txt"))


def test_a_list_of_ids_may_be_text_under_a_workbooks_name(tmp_path):
    assert load_lines(save(tmp_path, "7\r\n007", "ids.xls")) == ["7", "007"]
