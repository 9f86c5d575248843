"""A small table of invented people, and ways to save and encode it."""

import csv
import io
import re
import subprocess
import sys
import zipfile

import openpyxl

from data_owner.encoding.files import encode_file
from data_owner.reading import ReadOptions
from protocol.schema import Schema

MASTER = bytes(range(32))
SCHEMA = Schema(
    encoding={"profile": "filters"},
    fields={"given_name": "name", "surname": "name", "birth_date": "date", "postcode": "code"},
)
HEADER = ["id", "given_name", "surname", "birth_date", "postcode"]
PEOPLE = [
    ["007", "Anne-Marie", "Strauß", "1950-03-24", "4165"],
    ["7", "Zoë", "O'Brien", "1988-11-02", "2072"],
    ["a b", "Na", "Null", "2001-01-13", ""],
    ["=1+1", "José", "Núñez, Jr", "1962-07-04", "3127"],
]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def as_xlsx(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in sheet.iter_rows():
            for cell in cells:
                if cell.data_type == "f":
                    cell.data_type = "s"
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()


def save(folder, content, name="people"):
    """`content` is rows, text or bytes. The name has no extension, since only the content may decide the format."""
    content = as_csv(content) if isinstance(content, list) else content
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def encode(folder, content, schema=SCHEMA, **options):
    return encode_file(save(folder, content), schema, MASTER, ReadOptions(**options))


def records(encoded):
    """Each ID's variants, joined."""
    rows = zip(encoded.ids, encoded.row_people, strict=True)
    return {row_id: encoded.filters[encoded.people == person].tobytes() for row_id, person in rows}


def as_zip(parts):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return content.getvalue()


def rewritten(workbook, change):
    """The workbook with `change` applied to the text of each of its parts."""
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        return as_zip({name: change(archive.read(name).decode()) for name in archive.namelist()})


def as_excel_saves(workbook):
    """openpyxl writes a text in its cell. Excel lists each text once, and its cells refer to the list."""
    texts = {}

    def refer(cell):
        return f't="s"><v>{texts.setdefault(cell[1], len(texts))}</v>'

    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    parts = {name: re.sub('(?s)t="inlineStr"><is>(.*?)</is>', refer, xml) for name, xml in parts.items()}
    items = "".join(f"<si>{text}</si>" for text in texts)
    namespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    return as_zip({**parts, "xl/sharedStrings.xml": f'<sst xmlns="{namespace}">{items}</sst>'})


def peak_megabytes(script, *arguments):
    """The most memory that a process of its own holds while it runs this."""
    report = "\nimport re; print(re.search(r'VmHWM:\\s+(\\d+)', open('/proc/self/status').read())[1])"
    done = subprocess.run([sys.executable, "-c", script + report, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return int(done.stdout.split()[-1]) // 1000
