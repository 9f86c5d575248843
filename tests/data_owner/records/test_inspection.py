import re
import stat
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from data_owner.advice import COMMAND_LINE
from data_owner.cli import app
from data_owner.records.inspection import as_html, as_text, draft_schema, examine
from data_owner.records.inspection.exposure import measure_exposure
from data_owner.records.reading import ReadOptions, load_schema
from protocol.errors import InputError
from protocol.schema import Schema, parse_schema
from tests.data_owner.records.tables import HEADER, PEOPLE, SCHEMA, as_csv, as_xlsx, encode, save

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


def draft(folder, content):
    text = draft_schema(save(folder, content), ReadOptions(), COMMAND_LINE.note)
    assert not any(cell in text for row in CROWD for cell in row)
    return text


def kinds(text):
    return {name: spec.kind for name, spec in parse_schema(text).fields.items()}


@pytest.mark.parametrize(
    "header",
    [
        ["PatientID", "FirstName", "LAST_NAME", "DOB", "Zip Code"],
        ["Pat-Nr", "Vorname", "Nachname", "Geb.-Datum", "PLZ"],
        ["Identifiant", "Prénom", "Nom de famille", "Date de naissance", "Code postal"],
        ["ID", "Nombre", "Apellido1", "Fecha de nacimiento", "C.P."],
        ["ID", "Имя", "Фамилия", "Дата рождения", "Индекс"],
        ["id", "V1", "V2", "V3", "V4"],
    ],
)
def test_a_draft_reads_the_file_as_it_stands(tmp_path, header):
    content = "Export\n\n" + as_csv([header, *CROWD], delimiter=";")
    text = draft(tmp_path, content)
    assert list(kinds(text).values()) == ["name", "name", "date", "code"]
    id_column = found[1] if (found := re.search(r"--id-column (\S+)", text)) else "id"
    assert len(encode(tmp_path, content, parse_schema(text), id_column=id_column).ids) == len(CROWD)


def test_a_draft_leaves_out_what_is_no_use_and_says_why(tmp_path):
    extras = {
        "Admission Date": "2020-01-{:02}",
        "GP name": "Dr {}",
        "age": "{}",
        "Town": "Same",
        "Phone": "",
        "z": "{}",
    }
    rows = [[*row, *(form.format(at % 28 + 1) for form in extras.values())] for at, row in enumerate(CROWD)]
    text = draft(tmp_path, as_xlsx(People=[[*HEADER, *extras], *rows]))
    assert kinds(text) == {name: spec.kind for name, spec in SCHEMA.fields.items()}
    left_out = dict(re.findall(r'^# (\w+) = "\w+"  # (.+)', text, re.MULTILINE))
    assert list(left_out) == ["admission_date", "gp_name", "age", "town", "phone", "z"]
    assert left_out["phone"] == "most rows have no value"


@pytest.mark.parametrize("first", [CROWD[0], ["P999", "Given", "Street", "1950-03-24", "4165"]])
def test_a_record_is_never_drafted_as_a_header(tmp_path, first):
    with pytest.raises(InputError, match="Add a header row"):
        draft(tmp_path, [first, *CROWD[1:]])


@pytest.mark.parametrize("task", ["febrl4", "essnet"])
def test_drafts_of_the_public_tasks_are_their_schemas(shared, task):
    folder = shared / "data/tasks" / task
    assert parse_schema(draft_schema(folder / "left.csv", ReadOptions(), str)) == load_schema(folder / "schema.toml")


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
    found = examine(flawed, SCHEMA, ReadOptions())
    assert [(field.missing, field.unreadable, field.impossible) for field in found.fields] == [
        (1, 0, 0),
        (0, 0, 0),
        (0, 1, 1),
        (0, 0, 0),
    ]
    suspicious = [(value.value, value.rows) for f in found.fields for value in f.commonest if value.is_suspicious]
    assert suspicious == [("xhfiller", 8), ("1902-02-02", 8)]
    assert (found.rows, found.exposure.records, found.exposure.repeated) == (50, 49, 2)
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
    result = check(flawed, "--schema", schema, "--report", report, "--column", "surname = SURNAME")
    assert result.exit_code == 0
    assert "50 read, 49 to encode, 1 set aside" in result.stdout
    assert "no ID: row 21" in result.stdout
    assert stat.S_IMODE(report.stat().st_mode) == 0o600
    page = Tags(report.read_text("utf-8"))
    assert {"svg", "path"} <= page.names
    assert not page.attributes & {"src", "href"}

    before = flawed.read_bytes()
    with pytest.raises(InputError, match="must not replace"):
        check(flawed, "--schema", schema, "--report", flawed)
    assert flawed.read_bytes() == before
    with pytest.raises(InputError, match="FIELD=HEADER"):
        check(flawed, "--schema", schema, "--column", "surname")
    with pytest.raises(InputError, match="repeated ID"):
        check(save(tmp_path, [HEADER, *CROWD, CROWD[0]]), "--schema", schema)


def test_a_file_of_a_million_rows_is_pointed_to_lsh(tmp_path):
    path, schema = tmp_path / "large.parquet", Schema(fields={"surname": "name"})
    for rows, pointed in ((1000, False), (1_000_000, True)):
        pl.select(id=pl.int_range(rows), surname=pl.lit("Okafor")).write_parquet(path)
        assert (
            "--method lsh" in " ".join(map(COMMAND_LINE.note, examine(path, schema, ReadOptions()).notes))
        ) is pointed


def test_one_column_cannot_stand_for_two_like_fields(tmp_path):
    with pytest.raises(InputError, match="given_name and surname would both be read from the column 'surname'"):
        examine(save(tmp_path, [HEADER, *CROWD]), SCHEMA, ReadOptions(columns={"given_name": ["surname"]}))
