from itertools import product
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from data_owner.encoding import encoding_of
from linkage_bench.cli import app
from linkage_bench.cli.outputs import PLOT
from linkage_bench.people import DEFAULT_FIELDS
from linkage_bench.privacy import frequency
from linkage_bench.privacy.embeddings import match_embeddings
from linkage_bench.privacy.frequency import guess_names
from linkage_bench.privacy.graphs import match_neighbourhoods
from linkage_bench.privacy.slots.attacker import Attacker, Effort, observe
from linkage_bench.privacy.slots.likeness import Candidates
from linkage_bench.privacy.slots.matrix import ATTACKS, LIMITS, TOGETHER, WITH_KNOWN, gain, measure
from linkage_bench.privacy.slots.owners import SetUp, generate, submit
from linkage_bench.privacy.slots.propagation import propagate
from linkage_bench.privacy.slots.view import Graph, Pairs, View
from linkage_bench.privacy.trials import Trial, schema_of
from linkage_bench.privacy.views import FilterView
from linkage_unit.rows import StoredRows
from linkage_unit.search.join import Slots, shared_tags
from linkage_unit.search.work import Work
from protocol.errors import InputError
from protocol.schema import Schema

QUICKLY = Effort(simulations=1, keys=2)
SURNAMES = {"okafor": 0.4, "lindqvist": 0.25, "baptiste": 0.15, "wu": 0.1, "szymczak": 0.06, "haddad": 0.04}


def few_surnames(seed, fields, **encoding):
    schema = Schema.model_validate({"fields": fields, "encoding": {"profile": "filters"} | encoding})
    rng = np.random.default_rng(seed)
    names = rng.choice(len(SURNAMES), 600, p=list(SURNAMES.values()))
    people = {"surname": np.array(list(SURNAMES))[names], "code": rng.integers(10**7, 10**8, 600).astype(str)}
    return encoding_of(schema).encoder(bytes([seed]) * 32).encode(pl.DataFrame(people)), names


def named_by_frequency(find, fields, **encoding):
    (filters, names), (own_filters, listed_names) = (few_surnames(seed, fields, **encoding) for seed in (0, 1))
    return (guess_names(find(filters), find(own_filters), listed_names[:, None], len(names)) == names).mean()


def views(trial, listed, schema):
    sides = (trial.attacked, "owners"), (listed.people, "attacker")
    return (FilterView(encoding_of(schema).encoder(trial.key(whose)).encode(people), 1) for people, whose in sides)


def test_names_of_very_different_frequencies_are_found_without_the_key():
    assert named_by_frequency(frequency.equal_filters, {"surname": "name"}) > 0.9
    assert named_by_frequency(frequency.shared_patterns, {"surname": "name", "code": "code"}) > 0.9


def test_a_salt_that_differs_for_every_record_leaves_nothing_to_count():
    assert named_by_frequency(frequency.shared_patterns, {"surname": "name", "code": "code"}, salt="code") < 0.45


def test_groups_are_the_same_when_the_file_is_read_in_blocks(monkeypatch):
    filters, _ = few_surnames(0, {"surname": "name", "code": "code"})
    whole = frequency.shared_patterns(filters)
    monkeypatch.setattr(frequency, "_RECORDS_AT_ONCE", 199)  # the last block has fewer records than a first group
    in_blocks = frequency.shared_patterns(filters)
    assert [rows.tolist() for rows in in_blocks.members[:6]] == [rows.tolist() for rows in whole.members[:6]]


@pytest.mark.parametrize("overlap", [0.5, 1])
def test_a_list_has_its_share_of_the_people_and_its_order_tells_nothing(overlap):
    trial = Trial(400, strangers=200, households=0, seed=0)
    listed = trial.population_list(overlap)
    assert len(listed.people.join(trial.attacked, DEFAULT_FIELDS)) == 400 * overlap
    assert abs(np.corrcoef(listed.identities, np.arange(400))[0, 1]) < 0.15
    assert trial.share_identified(listed, np.arange(400)) < 0.02


@pytest.mark.parametrize("profile", ["paper", "filters"])
def test_neighbourhoods_identify_most_people_from_plain_filters(profile):
    trial = Trial(1000, strangers=0, households=0, seed=0)
    listed = trial.population_list(1)
    seen, own = views(trial, listed, schema_of(DEFAULT_FIELDS[:3], profile=profile))
    assert trial.share_identified(listed, match_neighbourhoods(seen.graph, own.graph)) > 0.5


def test_embeddings_identify_nearly_everybody_from_plain_filters():
    trial = Trial(2500, strangers=0, households=0, seed=0)
    listed = trial.population_list(1)
    seen, own = views(trial, listed, schema_of(DEFAULT_FIELDS[:3], "filters"))
    matches = match_embeddings(seen.embedding, own.embedding)
    assert trial.share_named(listed.names[matches, 0]) >= trial.share_identified(listed, matches) > 0.95


def test_the_attackers_view_of_two_owners_is_the_linkage_units():
    set_up = SetUp(overlap=0.5, households=0.5)
    submissions, _ = submit(generate(set_up, 300, 0)[0], set_up, 0)
    sides = (
        Slots(StoredRows.of(sent.records), np.arange(0, len(sent.records) + 1, len(sent.records) // len(sent.refs)))
        for sent in submissions
    )
    shared = shared_tags(list(sides), Work(1))[0, 1]
    left, right, patterns = shared["left"], shared["right"], shared["pattern"]
    pairs = View.of(submissions, 5).pairs
    assert len(left) > 75  # the true pairs
    assert pairs.ends.tolist() == [left.tolist(), (right + len(submissions[0].refs)).tolist()]
    assert (pairs.patterns == patterns).all()


def test_the_attacker_joins_a_persons_entries_across_owners_and_top_ups():
    set_up = SetUp((*DEFAULT_FIELDS, "sex"), overlap=0.5, variants=0.2, top_ups=1)
    people, listed = generate(set_up, 1000, 0)
    view, identities = observe(people, set_up, 0)
    nodes = Attacker(view, listed, set_up, Effort(1, 1)).graph.nodes
    assert len(identities) > 1000 == view.refs.max() + 1  # some were sent again
    assert (len(set(zip(nodes, identities, strict=True))), len(set(nodes))) == pytest.approx((750, 750), abs=15)


@pytest.mark.parametrize("known", [{}, {3: 7}])
def test_propagation_finds_the_chances_that_trying_everybody_does(known):
    rng, count, ends = np.random.default_rng(0), 12, np.array([[0, 1, 1], [1, 2, 3]])
    joint = rng.random((3, count, count)) ** 8
    joint += joint.transpose(0, 2, 1)
    joint /= joint.sum(axis=(1, 2), keepdims=True)
    ones, others = np.indices((count, count)).reshape(2, -1)
    likeness = SimpleNamespace(
        count=count,
        edgeless=rng.random(count),
        candidates=lambda _digit, slots: Candidates(ones, others, joint[slots].ravel()),
        partners=lambda _person, _pattern: 0,
    )
    edges = Pairs(ends, np.array([1, 2, 4]), np.zeros((3, 1, 3), np.uint16))  # whose digits for the slots are 0, 1, 2
    names = np.column_stack([np.arange(count) % 5, 5 + np.arange(count) % 3])
    guesses, chances = propagate(Graph(np.arange(4), edges, edges, np.zeros((4, 0))), likeness, names, known)

    priors = np.tile(likeness.edgeless * ~np.isin(np.arange(count), list(known.values())), (4, 1))
    for node, person in known.items():
        priors[node] = np.arange(count) == person
    whos = np.array(list(product(range(count), repeat=4))).T
    weights = np.take_along_axis(priors, whos, 1).prod(axis=0) * joint[[[0], [1], [2]], *whos[ends]].prod(axis=0)
    by_name = np.array([np.bincount(names[who].ravel(), weights.repeat(2)) for who in whos]) / weights.sum()
    assert guesses.tolist() == by_name.argmax(axis=1).tolist()
    assert chances == pytest.approx(by_name.max(axis=1), rel=1e-4)


def test_no_attack_exceeds_its_limit_on_match_keys():
    gains = measure(SetUp(DEFAULT_FIELDS[:3], overlap=0.5), 2000, 0, QUICKLY).gains
    assert [attack for attack in ATTACKS if gains[attack].share > LIMITS.get(attack, LIMITS[TOGETHER])] == []


@pytest.mark.parametrize(
    ("set_up", "attacks"),
    [
        (SetUp(DEFAULT_FIELDS[:3], weaknesses=("no gate", "repeated tags")), ["classes", "forest"]),
        (SetUp(weaknesses=("no gate",)), [TOGETHER, WITH_KNOWN]),
        (SetUp(owners=4, households=0.7, weaknesses=("no personal rule",)), [WITH_KNOWN]),
    ],
)
def test_each_attack_exceeds_its_limit_on_a_weakened_build(set_up, attacks):
    gains = measure(set_up, 1200, 0, QUICKLY).gains
    assert [attack for attack in attacks if gains[attack].share > LIMITS.get(attack, LIMITS[TOGETHER])] == attacks


def test_people_who_are_named_together_count_as_one_in_the_error():
    named, blindly = np.arange(100) < 20, np.zeros(100, np.bool_)
    assert gain(named, blindly, np.arange(100)) == pytest.approx((0.2, 0.04))
    assert gain(named, blindly, np.arange(100) // 4) == pytest.approx((0.2, 0.08))
    assert gain(named, blindly, np.zeros(100, int)) == pytest.approx((0.2, 0.04))
    assert gain(named, named, np.arange(100)) == (0, 0)


@pytest.mark.parametrize(("deal", "with_housemates"), [("heads", [False, True]), ("couples", [False, False])])
def test_relatives_can_be_dealt_so_that_a_file_does_not_show_them(deal, with_housemates):
    set_up = SetUp(households=0.5, deal=deal)
    people, _ = generate(set_up, 100, 0)
    (first, _), identities = submit(people, set_up, 0)
    files = [people.raw["street"][own] for own in np.split(identities, [len(first.refs)])]
    assert [streets.is_duplicated().any() for streets in files] == with_housemates
    assert len(set(files[0]) & set(files[1])) > 15


def test_half_a_list_begins_with_the_last_half_of_the_people():
    people, listed = generate(SetUp(listed=0.5), 400, 0)
    assert listed.values[:200].equals(people.values[200:])
    assert (listed.names[:200] == people.names[200:]).all()
    assert (len(listed), len(listed.values.join(people.values, DEFAULT_FIELDS))) == (400, 200)


def test_the_command_prints_both_tables_and_plots(tmp_path):
    choice = ["--files", "households", "--encoding", "salted", "--records", "200", "--large", "200"]
    result = CliRunner().invoke(app, ["privacy", "--out", str(tmp_path / "privacy.png"), *choice])
    rows = [line.strip("| ").split(" | ") for line in result.stdout.splitlines() if "salted" in line]
    assert [row[:3] for row in rows[:2]] == [["households", "salted", "50%"], ["households", "salted", "100%"]]
    assert 0.8 < float(rows[0][-1]) <= 1
    assert len(rows) == 3
    assert (tmp_path / "privacy.png").read_bytes()[1:4] == b"PNG"
    PLOT.claim(tmp_path / "privacy.png", overwrite=False)  # so the command can be run again


def test_the_command_prints_a_row_for_a_set_up_of_match_keys(tmp_path, monkeypatch):
    monkeypatch.setattr("linkage_bench.privacy.slots.matrix.Effort", lambda *_: QUICKLY)
    choice = ["--set-up", "households, half listed", "--encoding", "match-keys", "--records", "200", "--repeats", "1"]
    result = CliRunner().invoke(app, ["privacy", "--out", str(tmp_path / "privacy.png"), *choice])
    head, _, row = (line.strip("| ").split(" | ") for line in result.stdout.splitlines() if line.startswith("|"))
    assert (head[3:], row[0]) == ([*ATTACKS], "households, half listed")
    assert ["±" in cell for cell in row[3:]] == [True] * len(ATTACKS)
    assert (tmp_path / "privacy.png").read_bytes()[1:4] == b"PNG"


def test_an_unknown_encoding_is_refused_with_the_choices(tmp_path):
    with pytest.raises(InputError, match="paper; filters"):
        CliRunner().invoke(
            app, ["privacy", "--out", str(tmp_path / "p.png"), "--encoding", "x"], catch_exceptions=False
        )
