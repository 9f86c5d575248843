import base64
import hashlib
import json
from random import Random

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_owner.columns.headers import attributes_of
from data_owner.encoding import runs
from data_owner.encoding.match_keys import MatchKeys1, layout_of
from data_owner.encoding.version1 import vectors
from data_owner.encoding.version1.tags import Tagger
from data_owner.encoding.version1.vectors import Vectors
from protocol.match_keys.version1.recipes import recipes_of
from protocol.schema import Schema
from tests import ROOT
from tests.data_owner.encoding.test_v2_encoding import ATTRIBUTES, CLEANED, FIELDS, MASTER
from tests.data_owner.encoding.version1 import reference

VECTORS = json.loads((ROOT / "docs/vectors/match-keys.json").read_text())
REF_KEY = b"r" * 32
MATCH_KEYS = {"profile": "match-keys"}
FOUR = Schema(encoding=MATCH_KEYS, fields={"given": "name", "surname": "name", "dob": "date", "street": "text"})


def encode(schema, *rows, master=MASTER):
    frame = pl.DataFrame(rows, dict.fromkeys(schema.fields, pl.String), orient="row")
    return MatchKeys1(schema).encoder(master).encode(frame)


@st.composite
def schemas(draw):
    names = draw(st.lists(st.sampled_from(list(FIELDS)), min_size=1, max_size=7, unique=True))
    extras = st.sampled_from([{}, {}, {}, {"weight": 0.01}, {"weight": 100}, {"required": True}])
    return Schema(fields={name: {"kind": FIELDS[name][0], **draw(extras)} for name in names}, encoding=MATCH_KEYS)


def stranger(rng, surname=None):
    def word():
        return "".join(rng.choices("abcdefghilmnoprstu", k=rng.randint(4, 8)))

    born = f"{rng.randint(1930, 2020)}{rng.randint(1, 12):02}{rng.randint(1, 28):02}"
    return [word(), surname or word(), born, f"{rng.randint(1, 99)} {word()} road"]


def awkward_people(seed, count):
    """Each person's variants. There are relatives, duplicates, blanks, and people who moved."""
    rng, people = Random(seed), []
    while len(people) < count:
        new, old = stranger(rng), rng.choice(people)[0] if people else stranger(rng)
        relative, mistyped = [new[0], old[1], new[2], old[3]], [f"{old[0] or ''}e", *old[1:]]
        first = rng.choice(
            [
                new,
                new,
                relative,
                relative,
                old,
                mistyped,
                [*new[:3], None],
                [None, *new[1:]],
                [old[1], old[0], *old[2:]],
            ]
        )
        people.append([first, *([*first[:3], stranger(rng)[3]] for _ in range(rng.choice([0, 0, 0, 1, 2])))])
    return people


def refs_of(people):
    return [hashlib.sha256(str(number).encode()).digest()[:16] for number in range(len(people))]


def vectors_of(schema, people, keys=(MASTER, REF_KEY), refs=None):
    signatures = encode(schema, *(row for rows in people for row in rows), master=keys[0])
    owners = np.repeat(np.arange(len(people)), list(map(len, people)))
    refs = np.frombuffer(b"".join(refs or refs_of(people)), np.uint8).reshape(-1, 16)
    return Vectors(signatures, owners, refs, layout_of(schema, 1), keys)


def tags_of(schema, people, **options):
    return vectors_of(schema, people, **options).of(np.arange(len(people))).view("<u4")


def by_reference(schema, people, refs, keys):
    attributes = {name: attribute.name for name, attribute in attributes_of(schema).items()}
    signed = {
        ref: [
            reference.signature(dict(zip(schema.fields, row, strict=True)), schema, attributes, keys[0]) for row in rows
        ]
        for ref, rows in zip(refs, people, strict=True)
    }
    vectors, pairs, counts = reference.upload(signed, layout_of(schema, 1), *keys)
    return [vectors[ref] for ref in refs], {"pairs": pairs, "counts": counts}


def by_product(schema, people, refs, keys):
    vectors = vectors_of(schema, people, keys, refs)
    return [row.tobytes() for row in vectors.of(np.arange(len(people)))], vectors.histogram.model_dump(mode="json")


@settings(max_examples=8)
@given(schemas())
def test_recipes_equal_the_specification(schema):
    layout = layout_of(schema, 1)
    assert [(recipe.parts, recipe.mirrored) for recipe in recipes_of(layout)] == reference.recipes(layout)
    assert [recipe.weight for recipe in recipes_of(layout)] == [reference.weight_of(layout, n) for n in range(256)]


@settings(max_examples=40)
@given(schemas(), st.data())
def test_signatures_equal_the_specification(schema, data):
    row = st.tuples(*(st.none() | CLEANED[field.kind] for field in schema.fields.values()))
    rows = data.draw(st.lists(row, min_size=1, max_size=4))
    for values, signature in zip(rows, encode(schema, *rows), strict=True):
        fields = reference.signature(dict(zip(schema.fields, values, strict=True)), schema, ATTRIBUTES, MASTER)
        assert signature.tobytes() == b"".join(b"".join(parts) + b"\1" if parts else bytes(32) for parts in fields)


@pytest.mark.parametrize(("seed", "count", "required"), [(0, 1, False), (1, 70, False), (2, 50, True)])
def test_an_upload_equals_the_specification(seed, count, required):
    schema = Schema(encoding=MATCH_KEYS, fields=FOUR.fields | {"dob": {"kind": "date", "required": required}})
    people = awkward_people(seed, count)
    arguments = schema, people, refs_of(people), (MASTER, REF_KEY)
    assert by_product(*arguments) == by_reference(*arguments)


@pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["name"])
def test_published_vectors(case):
    schema = Schema.model_validate(case["schema"])
    assert layout_of(schema, 1).model_dump(mode="json") == case["layout"]
    for slot, recipe in case["recipes"].items():
        assert json.loads(json.dumps(recipes_of(layout_of(schema, 1))[int(slot)]._asdict())) == recipe
    people, refs = ([person[key] for person in case["people"]] for key in ("variants", "ref"))
    arguments = (
        schema,
        people,
        list(map(bytes.fromhex, refs)),
        [bytes.fromhex(VECTORS[k]) for k in ("master", "ref_key")],
    )
    expected = [base64.b64decode(person["vector"]) for person in case["people"]], case["histogram"]
    assert by_product(*arguments) == by_reference(*arguments) == expected


@pytest.mark.parametrize("kind", ["one surname", "one person", "awkward"])
def test_no_slot_repeats_a_value_or_favours_a_bit(kind):
    rng = Random(0)
    people = {
        "one surname": lambda: [[stranger(rng, "smith")] for _ in range(2000)],
        "one person": lambda: [[stranger(rng)]] * 2000,
        "awkward": lambda: awkward_people(0, 2000),
    }[kind]()
    tags = np.sort(tags_of(FOUR, people), axis=0)
    assert np.count_nonzero(tags[1:] == tags[:-1]) <= 2  # chance gives 0.12
    assert np.abs(np.unpackbits(tags.view(np.uint8), axis=1).mean(axis=0) - 0.5).max() < 0.06  # 5.4 deviations


def test_dummies_are_repeatable_and_one_owners_own():
    people = [[["ada", "okafor", "19500324", None]]]
    ours, again, theirs = (tags_of(FOUR, people, keys=(MASTER, key))[0] for key in (REF_KEY, REF_KEY, bytes(32)))
    assert np.array_equal(ours, again)
    street = sorted(FOUR.fields).index("street")
    is_real = [street not in dict(recipe.parts) for recipe in recipes_of(layout_of(FOUR, 1))]
    assert (ours == theirs).tolist() == is_real
    assert 0 < sum(is_real) < 256


def test_a_slot_that_a_top_up_closes_changes_for_everybody_and_an_open_one_only_where_a_newcomer_has_the_value():
    rng = Random(5)
    people = [[stranger(rng, "smith")] for _ in range(900)]
    before, after = tags_of(FOUR, people[:600]), tags_of(FOUR, people)[:600]
    # Another owner's upload of the same people shows which slots are open.
    was_open, is_open = (
        (tags == tags_of(FOUR, file, keys=(MASTER, bytes(32)))[:600]).any(axis=0)
        for tags, file in ((before, people[:600]), (after, people))
    )
    changed = before != after
    assert (was_open != is_open).any()
    assert changed[:, was_open != is_open].all()
    tagger, columns = Tagger(layout_of(FOUR, 1), MASTER), encode(FOUR, *(rows[0] for rows in people)).T
    for slot in np.flatnonzero(was_open == is_open):
        values = tagger.values(slot, columns)
        assert np.isin(values[:600][changed[:, slot]], values[600:]).all()


def test_the_order_of_the_file_changes_nothing():
    people = awkward_people(3, 200)
    assert np.array_equal(tags_of(FOUR, people)[::-1], tags_of(FOUR, people[::-1], refs=refs_of(people)[::-1]))


def test_variants_and_duplicates_do_not_cancel_each_other():
    ada, crowd = ["ada", "okafor", "19500324", "7 mill lane"], [[stranger(Random(seed))] for seed in range(100)]
    partner = tags_of(FOUR, [[ada]], keys=(MASTER, bytes(32)))
    alone = tags_of(FOUR, [[ada], *crowd])[0] == partner[0]
    assert alone.sum() > 240
    assert np.array_equal(tags_of(FOUR, [[ada, ada], *crowd])[0] == partner[0], alone)
    thrice = tags_of(FOUR, [[ada], [ada], [ada], *crowd])[:3] == partner
    assert np.array_equal(thrice.sum(axis=0), alone)
    assert thrice.sum(axis=1).min() > 30


def test_a_large_files_histogram_is_of_a_sample(monkeypatch):
    rng = Random(4)
    people = [[stranger(rng, "smith")] for _ in range(3000)]
    whole = vectors_of(FOUR, people).histogram
    monkeypatch.setattr(vectors, "SAMPLED_HOLDERS", 800)
    sampled = vectors_of(FOUR, people).histogram
    assert sampled.pairs < 0.7 * whole.pairs
    in_sample, in_all = (sum(map(sum, histogram.counts)) / histogram.pairs for histogram in (sampled, whole))
    assert in_sample == pytest.approx(in_all, rel=0.1)


def test_the_quick_test_for_closed_slots_changes_nothing(monkeypatch):
    rng = Random(3)
    homes = [stranger(rng) for _ in range(12)]
    people = [
        [[given, rng.choice(homes)[1], born, rng.choice(homes)[3]]] for given, _, born, _ in map(stranger, [rng] * 2000)
    ]
    people[::3] = [[row, [*row[:3], rng.choice(homes)[3]]] for (row,) in people[::3]]
    verdicts, quick_test = [], vectors._is_plainly_closed
    monkeypatch.setattr(vectors, "log2", lambda _: 99)  # as in a file so large that every slot is weak
    monkeypatch.setattr(vectors, "_is_plainly_closed", lambda *given: verdicts.append(quick_test(*given)) or False)
    without = by_product(FOUR, people, refs_of(people), (MASTER, REF_KEY))
    monkeypatch.setattr(vectors, "_is_plainly_closed", quick_test)
    assert by_product(FOUR, people, refs_of(people), (MASTER, REF_KEY)) == without
    assert 0 < sum(verdicts) < len(verdicts)


@pytest.mark.parametrize("sort", [runs._by_numpy, runs._by_polars, runs.sorted_keys])
@pytest.mark.parametrize("kind", [np.uint32, np.uint64, np.int64])
def test_either_sort_gives_the_same(sort, kind):
    keys = np.random.default_rng(1).integers(np.iinfo(kind).max, size=40_000, dtype=kind)
    assert sort(keys.copy()).tolist() == sorted(keys.tolist())
