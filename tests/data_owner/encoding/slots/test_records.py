import hashlib
import json
import os
import re
import subprocess
import sys
from collections import Counter
from functools import cache, partial
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_owner.columns.headers import attributes_of
from data_owner.encoding import runs
from data_owner.encoding.interface import Roles, Seat
from data_owner.encoding.match_keys import layout_of
from data_owner.encoding.slots.decoys import summarise
from data_owner.encoding.slots.ladder import ladder_of, records_for
from data_owner.encoding.slots.records import Slots
from protocol.match_keys.layout import MOST_DECOY_BYTES, Decoys
from protocol.match_keys.patterns import as_text
from protocol.schema import Schema
from tests import ROOT
from tests.data_owner.encoding.slots import reference
from tests.data_owner.encoding.test_v2_encoding import ATTRIBUTES, CLEANED, MASTER, encode
from tests.data_owner.encoding.version1.test_vectors import FOUR, REF_KEY, awkward_people, refs_of, schemas, stranger

VECTORS = ROOT / "docs/vectors/match-keys-2.json"
KEYS, OTHER_KEYS = (MASTER, REF_KEY), (MASTER, bytes(32))
ADA = ["ada", "okafor", "19500324", "7 mill lane"]
CROWD = [[stranger(Random(seed))] for seed in range(60)]


def slots_of(schema, people, keys=KEYS, refs=None, seat=(0, 1), sent=None):
    refs = refs or refs_of(people)
    signatures = encode(schema, *(row for rows in people for row in rows), master=keys[0])
    owners = np.repeat(np.arange(len(people)), list(map(len, people)))
    roles = sent and Roles(np.array([ref in sent for ref in refs]), np.ones(len(refs), bool))
    packed = np.frombuffer(b"".join(refs), np.uint8).reshape(-1, 16)
    return Slots(signatures, owners, packed, layout_of(schema), keys, Seat(*seat), roles=roles)


def by_product(schema, people, keys=KEYS, refs=None, seat=(0, 1), sent=None):
    refs = refs or refs_of(people)
    slots, places = slots_of(schema, people, keys, refs, seat, sent), np.arange(len(refs))
    places = places[[not sent or ref in sent for ref in refs]]
    records = slots.of(places).reshape(len(places), -1)
    made = {refs[place]: own.tobytes() for place, own in zip(places, records, strict=True)}
    return made, Counter(as_text(slots.decoy_patterns()))


def by_reference(schema, people, keys=KEYS, refs=None, seat=(0, 1), sent=None):
    attributes, layout = {name: attribute.name for name, attribute in attributes_of(schema).items()}, layout_of(schema)

    def signed(row):
        return reference.signature(dict(zip(schema.fields, row, strict=True)), schema, attributes, layout, keys[0])

    signatures = {ref: list(map(signed, rows)) for ref, rows in zip(refs or refs_of(people), people, strict=True)}
    return reference.upload(signatures, layout, *keys, Seat(*seat), sent)


def sealed(people, schema=FOUR, **options):
    """For each person who is sent, {tag: atoms}."""
    return [reference.unpacked(own, len(schema.fields)) for own in by_product(schema, people, **options)[0].values()]


def pattern(one, other):
    return reference.pattern_of([(one[tag], other[tag]) for tag in one.keys() & other.keys()])


@settings(max_examples=4)
@given(schemas())
def test_the_ladder_equals_the_specification(schema):
    layout = layout_of(schema)
    assert [(dict(recipe.pieces), recipe.mirrored) for recipe in ladder_of(layout)] == reference.ladder(layout)


@settings(max_examples=40)
@given(schemas(), st.data())
def test_signatures_equal_the_specification(schema, data):
    row = st.tuples(*(st.none() | CLEANED[field.kind] for field in schema.fields.values()))
    rows = data.draw(st.lists(row, min_size=1, max_size=4))
    for values, signature in zip(rows, encode(schema, *rows), strict=True):
        record = dict(zip(schema.fields, values, strict=True))
        assert signature.tobytes() == b"".join(
            reference.signature(record, schema, ATTRIBUTES, layout_of(schema), MASTER)
        )


@pytest.mark.parametrize(
    ("seed", "count", "seat", "sent"), [(0, 1, (0, 1), 1), (1, 30, (1, 1), 30), (2, 30, (3, 4, True), 12)]
)
def test_an_upload_equals_the_specification(seed, count, seat, sent, monkeypatch):
    schema = Schema(fields=FOUR.fields | {"street": "code" if seat[1] > 1 else "text"})
    people = awkward_people(seed, count)
    for rows in people[:: 1 + seed]:  # few enough to be compared as blanks, with the last seed
        rows[0] = [*rows[0][:2], f"{(rows[0][2] or '1950')[:4]}0101", rows[0][3]]
    for at, rows in enumerate(people[:9]):
        rows[0][:2] = ["nguyen", "hung"] if at == 8 else ["hung", "nguyen"] if at % 2 else [rows[0][0], "nguyen"]
    options = {"seat": seat, "sent": set(refs_of(people)[-sent:])}
    assert by_product(schema, people, **options) == (expected := by_reference(schema, people, **options))
    use_kernels(monkeypatch)
    assert by_product(schema, people, **options) == expected


def test_the_kernels_equal_numpy_and_a_top_up_needs_no_decoys(monkeypatch):
    people = awkward_people(3, 2100)  # more rows than the kernels take at once, and enough for common values
    sent = set(refs_of(people)[::50])
    whole, top_up = by_product(FOUR, people), by_product(FOUR, people, sent=sent)[0]
    use_kernels(monkeypatch)
    assert by_product(FOUR, people) == whole
    assert sum(whole[1].values()) > 10
    monkeypatch.setitem(globals(), "Slots", partial(Slots, with_decoys=False))
    assert by_product(FOUR, people, sent=sent)[0] == top_up


def test_a_large_file_is_encoded_without_a_numba_that_does_not_work(monkeypatch):
    expected = by_product(FOUR, CROWD)
    monkeypatch.setitem(sys.modules, "data_owner.encoding.kernels", None)  # as when numba refuses the numpy beside it
    monkeypatch.setattr(runs, "_compiler", cache(runs._compiler.__wrapped__))
    monkeypatch.setattr(runs, "_LARGE", 0)
    assert by_product(FOUR, CROWD) == expected


def use_kernels(monkeypatch):
    monkeypatch.setattr(runs, "_LARGE", 0)
    monkeypatch.setattr(runs, "_WORTH_WAITING", 0)
    assert runs.is_large(0)


def test_a_first_large_file_does_not_wait_for_the_kernels_which_another_process_compiles(tmp_path):
    check = """
from plumbing import compiling
from tests.data_owner.encoding.slots.test_records import *
expected, runs._LARGE = by_product(FOUR, CROWD), 0
assert not runs.is_large(0)
assert by_product(FOUR, CROWD) == expected
assert runs.expect(0).wait() == 0
assert compiling.load_or_compile(sys.modules["data_owner.encoding.kernels"].warm_up) is None
loaded = compiling._compile.cache_info().currsize
assert runs.is_large(0)
assert by_product(FOUR, CROWD) == expected
assert compiling._compile.cache_info().currsize == loaded
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", check], env=environment, cwd=ROOT, check=True)


def test_published_vectors():
    vectors = json.loads(VECTORS.read_text())
    keys = [bytes.fromhex(vectors[name]) for name in ("master", "ref_key")]
    for case in vectors["cases"]:
        schema = Schema.model_validate(case["schema"])
        assert layout_of(schema).model_dump(mode="json") == case["layout"]
        for number, recipe in case["recipes"].items():
            assert json.loads(json.dumps(ladder_of(layout_of(schema))[int(number)]._asdict())) == recipe
        people, refs = ([person[key] for person in case["people"]] for key in ("variants", "ref"))
        for make in (by_product, by_reference):
            records, decoys = make(
                schema, people, keys, list(map(bytes.fromhex, refs)), (case["position"], case["partners"])
            )
            assert decoys == case["decoys"]
            for person in case["people"]:
                own = records[bytes.fromhex(person["ref"])]
                assert own.hex().startswith(person["first_record"])
                assert hashlib.sha256(own).hexdigest() == person["sha256"]


def test_codes_with_the_same_tokens_are_not_equal():
    schema = Schema(fields={"given": "name", "surname": "name", "number": {"kind": "code", "required": True}})
    ours, same, other = (
        sealed([[["ada", "okafor", number]]], schema, keys=keys)[0]
        for number, keys in (("0000123000", KEYS), ("0000123000", OTHER_KEYS), ("0001230000", OTHER_KEYS))
    )
    assert (pattern(ours, same)[1], pattern(ours, other)[1]) == ("9", "1")


@pytest.mark.parametrize(
    ("theirs", "expected"),  # for the date, the given name, the street and the surname
    [
        (ADA, "9999"),
        ([*ADA[:3], None], "9909"),
        (["ada", "okafer", *ADA[2:]], "999[4-8]"),
        (["ada", "lindqvist", *ADA[2:]], "999[12]"),
        (["okafor", "ada", *ADA[2:]], "9[4-9]9[4-9]"),
    ],
)
def test_atoms_show_how_the_fields_agree(theirs, expected):
    assert re.match(
        expected, pattern(sealed([[ADA], *CROWD[:30]])[0], sealed([[theirs], *CROWD[30:]], keys=OTHER_KEYS)[0])
    )


def test_two_blanks_are_not_equal():
    people = [[[*row[:3], None]] for (row,) in CROWD[:30]]
    assert pattern(sealed(people)[0], sealed(people, keys=OTHER_KEYS)[0])[:4] == "9909"


@pytest.mark.parametrize(
    ("given", "required", "expected"), [("adah", False, "9"), ("bea", False, "[1-5]"), ("bea", True, "9")]
)
def test_the_first_of_january_is_equal_only_with_equal_initials_unless_it_is_required(given, required, expected):
    schema = Schema(fields=FOUR.fields | {"dob": {"kind": "date", "required": required}})
    ours, theirs = ([[[name, "okafor", "19500101", "7 mill lane"]]] for name in ("ada", given))
    assert re.match(expected, pattern(sealed(ours, schema)[0], sealed(theirs, schema, keys=OTHER_KEYS)[0]))


@pytest.mark.parametrize("kind", ["one surname", "one person", "awkward"])
def test_no_tag_repeats_and_no_bit_is_favoured(kind):
    rng = Random(0)
    people = {
        "one surname": lambda: [[stranger(rng, "smith")] for _ in range(400)],
        "one person": lambda: [[stranger(rng)]] * 400,
        "awkward": lambda: awkward_people(0, 400),
    }[kind]()
    records = slots_of(FOUR, people).of(np.arange(400))
    tags = records[:, :96].copy().view("V6").ravel()
    assert len(np.unique(tags)) == len(tags) == 400 * 288
    unsorted = np.hstack([records[:, :96].reshape(-1, 6)[:, :4], records[:, 96:].reshape(len(tags), -1)])
    assert np.abs(np.unpackbits(unsorted, axis=1).mean(axis=0) - 0.5).max() < 0.008  # 5.4 deviations


def test_equal_tags_show_nothing_of_unequal_values_but_that_they_differ():
    """A mask would give the same difference of atoms in every slot, and so a fingerprint of the two values."""
    schema = Schema(fields={"given": "name", "surname": "name", "dob": "date", "ward": "category"})
    ours, theirs = (
        sealed([[[*ADA[:3], ward]]], schema, keys=keys)[0] for ward, keys in (("a", KEYS), ("b", OTHER_KEYS))
    )
    differences = Counter(ours[tag][3][11] ^ theirs[tag][3][11] for tag in ours.keys() & theirs.keys())
    assert len(differences) == 4
    assert max(differences.values()) < 0.4 * differences.total()


def test_dummies_are_repeatable_and_one_owners_own():
    people = [[["ada", None, None, None]], *CROWD]
    ours, again, theirs = (sealed(people, keys=keys)[0] for keys in (KEYS, KEYS, OTHER_KEYS))
    assert ours == again
    assert 0 < len(ours.keys() & theirs.keys()) == slots_of(FOUR, people).real_tags[0] < len(ours)


def test_a_correction_changes_dummies_as_it_changes_tags():
    """Otherwise the linkage unit could count a person's real slots, by sending order alone."""
    before, after = (
        sealed([[[None, None, "19500324", street]], *CROWD])[0] for street in ("7 mill lane", "40 quay road")
    )
    kept = before.keys() & after.keys()
    assert len(kept) > slots_of(FOUR, [[[None, None, "19500324", "7 mill lane"]], *CROWD]).real_tags[0] / 2
    assert np.mean([before[tag][2] == after[tag][2] for tag in kept]) < 0.02
    assert all(before[tag][0] == after[tag][0] for tag in kept)


def test_the_order_of_the_file_changes_nothing():
    people = awkward_people(3, 100)
    assert by_product(FOUR, people) == by_product(FOUR, people[::-1], refs=refs_of(people)[::-1])


def test_a_person_who_is_sent_alone_has_the_same_records():
    slots = slots_of(FOUR, [[ADA], CROWD[0]])
    alone = [slots.of(np.array([person])) for person in (0, 1)]
    assert np.array_equal(np.vstack(alone), slots.of(np.arange(2)))


def test_variants_and_duplicates_do_not_cancel_each_other():
    partner = sealed([[ADA], *CROWD], keys=OTHER_KEYS)[0].keys()
    assert sealed([[ADA, ADA], *CROWD])[0].keys() == partner
    shared = [own.keys() & partner for own in sealed([[ADA], [ADA], [ADA], *CROWD])[:3]]
    assert sum(map(len, shared)) == len(set().union(*shared)) > 0.95 * len(partner)
    assert min(map(len, shared)) > 60


def test_the_decoys_do_not_show_how_many_duplicates_there_are():
    patterns = np.array([[1, 9, 9, 9, 3]], np.uint8)
    told = {holders: summarise(patterns, 1000, holders, layout_of(FOUR)) for holders in (1000, 999, 750, 100)}
    assert told[1000] == told[999] == told[750] == Decoys(people=1000, patterns={"19993": 1})
    assert told[100].patterns == {"19993": 8}


def test_relatives_in_two_files_share_no_tag_if_either_file_has_households_unless_one_has_a_blank():
    families = [
        [[*stranger(Random(-seed))[:1], row[1], "20010203", row[3]]] for seed, (row,) in enumerate(CROWD[:9], 1)
    ]

    def shared(theirs, others):
        ours = sealed([[ADA], *CROWD[:30], *others])[0]
        return ours.keys() & sealed([[theirs], *CROWD[30:]], keys=OTHER_KEYS, seat=(1, 1))[0].keys()

    husband = ["wyn", "okafor", "19711108", "7 mill lane"]
    assert shared(husband, others=[])  # neither file shows a household
    assert not shared(husband, families)
    assert shared([None, "okafor", None, "7 mill lane"], families)


def test_many_decoys_are_sampled_to_fit_and_the_closest_are_kept():
    layout, rng = layout_of(FOUR), np.random.default_rng(0)
    patterns = np.vstack(
        [
            rng.integers(9, size=(60_000, 5), dtype=np.uint8) // np.uint8([1, 1, 1, 1, 4]),
            np.array([[9, 9, 9, 9, 8]], np.uint8),
        ]
    )
    decoys = summarise(patterns, 1000, 1000, layout)
    assert len(decoys.model_dump_json()) <= MOST_DECOY_BYTES
    assert decoys.patterns["99998"] == 1
    assert sum(decoys.patterns.values()) == pytest.approx(len(patterns), rel=0.001)


@pytest.mark.parametrize(("people", "most"), [(40, 8000), (50_000, 8000), (10**6, 2600), (10**7, 2600)])
def test_a_person_with_five_fields_takes_no_more_than_is_promised(people, most):
    layout = layout_of(Schema(fields=FOUR.fields | {"postcode": "code"}))
    assert most / 2 < records_for(layout, people) * (16 + layout.record_bytes) <= most
    assert 16 * records_for(layout, people) == reference.slots_for(layout, people)
