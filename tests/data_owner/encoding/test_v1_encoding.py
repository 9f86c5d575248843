import base64
import json
import random
from decimal import Decimal
from string import ascii_lowercase, digits

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_owner.encoding import encoding_of
from protocol.schema import Kind, Profile, Schema, naming, parse_schema
from tests import ROOT
from tests.data_owner.encoding import v1_reference as reference

MASTER = bytes(range(32))
VECTORS = json.loads((ROOT / "docs/vectors/encoding.json").read_text())

WORDS = st.text("abn019", min_size=1, max_size=9)
VALUES = {
    Kind.NAME: st.lists(WORDS, min_size=1, max_size=3).map(" ".join),
    Kind.TEXT: st.lists(WORDS, min_size=1, max_size=3).map(" ".join) | WORDS.map(lambda word: word * 60),
    Kind.DATE: st.text("0129", min_size=8, max_size=8),
    Kind.CODE: WORDS,
    Kind.CATEGORY: WORDS,
    Kind.NUMBER: st.builds(lambda n, e: f"{Decimal(n).scaleb(e).normalize():f}", st.integers(), st.integers(-4, 2)),
}


def schema_of(encoding=None, **fields):
    return Schema.model_validate(
        {"version": 1, "fields": fields, "encoding": {"profile": "filters"} | (encoding or {})}
    )


def frame(schema, rows):
    return pl.DataFrame(rows, schema=dict.fromkeys(schema.fields, pl.String), orient="row")


def encode(schema, *rows, master=MASTER):
    return encoding_of(schema).encoder(master).encode(frame(schema, rows))


def set_bits(filters):
    return np.bitwise_count(filters).sum(axis=-1)


def dice(schema, first, second):
    a, b = encode(schema, first, second)
    return 2 * set_bits(a & b) / (set_bits(a) + set_bits(b))


@st.composite
def tables(draw):
    paper = draw(st.booleans())
    fields = {}
    for number, kind in enumerate(draw(st.lists(st.sampled_from(Kind), min_size=1, max_size=4))):
        tolerance = draw(st.sampled_from([None, 0.1, 25])) if kind is Kind.NUMBER else None
        tuning = {"weight": draw(st.sampled_from([1, 0.01, 0.7, 100])), "tolerance": tolerance}
        fields[f"f{number}"] = {"kind": kind} | ({} if paper else tuning)
    salt = draw(st.none() | st.sampled_from(list(fields)))
    schema = schema_of(
        {"profile": "paper" if paper else "filters", "fold": draw(st.booleans()), "salt": salt}, **fields
    )
    row = st.tuples(*(st.none() | VALUES[field.kind] for field in schema.fields.values()))
    return schema, draw(st.lists(row, max_size=6))


@settings(max_examples=120)
@given(tables(), st.binary(min_size=32, max_size=32))
def test_batches_equal_the_specification(table, master):
    schema, rows = table
    filters = encode(schema, *rows, *rows, master=master)
    expected = [reference.encode(dict(zip(schema.fields, row, strict=True)), schema, master) for row in rows]
    assert filters.shape == (2 * len(rows), (schema.filter_bits + 7) // 8)
    assert [row.tobytes() for row in filters] == expected * 2


@pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["name"])
def test_published_vectors(case):
    schema, master = (
        Schema.model_validate(naming(Profile.FILTERS, {"version": VECTORS["version"]} | case["schema"])),
        bytes.fromhex(VECTORS["master"]),
    )
    for vector in case["records"]:
        expected = base64.b64decode(vector["filter"])
        assert reference.encode(vector["values"], schema, master) == expected
        assert encode(schema, [vector["values"][name] for name in schema.fields], master=master).tobytes() == expected


def test_the_published_token_follows_the_specification():
    token, schema = VECTORS["one_token"], parse_schema(VECTORS["cases"][0]["schema"], "filters")
    assert reference.key(MASTER, "names").hex() == token["key"]
    positions = reference.positions(bytes.fromhex(token["token"]), token["tokens_in_value"], "surname", schema, MASTER)
    assert positions == token["positions"]


def test_a_filter_does_not_depend_on_its_batch():
    schema, rng = schema_of(street="text"), random.Random(1)
    rows = frame(schema, [["".join(rng.choices(ascii_lowercase + digits, k=60))] for _ in range(4000)])
    encoder = encoding_of(schema).encoder(MASTER)
    assert np.array_equal(encoder.encode(rows), np.vstack([encoder.encode(part) for part in rows.iter_slices(700)]))


def test_the_order_of_fields_makes_no_difference():
    one = schema_of(surname={"kind": "name", "weight": 0.1}, born="date", zip={"kind": "code", "weight": 0.7})
    other = schema_of(**dict(reversed(one.fields.items())))
    assert np.array_equal(encode(one, ["okafor", "19500324", "ab12"]), encode(other, ["ab12", "19500324", "okafor"]))


def test_other_keys_and_other_fields_give_unrelated_bits():
    schema = schema_of(home="code", work="code")
    ours, theirs = (encode(schema, ["5551234", None], master=master)[0] for master in (MASTER, bytes(32)))
    assert set_bits(ours & theirs) < 0.3 * set_bits(ours)
    assert dice(schema, ["5551234", None], [None, "5551234"]) < 0.3


def test_swapped_names_match_and_missing_values_set_no_bits():
    schema = schema_of(given="name", surname="name")
    both, swapped, given_only, surname_only, nothing = encode(
        schema, ["ada", "okafor"], ["okafor", "ada"], ["ada", None], [None, "okafor"], [None, None]
    )
    assert np.array_equal(both, swapped)
    assert np.array_equal(both, given_only | surname_only)
    assert not nothing.any()


@pytest.mark.parametrize(
    ("field", "value", "near", "less_near", "far"),
    [
        ("name", "katherine", "kathrine", "kathy", "josef"),
        ("date", "19500304", "19500403", "19570304", "19821127"),
        ("text", "12 mill road", "12 mil road", "47 mill road", "9 the green"),
        ("code", "5551234567", "5551234568", "5551298765", "9080706050"),
        ("number", "172", "173", "175", "64"),
        ("number", "99.9", "100", "102", "-100"),
        ("number", "52000", "52010", "53000", "87000"),
        ({"kind": "number", "tolerance": 500}, "3200", "3260", "3500", "3700"),
    ],
)
def test_similarity_falls_with_distance(field, value, near, less_near, far):
    scores = [dice(schema_of(field=field), [value], [other]) for other in (near, less_near, far)]
    assert 1 > scores[0] > scores[1] > scores[2]
    assert scores[0] > 0.6
    assert scores[2] < 0.4


def test_a_weight_scales_the_bits_of_a_field():
    light, heavy = set_bits(encode(schema_of(a="code", b={"kind": "code", "weight": 3}), ["x12", None], [None, "x12"]))
    assert heavy / light == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize("count", [1, 2, 7, 50])
@pytest.mark.parametrize("length", [1, 8, 2000])
@pytest.mark.parametrize("fold", [False, True])
def test_the_fill_is_within_bounds_for_any_number_and_length_of_fields(count, length, fold):
    rng = random.Random(count)
    schema = schema_of({"fold": fold}, **{f"f{n}": ("text", "code", "category")[n % 3] for n in range(count)})
    rows = [["".join(rng.choices(ascii_lowercase + digits, k=length)) for _ in range(count)] for _ in range(4)]
    counts = set_bits(encode(schema, *rows))
    least, most = encoding_of(schema).set_bit_bounds
    assert counts.min() > 8 * least
    assert counts.max() < 0.9 * most


def test_folding_is_the_xor_of_the_halves():
    whole, folded = (encode(schema_of({"fold": fold}, surname="name"), ["okafor"])[0] for fold in (False, True))
    assert np.array_equal(folded, whole[:64] ^ whole[64:])


def test_a_salt_hides_that_people_born_in_other_years_share_a_name():
    plain, salted = (schema_of({"salt": salt}, given="name", surname="name", born="date") for salt in (None, "born"))
    ada = ["ada", "okafor", "19500324"]
    assert dice(plain, ada, ["ada", "okafor", "19510324"]) > 0.8
    assert dice(salted, ada, ["ada", "okafor", "19510324"]) < 0.4
    assert dice(salted, ada, ["ada", "okafor", "19500325"]) > 0.8
