import re
import stat
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from data_owner.checks import encodings, examine
from data_owner.checks.encodings import measure_exposure
from data_owner.cli import app
from data_owner.messages.catalogue import COMMAND_LINE
from data_owner.reading import ReadOptions
from data_owner.reports.on_file import FileReport
from protocol.errors import InputError
from protocol.schema import Schema
from tests.data_owner.reading.tables import HEADER, PEOPLE, SCHEMA, save

PINNED = SCHEMA.model_copy(update={"version": 1})
SYLLABLES = ["ka", "lo", "mi", "ru", "ve", "zo", "pa"]
CROWD = [
    [
        f"P{at:03}",
        f"Ql{one}{two}",
        f"Xh{two}{one}",
        f"{1931 + at}-{at % 12 + 1:02}-{at % 28 + 1:02}",
        str(7100 + at // 2),
    ]
    for at, (one, two) in enumerate((one, two) for one in SYLLABLES for two in SYLLABLES)
]


def as_text(found):
    return FileReport.of(found).as_text()


def as_html(found):
    return FileReport.of(found).as_html()


@pytest.fixture
def flawed(tmp_path):
    rows = [list(row) for row in CROWD]
    for row in rows[:8]:
        row[3] = "02/02/1902"
    for row in rows[8:16]:
        row[2] = "Xhfiller"
    rows[16][1], rows[17][3], rows[18][3], rows[19][0] = "N/A", "1950-02-31", "soon", ""
    return save(tmp_path, [HEADER, *rows, ["twin", *rows[-1][1:]]], "<b>people")


def test_an_examination_counts_by_field_and_finds_placeholders(flawed):
    found = examine(flawed, PINNED, ReadOptions())
    assert [(field.missing, field.unreadable, field.impossible) for field in found.fields] == [
        (1, 0, 0),
        (0, 0, 0),
        (0, 1, 1),
        (0, 0, 0),
    ]
    suspicious = [(value.value, value.rows) for f in found.fields for value in f.commonest if value.is_suspicious]
    assert suspicious == [("xhfiller", 8), ("1902-02-02", 8)]
    assert (found.rows, found.measures.records, found.measures.repeated) == (50, 49, 2)
    assert not re.search("xhfiller|1902.?02", " ".join(found.notes + found.warnings))
    assert "birth_date: 1902-02-02 in 8 rows (16.0%)" in as_text(found)


def test_too_few_fields_are_warned_of_and_nothing_is_called_safe(tmp_path):
    path = save(tmp_path, [HEADER, *CROWD])
    enough = examine(path, SCHEMA, ReadOptions())
    few = examine(path, Schema(fields={"surname": "name", "postcode": "code", "given_name": "category"}), ReadOptions())
    assert enough.warnings == []
    assert "too few fields" in few.warnings[0]
    for page in (as_text(enough), as_html(enough)):
        assert "not anonymous" in page
        assert not re.search(r"\b(safe|secure)\b", page, re.IGNORECASE)


def test_exposure_agrees_with_its_definitions():
    rng = np.random.default_rng(5)
    bits = rng.random((25_000, 20)) < rng.random(20)
    exposure = measure_exposure(np.packbits(bits, axis=1), 20)
    counts = bits.sum(axis=0)
    _, copies = np.unique(bits @ (1 << np.arange(20)), return_counts=True)
    assert exposure.repeated == copies[copies > 1].sum()
    assert exposure.mean_fill == pytest.approx(bits.mean())
    assert exposure.gini == pytest.approx(np.abs(counts[:, None] - counts).mean() / (2 * counts.mean()))
    assert exposure.fills.tolist() == np.bincount(bits.sum(axis=1), minlength=21).tolist()


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names, self.attributes = set(), set()
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.names.add(tag)
        self.attributes.update(name for name, _ in attrs)


def test_a_header_stays_text(tmp_path):
    path = save(tmp_path, [["id", "<script>\x1b[2J[red]", *HEADER[2:]], *PEOPLE], "<b>people")
    found = examine(path, SCHEMA, ReadOptions(columns={"given_name": ["script 2J red"]}))
    assert r"<script>\x1b[2J[red]" in as_text(found)
    assert not Tags(as_html(found)).names & {"script", "b"}


def check(*arguments):
    return CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)


def test_the_commands_draft_check_and_write_a_private_page(tmp_path, flawed):
    schema = save(tmp_path, CliRunner().invoke(app, ["schema", str(flawed)]).stdout, "schema.toml")
    report = tmp_path / "check.html"
    result = check(flawed, "--schema", schema, "--report", report, "--with-values", "--column", "surname = SURNAME")
    assert result.exit_code == 0
    assert "50 read, 49 to encode, 1 set aside" in result.stdout
    assert "no ID: row 21" in result.stdout
    assert stat.S_IMODE(report.stat().st_mode) == 0o600
    page = Tags(report.read_text("utf-8"))
    assert {"svg", "path"} <= page.names
    assert not page.attributes & {"src", "href"}

    before = flawed.read_bytes()
    with pytest.raises(InputError, match="would overwrite"):
        check(flawed, "--schema", schema, "--report", flawed)
    assert flawed.read_bytes() == before
    with pytest.raises(InputError, match="FIELD=HEADER"):
        check(flawed, "--schema", schema, "--column", "surname")
    with pytest.raises(InputError, match="repeated ID"):
        check(save(tmp_path, [HEADER, *CROWD, CROWD[0]]), "--schema", schema)


def test_a_file_of_very_many_rows_is_pointed_to_lsh(tmp_path, monkeypatch):
    monkeypatch.setattr(encodings, "_MANY_ROWS", 2000)
    path, schema = tmp_path / "large.parquet", Schema(encoding={"profile": "filters"}, fields={"surname": "name"})
    for rows, pointed in ((1000, False), (2000, True)):
        pl.select(id=pl.int_range(rows), surname=pl.lit("Okafor")).write_parquet(path)
        assert (
            "--method lsh" in " ".join(map(COMMAND_LINE.note, examine(path, schema, ReadOptions()).notes))
        ) is pointed


def test_one_column_cannot_stand_for_two_like_fields(tmp_path):
    with pytest.raises(InputError, match="given_name and surname would both be read from the column 'surname'"):
        examine(save(tmp_path, [HEADER, *CROWD]), SCHEMA, ReadOptions(columns={"given_name": ["surname"]}))


def test_encoding_2_needs_no_list_of_placeholders(flawed):
    assert "suspicious-values" in [warning.code for warning in examine(flawed, PINNED, ReadOptions()).warnings]
    assert "`missing`" not in as_text(examine(flawed, SCHEMA, ReadOptions()))


def test_a_check_needs_one_schema_and_shows_its_findings_before_it_fails(tmp_path):
    path = save(tmp_path, [[*HEADER, "sex"], *([*row, "1"] for row in CROWD)])
    with pytest.raises(InputError, match="one schema"):
        check(path)
    schema = save(tmp_path, '[fields]\nsurname = "name"\nsex = { kind = "category", expect = { values = ["F"] } }', "s")
    result = CliRunner().invoke(app, ["check", str(path), "--schema", str(schema)])
    assert (result.exit_code, result.exception.code) == (1, "contradicts-schema")
    assert "sex: 1 (100.0%)" in result.stdout
