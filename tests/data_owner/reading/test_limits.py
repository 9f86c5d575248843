"""A file over a limit is refused with the limit's name. Below the limits, memory follows the columns that are used."""

import base64
import gzip
import json
import sys
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import data_owner
from data_owner.reading import ReadOptions, as_input, limits, load_schema, open_table, other_files, parquet
from data_owner.reading.other_files import load_lines
from data_owner.reading.parquet import page_sizes, row_groups
from protocol.errors import InputError
from tests import ROOT
from tests.data_owner.columns.test_mapping import read
from tests.data_owner.encoding.test_files import EXTERNAL
from tests.data_owner.reading.tables import HEADER, PEOPLE, SCHEMA, as_csv, encode, peak_megabytes, save

CLEAN = as_csv([HEADER, *PEOPLE])
LONG = "x" * (limits.MAX_ROW_CHARACTERS + 1)
OVER = {
    "header": (LONG, "Row 1 of .* 4,000,000 characters"),
    "row": (CLEAN + LONG + "\n", "Row 6 of .* 4,000,000 characters"),
    "row far down": (CLEAN + '9,"two\nlines"\n' * 200 + LONG, "Row 206 of .* 4,000,000 characters"),
    "row without ASCII": (gzip.compress("é".encode() * len(LONG), 1), "Row 1 of .* 4,000,000 characters"),
    "row of many lines": (CLEAN + f'"{"x" * 9999}\n",' * 500, "Row 6 opens a quotation"),
    "stray quotation marks": (CLEAN + '9,"Ada\n' + f"{'x' * 99}\n" * 2000 + '9,Ada",', "Row 6 .* 131,072 characters"),
    "columns": (",".join(HEADER) + ",x" * 50_000, "50,005 columns, and the limit is 50,000"),
    "ID": (CLEAN.replace("a b", "7" * 1001), "under 'id' in row 4 of .* 1,000 characters"),
}


@pytest.mark.parametrize("what", OVER)
def test_a_refusal_names_the_limit(tmp_path, what):
    content, cause = OVER[what]
    with pytest.raises(InputError, match=cause):
        encode(tmp_path, content)


def test_a_file_at_the_limits_is_read(tmp_path):
    row = f"{'é' * 1000},Ada,{'é' * 1000},1950-03-24,4165,"
    content = CLEAN.replace("postcode", "postcode,note") + row.ljust(limits.MAX_ROW_CHARACTERS, "é") + "\n"
    assert len(encode(tmp_path, content).ids) == 5


def test_a_note_in_a_field_is_linked_on_its_start(tmp_path):
    long, start = (encode(tmp_path, CLEAN.replace("Null", "lorémipsum" * count)) for count in (5000, 30))
    assert len(long.ids) == 4
    assert np.array_equal(long.filters, start.filters)


def test_the_manual_states_each_limit():
    table = (ROOT / "docs/files.md").read_text(encoding="utf-8").partition("## Limits")[2].partition("\n## ")[0]
    for name, limit in vars(limits).items():
        if name.startswith("MAX_"):
            assert (f"{limit // limits.MEGABYTE:,} MB" if name.endswith("BYTES") else f"{limit:,}") in table, name


def test_a_message_lists_only_so_many_headers(tmp_path):
    with pytest.raises(InputError, match="lacks a column") as refusal:
        encode(tmp_path, [["id", "surname", *(f"x{n}" for n in range(3000))], ["1", "Li"]])
    assert refusal.value.facts["parts"][-1].endswith("'x197', and 2,802 more.")


@pytest.mark.parametrize("content", ["7\n" * 2_000_001, "7" * 30_000_001], ids=["lines", "characters"])
def test_a_list_of_ids_has_a_limit(tmp_path, content):
    with pytest.raises(InputError, match="2,000,000 lines and 30,000,000 characters"):
        load_lines(save(tmp_path, content))


def test_a_schema_has_its_limits_in_every_form(tmp_path):
    for schema in (text := "#\n" * 2**20, save(tmp_path, text)):
        with pytest.raises(InputError, match="1,048,576 characters"):
            load_schema(schema)
    endless = []
    endless.append(endless)
    with pytest.raises(InputError, match="20 levels"):
        load_schema({"missing": endless, "fields": {"a": "name"}})
    with pytest.raises(InputError, match="100 digits"):
        load_schema({"fields": {"a": {"kind": "name", "weight": 10**9000}}})


FILTERS = np.random.default_rng(1).integers(0, 256, (300, EXTERNAL.filter_bytes), np.uint8)
CLKS = [base64.encodebytes(row).decode() for row in FILTERS]


@pytest.mark.parametrize("stretch", [60, 61, 97, 500])
@pytest.mark.parametrize("document", [CLKS, {"clks": CLKS}, {"version": [1], "clks": CLKS, "notes": ["a", "b"]}])
def test_filters_are_read_a_stretch_at_a_time(tmp_path, monkeypatch, stretch, document):
    monkeypatch.setattr(other_files, "MAX_ROW_CHARACTERS", stretch)
    text = json.dumps(document, indent=1)
    assert (other_files.load_clks(save(tmp_path, text), EXTERNAL) == FILTERS).all()
    with pytest.raises(InputError, match="cut short"):
        other_files.load_clks(save(tmp_path, text[:-1]), EXTERNAL)


def test_an_endless_filter_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"A filter of .* 4,000,000 characters"):
        other_files.load_clks(save(tmp_path, '{"clks": ["' + LONG * 3), EXTERNAL)


INFINITE = {
    "date": pl.Series([0, 2**31 - 1, 1 - 2**31], dtype=pl.Int32).cast(pl.Date),
    **{unit: pl.Series([0, 2**63 - 1, 1 - 2**63]).cast(pl.Datetime(unit)) for unit in ("ms", "us", "ns")},
    "zoned": pl.Series([0, 2**63 - 1, 1 - 2**63]).cast(pl.Datetime("us", "Europe/Paris")),
    "list": pl.Series([[0], [2**31 - 1], [1 - 2**31]], dtype=pl.List(pl.Int32)).cast(pl.List(pl.Date)),
}


@pytest.mark.parametrize("kind", INFINITE)
def test_the_date_infinity_is_missing(tmp_path, kind):
    frame = pl.DataFrame({"id": [1, 2, 3], "surname": "Li", "given_name": "Na", "until": INFINITE[kind]})
    frame.write_parquet(path := tmp_path / "people")
    for source in (path, frame):
        assert read(source, {"until": "date"})[0]["until"].str.head(10).to_list() == ["1970-01-01", None, None]
        assert "surname" in data_owner.draft_schema(source)
    assert b"1970-01-01" in b"".join(as_input(frame).content())


def test_odd_objects_in_a_frame_are_text():
    frame = pd.DataFrame({"id": [1, 2], "odd": pd.Series([10**5000, "\ud800"], dtype=object)})
    assert next(as_input(frame).table().read([1]))["1"].to_list() == ["1" + "0" * 5000, "\\ud800"]


def test_the_sizes_in_a_parquet_file_set_its_batches(tmp_path, monkeypatch):
    notes = [f"{n:01000}" if n >= 2000 else "" for n in range(3000)]
    frame = pl.DataFrame({"id": range(3000), "note": notes, "nested": [{"a": 1, "b": [2, 3]}] * 3000})
    frame.write_parquet(path := tmp_path / "people", row_group_size=1000, data_page_size=100_000)
    with path.open("rb") as file:
        *_, last = row_groups(file)
        assert (last.rows, [chunk.values for chunk in last.chunks["nested"]]) == (1000, [1000, 2000])
        assert sum(page_sizes(file, *last.chunks["note"])) == pytest.approx(1_000_000, rel=0.01)
    monkeypatch.setattr(parquet, "BATCH_BYTES", 200_000)
    table = open_table(path, ReadOptions())
    assert [batch.height for batch in table.read([0])] == [3000]
    batches = [batch["1"].fill_null("") for batch in table.read([1])]
    assert max(batch.str.len_bytes().sum() for batch in batches) <= 200_000
    assert pl.concat(batches).to_list() == notes


def test_no_flipped_bit_in_a_parquet_footer_loses_rows(tmp_path):
    pl.DataFrame({"id": range(60)}).write_parquet(path := tmp_path / "people", row_group_size=30, statistics=False)
    sound, outcomes = path.read_bytes(), set()
    footer = len(sound) - 8 - int.from_bytes(sound[-8:-4], "little")
    for place, bit in product(range(footer, sound.index(b"ARROW:schema")), (1, 2, 4)):
        path.write_bytes(sound[:place] + bytes([sound[place] ^ bit]) + sound[place + 1 :])
        try:
            outcomes.add(sum(batch.height for batch in open_table(path, ReadOptions()).read([0])))
        except InputError as error:
            outcomes.add(error.code)
    assert outcomes == {60, "damaged-parquet"}


def test_a_huge_parquet_page_matters_only_in_a_column_that_is_used(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_PAGE_BYTES", 50_000)
    people = pl.DataFrame(PEOPLE, HEADER, orient="row")
    people.with_columns(note=pl.lit("x" * 60_000)).write_parquet(path := tmp_path / "people")
    assert "note: it cannot be read" in data_owner.draft_schema(path)
    with pytest.raises(InputError, match=r"column 'note' .* the limit is"):
        read(path, {"note": "text"})


def test_rows_that_lack_most_of_their_cells_come_in_smaller_batches(tmp_path):
    table = open_table(save(tmp_path, "id" + ",x" * 99 + "\n" + "1\n" * 50_000), ReadOptions(), ["id"])
    assert [batch.height for batch in table.read(range(100))] == [41_943, 8057]


NOTE = "Seen today. " * 2700


def noted(rows):
    """Each person has two rows, so that `check` looks through the other columns for a patient number."""
    names = pl.Series([bytes(97 + person // 26**at % 26 for at in range(5)).decode() for person in range(rows // 2)])
    people = pl.DataFrame({"mrn": range(rows // 2), "given_name": names, "surname": names.str.reverse()})
    people = people.with_columns(birth_date=(pl.col("mrn") % 9000).cast(pl.Date), postcode=pl.col("mrn") % 89 + 4000)
    return people.sort("mrn").select(pl.all().gather(np.arange(rows) // 2)).with_row_index("id")


def test_a_long_note_does_not_hide_the_person_column(tmp_path):
    noted(1200).with_columns(note=pl.lit(NOTE)).write_parquet(path := tmp_path / "people")
    draft = data_owner.draft_schema(path)
    assert "--person-column mrn" in draft
    assert "note: its cells are long texts" in draft


def test_wide_texts_of_stata_come_in_smaller_chunks(tmp_path):
    pyreadstat.write_dta(pl.DataFrame({"id": range(5000), "note": ["x" * 3000] + [""] * 4999}), tmp_path / "people")
    table = open_table(tmp_path / "people", ReadOptions())
    assert [len(list(table.read([position]))) for position in (0, 1)] == [1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="it asks Linux for the peak")
def test_a_repeated_note_is_never_held_for_every_row(tmp_path):
    """Each table would take over 600 MB with its notes written out."""
    noted(1000).with_columns(note=pl.lit(NOTE * 20)).write_parquet(tmp_path / "parquet")
    script = f"""
import sys, data_owner, pandas, polars
from data_owner.reading import as_input
data_owner.check(sys.argv[1], schema={SCHEMA.model_dump(mode="json")})
as_input(pandas.DataFrame({{"note": pandas.Series(["x" * 650_000] * 1000, dtype=object)}}))
"""
    assert peak_megabytes(script, tmp_path / "parquet") < 500
