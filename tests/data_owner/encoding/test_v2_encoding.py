import base64
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_owner.columns.headers import attributes_of
from data_owner.encoding import encoding_of
from protocol.schema import Kind, Schema, parse_schema
from tests import ROOT
from tests.data_owner.encoding import v2_reference as reference
from tests.data_owner.encoding.test_v1_encoding import MASTER, VALUES, WORDS, frame, set_bits

VECTORS = json.loads((ROOT / "docs/vectors/encoding-2.json").read_text())
FIELDS = {
    "Vorname": ("name", "GIVEN_NAME"),
    "last_name": ("name", "SURNAME"),
    "middle_initial": ("category", "MIDDLE_NAME"),
    "patient_name": ("name", "FULL_NAME"),
    "dob": ("date", "BIRTH_DATE"),
    "birth_year": ("code", "BIRTH_YEAR"),
    "Gender": ("category", "SEX"),
    "street": ("text", "ADDRESS"),
    "birthplace": ("text", "OTHER"),
    "zip": ("code", "POSTCODE"),
    "mobile": ("code", "PHONE"),
    "health_no": ("code", "OTHER"),
    "weight": ("number", "OTHER"),
}
ATTRIBUTES = {name: attribute for name, (_, attribute) in FIELDS.items()}
PART = st.sampled_from(["00", "01", "02", "12"])
CLEANED = VALUES | {
    Kind.DATE: st.tuples(st.sampled_from(["1950", "2011"]), PART, PART).map("".join),
    Kind.NAME: st.lists(WORDS, min_size=1, max_size=3).map(" ".join),
}
THREE = Schema(encoding={"profile": "filters"}, fields={"given_name": "name", "surname": "name", "birth_date": "date"})


def encode(schema, *rows, master=MASTER):
    return encoding_of(schema).encoder(master).encode(frame(schema, rows))


def short_forms(schema, *row):
    return encoding_of(schema).short_forms(frame(schema, [row]))[1].rows()


@st.composite
def tables(draw):
    names = draw(st.lists(st.sampled_from(list(FIELDS)), min_size=1, max_size=5, unique=True))
    fields = {name: {"kind": FIELDS[name][0], "weight": draw(st.sampled_from([1, 0.01, 0.7, 100]))} for name in names}
    encoding = {"profile": "filters", "fold": draw(st.booleans()), "salt": draw(st.none() | st.sampled_from(names))}
    schema = Schema(fields=fields, encoding=encoding)
    row = st.tuples(*(st.none() | CLEANED[field.kind] for field in schema.fields.values()))
    return schema, draw(st.lists(row, max_size=6))


@settings(max_examples=80)
@given(tables(), st.binary(min_size=32, max_size=32))
def test_batches_equal_the_specification(table, master):
    schema, rows = table
    expected = [
        reference.encode(dict(zip(schema.fields, row, strict=True)), schema, ATTRIBUTES, master) for row in rows
    ]
    assert [row.tobytes() for row in encode(schema, *rows, master=master)] == expected


@pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["name"])
def test_published_vectors(case):
    schema, master = parse_schema(case["schema"], "filters"), bytes.fromhex(VECTORS["master"])
    assert {name: attribute.name for name, attribute in attributes_of(schema).items()} == case["attributes"]
    assert json.loads(json.dumps(encoding_of(schema).terms(), default=dict)) == case["terms"]
    for vector in case["records"]:
        expected = base64.b64decode(vector["filter"])
        assert reference.encode(vector["values"], schema, case["attributes"], master) == expected
        assert encode(schema, list(vector["values"].values()), master=master).tobytes() == expected
        assert short_forms(schema, *vector["values"].values()) == list(map(tuple, vector["short_forms"]))


def test_a_partial_date_sets_some_of_the_whole_dates_bits_and_no_others():
    year, month, whole = encode(THREE, *(("ada", "okafor", date) for date in ("19500000", "19500300", "19500324")))
    assert not (year & ~month).any()
    assert not (month & ~whole).any()
    assert set_bits(year) < set_bits(month) < set_bits(whole)


def test_two_people_who_share_1_january_share_fewer_bits_than_on_another_day():
    def shared(date):
        return set_bits(np.bitwise_and(*encode(THREE, ("ada", "okafor", date), ("ben", "lindqvist", date))))

    assert shared("19500101") < 0.85 * shared("19500324")


def test_the_order_of_a_full_names_words_does_not_matter():
    schema = Schema(encoding={"profile": "filters"}, fields={"name": "name", "birth_date": "date"})
    one, other = encode(schema, ("ada okafor", "19500324"), ("okafor ada", "19500324"))
    assert np.array_equal(one, other)


@pytest.mark.parametrize(
    ("names", "forms"),
    [
        (("ada", "okafor"), []),
        (("jose manuel", "lopez romero"), [("jose", "lopez"), ("jose", "romero")]),
        (("mary ann", None), [("mary", None)]),
        (("j robert", "poole jr"), [("robert", "poole")]),
        (("piet", "van der berg"), []),
        (("thi thanh", "dang"), [("thanh", "dang")]),
    ],
)
def test_a_name_of_several_words_has_short_forms(names, forms):
    assert [form[:2] for form in short_forms(THREE, *names, "19500324")] == forms
