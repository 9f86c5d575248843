"""A data frame gives what the same table gives as a file, and a dict what the same schema gives as TOML."""

import hashlib
import pickle
import subprocess
import sys
import tomllib
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from data_owner.encoding.files import encode_file
from data_owner.project.source import Source
from data_owner.reading import ReadOptions, as_input, load_schema, open_table
from protocol.errors import InputError
from tests.data_owner.columns.test_mapping import read
from tests.data_owner.reading.tables import HEADER, MASTER, PEOPLE, SCHEMA, encode, records, save

POLARS = pl.DataFrame(PEOPLE, HEADER, orient="row")
PANDAS = pd.DataFrame(PEOPLE, columns=HEADER)
BIRTHS = pd.to_datetime(PANDAS["birth_date"])
FRAMES = {
    "polars": POLARS,
    "lazy": POLARS.lazy().with_columns(pl.col("birth_date").str.to_date(), pl.col("surname").cast(pl.Categorical)),
    "polars objects": POLARS.with_columns(postcode=pl.Series([4165, "2072", None, 3127.0], dtype=pl.Object)),
    "odd headers": POLARS.rename({"id": " ID"}).with_columns(pl.struct("surname").alias("^.*$")),
    "pandas": PANDAS,
    "timestamps and floats": PANDAS.assign(birth_date=BIRTHS, postcode=[4165.0, 2072.0, np.nan, 3127.0]),
    "zoned": PANDAS.assign(birth_date=BIRTHS.dt.tz_localize("Australia/Sydney")),
    "nullable": PANDAS.assign(postcode=pd.array([4165, 2072, pd.NA, 3127], dtype="Int64")),
    "categoricals": PANDAS.assign(birth_date=BIRTHS, postcode=[4165.0, 2072.0, np.nan, 3127.0]).astype("category"),
    "mixed": PANDAS.assign(
        birth_date=[date(1950, 3, 24), "1988-11-02", pd.Timestamp("2001-01-13"), datetime(1962, 7, 4, 9)],
        postcode=[np.int32(4165), Decimal("2072.00"), pd.NaT, np.float32(3127)],
        given_name=[["Anne", "Marie"], "Zoë".encode(), "Na", np.str_("José")],
    ),
    "named index": PANDAS.set_index("id"),
    "index and column": PANDAS.set_index("id", drop=False),
    "two-level index": PANDAS.set_index(["id", "surname"]),
    "unused columns alike": pd.concat([PANDAS, pd.DataFrame([[{}, 1j]] * 4, columns=[0, 0])], axis=1),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_every_frame_gives_the_filters_of_the_csv(tmp_path, kind):
    encoded = encode_file(as_input(FRAMES[kind]), SCHEMA, MASTER, ReadOptions())
    assert records(encoded) == records(encode(tmp_path, [HEADER, *PEOPLE]))


@pytest.mark.parametrize("dtype", [float, object, "Float64", "category"])
def test_ids_that_became_floats_are_whole_again(dtype):
    frame = pd.DataFrame({0: pd.Series([1.0, np.nan, 1234567890123456.0], dtype=dtype), ("a", 1): pd.NaT})
    rows, notes = read(frame, {"born": "date"}, id_column="0", columns={"born": "a 1"})
    assert (rows.select("id", "born").rows(), notes) == ([("1", None), (None, None), ("1234567890123456", None)], [])


def test_long_whole_numbers_keep_their_digits():
    ids = [2**63 + 1, 10**30 + 1]
    assert read(pd.DataFrame({"id": ids, "a": "x"}), {"a": "name"})[0]["id"].to_list() == list(map(str, ids))


def digest(source, **options):
    return Source(as_input(source), ReadOptions(**options)).digests()[1]


def test_equal_frames_have_one_digest_and_others_do_not():
    equal = [POLARS, POLARS.lazy(), pl.concat([POLARS[:1], POLARS[1:]], rechunk=False), PANDAS, PANDAS.astype(object)]
    others = [POLARS[1:], POLARS.reverse(), POLARS.rename({"id": "key"}), POLARS.with_columns(postcode=1)]
    assert len(set(map(digest, equal))) == 1
    assert len({*map(digest, [POLARS, *others]), digest(POLARS, without=["postcode"])}) == len(others) + 2


def test_a_files_digest_is_what_release_1_computed(tmp_path):
    expected = hashlib.sha256(b'a,b\n{"id_column": "id", "sheet": "S"}').hexdigest()
    assert digest(save(tmp_path, "a,b\n"), sheet="S") == expected


def test_a_later_change_to_the_frame_does_not_reach_the_link():
    frame = PANDAS.assign(postcode=1)
    source = Source(as_input(frame), ReadOptions())
    before = source.digests()[1]
    frame.loc[0, ["surname", "postcode"]] = ["Other", 2]
    assert source.digests()[1] == before != digest(frame)


def test_an_error_carries_no_cell_of_the_frame():
    with pytest.raises(InputError, match="<data frame> lacks a column") as caught:
        read(POLARS, {"town": "text"})
    assert b"Anne" not in pickle.dumps(caught.value) + repr(caught.value.facts).encode()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (PEOPLE, "not as a list"),
        (PANDAS["id"], "not as a Series"),
        (pd.DataFrame(), "empty"),
        (PANDAS[:0], "no records"),
    ],
)
def test_what_holds_no_records_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        encode_file(as_input(given), SCHEMA, MASTER, ReadOptions())


def test_polars_frames_need_no_other_library():
    script = (
        "import sys; sys.modules.update(pandas=None, pyarrow=None, pyreadstat=None); import polars as pl\n"
        "from data_owner.reading import as_input\n"
        "print(next(as_input(pl.DataFrame({'id': [7.0]})).table().read([0], [0]))['0'][0])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "7\n"


def test_a_schema_loads_from_a_dict_as_from_its_file(tmp_path):
    text = 'missing = [-9]\n[fields]\nsurname = { kind = "name", weight = 2 }\n'
    schema = load_schema(str(save(tmp_path, text)))
    assert load_schema(tomllib.loads(text)) == load_schema(schema) == schema


@pytest.mark.parametrize("text", ['[fields]\nsurname = "nam"', '[fields]\nID = "code"', 'surname = "name"'])
def test_a_dict_is_refused_in_the_words_of_its_file(tmp_path, text):
    messages = []
    for schema in (save(tmp_path, text), tomllib.loads(text)):
        with pytest.raises(InputError, match="has faults") as caught:
            load_schema(schema)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_bytes_that_are_not_utf_8_stay_distinct():
    table = as_input(pl.DataFrame({"patient": [b"M\xfcller", b"M\xf6ller", "Müller".encode()]})).table()
    assert next(table.read([0], [0]))["0"].to_list() == ["Müller", "Möller", "Müller"]


TEXTS = {
    "duration": (pl.Series([timedelta(days=2, hours=3, seconds=0.5), None]), "P2DT3H0.5S"),
    "time": (pl.Series([time(9, 30, 0, 250_000), None]), "09:30:00.250"),
    "struct": (pl.Series([{"code": "é", "dose": 5, "given": None}, None]), '{"code":"é","dose":5,"given":null}'),
    "struct of other types": (
        pl.Series([{"on": date(2015, 3, 1), "for": timedelta(days=1), "by": b"Li"}, None]),
        '{"on":"2015-03-01","for":"P1D","by":"Li"}',
    ),
    "list of structs": (pl.Series([[{"a": 1}, {"a": 2}], None]), '[{"a":1},{"a":2}]'),
    "list of lists": (pl.Series([[[1, 2], []], None]), "[[1,2],[]]"),
    "list of durations": (pl.Series([[timedelta(days=1), timedelta(hours=1)], None]), "P1D PT1H"),
    "array": (pl.Series([[1, 2], None], dtype=pl.Array(pl.Int8, 2)), "1 2"),
    "map": (pl.Series([{"a": 1}, None], dtype=pl.Map(pl.String, pl.Int8)), '[{"key":"a","value":1}]'),
}


@pytest.mark.parametrize("kind", TEXTS)
def test_no_type_is_read_as_blank(tmp_path, kind):
    cells, text = TEXTS[kind]
    cells.to_frame("x").write_parquet(path := tmp_path / "people")
    sources = [path, cells.to_frame("x")]
    if kind not in ("map", "time"):
        sources.append(pd.DataFrame({"x": cells.to_list()}))
    for source in sources:
        assert next(open_table(as_input(source), ReadOptions()).read([0]))["0"].to_list() == [text, None]


def test_a_column_of_bytes_that_are_no_text_is_refused_by_name(tmp_path):
    POLARS.with_columns(scan=pl.lit(b"\xff\xd8")).write_parquet(path := tmp_path / "people")
    with pytest.raises(InputError, match="column 'scan'"):
        read(path, {"scan": "text"})
