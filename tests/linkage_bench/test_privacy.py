import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from data_owner.encoding.match_keys import MatchKeys1, layout_of
from data_owner.encoding.version1 import vectors
from data_owner.encoding.version1.tags import Tagger
from linkage_bench.cli import app
from linkage_bench.cli.outputs import PLOT
from linkage_bench.in_process import upload_of
from linkage_bench.people import DEFAULT_FIELDS
from linkage_bench.privacy import frequency
from linkage_bench.privacy.embeddings import match_embeddings
from linkage_bench.privacy.frequency import guess_blindly, guess_names
from linkage_bench.privacy.graphs import match_neighbourhoods
from linkage_bench.privacy.study import WITH_KNOWN, attack_patterns
from linkage_bench.privacy.trials import Trial, schema_of
from linkage_bench.privacy.views import FilterView, MatchKeyView
from protocol.errors import InputError
from protocol.match_keys.layout import SLOTS_1
from protocol.schema import Schema

SURNAMES = {"okafor": 0.4, "lindqvist": 0.25, "baptiste": 0.15, "wu": 0.1, "szymczak": 0.06, "haddad": 0.04}


def few_surnames(seed, fields, **encoding):
    schema = Schema.model_validate({"fields": fields, "encoding": {"profile": "filters"} | encoding})
    rng = np.random.default_rng(seed)
    names = rng.choice(len(SURNAMES), 600, p=list(SURNAMES.values()))
    people = {"surname": np.array(list(SURNAMES))[names], "code": rng.integers(10**7, 10**8, 600).astype(str)}
    return MatchKeys1(schema).encoder(bytes([seed]) * 32).encode(pl.DataFrame(people)), names


def named_by_frequency(find, fields, **encoding):
    (filters, names), (own_filters, listed_names) = (few_surnames(seed, fields, **encoding) for seed in (0, 1))
    return (guess_names(find(filters), find(own_filters), listed_names[:, None], len(names)) == names).mean()


def views(trial, listed, schema):
    sides = (trial.attacked, "owners"), (listed.people, "attacker")
    return (FilterView(MatchKeys1(schema).encoder(trial.key(whose)).encode(people), 1) for people, whose in sides)


def uploaded_tags(people, schema, key, owner):
    encoded = MatchKeys1(schema).encoder(key).encode(people)
    return upload_of(encoded, None, MatchKeys1(schema), key, owner).records.view("<u4")


def tags_without_dummies(people, schema, key, _owner):
    tagger, columns = Tagger(layout_of(schema), key), MatchKeys1(schema).encoder(key).encode(people).T
    return np.column_stack([tagger.values(slot, columns) for slot in range(SLOTS_1)]).astype(np.uint32)


def match_key_view(tags_of, people, others, schema, key):
    return MatchKeyView(tags_of(people, schema, key, "first"), tags_of(others, schema, key, "second"), schema, 1)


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
    seen, own = views(trial, listed, schema_of(DEFAULT_FIELDS[:3]))
    matches = match_embeddings(seen.embedding, own.embedding)
    assert trial.share_named(listed.names[matches, 0]) >= trial.share_identified(listed, matches) > 0.95


@pytest.mark.parametrize(("tags_of", "least", "most"), [(tags_without_dummies, 0.8, 1), (uploaded_tags, 0, 0.45)])
def test_frequency_and_graph_matching_name_people_from_match_keys_only_without_dummies(tags_of, least, most):
    schema, rng = schema_of(("surname", "postcode"), profile="match-keys"), np.random.default_rng(0)
    names = rng.choice(len(SURNAMES), 900, p=list(SURNAMES.values()))
    codes = rng.integers(10**4, 10**5, 900).astype(str)
    people, order = pl.DataFrame({"surname": np.array(list(SURNAMES))[names], "postcode": codes}), rng.permutation(900)
    seen = match_key_view(tags_of, people, people, schema, bytes(32))
    own = match_key_view(tags_of, people[order], people[order], schema, bytes(range(32)))
    ways = zip(seen.groups, own.groups, strict=True)
    assert least < max((guess_names(*way, names[order, None], 900) == names).mean() for way in ways) <= most
    assert least < (names[order][match_embeddings(seen.embedding, own.embedding)] == names).mean() <= most


def test_shared_slots_put_relatives_next_to_each_other():
    trial, schema = Trial(400, strangers=0, households=0.5, seed=0), schema_of(DEFAULT_FIELDS, profile="match-keys")
    seen = match_key_view(tags_without_dummies, trial.attacked, trial.with_errors, schema, trial.key("owners"))
    streets = trial.attacked["street"]
    is_same = streets.gather(seen.graph.neighbours[:, 0]) == streets
    assert is_same.filter(streets.is_duplicated()).mean() > 0.9


def test_patterns_beat_a_blind_guess_if_no_slot_is_closed_and_known_people_help(monkeypatch):
    monkeypatch.setattr(vectors, "_MOST_SHARED", 100)
    trial, schema = Trial(3000, strangers=0, households=0, seed=0), schema_of(DEFAULT_FIELDS[:3], profile="match-keys")
    listed = trial.population_list(1)
    seen = match_key_view(uploaded_tags, trial.attacked, trial.attacked, schema, trial.key("owners"))
    _, named = attack_patterns(trial, seen, listed, schema, 1)
    assert named[WITH_KNOWN] > named["patterns"] > trial.share_named(guess_blindly(listed.names, 3000)) + 0.01


def test_known_people_are_on_the_list_and_left_out_of_the_score():
    trial = Trial(400, strangers=200, households=0, seed=0)
    listed = trial.population_list(0.5)
    records, rows = trial.known_people(listed, 0.25)
    assert trial.attacked[records].equals(listed.people[rows])
    guesses = np.full(400, -1)
    guesses[records] = listed.names[rows, 0]
    assert (trial.share_named(guesses), trial.share_named(guesses, records)) == (0.25, 0)


def test_the_command_prints_both_tables_and_plots(tmp_path):
    choice = ["--files", "households", "--encoding", "salted", "--records", "200", "--large", "200"]
    result = CliRunner().invoke(app, ["privacy", "--out", str(tmp_path / "privacy.png"), *choice])
    rows = [line.strip("| ").split(" | ") for line in result.stdout.splitlines() if "salted" in line]
    assert [row[:3] for row in rows[:2]] == [["households", "salted", "50%"], ["households", "salted", "100%"]]
    assert 0.8 < float(rows[0][-1]) <= 1
    assert len(rows) == 3
    assert (tmp_path / "privacy.png").read_bytes()[1:4] == b"PNG"
    PLOT.claim(tmp_path / "privacy.png", overwrite=False)  # so the command can be run again


def test_match_keys_face_every_attack_and_link(tmp_path):
    choice = ["--files", "three fields", "--encoding", "match-keys", "--records", "200", "--large", "200"]
    result = CliRunner().invoke(app, ["privacy", "--out", str(tmp_path / "privacy.png"), *choice])
    *rows, large = (line.strip("| ").split(" | ") for line in result.stdout.splitlines() if "match-keys" in line)
    assert [[cell[-1:] for cell in row[2:-1]] for row in rows] == [["%"] * 8] * 2
    assert 0.9 < float(rows[0][-1]) <= 1
    assert len(large) == 3


def test_an_unknown_encoding_is_refused_with_the_choices(tmp_path):
    with pytest.raises(InputError, match="paper, default"):
        CliRunner().invoke(
            app, ["privacy", "--out", str(tmp_path / "p.png"), "--encoding", "x"], catch_exceptions=False
        )
