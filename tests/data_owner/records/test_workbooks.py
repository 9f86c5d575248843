"""A workbook that is too large for the library is read a row at a time, and gives the same cells."""

import io
import random
import re
import sys
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from data_owner.records.reading.workbook import sheets, streamed
from data_owner.records.reading.workbook.cells import as_text
from data_owner.records.reading.workbook.loaded import loaded_sheets
from data_owner.records.reading.workbook.package import open_archive
from data_owner.records.reading.workbook.sizing import is_small
from protocol.errors import InputError
from tests.data_owner.records.tables import (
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
from tests.data_owner.records.test_reading import REFUSALS, SPELLINGS

TABLE = [HEADER, *PEOPLE]
VALUES = [
    *("Zoë & <Li>", " 007 ", "two\nlines", "a_x000D_b", "#N/A", "=1+1", True, False, None),
    *(0, 7, -1.5, 0.25, 59, 61, 1e15, 2.0**60, 1e-9, 18346, 18346.375, 3e6),
    *(date(1950, 3, 24), datetime(1988, 11, 2, 23, 59, 59), time(9, 30), timedelta(hours=30)),
    CellRichText("Anne-", TextBlock(InlineFont(b=True), "Marie")),
]
FORMATS = [
    "General",
    "000",
    "0.00E+00",
    "@",
    "mm-dd-yy",
    "dd/mm/yyyy;@",
    "[$-409]d\\ mmm",
    '0 "days"',
    "[Red]0",
    "h:mm",
]


def cells_of(found, positions=range(4)):
    return [
        (sheet.name, sheet.is_visible, [(n, [as_text(c).strip() for c in row]) for n, row in sheet.rows(positions)])
        for sheet in found
    ]


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
@pytest.mark.parametrize("iso_dates", [False, True])
def test_every_kind_of_cell_is_streamed_as_the_library_loads_it(tmp_path, epoch, iso_dates):
    draw, workbook = random.Random(1), openpyxl.Workbook(iso_dates=iso_dates)
    workbook.epoch = epoch
    workbook.create_sheet("Hidden").sheet_state = "hidden"
    for row in draw.sample(range(1, 2000), 600):
        for column in range(1, 5):
            cell = workbook.active.cell(row, column, draw.choice(VALUES))
            if cell.number_format == "General":
                cell.number_format = draw.choice(FORMATS)
    workbook.save(path := tmp_path / "cells.xlsx")
    for saved in (path, save(tmp_path, as_excel_saves(path.read_bytes()))):
        assert cells_of(streamed.streamed_sheets(saved)) == cells_of(loaded_sheets(saved))


WRITERS = {
    "prefixes": lambda xml: re.sub(r"<(/?)(?=\w+[ />])", r"<\1x:", xml).replace(' xmlns="', ' xmlns:x="'),
    "no places": lambda xml: re.sub(r' r="\w+"', "", xml),
    "indented": lambda xml: re.sub("(<(?:row|c|v|si|t)[ >])", r"\n  \1", xml),
    "single quotes": lambda xml: xml.replace('"', "'"),
    "another namespace": lambda xml: xml.replace(
        "schemas.openxmlformats.org/spreadsheetml/2006", "purl.oclc.org/ooxml/spreadsheetml"
    ),
    "phonetic guides": lambda xml: xml.replace("</t>", '</t><rPh sb="0" eb="1"><t>ヨミ</t></rPh>'),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_xml_is_streamed_however_it_is_written(tmp_path, writer):
    plain = as_excel_saves(as_xlsx(People=TABLE))
    other = save(tmp_path, rewritten(plain, WRITERS[writer]), "other")
    assert cells_of(streamed.streamed_sheets(other)) == cells_of(loaded_sheets(save(tmp_path, plain)))


@pytest.fixture
def _streaming(monkeypatch):
    monkeypatch.setattr(sheets, "is_small", lambda archive: False)


@pytest.mark.usefixtures("_streaming")
@pytest.mark.parametrize("spelling", ["xlsx", "typed xlsx", "later sheet"])
def test_a_streamed_sheet_gives_the_filters_of_the_csv(tmp_path, spelling):
    assert records(encode(tmp_path, SPELLINGS[spelling])) == records(encode(tmp_path, TABLE))


@pytest.mark.usefixtures("_streaming")
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (REFUSALS["empty workbook"][0], "is empty"),
        (REFUSALS["two sheets"][0], "Several sheets"),
        (rewritten(as_xlsx(People=TABLE), lambda xml: xml.partition("</sheetData>")[0]), "damaged"),
        (rewritten(as_xlsx(People=TABLE), lambda xml: xml.replace('r="B2"', 'r="?"')), "damaged"),
        (rewritten(as_xlsx(People=TABLE), lambda xml: xml.replace("Zo", "o" * 9_000_000)), "limit of 8 MB"),
    ],
    ids=["empty", "two sheets", "cut short", "no place", "long text"],
)
def test_a_streamed_workbook_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        encode(tmp_path, content)


@pytest.mark.usefixtures("_streaming")
def test_too_much_shared_text_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(streamed, "MAX_SHARED_TEXT_BYTES", 100)
    with pytest.raises(InputError, match=r"distinct texts .* the limit is"):
        encode(tmp_path, as_excel_saves(as_xlsx(People=TABLE)))


def test_a_workbook_that_is_open_twice_holds_its_texts_once_until_it_changes(tmp_path, monkeypatch):
    readings, read = [], streamed._shared_texts
    monkeypatch.setattr(streamed, "_shared_texts", lambda package: readings.append(1) or read(package))
    path, book = tmp_path / "book.xlsx", openpyxl.Workbook()
    still_open = []
    for text in ("first", None, "second"):
        if text:
            book.active["A1"] = text
            book.save(path)
        still_open.append(streamed.streamed_sheets(path))
    assert list(still_open[-1][0].rows([0])) == [(1, ["second"])]
    assert len(readings) == 2


def with_stray_cell(place):
    workbook = openpyxl.load_workbook(io.BytesIO(as_xlsx(People=TABLE)))
    workbook.active[place] = "x"
    workbook.save(content := io.BytesIO())
    return rewritten(content.getvalue(), lambda xml: re.sub("<dimension [^>]*>", '<dimension ref="A1:E5"/>', xml))


@pytest.mark.parametrize("place", ["AZ1048576", "IV1048576", "XFD1048576"])
def test_a_stray_cell_is_only_a_row_without_an_id(tmp_path, place):
    encoded = encode(tmp_path, with_stray_cell(place))
    assert encoded.set_aside.select("row", "reason").rows() == [(1_048_576, "no ID")]
    assert records(encoded) == records(encode(tmp_path, TABLE))


def test_only_a_workbook_that_the_library_would_inflate_is_streamed(tmp_path):
    def fits(content):
        with open_archive(save(tmp_path, content)) as archive:
            return is_small(archive)

    noted = as_excel_saves(as_xlsx(People=[["once"], *[["often"]] * 500]))
    assert fits(rewritten(noted, lambda xml: xml.replace("once", "x" * 1_000_000)))
    assert not fits(rewritten(noted, lambda xml: xml.replace("often", "x" * 1_000_000)))
    assert fits(with_stray_cell("Z1000"))
    assert not fits(with_stray_cell("AZ1048576"))
    assert not fits(rewritten(with_stray_cell("AZ1048576"), WRITERS["prefixes"]))


def as_ods(rows, last=""):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    table = f'<table:table table:name="People">{body}{last.format(cell=cell("x"))}</table:table>'
    return as_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f"<office:document-content>{table}</office:document-content>",
        }
    )


def test_another_format_of_workbook_is_read(tmp_path):
    assert records(encode(tmp_path, as_ods(TABLE))) == records(encode(tmp_path, TABLE))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_another_format_of_workbook_is_refused_if_it_does_not_fit(tmp_path):
    stray = (
        '<table:table-row table:number-rows-repeated="1000000"><table:table-cell/></table:table-row>'
        '<table:table-row><table:table-cell table:number-columns-repeated="51"/>{cell}</table:table-row>'
    )
    with pytest.raises(InputError, match="within 600 MB"):
        encode(tmp_path, as_ods(TABLE, stray))
