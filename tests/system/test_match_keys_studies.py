"""Studies with match keys, against a real linkage unit: top-ups, an owner's own duplicates, and many owners."""

import json
import shutil
from collections import Counter

import numpy as np
import polars as pl
import pytest

import data_owner
from data_owner.encoding import encoding_of
from data_owner.encoding.files import encode_file
from data_owner.reading import ReadOptions, as_input
from linkage_bench.in_process import upload_of
from linkage_unit.matching.clusters import cluster
from linkage_unit.matching.memory import Dataset
from protocol.schema import Schema
from protocol.terms import Terms
from tests.data_owner.checks.crowds import crowd, saved
from tests.system.owners import Owner, kill_at, read_rows
from tests.system.test_match_keys import FIELDS, PEOPLE, link_in_turn, meet, sent, tags_in

OURS, THEIRS = PEOPLE[:40], PEOPLE[20:60]


def keys_of(owner):
    return {row["id"]: row["person"] for row in read_rows(owner.out)}


def begin(owners, ours=OURS, **terms):
    terms = meet(owners, ours, THEIRS, **{"standing": True, "result": "keys"} | terms).terms
    link_in_turn(owners)
    return terms


def again(people, prefix="D"):
    """The same people under other IDs, after a move."""
    return people.with_columns(id=prefix + pl.col("id"), postcode=pl.col("postcode").str.reverse())


def has_decoys(relay, number):
    return bool(json.loads(sent(relay, f"POST /submissions/{number}/seal")[-1]).get("decoys"))


def in_common(owner, other):
    other.link(file=None)
    return len(keys_of(owner).items() & keys_of(other).items())


def test_three_owners_get_one_key_for_each_person(tmp_path, server):
    files = {"north": PEOPLE[:150], "south": PEOPLE[50:200], "west": PEOPLE[100:250].drop("health_no")}
    north, south, west = everybody = [Owner(tmp_path / name, saved(tmp_path, files[name])) for name in files]
    schema = {"encoding": {"profile": "match-keys"}, "fields": FIELDS}
    invitations = data_owner.invite(
        server.url, home=north.home, api_key=server.api_key, schema=schema, name="north", partners=["south", "west"]
    )
    for owner in (south, west):
        data_owner.join(invitations[owner.folder.name], home=owner.home)
    north.link_until_waiting()
    south.link_until_waiting()
    result = west.link(without=["health_no"])
    for owner in (north, south):
        owner.link(file=None)

    pairs = {pair for owner in everybody for pair in keys_of(owner).items()}
    assert len(pairs) == len({one for one, _ in pairs}) == len({key for _, key in pairs}) == 250
    assert result.field_agreement == dict.fromkeys(FIELDS, 1) | {"health_no": 0.4}


def test_twenty_small_owners_get_one_key_for_each_person():
    """Each has twelve people, of whom the next owner has six, and everybody has the last person too.

    There is no HTTP between them, since twenty homes take minutes to agree on their key.
    """
    schema, names = Schema(fields=FIELDS), [f"owner{number}" for number in range(20)]
    terms = Terms(**encoding_of(schema).terms(), result="keys", parties=names)
    files = {name: pl.concat([PEOPLE[6 * at : 6 * at + 12], PEOPLE[-1]]) for at, name in enumerate(names)}
    encoding, refs = encoding_of(schema, terms), np.arange(13, dtype=np.uint8).repeat(16).reshape(13, 16)
    signatures = encode_file(as_input(PEOPLE), schema, bytes(32), ReadOptions()).filters
    datasets = []
    for name, file in files.items():
        rows = file["id"].str.slice(1).cast(int).to_numpy()
        datasets.append(Dataset(name, refs, *upload_of(signatures[rows], None, encoding, bytes(32), name)))
    keys = cluster(datasets, terms, None, threads=1).keys
    pairs = {(one, key.tobytes()) for name in names for one, key in zip(files[name]["id"], keys[name], strict=True)}
    assert len(pairs) == len({one for one, _ in pairs}) == len({key for _, key in pairs}) == 127


def test_a_top_up_sends_only_the_changes_and_a_withdrawal_nobody(owners, relay):
    terms = begin(owners)
    owner, other = owners
    before = keys_of(owner)
    assert owner.link().records_sent == 0

    checked = data_owner.check(PEOPLE[37:53:3], home=owner.home).text
    assert owner.link(file=PEOPLE[37:53:3]).records_sent == 5
    (body,) = sent(relay, "PUT /submissions/2/chunks/0")
    assert len(tags_in(body, terms)) == 5 * 288
    assert f"{len(body) / 1000:.1f} kB of match keys, for 5 people" in checked
    assert "Upload      nobody" in data_owner.check(OURS, home=owner.home).text
    assert owner.status().records_sent == 45
    assert "people sent: 5" in data_owner.receipt(home=owner.home)
    assert before.items() <= keys_of(owner).items()
    assert in_common(owner, other) == 25

    assert data_owner.withdraw(["R25"], home=owner.home).people == 1
    assert not sent(relay, "PUT /submissions/3/chunks/0")
    assert owner.link(file=PEOPLE[:42]).rows_left_out == 1
    assert "R25" not in keys_of(owner)
    assert in_common(owner, other) == 25  # without R25, and with R41


def test_no_tag_repeats_across_submissions_and_decoys_wait_for_a_quarter_more(owners, relay):
    terms = begin(owners)
    twins = OURS[20:29].with_columns(id="T" + pl.col("id"), given_name=PEOPLE[200:209]["given_name"], health_no=None)
    for top_up in (twins, again(OURS[30]), again(OURS[31])):
        owners.inviter.link(file=top_up)
    assert [has_decoys(relay, number) for number in (1, 2, 3, 4)] == [True, False, True, False]

    inviter = [each for each in relay.requests if owners.inviter.saved["token"] in str(each.headers)]
    ours = [each.body for each in inviter if "/chunks/" in each.route]
    tags = Counter(tag for body in ours for tag in tags_in(body, terms))
    assert len(tags) == tags.total() == 51 * 288
    assert len(set(keys_of(owners.inviter).values())) == 49
    assert in_common(*owners) == 20


def test_a_killed_top_up_resumes_with_the_same_bytes(owners, relay):
    begin(owners)
    owner = owners.inviter
    file = saved(owner.folder, pl.concat([PEOPLE[40:55], again(OURS[25:27])]), "top-up.csv")
    for route in ("PUT /submissions/2/chunks/0", "POST /submissions/2/seal"):
        kill_at(relay, route, lambda: owner.start("link", file, "--out", owner.out), delivered=False)
    file.unlink()
    assert owner.link(file=None).records_sent == 17

    for route in ("PUT /submissions/2/chunks/0", "POST /submissions/2/seal"):
        first, second = sent(relay, route)
        assert first == second
    assert has_decoys(relay, 2)
    assert keys_of(owner)["DR25"] == keys_of(owner)["R25"]
    assert in_common(*owners) == 35


@pytest.mark.parametrize("standing", [False, True])
def test_duplicates_get_one_key_and_the_unit_sees_only_one_of_them(owners, relay, standing):
    terms = begin(owners, pl.concat([OURS, again(OURS[15:25]), again(OURS[18:22], "E")]), standing=standing)
    ours = keys_of(owners.inviter)
    assert len(set(ours.values())) == 40
    assert all(key == ours[one.lstrip("DE")] for one, key in ours.items())
    assert in_common(*owners) == 20
    assert owners.inviter.was_told("get the same person key: 14")

    their_tags, our_tags = sorted(
        (tags_in(body, terms) for body in sent(relay, "PUT /submissions/1/chunks/0")), key=len
    )
    assert len(our_tags) == 54 * 288
    common = set(their_tags)
    shared = Counter(at // 288 for at, tag in enumerate(our_tags) if tag in common)
    assert sum(count > 20 for count in shared.values()) == 20


def test_a_later_duplicate_takes_the_earlier_key_and_keeps_it_when_its_carrier_is_withdrawn(owners, relay):
    begin(owners)
    owner, other = owners
    before = keys_of(owner)
    assert owner.link(file=pl.concat([again(OURS[[5, 25]]), again(OURS[25], "E")])).records_sent == 3
    expected = before | {"DR5": before["R5"], "DR25": before["R25"], "ER25": before["R25"]}
    assert keys_of(owner) == expected

    left = owner.status().submissions_left
    data_owner.withdraw(["R5", "R25"], home=owner.home, on_note=owner.notes.append)
    assert owner.was_told("the same person key as somebody on the list: 3")
    assert owner.was_told("went through somebody on the list: 3")
    assert owner.status().submissions_left == left
    del expected["R5"], expected["R25"]
    assert owner.link(file=None).keys_changed == 0
    assert keys_of(owner) == expected

    assert owner.link(file=PEOPLE[70]).records_sent == 3
    assert owner.was_told("Unchanged people who are sent again")
    other.link(file=None)
    assert keys_of(owner)["DR25"] == keys_of(owner)["ER25"] == keys_of(other)["R25"] == before["R25"]
    assert len(set(keys_of(owner).values())) == 41


@pytest.mark.parametrize("fate", ["dropped", "corrected", "dropped at the limit"])
def test_a_duplicate_keeps_its_link_when_a_file_takes_its_carrier_away(owners, fate):
    begin(owners, max_submissions=2 if fate == "dropped at the limit" else 3)
    owner, other = owners
    owner.link(file=again(OURS[39]))
    key = keys_of(owner)["R39"]
    stranger = [PEOPLE[70].with_columns(id=pl.lit("R39"))] * (fate == "corrected")
    result = owner.link(file=pl.concat([OURS[:39], again(OURS[39]), *stranger]), replace=True, yes=True)

    assert result.records_sent == {"dropped": 1, "corrected": 2, "dropped at the limit": 0}[fate]
    other.link(file=None)
    assert keys_of(owner)["DR39"] == keys_of(other)["R39"] == key != keys_of(owner).get("R39")


def test_a_study_of_ten_people_grows_a_hundredfold(owners):
    people = crowd(1500, seed=1).drop("health_no")
    fields = {name: FIELDS[name] for name in ("given_name", "surname", "birth_date", "postcode")}
    meet(owners, people[:10], people[10:20], fields, standing=True)
    link_in_turn(owners)
    owner, other = owners
    assert owner.link(file=people[:1000]).records_sent == 990
    other.link(file=pl.concat([people[:10].with_columns(surname=pl.col("surname") + "e"), people[520:]]))
    owner.link(file=None)
    assert in_common(owner, other) == 500
    assert len({*keys_of(owner).values(), *keys_of(other).values()}) >= 1495


def test_an_old_copy_of_a_home_sends_only_those_whom_another_copy_has_sent(owners, relay, tmp_path):
    begin(owners, pl.concat([OURS, again(OURS[25])]))
    owner = owners.inviter
    copy = shutil.copytree(owner.home, tmp_path / "copy")
    data_owner.link(PEOPLE[50:53], home=copy)
    assert owner.link(file=pl.concat([OURS, again(OURS[25]), PEOPLE[50:52]]), replace=True).records_sent == 2
    assert keys_of(owner)["DR25"] == keys_of(owner)["R25"]
    assert in_common(*owners) == 22
