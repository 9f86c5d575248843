from collections import Counter, defaultdict
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_owner.encoding.match_keys import MatchKeys1, layout_of
from linkage_bench.in_process import link_uploads, upload_of
from linkage_unit.matching.pipeline import link
from linkage_unit.matching.solving import greedy_places
from linkage_unit.matching.version1.cuts import choose_cuts
from linkage_unit.search import join_1 as join
from linkage_unit.search.candidates import JOIN, Task
from linkage_unit.search.kernels.bits import to_words
from linkage_unit.search.work import TooManyPairsError, Work
from protocol.match_keys.layout import Histogram
from protocol.match_keys.version1 import agreement
from protocol.schema import Schema
from protocol.terms import Terms
from tests.data_owner.encoding.version1 import reference
from tests.data_owner.encoding.version1.test_vectors import FOUR, MASTER, MATCH_KEYS, encode, stranger
from tests.linkage_unit.matching.reference import Saved, greedy

LAYOUT = layout_of(FOUR, 1)
REQUIRED_NAME = {"kind": "name", "required": True}


def schema_with(**fields):
    return Schema(encoding=MATCH_KEYS, fields=FOUR.fields | fields)


def random_tags(seed, counts, values, slots=256):
    rng = np.random.default_rng(seed)
    return [rng.integers(2**32 - values, 2**32, (count, slots), np.uint32) for count in counts]


def joined(left, right, work=None, runner=Task.run):
    """{(left row, right row): the slots that they share}"""
    hits = runner(JOIN, to_words(left.view(np.uint8)), right.view(np.uint8), work or Work(2)).hits
    ours, theirs, patterns = join.patterns_of(hits)
    shared = np.unpackbits(np.ascontiguousarray(patterns.T).view(np.uint8), axis=1, bitorder="little")
    return {(i, j): np.flatnonzero(row).tolist() for i, j, row in zip(ours, theirs, shared, strict=True)}


def plain_join(left, right):
    shared = defaultdict(list)
    for slot, (ours, theirs) in enumerate(zip(left.T.tolist(), right.T.tolist(), strict=True)):
        here, there, rows = Counter(ours), Counter(theirs), {tag: row for row, tag in enumerate(theirs)}
        for row, tag in enumerate(ours):
            if here[tag] == there[tag] == 1:
                shared[row, rows[tag]].append(slot)
    return shared


def terms_of(schema, **more):
    return Terms.model_validate(MatchKeys1(schema).terms() | more)


def uploads(schema, left, right):
    sides = {"left": left, "right": right}
    return [upload_of(encode(schema, *rows), None, MatchKeys1(schema), MASTER, name) for name, rows in sides.items()]


def strangers(seed, count):
    rng = Random(seed)
    return [stranger(rng) for _ in range(count)]


def pairs(links):
    return list(zip(links.left.tolist(), links.right.tolist(), strict=True))


@settings(max_examples=40)
@given(st.integers(0, 999), st.tuples(st.integers(1, 90), st.integers(1, 90)), st.sampled_from([1, 5, 80, 2000]))
def test_the_join_equals_a_plain_one(seed, counts, values):
    left, right = random_tags(seed, counts, values, slots=32)
    assert joined(left, right) == plain_join(left, right)


def test_so_does_a_join_in_several_parts():
    left, right = random_tags(0, (3 * join._PART, 2000), 60_000, slots=16)
    assert joined(left, right) == plain_join(left, right) != {}


def test_a_faulty_client_that_repeats_one_tag_makes_no_pairs():
    same = np.zeros((50_000, 16), np.uint32)
    assert joined(same, same, Work(1, max_pairs=1)) == joined(same, same[:1]) == joined(same[:1], same) == {}


def test_tags_that_pair_everybody_with_somebody_else_in_each_slot_meet_the_limit():
    left = np.tile(np.arange(300, dtype=np.uint32)[:, None], 256)
    with pytest.raises(TooManyPairsError):
        joined(left, (left + np.arange(256, dtype=np.uint32)) % 300, Work(1, max_pairs=1000))


def test_an_interrupted_join_goes_on_from_its_bands():
    left, right, saved = *random_tags(1, (40, 50), 200), Saved()

    def stop_halfway(share):
        if share == 0.5:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        joined(left, right, Work(1, checkpoints=saved, on_progress=stop_halfway))
    assert len(saved) == 8
    assert joined(left, right, Work(1, checkpoints=saved)) == plain_join(left, right)


def test_scores_and_agreeing_fields_equal_the_specification():
    rng, layout = np.random.default_rng(0), layout_of(schema_with(given=REQUIRED_NAME, health_no="code"))
    shared = rng.random((60, 256)) < np.geomspace(0.003, 0.6, 60)[:, None]
    patterns = np.packbits(shared, axis=1, bitorder="little").view("<u2").T
    slots = [np.flatnonzero(row).tolist() for row in shared]
    scores = agreement.score(patterns, agreement.compare_fields(patterns, layout), layout)
    assert scores.tolist() == [reference.score(layout, each) for each in slots]
    assert 0 < np.count_nonzero(scores) < 60
    assert agreement.levels(scores[scores > 0]).tolist() == [reference.level(s) for s in scores.tolist() if s]
    likeness = agreement.compare_fields(patterns, layout)
    assert likeness.tolist() == [[reference.likeness(layout, each, place) for each in slots] for place in range(5)]
    groups = agreement.groups_of(likeness, layout).tolist()
    assert groups == [reference.group(layout, each) for each in slots]
    assert set(groups) == set(likeness.ravel()) == {0, 1, 2}


@given(st.dictionaries(st.tuples(st.integers(0, 6), st.integers(0, 6)), st.integers(1, 4), min_size=1))
def test_links_follow_the_greedy_rule(scores):
    left, right = np.array(sorted(scores), np.uint32).T
    places = greedy_places(left, right, np.array([scores[pair] for pair in sorted(scores)]))
    assert sorted(zip(left[places], right[places], strict=True)) == greedy(scores)


def cut_of(weak, strong, group):
    """The cut of a group that has so many links at levels 70 and 120. Only in group 0 do strangers reach 70."""
    histogram = Histogram(pairs=10**8 // 2, counts=((*[0] * 70, 100), (), ()))  # so 200 of the 10**8 pairs across
    levels = np.repeat([70, 120], [weak, strong])
    return choose_cuts(levels, np.full(len(levels), group, np.uint8), (10**4, 10**4), [histogram] * 2, LAYOUT)[group]


def test_the_cut_falls_between_the_partners_and_what_strangers_score():
    cut = cut_of(60, 5000, group=0)
    assert 70 < cut.level <= 120
    assert cut.false_links < 1
    # With 9,900 partners, hardly any strangers are left free to meet, so the same 60 links are true.
    assert cut_of(60, 9900, group=0).level <= 70


def test_the_strangers_of_one_group_do_not_raise_the_cut_of_another():
    assert cut_of(60, 5000, group=2).level <= 70


@pytest.mark.parametrize("shared", [0, 100, 1000])
def test_people_link_at_any_overlap_and_the_owners_learn_which_field_disagrees(shared):
    left, right = strangers(0, 1000), strangers(1, 1000)
    right[:shared] = [[given[:-1], surname, born, None] for given, surname, born, _ in left[:shared]]
    links = link_uploads(*uploads(FOUR, left, right), terms_of(FOUR), threads=2)
    assert len(set(pairs(links)) ^ {(row, row) for row in range(shared)}) <= shared / 100
    if shared == 1000:
        told = dict(zip(sorted(FOUR.fields), links.outcome.field_agreement, strict=True))
        assert told["street"] == 0
        assert min(told["dob"], told["given"], told["surname"]) >= 0.8


def test_match_keys_are_not_linked_without_histograms():
    left, right = uploads(FOUR, strangers(0, 3), strangers(0, 3))
    with pytest.raises(ValueError, match="histograms"):
        link(left.records, right.records, terms_of(FOUR), threads=1)


def test_all_pairs_has_a_second_record_that_agrees_in_fewer_fields_than_any_link():
    left, terms = strangers(0, 250), terms_of(FOUR, pairs="all")
    right = left + [[given, surname, None, street] for given, surname, _, street in left[:50]]
    links = link_uploads(*uploads(FOUR, left, right), terms, threads=1)
    assert set(pairs(links)) == {(row % 250, row) for row in range(300)}
