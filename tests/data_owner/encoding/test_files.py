import base64
import json

import numpy as np
import pytest

from data_owner.columns.mapping import MappedTable
from data_owner.encoding import encoding_of
from data_owner.encoding.files import Preparation, as_people, encode_file, read_clks
from data_owner.reading import ReadOptions
from data_owner.reading.splitting import BLOCK_CHARACTERS
from protocol.errors import InputError
from protocol.schema import Kind, Schema, parse_schema
from protocol.terms import Terms
from tests.data_owner.reading.tables import HEADER, MASTER, PEOPLE, SCHEMA, as_csv, encode, records, save

EXTERNAL = Terms(filter_bits=16, filters="external")


def test_unfit_rows_are_set_aside_by_number_and_reason(tmp_path):
    unfit = [
        ["", "Ada", "King", "1950-03-24", "4165"],
        ["b", "Ada", "N/A", "never", "."],
        ["c", "Ada", "King", "Jr", "1950-03-24", "4165"],
        HEADER,
        HEADER,
        ["Total", "", "", "4", "9364"],
        ["-----"],
        ["-----"],
    ]
    encoded = encode(tmp_path, [HEADER, *unfit, *PEOPLE])
    assert records(encoded) == records(encode(tmp_path, [HEADER, *PEOPLE]))
    assert dict(encoded.set_aside.rows()) == {
        2: "no ID",
        3: "too little to link on",
        4: "more cells than the header",
        5: "repeats the header",
        6: "repeats the header",
        7: "a row of totals",
        8: "too little to link on",
        9: "too little to link on",
    }


def test_categories_alone_are_too_little(tmp_path):
    schema = Schema(encoding={"profile": "filters"}, fields={"surname": "name", "sex": "category", "month": "category"})
    encoded = encode(tmp_path, "id,surname,sex,month\n1,,F,6\n2,King,F,\n", schema)
    assert encoded.ids.to_list() == ["2"]


def test_one_value_and_a_category_are_too_little_where_the_schema_has_more(tmp_path):
    schema = Schema(fields={"given_name": "name", "surname": "name", "sex": "category"})
    encoded = encode(tmp_path, "id,given_name,surname,sex\n1,Anna,,F\n2,Anna,King,\n", schema)
    assert encoded.ids.to_list() == ["2"]


def test_a_filter_outside_the_bounds_is_set_aside(tmp_path):
    schema = Schema(fields={"text": "text"}, encoding={"profile": "paper"})
    long = np.random.default_rng(1).choice(list("abcdefghijklmnopqrstuvwxyz"), 250)
    encoded = encode(tmp_path, [["id", "text"], ["1", "".join(long)], ["2", "Mill Lane"]], schema)
    assert encoded.ids.to_list() == ["2"]
    assert "too many bits" in encoded.set_aside["reason"].item()


def test_bad_dates_are_counted_and_an_impossible_one_still_helps(tmp_path):
    dates = ["1950-02-21", "1950-02-31", "someday", ""]
    encoded = encode(tmp_path, [HEADER, *([str(at), "Ada", "King", born, ""] for at, born in enumerate(dates))])
    assert encoded.notes == [
        "birth_date: the years run from 1950 to 1950.",
        "birth_date: 1 unreadable, and taken as missing (row 4).",
        "birth_date: 1 impossible, and encoded as written (row 3).",
    ]
    right, impossible, unreadable, blank = encoded.filters
    assert (unreadable == blank).all()
    assert np.bitwise_count(right & impossible).sum() > np.bitwise_count(right & blank).sum()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([*PEOPLE, [" 7", "Ada", "King", "", ""]], "Row 6 has a repeated ID, the same as in row 3"),
        ([["", *row[1:]] for row in PEOPLE], r"Every row .* is set aside: no ID \(4\)"),
        ([[str(at), "Ada", "King", "spring", ""] for at in range(9)], "Most values of birth_date cannot be read"),
        ([[str(at), "Ada", "King", "", "4.47946E+11"] for at in range(9)], "spreadsheet has rounded"),
    ],
)
def test_a_file_that_cannot_be_linked_is_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        encode(tmp_path, [HEADER, *rows])


def test_batches_join_up(tmp_path):
    padding = "x" * (BLOCK_CHARACTERS // 40)
    rows = [[f"{at}-{row[0]}", *row[1:], padding] for at in range(25) for row in PEOPLE]
    rows[90][0] = ""
    progress = []
    path = save(tmp_path, [[*HEADER, "notes"], *rows])
    encoded = encode_file(path, SCHEMA, MASTER, ReadOptions(), progress.append)
    assert records(encoded) == records(encode(tmp_path, [HEADER, *(row[:5] for row in rows)]))
    assert encoded.set_aside.rows() == [(92, "no ID")]
    assert progress == [0.4, 0.8, 1]


@pytest.mark.parametrize("people", [PEOPLE[:2], PEOPLE])
def test_a_file_that_changes_between_the_passes_is_refused(tmp_path, people):
    preparation = Preparation(save(tmp_path, [HEADER, *PEOPLE[:3]]), SCHEMA, ReadOptions())
    save(tmp_path, as_csv([HEADER, *people]))
    with pytest.raises(InputError, match="changed while"):
        preparation.encode_rows(MASTER)


def test_the_digest_follows_the_key_and_the_schema():
    schemas = [Schema(fields={"field": kind}) for kind in Kind]
    digests = [encoding_of(schema).digest(MASTER) for schema in schemas]
    assert len({*digests, encoding_of(schemas[0]).digest(bytes(32))}) == len(Kind) + 1
    assert encoding_of(schemas[0]).digest(MASTER) == digests[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_clks_keep_their_positions_when_some_are_set_aside(tmp_path, encoding):
    clks = [base64.encodebytes(packed).decode() for packed in (b"\0\0", b"\x80\x01", b"\xff\xff", b"\x0f\0")]
    encoded = as_people(read_clks(save(tmp_path, json.dumps({"clks": clks}, indent=2).encode(encoding)), EXTERNAL))
    assert records(encoded) == {"1": b"\x80\x01", "3": b"\x0f\0"}
    assert encoded.set_aside["row"].to_list() == [0, 2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (as_csv([HEADER, *PEOPLE]), "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        ('{"clks": []}', "lists no filters"),
        ('{"filters": ["gAE="]}', "lists no filters"),
        ('{"clks": ["gAE=", 7]}', "Filter 1 .* is not base64"),
        ('{"clks": ["gAE=", "gé"]}', "Filter 1 .* is not base64"),
        ('{"clks": ["gAEB"]}', "has 24 bits, but the project's terms say 16"),
    ],
    ids=range(7),
)
def test_a_bad_clks_file_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_clks(save(tmp_path, content), EXTERNAL)


def test_shifted_rows_are_not_blamed_on_a_column(tmp_path):
    numbered = [[row, f"p{row}", "Ada", "King", "1950-03-24", "4165"] for row in range(10)]
    with pytest.raises(InputError, match="more cells than the header"):
        encode(tmp_path, [HEADER, *numbered])
    assert not any("unreadable" in note for note in encode(tmp_path, [HEADER, *PEOPLE, HEADER]).notes)


def test_a_shift_into_a_blank_last_column_is_noted(tmp_path):
    shifted = ["c", "Ada", "King", "Jr", "1950-03-24", ""]
    assert "ending in a blank: row 6." in encode(tmp_path, [HEADER, *PEOPLE, shifted]).notes[-1]
    assert not any("blank" in note for note in encode(tmp_path, [HEADER, *([*row, ""] for row in PEOPLE)]).notes)


def test_a_running_projects_field_never_reads_the_row_ids(tmp_path):
    schema = Schema(fields={"Íd": "code", "surname": "name"})  # as release 1 let through
    path = save(tmp_path, [["id", "surname", "NHS"], ["7", "Lee", "4010232137"]])
    with pytest.raises(InputError, match="your own row IDs"):
        encode_file(path, schema, MASTER, ReadOptions())
    assert len(encode_file(path, schema, MASTER, ReadOptions(columns={"Íd": ["NHS"]})).ids) == 1


def test_fields_that_are_spelt_alike_in_ascii_need_a_column_each(tmp_path):
    schema = parse_schema('[fields]\n"姓" = "name"\n"名" = "name"\n"性" = "category"')
    columns = MappedTable(save(tmp_path, [["id", "性", "名", "姓"], ["7", "F", "芳", "王"]]), schema, ReadOptions())
    assert next(iter(columns)).cells.row(0) == ("王", "芳", "F")
    with pytest.raises(InputError, match="both be read"):
        MappedTable(save(tmp_path, [["id", "名", "姓"], ["7", "芳", "王"]]), schema, ReadOptions())
