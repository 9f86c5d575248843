"""Match keys from the owners' records to their links, in one process."""

from itertools import combinations
from random import Random

import numpy as np
import pytest

from data_owner.encoding import encoding_of
from linkage_bench.in_process import link_uploads, upload_of
from linkage_unit.matching.clusters import cluster
from linkage_unit.matching.memory import Dataset
from linkage_unit.matching.pipeline import link
from linkage_unit.rows import StoredRows
from linkage_unit.search.join import Slots, shared_tags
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
    return Slots(StoredRows.of(upload.records), np.searchsorted(upload.people, np.arange(upload.people[-1] + 2)))


def joined(sides, work, **options):
    shared = shared_tags(list(map(slots_of, sides)), work, **options)
    return {
        places: list(zip(own["left"].tolist(), own["right"].tolist(), as_text(own["pattern"]), strict=True))
        for places, own in shared.items()
    }


def three_files():
    """Their uploads, and what a comparison of every pair gives."""
    rows = [variants[0] for variants in awkward_people(5, 70)]
    sides = uploads(rows[:45], rows[25:]) + uploads(rows[10:55], rows[:1])[:1]
    slots = [[reference.unpacked(own.tobytes(), 4) for own in side.records.reshape(45, -1)] for side in sides]
    return sides, {
        (i, j): [
            (left, right, reference.pattern_of([(one[tag], other[tag]) for tag in shared]))
            for left, one in enumerate(slots[i])
            for right, other in enumerate(slots[j])
            if (shared := one.keys() & other.keys())
        ]
        for i, j in combinations(range(3), 2)
    }


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr("linkage_unit.search.join._BLOCK_BYTES", 40_000)
    monkeypatch.setattr("linkage_unit.search.join._BAND_KEYS", 4000)
    monkeypatch.setattr("linkage_unit.search.spill._HELD_BYTES", 20_000)


def mistyped(row, field):
    return [f"{value[:-1]}z" if place == field else value for place, value in enumerate(row)]


def same(places):
    return [(place, place) for place in places]


def test_the_join_equals_a_comparison_of_every_pair(request):
    sides, expected = three_files()
    assert len({pattern for *_, pattern in expected[0, 1]}) > 15
    assert joined(sides, Work(1)) == expected
    request.getfixturevalue("as_if_large")
    assert joined(sides, Work(2)) == expected
    marks = np.random.default_rng(0).random((3, 45)) < 0.2
    assert joined(sides, Work(2), only=marks) == {
        (i, j): [pair for pair in own if marks[i, pair[0]] or marks[j, pair[1]]] for (i, j), own in expected.items()
    }


def test_tags_that_differ_only_in_bits_that_a_key_lacks_are_not_shared():
    left, right = uploads(PEOPLE[:1], PEOPLE[1:2])
    right.records[0, :6] = left.records[0, :6]
    assert len(joined([left, right], Work(1))[0, 1]) == 1
    right.records[0, 5] ^= 0x80
    assert joined([left, right], Work(1))[0, 1] == []


def test_a_faulty_client_s_repeated_or_unsorted_tags_make_no_flood():
    left, right = uploads(PEOPLE[:50], PEOPLE[:50])
    repeated = left._replace(records=np.tile(left.records[:18], (50, 1)))
    assert joined([repeated, right], Work(1))[0, 1] == []
    unsorted = left._replace(records=left.records.reshape(50, 18, -1)[:, ::-1].reshape(left.records.shape))
    assert joined([unsorted, right], Work(1)) == joined([left, right], Work(1))


def test_the_pairs_are_limited_and_kept_as_a_checkpoint():
    sides = left, right = uploads(PEOPLE[:2], PEOPLE[:200])
    # Each of the right file's people has one of the first left person's tags.
    right.records[::18, :6] = left.records[:18, :96].reshape(-1, 6)[:200]
    with pytest.raises(TooManyPairsError):
        joined(sides, Work(1, max_pairs=20))
    saved = Saved()
    assert joined(sides, Work(1, checkpoints=saved)) == joined(sides, Work(1, max_pairs=20, checkpoints=saved))


def test_a_top_up_joins_only_the_changed_and_finds_what_a_first_run_would(monkeypatch):
    terms = Terms(**encoding_of(FOUR).terms(), result="keys")
    sides = uploads(PEOPLE[:200], PEOPLE[100:300])
    refs = np.arange(200, dtype=np.uint8).repeat(16).reshape(200, 16)

    def files(*kept):
        rows = [np.isin(side.people, own) for side, own in zip(sides, kept, strict=True)]
        return [
            Dataset(name, refs[own], side.records[mask], np.arange(len(own), dtype="u4").repeat(18), side.strangers)
            for name, side, own, mask in zip("ab", sides, kept, rows, strict=True)
        ]

    first = cluster(files(np.r_[:150, 160:200], np.r_[5:200]), terms, None, threads=1)
    now, asked = files(np.r_[:190], np.r_[:200]), []
    afresh = cluster(now, terms, None, threads=1).memory["edges_0"]
    monkeypatch.setattr(
        "linkage_unit.matching.match_keys.shared_tags",
        lambda *arguments, only: asked.extend(map(sum, only)) or shared_tags(*arguments, only=only),
    )
    assert cluster(now, terms, first.memory, threads=1).memory["edges_0"].tobytes() == afresh.tobytes()
    assert (asked, len(afresh) >= 90) == ([10, 5], True)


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


@pytest.mark.parametrize("field", [0, 2])
def test_twins_and_namesake_parents_whom_no_decoy_shows_are_left_out(field):
    pairs_of = zip(PEOPLE[200:220], strangers(7, 20), strict=True)
    married = [[old[0], new[1], *old[2:]] for old, new in zip(PEOPLE[:15], strangers(8, 15), strict=True)]
    theirs = married + PEOPLE[15:200] + [[*old[:field], new[field], *old[field + 1 :]] for old, new in pairs_of]
    links = linked(PEOPLE, theirs, grades=True)
    assert pairs(links)[:200] == same(range(200))
    assert links.sure.sum() == 200 >= len(links.sure) - 3
    assert Caveat.RELATIVES in links.outcome.caveats


def test_a_required_field_must_agree():
    theirs = [mistyped(PEOPLE[0], 1), *PEOPLE[1:100], ["quentin", *PEOPLE[100][1:]]]
    assert len(linked(PEOPLE, theirs).left) == 101
    assert (
        len(linked(PEOPLE, theirs, Schema(fields=FOUR.fields | {"given": {"kind": "name", "required": True}})).left)
        == 100
    )


NUMBERED = Schema(fields=FOUR.fields | {"health_no": "code"})


def numbered(rows, seed):
    rng = Random(seed)
    return [[*row, str(rng.randrange(10**9, 10**10))] for row in rows]


def test_a_wholly_different_number_is_another_person_and_a_mistyped_one_is_not():
    ours = numbered(PEOPLE, 0)
    theirs = ours[:150] + [mistyped(row, 4) for row in ours[150:180]] + numbered(PEOPLE[180:200], 1)
    links = linked(ours, theirs, NUMBERED)
    assert (pairs(links), links.outcome.caveats) == (same(range(180)), (Caveat.DIFFERENT_NUMBERS,))


def test_two_blanks_never_pass_for_different_numbers():
    rows = numbered(PEOPLE[:100], 0) + [[*row, None] for row in PEOPLE[100:]]
    assert pairs(linked(rows, rows, NUMBERED)) == same(range(400))


@pytest.mark.parametrize("agreeing", [0, 100])
def test_numbers_that_often_differ_have_no_veto(agreeing):
    ours = numbered(PEOPLE, 0)
    links = linked(ours, ours[:agreeing] + numbered(PEOPLE[agreeing:200], 1), NUMBERED)
    assert (pairs(links), links.outcome.caveats) == (same(range(200)), (Caveat.UNLIKE_IDENTIFIERS,))


def test_a_code_that_many_share_has_no_veto():
    ours = [[*row, f"{at % 7 * 123457:06}"] for at, row in enumerate(PEOPLE)]
    theirs = ours[:180] + [[*ours[at][:4], ours[at + 1][4]] for at in range(180, 200)]
    assert pairs(linked(ours, theirs, Schema(fields=FOUR.fields | {"clinic": "code"}))) == same(range(200))


def test_a_record_without_a_number_does_not_join_two_people_with_different_ones():
    ours = numbered(PEOPLE[:100], 0)
    files = ours, ours[:90] + numbered(PEOPLE[90:100], 1), [[*row, None] for row in PEOPLE[:100]]
    terms = Terms(**encoding_of(NUMBERED).terms(), result="keys", parties=list("abc"))
    refs, datasets = np.arange(100, dtype=np.uint8).repeat(16).reshape(-1, 16), []
    for position, (name, rows) in enumerate(zip("abc", files, strict=True)):
        upload = upload_of(encode(NUMBERED, *rows), None, encoding_of(NUMBERED, terms, position), MASTER, name)
        datasets.append(Dataset(name, refs, *upload))
    keys = cluster(datasets, terms, None, threads=1).keys
    assert (keys["a"] == keys["b"]).all(axis=1).tolist() == [True] * 90 + [False] * 10


def test_a_child_under_a_parent_s_number_is_left_out_and_a_person_with_new_names_is_not():
    ours, new = numbered(PEOPLE, 0), strangers(9, 200)
    renamed = [[*other[:2], *row[2:]] for row, other in zip(ours[150:160], new, strict=False)]
    children = [[other[0], row[1], other[2], *row[3:]] for row, other in zip(ours[160:190], new[10:], strict=False)]
    assert pairs(linked(ours, ours[:150] + renamed + children, NUMBERED)) == same(range(160))


def test_namesakes_with_a_default_birthday_are_left_out_and_a_true_date_still_finds_it():
    rng, names = Random(3), PEOPLE[390:]

    def community(seed):
        return [
            [rng.choice(names)[0], rng.choice(names)[1], f"{rng.randrange(1950, 1990)}0615", row[3]]
            for row in strangers(seed, 60)
        ]

    vague = [[*row[:2], f"{row[2][:4]}0615", row[3]] for row in PEOPLE[:30]]
    links = linked(vague + PEOPLE[30:390] + community(10), PEOPLE[:200] + community(11))
    assert pairs(links)[:200] == same(range(200))
    assert len(links.left) <= 202
    assert links.outcome.false_link_share < 0.01


def test_names_in_each_other_s_fields_are_linked_even_with_an_error():
    rng, surnames, given = Random(4), ["nguyen", "tran", "pham"], ["hung", "binh", "trang", "linh", "minh"]
    ours = [[rng.choice(given), rng.choice(surnames), *row[2:]] for row in PEOPLE[:150]] + PEOPLE[150:]
    exchanged = [[row[1], row[0] + slip, *row[2:]] for row, slip in zip(ours, "abcdefgh", strict=False)]
    links = linked(ours, exchanged + ours[8:200], probabilities=True, grades=True)
    assert pairs(links) == same(range(200))
    assert np.bitwise_count(links.differs).max() == 1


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
