"""Match keys from the owners' records to their links, in one process."""

from random import Random

import numpy as np
import pytest

from data_owner.encoding import encoding_of
from linkage_bench.in_process import link_uploads, upload_of
from linkage_unit.matching.pipeline import link
from linkage_unit.search.join import Slots, shared_tags
from linkage_unit.search.kernels.bits import to_words
from linkage_unit.search.work import TooManyPairsError, Work
from protocol.match_keys.patterns import as_text
from protocol.messages import Caveat
from protocol.schema import Schema
from protocol.terms import Terms
from tests.data_owner.encoding.slots import reference
from tests.data_owner.encoding.test_v2_encoding import MASTER, encode
from tests.data_owner.encoding.version1.test_vectors import FOUR, awkward_people, stranger
from tests.linkage_unit.matching.reference import Saved
from tests.linkage_unit.matching.version1.test_comparison import pairs, strangers

PEOPLE = strangers(0, 400)


def uploads(left, right, schema=FOUR):
    terms = Terms(**encoding_of(schema).terms())
    return [
        upload_of(encode(schema, *rows), None, encoding_of(schema, terms, position), MASTER, str(position))
        for position, rows in enumerate((left, right))
    ]


def linked(left, right, schema=FOUR, **terms):
    return link_uploads(*uploads(left, right, schema), Terms(**encoding_of(schema).terms() | terms), threads=2)


def slots_of(upload):
    return Slots.of(to_words(upload.records), np.searchsorted(upload.people, np.arange(upload.people[-1] + 2)))


def mistyped(row, field):
    return [f"{value[:-1]}z" if place == field else value for place, value in enumerate(row)]


def same(places):
    return [(place, place) for place in places]


@pytest.mark.parametrize("threads", [1, 2])
def test_the_join_equals_a_comparison_of_every_pair(threads):
    rows = [variants[0] for variants in awkward_people(5, 70)]
    sides = uploads(rows[:45], rows[25:])
    ours, theirs = ([reference.unpacked(own.tobytes(), 4) for own in side.records.reshape(45, -1)] for side in sides)
    expected = [
        (left, right, reference.pattern_of([(one[tag], other[tag]) for tag in shared]))
        for left, one in enumerate(ours)
        for right, other in enumerate(theirs)
        if (shared := one.keys() & other.keys())
    ]
    left, right, patterns = shared_tags(*map(slots_of, sides), Work(threads))
    assert list(zip(left.tolist(), right.tolist(), as_text(patterns), strict=True)) == expected
    assert len({pattern for *_, pattern in expected}) > 15


def test_a_faulty_client_s_repeated_or_unsorted_tags_make_no_flood():
    left, right = uploads(PEOPLE[:50], PEOPLE[:50])
    repeated = left._replace(records=np.tile(left.records[:18], (50, 1)))
    assert len(shared_tags(slots_of(repeated), slots_of(right), Work(1))[0]) == 0
    unsorted = left._replace(records=left.records.reshape(50, 18, -1)[:, ::-1].reshape(left.records.shape))
    ours, theirs, _ = shared_tags(slots_of(unsorted), slots_of(right), Work(1))
    assert np.array_equal(ours, theirs)


def test_the_pairs_are_limited_and_kept_as_a_checkpoint():
    left, right = uploads(PEOPLE[:2], PEOPLE[:200])
    # Each of the right file's people has one of the first left person's tags.
    right.records[::18, :6] = left.records[:18, :96].reshape(-1, 6)[:200]
    with pytest.raises(TooManyPairsError):
        shared_tags(slots_of(left), slots_of(right), Work(1, max_pairs=20))
    saved = Saved()
    first = shared_tags(slots_of(left), slots_of(right), Work(1, checkpoints=saved))
    again = shared_tags(slots_of(left), slots_of(right), Work(1, max_pairs=20, checkpoints=saved))
    assert all(map(np.array_equal, first, again))


def test_errors_blanks_moves_and_swapped_names_are_linked():
    theirs = [*PEOPLE[:100], *(mistyped(row, at % 2) for at, row in enumerate(PEOPLE[100:140]))]
    theirs += [
        [None if place == at % 4 else value for place, value in enumerate(row)]
        for at, row in enumerate(PEOPLE[140:160])
    ]
    theirs += [[*row[:3], other[3]] for row, other in zip(PEOPLE[160:180], strangers(1, 20), strict=True)]
    theirs += [[row[1], row[0], *row[2:]] for row in PEOPLE[180:190]]
    links = linked(PEOPLE, theirs + strangers(2, 150), grades=True)
    assert pairs(links) == same(range(190))
    assert (links.outcome.threshold, links.outcome.caveats) == (0.5, ())
    assert links.outcome.false_link_share < 0.005
    assert links.sure[:140].all()


@pytest.mark.parametrize("size", [1, 2, 20, 300])
def test_files_that_share_nobody_give_no_link_and_equal_ones_all(size):
    assert pairs(linked(PEOPLE[:size], strangers(3, size))) == []
    assert pairs(linked(PEOPLE[:size], PEOPLE[:size])) == same(range(size))


def test_a_small_file_finds_its_people_in_a_large_one():
    ours = [mistyped(row, at % 2) for at, row in enumerate(PEOPLE[:10])]
    assert pairs(linked(ours, PEOPLE + strangers(4, 2600))) == same(range(10))


def test_spouses_who_are_each_in_one_file_are_left_out():
    spouses = [[new[0], old[1], new[2], old[3]] for old, new in zip(PEOPLE[200:260], strangers(5, 60), strict=True)]
    assert pairs(linked(PEOPLE, PEOPLE[:200] + spouses)) == same(range(200))
    assert pairs(linked(PEOPLE, spouses)) == []


def test_twins_that_the_decoys_foretell_are_left_out_with_a_caveat():
    rng = Random(6)
    twins = [[stranger(rng)[0], *row[1:]] for row in PEOPLE]
    ours, theirs = PEOPLE[:200] + twins[170:200], PEOPLE[:50] + twins[50:70] + PEOPLE[200:350] + twins[320:350]
    links = linked(ours, theirs)
    assert pairs(links) == same(range(50))
    assert links.outcome.caveats == (Caveat.RELATIVES,)


def test_a_required_field_keeps_twins_apart_whom_no_decoy_shows():
    theirs = PEOPLE[:100] + [[new[0], *old[1:]] for old, new in zip(PEOPLE[100:110], strangers(7, 10), strict=True)]
    links = linked(PEOPLE, theirs, grades=True)
    assert (pairs(links), links.sure.tolist()) == (same(range(110)), [True] * 100 + [False] * 10)
    schema = Schema(fields=FOUR.fields | {"given": {"kind": "name", "required": True}})
    assert pairs(linked(PEOPLE, [mistyped(PEOPLE[0], 1), *theirs[1:]], schema)) == same(range(100))


def test_all_pairs_has_a_person_s_second_records():
    theirs = PEOPLE[:100] + PEOPLE[:10] + [mistyped(row, 1) for row in PEOPLE[10:20]]
    assert pairs(linked(PEOPLE, theirs, pairs="all")) == sorted(same(range(100)) + [(at, 100 + at) for at in range(20)])
    assert len(linked(PEOPLE, theirs).left) == 100


@pytest.mark.parametrize("field", [0, 3])
def test_a_column_that_never_agrees_links_no_strangers_and_is_shown(field):
    others = strangers(8, 300)
    theirs = [[*row[:field], new[field], *row[field + 1 :]] for row, new in zip(PEOPLE[:120], others, strict=False)]
    links = linked(PEOPLE, theirs + others[120:])
    assert pairs(links) == same(range(120))
    assert sorted(links.outcome.field_agreement) == pytest.approx([0, 1, 1, 1], abs=0.05)


def test_links_of_mostly_blank_records_are_doubtful_and_earn_a_caveat():
    schema = Schema(fields=FOUR.fields | {"town": "text"})
    ours = [[*row, other[3]] for row, other in zip(PEOPLE, strangers(9, 400), strict=True)]
    links = linked(ours, ours[:100] + [[*row[:2], None, None, None] for row in ours[100:110]], schema, grades=True)
    assert (links.outcome.caveats, links.sure.tolist()) == ((Caveat.THIN_RECORDS,), [True] * 100 + [False] * 10)


def test_decoys_are_needed():
    left, right = uploads(PEOPLE[:5], PEOPLE[:5])
    with pytest.raises(ValueError, match="decoys"):
        link(
            left.records,
            right.records,
            Terms(**encoding_of(FOUR).terms()),
            threads=1,
            people=(left.people, right.people),
        )


def test_a_required_birth_date_links_a_cohort_that_was_born_in_one_month():
    schema = Schema(fields=FOUR.fields | {"dob": {"kind": "date", "required": True}})
    cohort = [[*row[:2], f"202003{1 + at % 28:02}", row[3]] for at, row in enumerate(PEOPLE)]
    assert pairs(linked(cohort, cohort, schema)) == same(range(400))
