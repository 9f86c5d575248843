"""Workbooks: their cells, the rows that they hide, and the limits that are checked before they are loaded."""

import gzip
import io
import re
import struct
import sys
import zipfile
from pathlib import Path

import openpyxl
import polars as pl
import pytest

import data_owner
from data_owner.project.source import Source
from data_owner.reading import ReadOptions, open_table, read_options, workbook_loading, workbook_parts
from protocol.errors import InputError
from tests.data_owner.reading.tables import (
    HEADER,
    PEOPLE,
    as_excel_saves,
    as_xlsx,
    as_zip,
    encode,
    records,
    rewritten,
    save,
)

TABLE = [HEADER, *PEOPLE]
# The ways in which programs other than Excel write the same XML.
WRITERS = {
    "as Excel does": lambda xml: xml,
    "prefixes": lambda xml: re.sub(r"<(/?)(?=\w+[ />])", r"<\1x:", xml).replace(' xmlns="', ' xmlns:x="'),
    "no places": lambda xml: re.sub(r' r="\w+"', "", xml),
    "indented": lambda xml: re.sub("(<(?:row|c|v|si|t)[ >])", r"\n  \1", xml),
    "single quotes": lambda xml: xml.replace('"', "'"),
    "places last": lambda xml: re.sub(r'( r="\w+")([^>]*?)(/?>)', r"\2\1\3", xml),
    "words for truth": lambda xml: xml.replace('hidden="1"', 'hidden="true"'),
}


def changed(change, **sheets):
    """The workbook after `change` has been applied to its last sheet."""
    workbook = openpyxl.load_workbook(io.BytesIO(as_xlsx(**sheets or {"People": TABLE})))
    change(workbook.worksheets[-1])
    workbook.save(content := io.BytesIO())
    return as_excel_saves(content.getvalue())


def refusal(folder, content, **reading):
    with pytest.raises(InputError) as caught:
        open_table(save(folder, content), read_options(**reading), HEADER)
    return caught.value


@pytest.mark.parametrize("writer", WRITERS)
def test_cells_are_read_alike_however_the_xml_is_written(tmp_path, writer):
    def date_in_japanese(sheet):
        sheet["B2"].number_format = "mm-dd-yy"

    content = changed(date_in_japanese, People=[HEADER, ["1", 18346, "aBREAKb", False, True]])
    for old, new in ('numFmtId="14"', 'numFmtId="31"'), ("BREAK", "_x000D__x4E2D_"), ('"b"><v>0', '"b"><v>false'):
        content = rewritten(content, lambda xml, old=old, new=new: xml.replace(old, new))
    (batch,) = open_table(save(tmp_path, rewritten(content, WRITERS[writer])), ReadOptions(), HEADER).read(range(1, 5))
    assert batch.select("1", "2", "3", "4").row(0) == ("1950-03-24", "a\r中b", "false", "true")


def hiding(*rows):
    def hide(sheet):
        for row in rows:
            sheet.row_dimensions[row].hidden = True

    return hide


def as_ods(rows, last="", hidden=()):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    body = "".join(
        f"""<table:table-row{' table:visibility="filter"' * (number in hidden)}>{"".join(map(cell, row))}"""
        "</table:table-row>"
        for number, row in enumerate(rows, 1)
    )
    notes = f'<table:table-row table:visibility="collapse" table:number-rows-repeated="2">{cell("x")}</table:table-row>'
    tables = {"Notes": notes, "People": body + last.format(cell=cell("x"))}
    content = "".join(f'<table:table table:name="{name}">{xml}</table:table>' for name, xml in tables.items())
    return as_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f"<office:document-content>{content}</office:document-content>",
        }
    )


def as_xlsb(rows, hidden):
    """The fewest records of [MS-XLSB] that make a workbook."""

    def record(kind, data=b""):
        return bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) + bytes([len(data)]) + data

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    sheet = record(129) + record(148, struct.pack("<4I", 0, len(rows) - 1, 0, 4)) + record(145)
    for at, row in enumerate(rows):
        sheet += record(0, struct.pack("<IIHHBI", at, 0, 300, 0x1000 * (at + 1 in hidden), 0, 0))
        sheet += b"".join(record(6, struct.pack("<II", column, 0) + text(cell)) for column, cell in enumerate(row))
    listed = record(156, struct.pack("<II", 0, 1) + text("rId1") + text("People"))
    schemas = "http://schemas.openxmlformats.org"
    link = (
        f'<Relationships xmlns="{schemas}/package/2006/relationships"><Relationship Id="rId1" '
        f'Type="{schemas}/officeDocument/2006/relationships/{{}}" Target="{{}}"/></Relationships>'
    )
    return as_zip(
        {
            "_rels/.rels": link.format("officeDocument", "xl/workbook.bin"),
            "xl/workbook.bin": record(131) + record(143) + listed + record(144) + record(157, bytes(26)) + record(132),
            "xl/_rels/workbook.bin.rels": link.format("worksheet", "worksheets/sheet1.bin"),
            "xl/worksheets/sheet1.bin": sheet + record(146) + record(130),
        }
    )


def with_main_part(workbook, name):
    with zipfile.ZipFile(io.BytesIO(rewritten(workbook, lambda xml: xml.replace("workbook.xml", name)))) as archive:
        return as_zip({part.replace("workbook.xml", name): archive.read(part) for part in archive.namelist()})


HIDING_XLSX = changed(hiding(3, 5, 9), Notes=[["x"]], People=TABLE)
HIDING = {
    **{f"xlsx, {name}": rewritten(HIDING_XLSX, writer) for name, writer in WRITERS.items()},
    "xlsx, no height": rewritten(HIDING_XLSX, lambda xml: xml.replace('hidden="1"', 'ht="0" customHeight="1"')),
    "xlsx, parts named otherwise": with_main_part(HIDING_XLSX, "workbook2.xml"),
    "ods": as_ods(TABLE, hidden=(3, 5)),
    "xlsb": as_xlsb(TABLE, hidden=(3, 5)),
    # LibreOffice saved the same two sheets in this format.
    "xls": gzip.decompress((Path(__file__).parent / "hidden.xls.gz").read_bytes()),
}


@pytest.mark.parametrize("kind", HIDING)
def test_hidden_rows_stop_the_run_until_the_owner_says(tmp_path, kind):
    error = refusal(tmp_path, HIDING[kind])
    assert (error.code, error.facts["count"], error.facts["rows"]) == ("hidden-rows", 2, [3, 5])
    assert "hidden 2 rows: 3, 5." in str(error)
    for choice, rows, notes in ("skip", [2, 4], ["hidden-rows-skipped"]), ("read", [2, 3, 4, 5], []):
        table = open_table(save(tmp_path, HIDING[kind]), read_options(hidden_rows=choice), HEADER)
        assert pl.concat(table.read([0])).select("row", "0").rows() == [(row, TABLE[row - 1][0]) for row in rows]
        assert [note.code for note in table.notes] == notes


def test_hidden_titles_empty_rows_and_other_sheets_do_not_matter(tmp_path):
    laid_out = [["Title"], HEADER, *PEOPLE[:2], [" "], *PEOPLE[2:]]
    for content in (changed(hiding(1, 5, 30), People=laid_out), changed(hiding(2), People=TABLE, Notes=[["a"], ["b"]])):
        assert records(encode(tmp_path, content)) == records(encode(tmp_path, TABLE))
    assert records(encode(tmp_path, as_ods(TABLE))) == records(encode(tmp_path, TABLE))


def test_a_draft_passes_the_choice_on(tmp_path):
    assert "--hidden-rows skip" in data_owner.draft_schema(save(tmp_path, HIDING_XLSX), hidden_rows="skip")


def test_a_choice_counts_in_the_digest_only_if_it_is_made(tmp_path):
    def digest(**reading):
        return Source(save(tmp_path, TABLE), read_options(**reading)).digests()[1]

    assert digest() == "f662c7aa4d347ce5d28afd2328a7b991469fbcc940ca05c5cb4679d8359d9d4f"  # as homes have stored it
    assert len({digest(), digest(hidden_rows="skip"), digest(hidden_rows="read"), digest(quotes="text")}) == 4


def with_stray_cell(place):
    content = changed(lambda sheet: sheet.__setitem__(place, "x"))
    return rewritten(content, lambda xml: re.sub("<dimension [^>]*>", '<dimension ref="A1:E5"/>', xml))


def test_a_stray_cell_within_the_limit_is_only_a_row_without_an_id(tmp_path):
    encoded = encode(tmp_path, with_stray_cell("Z20000"))
    assert encoded.set_aside.select("row", "reason").rows() == [(20_000, "no ID")]
    assert records(encoded) == records(encode(tmp_path, TABLE))


def test_a_distant_cell_that_has_only_a_format_counts_for_nothing(tmp_path):
    content = changed(lambda sheet: setattr(sheet["XFD1048576"], "number_format", "0.00"))
    assert records(encode(tmp_path, content)) == records(encode(tmp_path, TABLE))


@pytest.fixture
def _no_loading(monkeypatch):
    monkeypatch.setattr(workbook_loading, "Loaded", lambda *_: pytest.fail("The sheet was loaded."))


@pytest.mark.usefixtures("_no_loading")
@pytest.mark.parametrize("writer", [name for name in WRITERS if name != "no places"])
def test_a_sheet_that_reaches_too_far_is_refused(tmp_path, writer):
    error = refusal(tmp_path, rewritten(with_stray_cell("XFD1048576"), WRITERS[writer]))
    assert "row 1,048,576 and column 16,384, and the limit is 25,000,000 cells" in str(error)


@pytest.mark.usefixtures("_no_loading")
@pytest.mark.parametrize("writer", WRITERS)
def test_each_limit_holds_however_the_xml_is_written(tmp_path, monkeypatch, writer):
    content = rewritten(as_excel_saves(as_xlsx(People=[HEADER, *[["x" * 1000]] * 20])), WRITERS[writer])
    for module, limit, value, cause in (
        (workbook_parts, "MAX_SHEET_CELLS", 104, "row 21 and column 5, and the limit is 104 cells"),
        (workbook_parts, "MAX_SHEET_TEXT_BYTES", 20_000, "The cells of sheet 'People'"),
        (workbook_parts, "MAX_SHEET_TEXT_BYTES", 1000, "The sheets"),
        (workbook_loading, "MAX_UNPACKED_BYTES", 10_000, "when it is unpacked"),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(module, limit, value)
            assert cause in str(refusal(tmp_path, content))


def test_another_sheet_over_the_limit_does_not_matter_once_one_is_named(tmp_path):
    content = changed(lambda sheet: sheet.__setitem__("XFD1048576", "x"), People=TABLE, Notes=[])
    assert "Sheet 'Notes'" in str(refusal(tmp_path, content))
    assert records(encode(tmp_path, content, sheet="People")) == records(encode(tmp_path, TABLE))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda xml: xml.partition("</sheetData>")[0], "damaged"),
        (lambda xml: xml.replace('r="B2"', 'r="?"'), "damaged"),
        (lambda xml: xml.replace("Zo", "o" * 9_000_000), "limit of 8 MB"),
    ],
    ids=["cut short", "no place", "long text"],
)
def test_a_faulty_workbook_is_refused_with_its_cause(tmp_path, change, cause):
    assert cause in str(refusal(tmp_path, rewritten(as_xlsx(People=TABLE), change)))


def test_a_workbook_that_is_open_twice_is_held_once_until_it_changes(tmp_path):
    def loaded(content):
        with workbook_loading.open_within_limits(save(tmp_path, content)) as workbook:
            return workbook.load(workbook.sheets[-1])

    same = as_xlsx(People=[["first"]])
    first, again, other = loaded(same), loaded(same), loaded(as_xlsx(People=[["second"]]))
    assert again is first
    assert (first.cells.to_python(), other.cells.to_python()) == ([["first"]], [["second"]])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_another_format_of_workbook_is_refused_if_it_does_not_fit(tmp_path):
    stray = (
        '<table:table-row table:number-rows-repeated="1000000"><table:table-cell/></table:table-row>'
        '<table:table-row><table:table-cell table:number-columns-repeated="51"/>{cell}</table:table-row>'
    )
    assert "within 600 MB" in str(refusal(tmp_path, as_ods(TABLE, stray)))
