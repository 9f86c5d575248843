"""Drafts, and that their advice works when it is followed to the letter."""

import re

import polars as pl
import pytest

import data_owner
from data_owner import InputError, check, draft_schema
from protocol.schema import parse_schema
from tests.data_owner.checks.crowds import admissions, crowd, flags, ready_command, run, saved
from tests.data_owner.checks.test_check import CROWD
from tests.data_owner.reading.tables import HEADER, SCHEMA, as_csv, as_xlsx, encode, save


def draft(folder, content):
    text = draft_schema(save(folder, content))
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
    id_column = text.reading.get("id_column", "id")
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
def test_drafts_of_the_public_tasks_have_their_schemas_fields(shared, task):
    folder = shared / "data/tasks" / task
    assert kinds(draft_schema(folder / "left.csv")) == kinds((folder / "schema.toml").read_text())


PEOPLE = crowd(120)
AT = pl.int_range(pl.len())
EXPORT = admissions(PEOPLE).select(
    "MRN",
    pl.col("id").alias("Admission No"),
    pl.format("{}, {}", pl.col("surname").str.to_uppercase(), "given_name").alias("Patient's $Name"),
    pl.col("birth_date").alias("DOB"),
    pl.col("sex").alias("Gender"),
    pl.col("health_no").alias("Health No"),
    pl.col("admitted").alias("Admission Date"),
)
AWKWARD = PEOPLE.with_columns(
    AT.alias("record_id"),
    pl.lit("a").alias("Ward"),
    pl.lit("b").alias("WARD"),
    pl.lit("c").alias("long " * 30),
    pl.format("0{}/0{}/2020", AT % 9 + 1, AT % 7 + 1).alias("visit_date"),
    pl.format("{},{}", AT % 9 + 1, AT + 100).alias("weight"),
    id=AT // 40,
)


@pytest.mark.parametrize(
    ("rows", "given", "reading"),
    [
        (PEOPLE, [], {}),
        (EXPORT, [], {"id_column": "Admission No", "person_column": "MRN"}),
        (EXPORT.drop("Admission No"), [], {"id_column": "MRN", "person_column": "MRN"}),
        (
            EXPORT,
            ["--recode", "Gender:M=1", "--recode", "Gender:F=2"],
            {"id_column": "Admission No", "person_column": "MRN"},
        ),
        (PEOPLE.drop("id"), [], {"id_column": "health_no"}),
        (PEOPLE.rename({"surname": "V2"}), ["--column", "surname=V2", "--without", "sex"], {}),
        (AWKWARD, [], {"id_column": "record_id"}),
    ],
)
def test_the_command_in_a_draft_passes_and_any_column_on_offer_can_be_added(
    tmp_path, monkeypatch, rows, given, reading
):
    monkeypatch.chdir(tmp_path)
    text = run("schema", saved(tmp_path, rows, "it's $ours.csv"), *given).stdout
    command, schema = ready_command(text), tmp_path / "schema.toml"
    chosen = {
        name: command[command.index(flag) + 1]
        for name in ("id_column", "person_column")
        if (flag := "--" + name.replace("_", "-")) in command
    }
    assert chosen == reading
    schema.write_text(text)
    run(*command, "--strict")
    offered, count = re.subn(r"^# (?=\w+ = )", "", text, flags=re.MULTILINE)
    schema.write_text(offered)
    assert len(parse_schema(offered).fields) == len(parse_schema(text).fields) + count > 4
    run(*command)


def test_an_export_gets_the_usual_names_and_keeps_its_shared_identifier():
    draft = draft_schema(EXPORT)
    assert list(draft.as_dict()["fields"]) == ["given_name", "surname", "birth_date", "sex", "health_no"]
    assert list(draft.reading["columns"]) == ["given_name", "surname"]
    assert check(EXPORT, schema=draft.as_dict(), **draft.reading).people == 120
    # The schema finds the inviter's columns without options, and a partner's by the fields' names.
    assert check(EXPORT, schema=draft, id_column="Admission No").rows == EXPORT.height
    assert check(PEOPLE, schema=draft, strict=True).rows == 120


def test_a_field_that_cannot_be_read_yet_is_drafted_with_the_option_that_it_needs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = PEOPLE.with_columns(birth_date=pl.format("0{}/0{}/{}", AT % 9 + 1, AT % 7 + 1, 1930 + AT // 2))
    (tmp_path / "schema.toml").write_text(text := run("schema", saved(tmp_path, rows)).stdout)
    run(*ready_command(text), *flags(text, "date-order")[:2], "--strict")


def test_a_file_with_no_id_is_told_so():
    assert "No column of IDs was found" in draft_schema(PEOPLE.drop("id", "health_no", "postcode"))


@pytest.mark.parametrize("header", ["photo", "id"])
def test_a_parquet_column_of_bytes_is_left_out(tmp_path, header):
    people = pl.DataFrame({"given_name": ["Ada", "Tom"], "surname": ["Roe", "Lee"], "dob": ["1950-03-24", None]})
    people.insert_column(0, pl.Series(header, [b"\xff\xd8", b"\xff\xd9"])).write_parquet(tmp_path / "people.parquet")
    draft = draft_schema(tmp_path / "people.parquet")
    assert list(parse_schema(draft).fields) == ["given_name", "surname", "birth_date"]
    assert f"# {header}: it cannot be read as text" in draft


@pytest.mark.parametrize("header", ["name_origin", "team name"])
def test_a_column_of_a_few_groups_is_no_name(header):
    people = crowd().with_columns(pl.Series(header, ["north", "south", "east", "west"] * 100))
    assert data_owner.draft_schema(people).as_dict() == data_owner.draft_schema(crowd()).as_dict()
