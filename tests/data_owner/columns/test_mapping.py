"""From columns to fields: people, fields that a file lacks, recodings, full names, and advice that works."""

import re
import shlex

import polars as pl
import pytest

from data_owner.columns.full_names import split_name
from data_owner.columns.mapping import MappedTable
from data_owner.messages.catalogue import COMMAND_LINE, PYTHON
from data_owner.messages.errors import Caution
from data_owner.reading import as_input, read_options
from protocol.errors import InputError
from protocol.schema import Schema
from tests.data_owner.reading.tables import HEADER, PEOPLE, SCHEMA, as_xlsx, encode, records, save

NAMES = {"surname": "name", "given_name": "name"}
SPLIT = {"given_name": "Name", "surname": "Name"}


def read(source, fields, version=2, **reading):
    """The rows and cells as one frame, and the notes."""
    source = pl.DataFrame(source) if isinstance(source, dict) else source
    table = MappedTable(
        as_input(source),
        Schema(version=version, encoding={"profile": "filters"}, fields=fields),
        read_options(**reading),
    )
    return pl.concat(batch.rows.hstack(batch.cells) for batch in table), table.notes


def refusal(source, fields, face=COMMAND_LINE, **reading):
    with pytest.raises(InputError) as caught, face.advising():
        read(source, fields, **reading)
    return str(caught.value)


@pytest.mark.parametrize("header", ["Patient No", "id"])
def test_the_person_column_comes_with_the_rows(header):
    file = {"id": ["1", "2"], "patient_no": [" p ", ""], "surname": ["a", "b"]}
    rows, _ = read(file, {"surname": "name"}, person_column=header)
    assert rows["person"].to_list() == (["1", "2"] if header == "id" else ["p", None])


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("field", ["given_name", "postcode"])
def test_a_field_that_the_file_lacks_encodes_as_a_blank_column(tmp_path, version, field):
    schema, at = SCHEMA.model_copy(update={"version": version}), HEADER.index(field)
    blank = encode(tmp_path, [HEADER, *([*row[:at], "", *row[at + 1 :]] for row in PEOPLE)], schema)
    lacking = encode(tmp_path, [row[:at] + row[at + 1 :] for row in [HEADER, *PEOPLE]], schema, without=[field.upper()])
    assert records(lacking) == records(blank)
    assert not any("right column" in note for note in lacking.notes)


@pytest.mark.parametrize(
    ("reading", "cause"),
    [
        ({"without": "town"}, "no field 'town' to do without. The fields are: surname, given_name, sex."),
        ({"accept": "town"}, "no field 'town' to accept"),
        ({"recode": "town:1=2"}, "no field 'town' to recode"),
        ({"without": ["surname", "given_name", "sex"]}, "nothing is left to link on"),
        ({"without": ["surname", "given_name"]}, "too little is left to link on"),
        ({"without": "sex", "columns": {"sex": "sex"}}, "Leave out either"),
        ({"recode": ["sex:1=M", "sex:1=F"]}, "recoded in two ways"),
        ({"recode": ["sex:1=M", "SEX:01=F"]}, "recoded in two ways"),
        ({"recode": {"sex": "1=M"}}, "as a dict"),
        ({"person_column": "patent"}, "no person column 'patent'. Name one with --person-column patient."),
        ({"columns": {"given_name": "surname"}}, "would both be read"),
    ],
)
def test_options_that_cannot_hold_are_refused(reading, cause):
    file = {header: ["1"] for header in ("id", "patient", "surname", "given_name", "sex")}
    assert cause in refusal(file, NAMES | {"sex": "category"}, **reading)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "recode",
    [
        ["Sex:1=2", "sex: 02 = 1", "sex:é=", "sex:-9=", "sex:7=x"],
        {"sex": {1.0: 2, 2: 1, "é": None, -9: "", 7: "x"}},
    ],
)
def test_values_are_recoded_at_once_however_they_were_saved(version, recode):
    cells = ["1", "1.0", "01", " 1 ", "1,00", "2", "E\u0301", "-9.0", "10", "1.5", "9", None]
    rows, notes = read({"id": range(len(cells)), "sex": cells}, {"sex": "category"}, version, recode=recode)
    assert rows["sex"].to_list() == ["2"] * 5 + ["1", None, None, "10", "1.5", "9", None]
    assert notes == ["sex: no cell holds '7', so that recoding changes nothing."]


def test_joined_columns_are_recoded_one_by_one():
    file = {"id": [1, 2], "y": [1950, 1951], "m": [99, 3]}
    rows, _ = read(file, {"born": "date"}, columns={"born": "y+m"}, recode="born:99=")
    assert rows["born"].to_list() == ["1950", "1951\x1f3"]


FULL_NAMES = {
    "SMITH, John Paul": "John Paul|SMITH",
    "Smith,John": "John|Smith",
    "John Paul Smith": "John Paul|Smith",
    "JOHN P SMITH": "JOHN P|SMITH",
    "Jan van der Berg": "Jan|van der Berg",
    "JAN VAN DER BERG": "JAN|VAN DER BERG",
    "van der Berg, Jan": "Jan|van der Berg",
    "Berg, Jan van der": "Jan|van der Berg",
    "BERG, JAN VAN DER": "JAN|VAN DER BERG",
    "van der Berg": "|van der Berg",
    "Van Morrison": "Van|Morrison",
    "Ben SMITH": "Ben|SMITH",
    "Smith, John Ben": "John Ben|Smith",
    "NGUYEN, Van": "Van|NGUYEN",
    "Mai Thi Nguyen": "Mai Thi|Nguyen",
    "John O. Smith": "John O.|Smith",
    "Jill St. John": "Jill|St. John",
    "John Smith Jr": "John|Smith",
    "John Smith, Jr.": "John|Smith",
    "John Smith III": "John|Smith",
    "Smith Jr., John": "John|Smith",
    "Smith, Jr., John": "John|Smith",
    "Smith, John, III": "John|Smith",
    "Naomasa Ii": "Naomasa|Ii",
    "Rahman, Md Abdul": "Md Abdul|Rahman",
    "Prof. Dr. Anna Weiß": "Anna|Weiß",
    "Mr.John Smith": "John|Smith",
    "SMITH, John (Mr)": "John|SMITH",
    "Mrs Smith": "|Smith",
    "HERR, Michael": "Michael|HERR",
    "DUPONT Jean Marie": "Jean Marie|DUPONT",
    "LÓPEZ ROMERO José": "José|LÓPEZ ROMERO",
    "José LÓPEZ ROMERO": "José|LÓPEZ ROMERO",
    "van der BERG Jan": "Jan|van der BERG",
    "McDONALD Ian": "Ian|McDONALD",
    "STRAUß Anna": "Anna|STRAUß",
    "LI Wei": "Wei|LI",
    "JP Smith": "JP|Smith",
    "Smith J.P.": "J.P.|Smith",
    "SMITH^JOHN^PAUL^JR^DR": "JOHN PAUL|SMITH",
    "Smith^John~Smythe^Jack": "John|Smith",
    "Suharto": "|Suharto",
    "De Souza,": "|De Souza",
    ", John": "John|",
    ",": "|",
}


@pytest.mark.parametrize("name", FULL_NAMES)
def test_a_full_name_is_split(name):
    given, surname, _ = split_name(name)
    assert f"{' '.join(given)}|{' '.join(surname)}" == FULL_NAMES[name]


@pytest.mark.parametrize("version", [1, 2])
def test_a_split_column_encodes_as_two_columns_do(tmp_path, version):
    schema, people = SCHEMA.model_copy(update={"version": version}), PEOPLE[:3]
    joined = [["id", "Name", *HEADER[3:]], *([row[0], f"{row[2]}, {row[1]}", *row[3:]] for row in people)]
    split = encode(tmp_path, joined, schema, columns={"surname": ["Name"], "given_name": ["name"]})
    assert records(split) == records(encode(tmp_path, [HEADER, *people], schema))


def test_each_field_takes_its_own_part_and_a_note_says_how():
    file = {"id": range(5), "Name": ["KING, Ada B. C.", "Al Li", "Al Li", "Not Stated", None]}
    fields = {"last": "name", "middle": "name", "first": "name"}
    rows, (note,) = read(file, fields, columns=dict.fromkeys(fields, "Name"))
    assert rows.select(*fields).rows() == [("KING", "B. C.", "Ada"), *[("Li", None, "Al")] * 2, *[(None,) * 3] * 2]
    assert note.endswith("The surname is the last word (2), before a comma (1).")
    assert not isinstance(note, Caution)


@pytest.mark.parametrize(
    ("fields", "cells"),
    [
        (["given_name", "middle_name"], ("Ada", "Byron King")),
        (["n1", "n2"], ("Ada Byron", "King")),
        (["surname", "other"], ("King", "Ada Byron")),
        (["full_name", "surname"], ("Ada Byron King", "King")),
    ],
)
def test_other_sets_of_name_fields_are_split(fields, cells):
    file = {"id": [1], "Name": ["Ada Byron King"]}
    rows, _ = read(file, dict.fromkeys(fields, "name"), columns=dict.fromkeys(fields, "Name"))
    assert rows.select(fields).row(0) == cells


def test_encoding_1_reads_whole_what_release_1_read_whole():
    file, fields = {"id": [1], "Name": ["Ada King"]}, NAMES | {"surname": {"kind": "name", "weight": 2}}
    assert [read(file, fields, version, columns=SPLIT)[0]["surname"][0] for version in (1, 2)] == ["Ada King", "King"]


ADMISSIONS = {"MRN": [7, 7], "AdmissionNo": [1, 2], "DoctorName": "x", "Patient Name": "A B", "DeathDate": "x"}
ADVISED = {
    "an export": (
        ADMISSIONS | {"DOB": "x", "Address": "x", "City": "x"},
        NAMES | {"birth_date": "date", "suburb": "text", "street": "text", "phone": "code"},
        "--id-column AdmissionNo; --column given_name=Patient Name; --column surname=Patient Name; "
        "--column birth_date=DOB; --column suburb=City; --column street=Address; --without phone",
    ),
    "two columns for one": (
        {"MRN": [7, 7], "Last, Name": "x", "First$Name": "x", "Day": 1, "Month": 1, "Year": 1},
        {"name": "name", "dob": "date"},
        "--id-column MRN; --person-column MRN; --column name=First Name+Last Name; --column dob=Year+Month+Day",
    ),
    "German": (
        {"Fall": [1, 2], "Name": "x", "Vorname": "x", "helth_no": 1, "Geburtsdatum": "x"},
        NAMES | {"health_no": "code", "admitted": "date"},
        "--id-column Fall; --column surname=Name; --column given_name=Vorname; --column health_no=helth_no; "
        "--without admitted",
    ),
}


@pytest.mark.parametrize("case", ADVISED)
def test_the_advice_for_missing_columns_works_when_followed(case):
    file, fields, expected = ADVISED[case]
    advice = re.sub(r"If the file lacks it, pass \S+ \S+|--column \w+=HEADER", "", refusal(file, fields))
    flags = [shlex.split(flag) for flag in re.findall(r'--[\w-]+ (?:"[^"]*"|\w+)', advice)]
    assert "; ".join(map(" ".join, flags)) == expected
    reading = {flag[2:].replace("-", "_"): value for flag, value in flags if flag != "--column"}
    columns = dict(value.split("=") for flag, value in flags if flag == "--column")
    assert read(file, fields, columns=columns, **reading)[0].height == 2


def test_python_is_advised_of_one_argument_for_a_split():
    assert 'columns={"given_name": "Name", "surname": "Name"}' in refusal({"id": [1], "Name": "x"}, NAMES, PYTHON)


SOUND = [str(4_000_000_000_000_000 + 7919 * number) for number in range(300)]
IDS = {
    "exponents": (["a", "1.01371E+15", "1,01372E+15", "1e+16"], "exponent (3, the first in row 3)"),
    "sixteen digits": ([number[:15] + "0" for number in SOUND[:5]], "only zeros after their 15th digit"),
    "some of them": ([*SOUND, *(number[:15] + "000" for number in SOUND)], "only zeros"),
    "sound": (SOUND, None),
    "counted up": ([str(10**18 + number) for number in range(300)], None),
    "one zero by chance": ([SOUND[0]] * 20, None),
    "codes": (["5E12", "1234E567", "100000000000000"], None),
    "exact floats": ([1234567890123456.0, 2.0], None),
    "long floats": ([12345678901234568.0, 2.0], "too long for the floating-point"),
    "short floats": (pl.Series([123456792.0], dtype=pl.Float32), "too long for the floating-point"),
}


@pytest.mark.parametrize("column", ["id", "person"])
@pytest.mark.parametrize("case", IDS)
def test_rounded_ids_get_a_caution(case, column):
    ids, sign = IDS[case]
    file = {"id": range(len(ids)), "person": 1, "surname": "x"} | {column: ids}
    _, notes = read(file, {"surname": "name"}, person_column="person")
    assert [isinstance(n, Caution) and sign in n and repr(column) in n for n in notes] == ([True] if sign else [])


def test_ids_that_repeat_because_they_were_rounded_are_blamed_on_that(tmp_path):
    with pytest.raises(InputError, match=r"repeated ID.*rounded them") as caught, COMMAND_LINE.advising():
        encode(tmp_path, [HEADER, *(["1.01371E+15", *row[1:]] for row in PEOPLE)])
    assert "--person-column" not in str(caught.value)


def test_no_reader_drops_a_digit_of_an_id(tmp_path):
    numbers = [1234567890123456, 9007199254740991, 10**15, 10**16, 1234567890123450000]
    parquets = {dtype: tmp_path / str(at) for at, dtype in enumerate([pl.Float64, pl.Int64, pl.Decimal(38, 2)])}
    for dtype, path in parquets.items():
        pl.DataFrame({"id": pl.Series(numbers).cast(dtype), "surname": "x"}).write_parquet(path)
    workbook = save(tmp_path, as_xlsx(People=[[], [None, "surname", "id"], *([None, "x", n] for n in numbers)]))
    for path in [*parquets.values(), workbook]:
        rows, notes = read(path, {"surname": "name"})
        assert rows["id"].to_list() == list(map(str, numbers))
        assert bool(notes) == (path in (workbook, parquets[pl.Float64]))
    short = pl.DataFrame({"id": pl.Series([123456792.0], dtype=pl.Float32), "surname": "x"})
    assert read(short, {"surname": "name"})[0]["id"][0] == "123456792"
