"""Damage in a home, on the linkage unit's disk and on the way between them, as an owner meets it."""

import shutil
from functools import partial

import polars as pl
import pytest

import data_owner
from data_owner import InputError, RefusedError, UnreachableError
from data_owner.project import passphrase
from tests import damage
from tests.system.owners import finish, read_rows, read_truth, write_rows
from tests.system.relay import Reply
from tests.system.test_standing import PEOPLE, begin, keys_of


def sealed(owners, _relay):
    """One row is set aside, and the result is waiting at the linkage unit."""
    owners.meet()
    rows = read_rows(owners.inviter.file)
    write_rows(owners.inviter.file, [*rows, dict.fromkeys(rows[0], "") | {"id": "blank"}])
    owners.inviter.link_until_waiting()
    owners.joiner.link()


def done(owners, relay):
    sealed(owners, relay)
    owners.inviter.link()


def standing(owners, relay):
    """A key has changed, and a withdrawal is still in the outbox."""
    owner = begin(owners, standing=True)
    ours, theirs = map(keys_of, owners)
    row = max(ours.keys() - theirs.keys(), key=ours.get)  # in a merge of equals, the lesser key wins
    person = min(theirs.keys() - ours.keys(), key=theirs.get)
    assert owner.link(file=PEOPLE.filter(id=person).with_columns(id=pl.lit(row)), yes=True).keys_changed == 1
    relay.on("PUT /submissions/3/withdrawals/0", lambda _: Reply(503))
    with pytest.raises(UnreachableError):
        data_owner.withdraw(["R25"], home=owner.home, retry_for=0)
    relay.behave()


def written(owner, **options):
    for path in owner.folder.glob("matches*"):
        path.unlink()
    owner.link(file=None, **options)
    return {path.name: path.read_bytes() for path in owner.folder.glob("matches*")}


@pytest.mark.parametrize(
    ("stage", "files", "words"), [(sealed, 3, None), (done, 3, None), (standing, 8, "some random words")]
)
def test_every_file_of_a_home_damaged_in_every_way(owners, relay, tmp_path, monkeypatch, stage, files, words):
    monkeypatch.setitem(passphrase._COST, "n", 2)
    stage(owners, relay)
    owner, refused = owners.inviter, set()
    if words:
        data_owner.set_passphrase(words, home=owner.home)
    sound = shutil.copytree(owner.home, tmp_path / "sound")
    expected = written(owner, passphrase=words)
    assert len(expected) == 2
    for path in damage.each_damage(sound, owner.home):
        try:
            outcome = written(owner, passphrase=words)
        except InputError as error:
            outcome = str(error)
        if outcome != expected:
            assert f"{path} " in outcome
            assert damage.NAMES_DAMAGE.search(outcome.replace(str(path), ""))
            assert "whole home from a backup" in outcome
            refused.add(path)
    assert len(refused) == files  # a study has its state, keys, changes, kept list and one set of four tables


def test_no_flipped_bit_in_a_home_changes_the_result(owners, relay, tmp_path):
    done(owners, relay)
    owner, refusals = owners.inviter, 0
    expected, sound = written(owner), shutil.copytree(owner.home, tmp_path / "sound")
    for _ in damage.each_damage(sound, owner.home, [partial(damage.flip, seed=seed) for seed in range(10)]):
        try:
            assert written(owner) == expected
        except InputError:
            refusals += 1
    assert refusals > 20


def test_a_study_goes_on_without_its_damaged_keys_after_saying_so(owners):
    owner = begin(owners, standing=True)
    before = read_rows(owner.out)
    damage.flip(owner.home / "pivotlink-table-keys.parquet")
    with pytest.raises(InputError, match="again to go on without it"):
        data_owner.withdraw([before[0]["id"]], home=owner.home)
    data_owner.withdraw([before[0]["id"]], home=owner.home)
    owner.link(file=None)
    assert read_rows(owner.out) == before[1:]


def test_a_home_that_has_lost_its_state_is_not_taken_for_a_free_one(owners, relay):
    done(owners, relay)
    damage.remove(owners.inviter.home / "pivotlink.json")
    with pytest.raises(InputError, match=r"pivotlink\.json is missing"):
        owners.invite()


def test_a_damaged_result_is_named_at_once_and_can_be_restored(owners, relay, server, task):
    sealed(owners, relay)
    (path,) = (server.data_dir / "projects" / owners.inviter.saved["project_id"]).glob("inviter-*.pairs")
    sound = path.read_bytes()
    for spoil in damage.DAMAGES:
        spoil(path)
        with pytest.raises(RefusedError, match=r"Your result is damaged or missing.* from a backup"):
            owners.inviter.link()
        assert not owners.inviter.out.exists()
        path.write_bytes(sound)
    assert server.events("damage-found")[-1]["path"] == str(path)
    assert not owners.inviter.was_told("Trying again")
    owners.inviter.link()
    assert owners.pairs() == read_truth(task)


@pytest.mark.parametrize(("route", "terms"), [("GET /pairs", {}), ("GET /keys", {"standing": True})])
def test_a_download_that_is_cut_or_changed_is_not_written_and_can_be_made_again(owners, relay, route, terms):
    owners.meet(**terms)
    owners.inviter.link_until_waiting()
    owners.joiner.link()
    for edit in (lambda body: body[:-32], lambda body: body[:-1] + bytes([body[-1] ^ 1])):
        relay.on(route, lambda request, edit=edit: Reply(200, edit(relay.forward(request).body)))
        with pytest.raises(UnreachableError, match="cut short or damaged on its way"):
            owners.inviter.link(file=None)
        assert not owners.inviter.out.exists()
    relay.behave()
    assert len(owners.inviter.link(file=None).rows) == (60 if terms else 30)


@pytest.mark.parametrize("damage", [lambda state: state[:100], lambda state: state.replace(b"inviter", b"invitor")])
def test_a_home_whose_state_is_damaged_can_still_be_erased(owners, damage):
    owners.invite()
    state = owners.inviter.home / "pivotlink.json"
    state.write_bytes(damage(state.read_bytes()))
    finish(owners.inviter.start("delete"), 1)
    assert state.exists()
    assert "no receipt" in finish(owners.inviter.start("delete", "--local")).stderr
    assert not owners.inviter.home.exists()
