from collections import Counter

import polars as pl
import pytest

from linkage_bench.people import DEFAULT_FIELDS, ErrorKind, write_task
from linkage_bench.people.region import score_keys
from protocol.errors import InputError


@pytest.fixture(autouse=True)
def several_batches(monkeypatch):
    monkeypatch.setattr("linkage_bench.people.task._BATCH_ROWS", 250)


def generate(folder, **options):
    write_task(folder, **{"left": 600, "right": 400, "overlap": 1, "error_rate": 0, "seed": 1} | options)
    return [pl.read_csv(folder / f"{name}.csv", infer_schema=False) for name in ("left", "right", "truth")]


def true_pairs(folder, **options):
    left, right, truth = generate(folder, **options)
    left, right = (side.rows_by_key("id", named=True, unique=True) for side in (left, right))
    return [(left[a], right[b]) for a, b in truth.rows()]


def changes(pairs):
    return [(a, b, field) for a, b in pairs for field in a if a[field] != b[field]]


@pytest.mark.parametrize(
    ("left", "right", "overlap", "shared"), [(600, 400, 0.25, 100), (50, 400, 1, 50), (1, 1, 0, 0)]
)
def test_sizes_and_overlap(tmp_path, left, right, overlap, shared):
    assert [len(table) for table in generate(tmp_path, left=left, right=right, overlap=overlap)] == [
        left,
        right,
        shared,
    ]


def test_the_seed_decides_everything(tmp_path):
    first, again, other = (generate(tmp_path, error_rate=0.3, seed=seed)[1] for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize("rate", [0, 0.1, 0.5])
def test_fields_differ_at_the_error_rate(tmp_path, rate):
    pairs = true_pairs(tmp_path, error_rate=rate)
    assert len(changes(pairs)) / len(pairs) / len(DEFAULT_FIELDS) == pytest.approx(rate, rel=0.2)


def differing_middles(a, b):
    while a and b and a[0] == b[0]:
        a, b = a[1:], b[1:]
    while a and b and a[-1] == b[-1]:
        a, b = a[:-1], b[:-1]
    return a, b


@pytest.mark.parametrize(
    ("kind", "seen", "unseen"),
    [
        (ErrorKind.TYPING, [("a", ""), ("", "x"), ("ar", "ra")], [("m", "rn")]),
        (ErrorKind.OCR, [("m", "rn"), ("1", "7")], [("y", "i")]),
        (ErrorKind.PHONETIC, [("y", "i"), ("c", "k")], [("1", "7")]),
    ],
)
def test_spelling_errors_are_small_and_of_their_kind(tmp_path, kind, seen, unseen):
    pairs = true_pairs(tmp_path, error_rate=1, errors=[kind])
    edits = {differing_middles(a[field], b[field]) for a, b, field in changes(pairs)}
    assert max(len(part) for edit in edits for part in edit) <= 2
    assert edits >= set(seen)
    assert not edits & set(unseen)


def test_swaps_exchange_names_or_day_and_month(tmp_path):
    changed = changes(true_pairs(tmp_path, error_rate=0.3, errors=[ErrorKind.SWAP]))
    assert {field for *_, field in changed} == {"given_name", "surname", "birth_date"}
    for a, b, _ in changed:
        assert {a["given_name"], a["surname"]} == {b["given_name"], b["surname"]}
        assert sorted(a["birth_date"].split("-")) == sorted(b["birth_date"].split("-"))


def test_missing_values(tmp_path):
    changed = changes(true_pairs(tmp_path, error_rate=0.3, errors=[ErrorKind.MISSING]))
    assert {b[field] for _, b, field in changed} == {None}
    left, *_ = generate(tmp_path, missing=0.2)
    assert left["surname"].null_count() / len(left) == pytest.approx(0.2, rel=0.25)


def test_duplicates_households_and_common_names(tmp_path):
    left, _, truth = generate(tmp_path, duplicates=0.25)
    assert left.drop("id").n_unique() == 450
    assert max(Counter(truth["right_id"]).values()) > 1
    left, *_ = generate(tmp_path, households=0.5)
    assert left.n_unique(["surname", "street"]) == pytest.approx(300, rel=0.15)
    assert left.n_unique(["surname", "street", "birth_date"]) < len(left)
    assert generate(tmp_path, common_names=True)[0]["surname"].n_unique() <= 50


@pytest.mark.parametrize("options", [{"overlap": 1.5}, {"left": 0}, {"fields": ["shoe"]}, {"duplicates": 1}], ids=str)
def test_impossible_options_are_refused(tmp_path, options):
    with pytest.raises(InputError):
        generate(tmp_path, **options)


def test_keys_that_mix_people_and_people_who_are_split_are_counted():
    truth = {"a1": "Ann", "a2": "Ann", "a3": "Ann", "b": "Bo", "c": "Cy", "d": "Di", "withdrawn": "Ed"}
    keys = {"a1": "1", "a2": "2", "a3": "3", "b": "3", "c": "4", "d": "4"}
    assert score_keys(keys, truth)._asdict() == {"keys": 4, "people": 4, "mixed": 2, "split": 1}
