"""`link` and `withdraw` in studies, against a real linkage unit."""

import base64
import json
import shutil

import numpy as np
import polars as pl
import pytest

import data_owner
from data_owner import InputError, MismatchError, UnreachableError
from data_owner.project import parts
from data_owner.project.home import Home
from tests.data_owner.checks.crowds import crowd, run, saved
from tests.system.owners import Owners, kill_at, read_rows

SCHEMA = {"fields": {"given_name": "name", "surname": "name", "birth_date": "date", "postcode": "code"}}
PEOPLE = crowd(80)
OURS, THEIRS = PEOPLE[:40], PEOPLE[20:60]


def begin(owners, **terms):
    """Both owners send a first file, and have its keys. Returns the inviter."""
    OURS.write_csv(owners.inviter.file)
    THEIRS.write_csv(owners.joiner.file)
    owners.meet(schema=SCHEMA, **terms)
    owners.inviter.link_until_waiting()
    owners.joiner.link()
    owners.inviter.link(file=None)
    return owners.inviter


def keys_of(owner):
    return {row["id"]: row["person"] for row in read_rows(owner.out)}


def ids(*frames):
    return {one for frame in frames for one in frame["id"]}


def test_every_row_gets_a_key_and_nothing_says_who_matched(owners):
    owner = begin(owners, result="keys")
    ours, theirs = map(keys_of, owners)
    assert list(ours) == sorted(OURS["id"])
    assert {one for one in ours if ours[one] in theirs.values()} == {
        one for one in ours if ours[one] == theirs.get(one)
    }
    assert len(set(ours.values()) & set(theirs.values())) == 20
    result = owner.link()
    assert (result.pairs, result.rows_linked, result.people_linked, result.records_sent) == (None, None, None, 40)
    assert not {"person", "filter", "short_forms"} & set(Home(owner.home).read_table("roster-0").columns)
    for refused, words in [
        (lambda: owner.link(file=PEOPLE), "already sealed"),
        (lambda: owner.link(replace=True), "Only a standing project"),
        (lambda: data_owner.withdraw(["R1"], home=owner.home), "Remove those people's lines"),
    ]:
        with pytest.raises(InputError, match=words):
            refused()


def test_top_ups_send_what_changed_and_each_owner_learns_of_its_changed_keys(owners):
    owner, other = begin(owners, standing=True, max_submissions=4), owners.joiner
    before, theirs = map(keys_of, owners)
    assert owner.link().records_sent == 0
    assert owner.status().submissions == 1

    # Two rows turn out to be people whom the other owner has, in two runs that it sleeps through.
    for row, person in ((0, 50), (1, 51)):
        result = owner.link(file=PEOPLE[person].with_columns(id=pl.lit(f"R{row}")), yes=True)
        assert result.records_sent == 1
    result = owner.link(file=pl.concat([OURS[2:], PEOPLE[70:73]]))
    assert (result.rows_read, result.records_sent) == (41, 3)
    other.link(file=None)
    assert set(keys_of(owner)) == ids(OURS, PEOPLE[70:73])
    assert [keys_of(owner)[one] for one in ("R0", "R1")] == [keys_of(other)[one] for one in ("R50", "R51")]
    changed = 0
    for party, old in ((owner, before), (other, theirs)):
        listing, new = party.folder / "matches.changes.csv", keys_of(party)
        listed = [tuple(row.values())[:3] for row in read_rows(listing)] if listing.exists() else []
        assert listed == [(one, old[one], new[one]) for one in old if old[one] != new[one]]
        changed += len(listed)
    assert changed == 2

    with pytest.raises(InputError, match="all that the terms allow"):
        owner.link(file=PEOPLE[75])
    result = owner.link(file=OURS[30:], replace=True, yes=True)
    assert (result.people_withdrawn, set(keys_of(owner))) == (33, ids(OURS[30:]))
    assert owner.was_told("would drop 33 of your 43 people")
    assert [row["id"] for row in read_rows(owner.folder / "matches.changes.csv")] == ["R0", "R1"]


def test_the_list_of_changes_spans_a_drop_and_forgets_only_withdrawn_people(owners):
    owner = begin(owners, standing=True)
    before, listing = keys_of(owner), owner.folder / "matches.changes.csv"
    owner.link(file=OURS[2:], replace=True)
    owner.link(file=pl.concat([OURS[0], PEOPLE[70].with_columns(id=pl.lit("R1"))]), yes=True)
    assert keys_of(owner)["R0"] == before["R0"]
    line = ("R1", before["R1"], keys_of(owner)["R1"])
    owner.link(file=OURS.filter(pl.col("id") != "R1"), replace=True)
    assert [tuple(row.values())[:3] for row in read_rows(listing)] == [line]
    owner.link(file=OURS[1], yes=True)
    assert keys_of(owner) == before
    assert len(read_rows(listing)) == 2
    data_owner.withdraw(["R1"], home=owner.home)
    owner.link(file=None)
    assert not listing.exists()


def test_withdrawn_people_are_erased_and_stay_out_until_the_owner_says_so(owners):
    owner = begin(owners, standing=True)
    home, listed = ("--home", owner.home), owner.folder / "ids.txt"
    gone = Home(owner.home).read_table("roster-0").filter(pl.col("id") == "R25")
    listed.write_bytes("id\r\nR25\r\nR404\r\n".encode("utf-16"))
    said = run("withdraw", listed, *home).stderr
    assert "People withdrawn: 1." in said
    assert "(line 3)" in said
    assert owner.status().covered == 2
    for table in owner.home.glob("*.parquet"):
        cells = [cell for row in pl.read_parquet(table).iter_rows() for cell in row]
        assert "R25" not in cells
        assert gone["filter"][0] not in cells

    told = "Rows left out, because their people were withdrawn: 1."
    assert told in run("check", owner.file, *home).stdout
    assert told in run("link", owner.file, "--out", owner.out, *home).stderr
    assert set(keys_of(owner)) == ids(OURS) - {"R25"}
    run("link", owner.file, "--out", owner.out, "--readmit", listed, *home)
    assert keys_of(owner)["R25"] == keys_of(owners.joiner)["R25"]

    # A person column leaves everybody their ref, and drops only the one whom the file lacks.
    result = owner.link(file=OURS[1:].with_columns(MRN="7" + pl.col("id")), person_column="MRN", replace=True)
    assert (result.records_sent, result.people_withdrawn) == (0, 1)
    assert data_owner.receipt(home=owner.home).count("1 person in all") == 2  # one withdrawn, and one dropped


def test_a_killed_command_is_finished_or_given_up_by_the_next(owners, relay):
    owner = begin(owners, standing=True)

    def cut_off(route, command, what, *, delivered):
        """A call that fails leaves the home as a kill does, and needs no process of its own."""

        def drop(request):
            if delivered:
                relay.forward(request)

        relay.on(route, drop)
        with pytest.raises(UnreachableError):
            command(what, home=owner.home, retry_for=0)
        relay.behave()

    cut_off("PUT /submissions/2/chunks/0", data_owner.link, PEOPLE[60:62], delivered=True)
    owner.link(file=PEOPLE[60:62])
    cut_off("POST /submissions/3/seal", data_owner.link, PEOPLE[62:64], delivered=False)
    owner.link(file=None)
    file = saved(owner.folder, PEOPLE[64:66], "top-up.csv")
    kill_at(relay, "POST /submissions/4/seal", lambda: owner.start("link", file, "--out", owner.out), delivered=True)
    owner.link(file=PEOPLE[66:68])
    assert [relay.routes.count(f"PUT /submissions/{number}/chunks/0") for number in (2, 3, 4, 5)] == [1] * 4
    cut_off("POST /submissions/6/seal", data_owner.link, PEOPLE[78:], delivered=False)
    owner.link(file=PEOPLE[68:70])
    assert owner.was_told("None of that counts")

    cut_off("PUT /submissions/7/withdrawals/0", data_owner.withdraw, ["R0"], delivered=False)
    owner.link()
    assert set(keys_of(owner)) == ids(OURS[1:], PEOPLE[60:70])
    records = Home(owner.home).load().submissions
    assert [(one.people_sent, one.people_withdrawn) for one in records] == [(40, 0), *[(2, 0)] * 5, (0, 1)]


def test_a_crash_before_any_write_to_the_home_loses_nothing(owners, monkeypatch):
    owner = begin(owners, standing=True)
    terms = owner.status().terms
    monkeypatch.setattr(parts, "CHUNK_BYTES", 2 * terms.records_per_ref * (16 + terms.filter_bytes))
    writes = []

    def failing(method):
        def write(*arguments):
            if not writes.pop():
                raise KeyboardInterrupt
            method(*arguments)

        return write

    for name in ("save", "write_table"):
        monkeypatch.setattr(Home, name, failing(getattr(Home, name)))
    for allowed in range(30):
        writes[:] = [False] + [True] * allowed
        try:
            owner.link(file=PEOPLE[60:65])
            break
        except KeyboardInterrupt:
            continue
    assert allowed > 6
    assert set(keys_of(owner)) == ids(OURS, PEOPLE[60:65])
    assert owner.status().submissions == 2


def test_an_old_copy_of_a_home_is_noticed_and_catches_up_with_a_whole_file(owners):
    owner = begin(owners, standing=True)
    shutil.copytree(owner.home, owner.folder / "backup")
    before = owner.link(file=PEOPLE[60:64]).rows
    data_owner.withdraw(["R3"], home=owner.home)
    owner.home = owner.folder / "backup"
    for refused in (
        owner.link,
        lambda: owner.link(file=None),
        lambda: data_owner.withdraw(["R4"], home=owner.home),
        lambda: data_owner.export(OURS.with_columns(ward=7), keep="ward", recipient="A Team", home=owner.home),
    ):
        with pytest.raises(MismatchError, match=r"old copy.*replace"):
            refused()
    result = owner.link(file=pl.concat([OURS, PEOPLE[60:62]]), replace=True)
    assert result.rows.equals(before.filter(~pl.col("id").is_in(["R3", "R4", "R62", "R63"])))
    assert owner.link(file=PEOPLE[70]).records_sent == 1


def test_filters_made_elsewhere_get_keys_and_are_topped_up_whole(tmp_path, server):
    filters = np.random.default_rng(1).integers(0, 256, (12, 128), np.uint8)

    def write(path, rows):
        path.write_text(json.dumps({"clks": [base64.b64encode(row).decode() for row in rows]}))

    write(tmp_path / "left.json", filters[:6])
    write(tmp_path / "right.json", filters[4:])
    owners = Owners(tmp_path, tmp_path, server.url, server.api_key, ".json")
    owners.meet(external_bits=1024, standing=True)
    owners.link()
    write(owners.inviter.file, filters[:7])
    with pytest.raises(InputError, match="position for an ID"):
        owners.inviter.link()
    assert owners.inviter.link(replace=True).records_sent == 1
    owners.joiner.link(file=None)
    ours, theirs = map(keys_of, owners)
    assert [ours[one] for one in "456"] == [theirs[one] for one in "012"]
