"""Rows become people, and people get their variants."""

import json
from collections import Counter
from math import log2
from random import Random

import numpy as np
import pytest

from data_owner.encoding.files import encode_file
from data_owner.messages.errors import Caution
from data_owner.people.variants import choose_variants
from data_owner.project.pseudonyms import make_refs
from data_owner.reading import ReadOptions
from protocol.errors import InputError
from protocol.schema import Schema
from tests import ROOT
from tests.data_owner.reading.tables import MASTER, encode, records, save
from tests.linkage_bench.people_reference import Population

FIELDS = {"given_name": "name", "surname": "name", "birth_date": "date", "address": "text"}
SCHEMA = Schema(encoding={"profile": "filters"}, fields=FIELDS)
HEADER = ["id", "patient", *FIELDS]
ADA = ["Adaline", "Kingsley", "1950-03-24", "12 Mill Lane"]
MARRIED = ["Adaline", "Lovelace", "1950-03-24", "12 Mill Lane"]
MOVED = ["Adaline", "Kingsley", "1950-03-24", "873 Harbour Parade"]
BOTH = ["Adaline", "Lovelace", "1950-03-24", "873 Harbour Parade"]
UNRELATED = ["Tom", "Whitford", "1987-11-15", "4 Quay Street"]
SON = ["Hugo", "Kingsley", "1978-12-09", "12 Mill Lane"]
THIN = ["", "", "", ""]


def grouped(folder, rows, schema=SCHEMA, column="patient"):
    """`rows` are pairs of a person value and cells. Their IDs are r0, r1 and so on."""
    table = [HEADER, *([f"r{at}", person, *cells] for at, (person, cells) in enumerate(rows))]
    return encode(folder, table, schema, person_column=column)


def groups(encoded):
    return sorted(sorted(encoded.ids.filter(encoded.row_people == person)) for person in range(len(encoded.labels)))


def filter_of(folder, cells):
    return grouped(folder, [("", cells)]).filters.tobytes()


def others(count):
    people = Population(Random(1), common_names=False, households=0).draw(count)
    return [[person[field] for field in list(FIELDS)[:3]] + [""] for person in people]


def test_a_persons_rows_share_its_distinct_filters_and_thin_rows_belong_to_it(tmp_path):
    rows = [("7", THIN), ("8", UNRELATED), ("7", ADA), ("7", BOTH), ("7", ADA), ("", ADA), ("", ADA), ("9", THIN)]
    encoded = grouped(tmp_path, rows)
    assert groups(encoded) == [["r0", "r2", "r3", "r4"], ["r1"], ["r5"], ["r6"]]
    assert encoded.people.tolist() == [0, 1, 1, 2, 3]
    assert set(map(bytes, encoded.filters[1:3])) == {filter_of(tmp_path, ADA), filter_of(tmp_path, BOTH)}
    assert (encoded.rows, encoded.set_aside["row"].to_list()) == (8, [9])
    assert not any(isinstance(note, Caution) for note in encoded.notes)


def test_a_row_without_a_person_keeps_the_ref_of_its_id_and_no_person_value_has_that_ref(tmp_path):
    refs = make_refs(grouped(tmp_path, [("", ADA), ("r0", UNRELATED)]).labels, MASTER)
    assert refs[0] == make_refs(grouped(tmp_path, [("", ADA)], column=None).ids, MASTER)[0] != refs[1]


def test_peoples_refs_give_the_published_vectors(tmp_path):
    vectors = json.loads((ROOT / "docs/vectors/refs.json").read_text(encoding="utf-8"))
    labels = grouped(tmp_path, [(value, ADA) for value in vectors["person_refs"]]).labels
    refs = make_refs(labels, bytes.fromhex(vectors["ref_key"]))
    assert refs.bin.encode("hex").to_list() == list(vectors["person_refs"].values())


def test_ids_may_repeat_within_a_person_only(tmp_path):
    table = [HEADER, ["a", "7", *ADA], ["b", "8", *UNRELATED], ["a", "9", *MARRIED]]
    encoded = encode(tmp_path, table, SCHEMA, person_column="id")
    assert (encoded.ids.to_list(), encoded.id_rows.to_list()) == (["a", "b"], [2, 1])
    for column in ("patient", None):
        with pytest.raises(InputError, match="Row 4 has a repeated ID, the same as in row 2"):
            encode(tmp_path, table, SCHEMA, person_column=column)


def test_a_name_of_several_words_also_goes_in_its_short_forms(tmp_path):
    encoded = grouped(tmp_path, [("", UNRELATED), ("", ["Adaline Mary", "Kingsley Lovelace", *ADA[2:]])], column=None)
    assert encoded.people.tolist() == [0, 1, 1, 1]
    assert set(map(bytes, encoded.filters)) > {filter_of(tmp_path, ADA), filter_of(tmp_path, MARRIED)}


def test_former_names_and_addresses_survive_a_thousand_mistyped_rows_in_any_order(tmp_path):
    random = Random(1)

    def mistyped(cell):
        at = random.randrange(len(cell))
        return cell[:at] + random.choice("abcdefgh") + cell[at + 1 :] if random.random() < 0.15 else cell

    rows = [("7", [mistyped(ADA[0]), mistyped(ADA[1]), ADA[2], mistyped(ADA[3])]) for _ in range(995)]
    rows += [("7", MARRIED), ("7", MARRIED), ("7", MOVED), ("7", BOTH), ("7", [*ADA[:3], ""])]
    encoded = grouped(tmp_path, rows)
    assert encoded.people.tolist() == [0] * 8
    assert set(map(bytes, encoded.filters)) > {filter_of(tmp_path, cells) for cells in (ADA, MARRIED, MOVED, BOTH)}
    random.shuffle(rows)
    assert records(grouped(tmp_path, rows)) == records(encoded)


def test_encoding_1_sends_the_commonest_complete_row_and_says_so(tmp_path):
    pinned = Schema(version=1, encoding={"profile": "filters"}, fields=FIELDS)
    encoded = grouped(tmp_path, [("7", MARRIED), *[("7", [*ADA[:3], ""])] * 3, ("7", ADA), ("7", ADA)], pinned)
    assert encoded.filters.tobytes() == grouped(tmp_path, [("7", ADA)], pinned).filters.tobytes()
    assert [note.code for note in encoded.notes] == ["one-variant"]


@pytest.mark.parametrize("most", [1, 2, 5])
def test_the_choice_for_all_people_at_once_is_that_of_a_plain_loop(most):
    random = np.random.default_rng(most)
    pool = np.packbits(random.random((12, 1000)) < random.uniform(0.2, 0.3, (12, 1)), axis=1)
    filters, people = pool[random.integers(12, size=400)], random.integers(-1, 60, size=400)
    chosen, _ = choose_variants(filters, people, len(filters), most)
    assert (np.diff(people[chosen]) >= 0).all()

    for person in range(60):
        counts = Counter(int.from_bytes(row) for row in filters[people == person])
        found = {int.from_bytes(row) for row in filters[chosen[people[chosen] == person]]}
        weights = {bits: 1 + log2(rows) for bits, rows in counts.items()}
        fullest = max(map(int.bit_count, counts), default=0)
        gains = {bits: weights[bits] * bits.bit_count() for bits in counts if bits.bit_count() >= 0.9 * fullest}
        expected = set()
        while gains and len(expected) < most:
            expected.add(max(gains, key=lambda bits: (gains[bits], bits in found)))  # a tie may go either way
            gains = {
                bits: weights[bits] * min((bits & ~other).bit_count() for other in expected) ** 2
                for bits in counts.keys() - expected
            }
        assert found == expected
    assert (people[chosen] >= 0).all()


@pytest.mark.parametrize(
    "same",
    [
        ["Addie", "Lovelace", "1950-03-24", "4 Quay Street"],
        ["Adaline", "Lovelace", "1905-12-30", ""],
        ["Kingsley", "Adaline", "", "12 Mill Lane"],
        ["Dell", "Kingsley", "1950-11-09", "12 Mill Lane"],
        ["Dell", "Kingsley", "", "12 Mill Lane"],
        ["Adalien", "Lovelace", "", "4 Quay Street"],
        ["Kingsley", "Adlen", "", "4 Quay Street"],
    ],
)
def test_changes_and_errors_do_not_split_a_person(tmp_path, same):
    assert groups(grouped(tmp_path, [("7", ADA), ("7", same)])) == [["r0", "r1"]]


@pytest.mark.parametrize("value", ["0", "UNKNOWN", "99999999", "n/a", "Z123"])
def test_a_placeholder_joins_nobody(tmp_path, value):
    rows = [(value, cells) for cells in [*others(6), THIN]] + [(f"p{at}", ADA) for at in range(9)]
    encoded = grouped(tmp_path, rows)
    assert (len(encoded.labels), encoded.set_aside["row"].to_list()) == (15, [8])
    (caution,) = (note for note in encoded.notes if isinstance(note, Caution))
    assert "7 (rows 2, 3, 4, 5, 6 and 2 more)" in caution


def test_a_number_like_a_placeholder_may_be_a_real_one_but_vouches_for_no_thin_row(tmp_path):
    assert groups(grouped(tmp_path, [("0", ADA), ("0", MOVED), ("0", THIN)])) == [["r0", "r1"]]


@pytest.mark.parametrize("other", [UNRELATED, SON])
def test_somebody_elses_row_is_split_off_or_set_aside_if_the_id_is_shared(tmp_path, other):
    rows = [("7", other), ("7", ADA), ("7", ADA), ("7", BOTH), *((f"p{at}", ADA) for at in range(5))]
    assert groups(grouped(tmp_path, rows))[:2] == [["r0"], ["r1", "r2", "r3"]]
    table = [HEADER, *([person, "", *cells] for person, cells in rows)]
    encoded = encode(tmp_path, table, SCHEMA, person_column="id")
    assert encoded.set_aside.rows() == [(row, "an ID that plainly different people share") for row in (2, 3, 4, 5)]
    assert "7" not in encoded.ids


def test_a_stray_row_in_a_long_file_is_named_but_is_no_warning(tmp_path):
    rows = [("7", UNRELATED), ("7", ADA), ("7", ADA), *((f"p{at}", cells) for at, cells in enumerate(others(200)))]
    (note,) = (note for note in grouped(tmp_path, rows).notes if "person value" in note)
    assert "1 (row 2)" in note
    assert not isinstance(note, Caution)


@pytest.mark.parametrize("values", [1, 3, 100])
def test_a_ward_or_a_postcode_is_no_person_column(tmp_path, values):
    with pytest.raises(InputError, match="does not tell people apart") as caught:
        grouped(tmp_path, [(f"W{at % values}", cells) for at, cells in enumerate(others(200))])
    assert "W0" not in str(caught.value)


def test_a_full_name_alone_shows_different_people_and_keeps_a_married_name(tmp_path):
    rows = [("7", "Ann Smithson"), ("7", "Ann Jones"), ("8", "Tom Whitford"), ("8", "Hugo Kingsley"), ("9", "Al Roe")]
    table = [["id", "patient", "name", "address"], *([at, *row, "4 Quay Street"] for at, row in enumerate(rows))]
    encoded = encode(tmp_path, table, Schema(fields={"name": "name", "address": "text"}), person_column="patient")
    assert groups(encoded) == [["0", "1"], ["2"], ["3"], ["4"]]


def test_a_field_of_the_schema_does_not_vouch_for_itself_as_the_person_column(tmp_path):
    rows = [[at, "", *cells[:2], f"19{at % 20 + 50}-03-24", ""] for at, cells in enumerate(others(60))]
    with pytest.raises(InputError, match="does not tell people apart"):
        encode_file(save(tmp_path, [HEADER, *rows]), SCHEMA, MASTER, ReadOptions(person_column="birth_date"))
