"""A study's runs: the clusters against a plain reference, and what stays from one run to the next."""

import io
from collections import Counter
from functools import cache
from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_owner.encoding import encoding_of
from data_owner.encoding.files import encode_file
from data_owner.reading import ReadOptions, as_input
from linkage_bench.people import DEFAULT_FIELDS, KINDS
from linkage_unit.matching.clusters import cluster
from linkage_unit.matching.keys import Records, inherit_keys
from linkage_unit.matching.memory import Dataset, Memory, Undone
from linkage_unit.matching.merging import merge
from linkage_unit.search.candidates import Task
from protocol.schema import Schema
from protocol.terms import Terms
from tests.linkage_unit.matching.cohorts import population, rows
from tests.linkage_unit.matching.reference import Saved, families, pairs_of
from tests.linkage_unit.rest import part

SCHEMA = Schema(encoding={"profile": "filters"}, fields={name: KINDS[name] for name in DEFAULT_FIELDS})
TERMS = Terms.model_validate(encoding_of(SCHEMA).terms() | {"result": "keys"})
PEOPLE = population(households=0.3)
NO_EDGE = 0.05


def plain_merge(owners, edges):
    count = len(owners)
    clusters = [{record} for record in range(count)]
    for (one, other), strength in sorted(edges.items(), key=lambda edge: (-edge[1], edge[0])):
        ours, theirs = (next(each for each in clusters if record in each) for record in (one, other))
        total = sum(edges.get((min(pair), max(pair)), -NO_EDGE) for pair in product(ours, theirs))
        is_open = not {owners[one] for one in ours} & {owners[other] for other in theirs}
        if strength >= 0 and is_open and total >= -1e-9:
            clusters = [each for each in clusters if each not in (ours, theirs)] + [ours | theirs]
    return [next(n for n, each in enumerate(sorted(clusters, key=min)) if record in each) for record in range(count)]


def merged(owners, edges):
    ends = np.array(list(edges), np.uint32).reshape(-1, 2).T
    owners = np.array(owners, np.uint32)
    return merge(owners, ends[0].copy(), ends[1].copy(), np.array(list(edges.values()), float), NO_EDGE).tolist()


@given(
    st.dictionaries(
        st.sampled_from([(one, other) for other in range(9) for one in range(other)]),
        st.sampled_from([-0.2, -0.02, 0, 0.01, 0.03, 0.05, 0.1, 0.3]),
    ),
    st.lists(st.integers(0, 9), min_size=10, max_size=10),
)
def test_clusters_are_those_of_the_plain_rule_in_whatever_order_the_edges_come(edges, owners):
    assert merged(owners, edges) == merged(owners, dict(reversed(edges.items()))) == plain_merge(owners, edges)


def test_one_weak_edge_does_not_chain_two_people():
    assert merged(range(4), {(0, 1): 0.3, (2, 3): 0.3, (1, 2): 0.1}) == [0, 0, 1, 1]


OLD = np.arange(3 * 16, dtype=np.uint8).reshape(3, 16)


def inherited(*records, gone=("", "", ""), former=None):
    """A record is its owner's letter, which is a capital if it is new or corrected, its cluster, and its last key.

    Each cluster's key is returned as its place in `OLD`, or as None.
    """
    bits = {letter: 1 << place for place, letter in enumerate("abc")}
    letters, clusters, held = zip(*records, strict=True)
    owners, is_unchanged = np.uint64([bits[letter.lower()] for letter in letters]), np.char.islower(letters)
    left = np.uint64([sum(map(bits.get, letters)) for letters in gone])
    records = Records(np.uint32(clusters), owners, np.array(held), is_unchanged, np.array(former or [-1] * len(held)))
    keys = inherit_keys(records, OLD, left, [], np.full(len(held), -1))
    assert len({key.tobytes() for key in keys}) == len(keys)
    return [next((place for place, old in enumerate(OLD) if np.array_equal(key, old)), None) for key in keys]


def test_a_key_stays_with_most_of_its_records_and_wins_a_merge_by_numbers():
    records = ("a", 0, 0), ("b", 1, 0), ("c", 1, 0), ("a", 2, 1), ("b", 2, 2), ("c", 2, 2), ("A", 3, -1)
    assert inherited(*records) == [None, 0, 2, None]


def test_in_a_tie_a_key_stays_with_the_record_that_has_not_changed():
    assert inherited(("a", 0, 0), ("B", 1, 0)) == [0, None]
    assert inherited(("A", 0, 0), ("b", 1, 0)) == [None, 0]
    assert inherited(("a", 0, 0), ("B", 0, 1)) == [0]
    assert inherited(("A", 0, 0), ("b", 0, 1)) == [1]


def test_a_key_does_not_pass_to_the_twin_of_the_person_that_it_named():
    # The twin takes the other two records. The first keeps its key, unless it may be somebody else by now.
    assert inherited(("a", 0, 0), ("A", 1, -1), ("b", 1, 0), ("c", 1, 0)) == [0, None]
    assert inherited(("A", 0, 0), ("A", 1, -1), ("b", 1, 0), ("c", 1, 0)) == [None, None]
    # The first has left. A twin who was there beside it keeps its own key, but a new ref may be the same person.
    assert inherited(("a", 0, 1), ("b", 0, 0), ("c", 0, 0), gone=("a", "", "")) == [1]
    assert inherited(("A", 0, -1), ("b", 0, 0), ("c", 0, 0), gone=("a", "", "")) == [0]


def test_after_a_split_a_key_stays_with_its_first_holder_and_the_other_goes_back_to_its_own():
    parted = ("a", 0, 0), ("b", 1, 0)
    assert inherited(*parted, former=[1, -1]) == [1, 0]
    assert inherited(*parted, former=[-1, 1]) == [0, 1]
    assert inherited(*parted, former=[-1, 1], gone=("", "c", "")) == [0, None]
    assert inherited(("a", 0, 1), ("b", 0, 0), former=[-1, 1]) == [1]


def dataset(name, records):
    """A ref is the true person's number, and then the place among that person's records."""
    frame = pl.DataFrame(records).sort("person", maintain_order=True).with_row_index("id")
    file = encode_file(as_input(frame), SCHEMA, bytes(32), ReadOptions())
    kept = frame[file.ids.cast(int)].select("person", pl.int_range(pl.len()).over("person").alias("copy"))
    return Dataset(name, kept.to_numpy().astype(">u8", order="C").view(np.uint8), file.filters, file.people)


def keys_of(clustering, datasets):
    return {
        (each.name, *ref): key.tobytes()
        for each in datasets
        for ref, key in zip(each.refs.view(">u8").tolist(), clustering.keys[each.name], strict=True)
    }


def faults(keys):
    """How many keys mix people, and how many people are split."""
    pairs = {(person, key) for (_, person, _), key in keys.items()}
    return tuple(sum(count > 1 for count in Counter(pair[side] for pair in pairs).values()) for side in (1, 0))


def partition(keys):
    return {frozenset(record for record in keys if keys[record] == key) for key in set(keys.values())}


@cache
def first_run():
    records = {
        "registry": rows(PEOPLE[:600], 0.05),
        "hospital": rows(PEOPLE[200:900], 0.1, seed=1),
        "deaths": [row | {"postcode": ""} for row in rows(PEOPLE[:900:2], 0.1, seed=2)],
    }
    datasets = [dataset(*each) for each in records.items()]
    return records, datasets, cluster(datasets, TERMS, None, threads=2)


def test_three_files_cluster_in_any_order():
    _, datasets, first = first_run()
    keys = keys_of(first, datasets)
    assert max(faults(keys)) <= 12
    assert first.outcome.false_link_share < 0.03
    assert len({edges.rule.threshold for edges in Memory.from_arrays(first.memory).edges.values()}) > 1

    again = keys_of(cluster(datasets[::-1], TERMS, None, threads=1), datasets)
    assert partition(again) == partition(keys)
    assert not set(again.values()) & set(keys.values())


def test_two_refs_of_an_owner_share_a_key_only_if_a_stored_study_had_merged_them():
    ours, theirs = dataset("a", rows(PEOPLE[:200], 0, lambda _: 2)), dataset("b", rows(PEOPLE[:150], 0.05))
    first = cluster([ours, theirs], TERMS, None, threads=1)
    assert len(np.unique(first.keys["a"], axis=0)) == 400

    stored = Memory.from_arrays(cluster([ours], TERMS, None, threads=1).memory)
    stored.members["a"].clusters[[1, 399]] = 0, 398
    keys = keys_of(cluster([ours, theirs], TERMS, stored.to_arrays(), threads=1), [ours, theirs])
    assert [person for person in range(200) if keys["a", person, 0] == keys["a", person, 1]] == [0, 199]
    assert keys["a", 0, 0] == keys["b", 0, 0] == stored.keys[0].tobytes()

    # The two are dropped one after the other, and come back in the same order.
    memory = stored.to_arrays()
    for left_out in ([0], [0, 1], [1], []):
        kept = np.delete(np.arange(400), left_out)
        some = Dataset("a", ours.refs[kept], ours.filters[kept], np.arange(len(kept), dtype=np.uint32))
        memory = (last := cluster([some], TERMS, memory, threads=1)).memory
    assert np.array_equal(last.keys["a"][:2], stored.keys[[0, 0]])


def test_merges_that_are_reversed_leave_no_trace():
    ours, theirs = dataset("a", rows(PEOPLE[:200], 0)), dataset("b", rows(PEOPLE[100:300], 0))
    wrong = dataset(
        "b", rows(PEOPLE[100:250], 0) + [row | {"person": row["person"] + 250} for row in rows(PEOPLE[:50], 0)]
    )
    runs = [cluster([ours, theirs], TERMS, None, threads=1)]
    for second in (wrong, wrong, theirs):
        runs.append(cluster([ours, second], TERMS, runs[-1].memory, threads=1))
    first, merged, _, last = (keys_of(run, [ours, theirs]) for run in runs)
    assert len(set(merged.values())) <= len(set(first.values())) - 40
    assert last == first


def test_a_top_up_searches_only_what_changed_and_keeps_keys_and_forgets_the_withdrawn():
    records, datasets, first = first_run()
    topped_up = dataset("hospital", records["hospital"][20:] + rows(PEOPLE[100:200], 0.1, seed=3))
    now, queries, stored = [datasets[0], topped_up, datasets[2]], [], io.BytesIO()
    np.savez(stored, **first.memory)
    stored.seek(0)

    def counting(task, left, right, work):
        queries.append(len(right))
        return Task.run(task, left, right, work)

    second = cluster(now, TERMS, dict(np.load(stored)), threads=2, runner=counting, checkpoints=Saved())
    before, after = keys_of(first, datasets), keys_of(second, now)
    assert len(queries) == 2
    assert max(queries) < 150
    assert sum(before.get(record, key) != key for record, key in after.items()) <= 3
    assert sum(faults(after)) <= sum(faults(keys_of(cluster(now, TERMS, None, threads=2), now))) + 3
    assert np.array_equal(Memory.from_arrays(second.memory).members["hospital"].refs, topped_up.refs)

    without = cluster(now[:1], TERMS, second.memory, threads=1)
    assert not Memory.from_arrays(without.memory).edges
    assert without.outcome.false_link_share is None


@pytest.mark.parametrize("way_back", ["undo", "undo after a withdrawal", "the right file"])
def test_another_owners_file_leaves_no_mark_on_the_keys_or_the_estimate(way_back):
    records, datasets, first = first_run()
    strays = [row | {"person": row["person"] + 10**6} for row in records["hospital"][:500]]
    wrong = cluster([dataset("registry", records["registry"] + strays), *datasets[1:]], TERMS, first.memory, threads=2)
    rules = [
        {names: each.rule for names, each in Memory.from_arrays(run.memory).edges.items()} for run in (first, wrong)
    ]
    assert rules[0]["hospital", "registry"].links != rules[1]["hospital", "registry"].links

    people, rest = Memory.from_arrays(first.memory).split()
    kept = {name: np.ones(len(own), bool) for name, own in people.items()}
    if way_back == "undo after a withdrawal":
        datasets = [*datasets[:2], dataset("deaths", records["deaths"][1:])]
        kept["deaths"][0], people["deaths"] = False, part(people["deaths"], 1, None)
    undone = [] if way_back == "the right file" else [Undone(Memory.joined(people, kept, rest), way_back == "undo")]
    last = cluster(datasets, TERMS, wrong.memory, threads=2, undone=undone)
    changed = keys_of(last, datasets).items() - keys_of(first, first_run()[1]).items()
    assert len(changed) <= (3 if way_back == "the right file" else 0)
    assert last.outcome == first.outcome


@settings(max_examples=30)
@given(st.integers(0, 999), st.sampled_from(["dice", "jaccard"]), st.sampled_from([0, 3, 40]))
def test_edges_that_are_brought_up_to_date_equal_those_of_a_fresh_search(seed, measure, size):
    rng, terms = np.random.default_rng(seed), Terms(filter_bits=128, measure=measure, threshold=0.7, result="keys")

    def draw(name, filters, spare):
        kept = np.flatnonzero(rng.random(len(filters) // 2) < 0.95)
        variants = np.where(rng.random((len(kept), 1)) < 0.05, spare[: len(kept)], filters[2 * kept])
        refs = np.stack([kept, kept], axis=1).astype(">u8").view(np.uint8)
        both = np.stack([variants, filters[2 * kept + 1]], axis=1).reshape(-1, 16)
        return Dataset(name, refs, both, np.arange(len(kept), dtype=np.uint32).repeat(2))

    *files, spare = families(seed, 128, (80, 2 * size, 60, 40), 20, 0.1, [0.3])
    earlier, now = ([draw(name, filters, spare) for name, filters in zip("bac", files, strict=True)] for _ in range(2))
    updated, fresh = (
        Memory.from_arrays(cluster(now, terms, memory, threads=1).memory).edges
        for memory in (cluster(earlier, terms, None, threads=1).memory, None)
    )
    assert {names: pairs_of(each.hits) for names, each in updated.items()} == {
        names: pairs_of(each.hits) for names, each in fresh.items()
    }


@pytest.mark.parametrize("count", [0, 1])
def test_a_study_with_nobody_left_has_no_keys(count):
    empty = Dataset("a", np.empty((0, 16), np.uint8), np.empty((0, 128), np.uint8), np.empty(0, np.uint32))
    keys = cluster([empty] * count, TERMS, first_run()[2].memory, threads=1).keys
    assert [each.shape for each in keys.values()] == [(0, 16)] * count
