"""A wrong file and its undo, an old copy of a home, and a linkage unit that is restored from a backup."""

import shutil
from functools import partial
from itertools import count

import polars as pl
import pytest

import data_owner
from data_owner import InputError, MismatchError, StoppedError, UnreachableError
from data_owner.project.home import Home
from tests.servers import Server
from tests.system.owners import Owners
from tests.system.test_standing import OURS, PEOPLE, SCHEMA, begin, ids, keys_of

WRONG = pl.concat([OURS[:10], PEOPLE[50:55]])


def export(owner, **options):
    return data_owner.export(PEOPLE.with_columns(ward=7), keep="ward", recipient="A Team", home=owner.home, **options)


def state_of(owner):
    return {path.name: path.read_bytes() for path in owner.home.iterdir()}


def copy_of(owner):
    return shutil.copytree(owner.home, owner.folder / "copy")


def cut_off(relay, route, call):
    """The call never reaches the linkage unit, which leaves the home as a kill does."""
    relay.on(route, lambda request: None)
    with pytest.raises(UnreachableError):
        call()
    relay.behave()


@pytest.fixture
def own_unit(tmp_path, task):
    """Two owners, and a linkage unit that can be backed up and restored."""
    with Server(tmp_path / "unit") as server:

        def copy(source, target):
            server.stop()
            shutil.rmtree(target, ignore_errors=True)
            shutil.copytree(source, target)
            server.start()

        backup = tmp_path / "backup"
        owners = Owners(tmp_path, task, server.url, server.api_key)
        yield owners, lambda: copy(server.data_dir, backup), lambda: copy(backup, server.data_dir)


def test_a_wrong_file_is_stopped_and_if_sent_can_be_undone_but_not_its_withdrawals(owners):
    owner, other = begin(owners, standing=True, max_submissions=2), owners.joiner
    ours, theirs = map(keys_of, owners)
    home = state_of(owner)
    plan = owner.link(file=PEOPLE[60:63], dry_run=True).plan
    assert (plan.new, plan.corrected, plan.dropped, plan.unchanged) == (3, 0, 0, 40)
    for dry_run in (True, False):
        with pytest.raises(StoppedError) as stop:
            owner.link(file=WRONG, replace=True, dry_run=dry_run)
        assert stop.value.facts["plan"].dropped == 30
    assert (state_of(owner), owner.status().submissions) == (home, 1)

    owner.link(file=WRONG, replace=True, yes=True)
    data_owner.withdraw(["R1", "R25"], home=owner.home)
    for table in owner.home.glob("*.parquet"):
        assert not {"R1", "R25"} & {cell for row in pl.read_parquet(table).rows() for cell in map(str, row)}
    assert data_owner.undo(home=owner.home, dry_run=True).number == owner.status().undoable == 2
    assert data_owner.undo(home=owner.home).people_dropped == 30
    assert export(owner).people == 38
    owner.link(file=None), other.link(file=None)
    assert keys_of(owner) == {one: key for one, key in ours.items() if one not in ("R1", "R25")}
    assert keys_of(other) == theirs
    assert owner.status().submissions_left == 0
    with pytest.raises(InputError, match="no file that can be taken back"):
        data_owner.undo(home=owner.home)


def test_lists_that_the_unit_could_not_take_leave_the_exports_at_once_and_go_with_the_next_command(owners, relay):
    owner = begin(owners, standing=True)
    for lines in (["R1"], ["R1"], ["nobody"], ["R2", "R25"]):
        cut_off(relay, "GET /", partial(data_owner.withdraw, lines, home=owner.home, retry_for=0))
    relay.on("GET /", lambda request: None)
    with pytest.raises(InputError, match="is empty"):
        data_owner.withdraw([""], home=owner.home, retry_for=0)
    relay.behave()
    assert (export(owner).people, owner.status().submissions) == (37, 1)

    owner.link()
    assert (set(keys_of(owner)), owner.status().submissions) == (ids(OURS) - {"R1", "R2", "R25"}, 3)
    assert owner.was_told("has withdrawn nobody")
    assert not Home(owner.home).has_table("to-withdraw")


def test_a_first_file_can_be_undone_before_the_others_have_sent_theirs(owners):
    owner = owners.inviter
    OURS.write_csv(owner.file)
    owners.meet(schema=SCHEMA, standing=True)
    owner.link_until_waiting(file=PEOPLE[40:].rename({"id": "No"}), id_column="No")
    assert data_owner.undo(home=owner.home).number == 1
    owner.link_until_waiting()
    owners.joiner.link(file=PEOPLE[30:])
    owner.link(file=None)
    assert set(keys_of(owner)) == ids(OURS)
    assert len(set(keys_of(owner).values()) & set(keys_of(owners.joiner).values())) == 10


@pytest.mark.parametrize("is_sealed", [True, False])
def test_a_killed_withdrawal_is_not_lost_to_a_second_copy_of_the_home(owners, relay, is_sealed):
    owner = begin(owners, standing=True)
    before, copy = keys_of(owner), copy_of(owner)
    cut_off(relay, "POST /submissions/2/seal", lambda: data_owner.withdraw(["R1"], home=owner.home, retry_for=0))
    if is_sealed:
        data_owner.withdraw(["R2"], home=copy)
        with pytest.raises(MismatchError, match=r"erased at the linkage unit: 1\..*old copy"):
            data_owner.withdraw(["R1"], home=owner.home)
        with pytest.raises(MismatchError, match="old copy"):
            export(owner, yes=True)
        assert "old copy" in owner.run("link", "--out", owner.out, expected=3).stderr
        assert owner.link(replace=True).records_sent == 0
    else:  # the other copy's list lies at the linkage unit, where this one's was
        cut_off(relay, "POST /submissions/2/seal", lambda: data_owner.withdraw(["R2"], home=copy, retry_for=0))
        data_owner.withdraw(["R1"], home=owner.home)
        owner.link(file=None)
    gone = {"R1", "R2"} if is_sealed else {"R1"}
    assert keys_of(owner) == {one: key for one, key in before.items() if one not in gone}


def test_an_export_stops_while_the_unit_is_away_and_a_known_old_copy_stays_stopped(owners, relay):
    owner = begin(owners, standing=True)
    copy = copy_of(owner)
    data_owner.withdraw(["R1"], home=copy)
    relay.behaviour = lambda request: None
    with pytest.raises(StoppedError, match="could not be asked"):
        export(owner)
    assert export(owner, yes=True).people == 40
    relay.behave()
    assert owner.status().behind == "home"
    assert data_owner.check(OURS, home=owner.home).warnings[0].code == "out-of-step"
    relay.behaviour = lambda request: None
    with pytest.raises(MismatchError, match="old copy"):
        export(owner, yes=True)


def test_a_restored_unit_is_noticed_and_repaired_with_every_key_and_withdrawal(own_unit):
    owners, back_up, restore = own_unit
    owner, other = begin(owners, standing=True, max_submissions=4), owners.joiner
    back_up()
    owner.link(file=PEOPLE[55:70])
    dropped = keys_of(owner)["R69"]
    owner.link(file=pl.concat([OURS, PEOPLE[55:69]]), replace=True, yes=True)
    data_owner.withdraw(["R1", "R60"], home=owner.home)
    owner.link(file=None), other.link(file=None)
    (ours, theirs), code = map(keys_of, owners), export(owner).check_code
    restore()

    for each in owners:  # the other has sent nothing since the backup
        assert each.status().behind == "unit"
        for refused in (each.link, lambda: export(each), lambda: data_owner.undo(home=each.home)):  # noqa: B023
            with pytest.raises(MismatchError, match="restore"):
                refused()
    with pytest.raises(MismatchError, match=r"erased at the linkage unit: 1\..*restore"):
        data_owner.withdraw(["R2"], home=owner.home)
    other.link(file=None, yes=True, dry_run=True)
    assert other.status().behind == "unit"
    assert other.link(file=None, yes=True).keys_changed == 0
    owner.link(file=PEOPLE[:40].vstack(PEOPLE[55:70]), replace=True)
    other.link(file=None)
    assert keys_of(owner) == {one: key for one, key in ours.items() if one != "R2"} | {"R69": dropped}
    assert keys_of(other) == theirs
    assert [each.status().behind for each in owners] == [None, None]
    assert export(owner).check_code == export(other).check_code != code


def test_a_crash_before_any_write_harms_no_withdrawal_undo_or_repair(own_unit, monkeypatch):
    owners, back_up, restore = own_unit
    owner = begin(owners, standing=True)
    writes = [True]

    def failing(method):
        def write(*arguments):
            if len(writes) > 1 and not writes.pop():
                raise KeyboardInterrupt
            method(*arguments)

        return write

    def despite_crashes(command, *arguments, **options):
        """Each try gets one write further than the last."""
        for allowed in count():
            writes[:] = [True, False] + [True] * allowed
            try:
                command(*arguments, **options)
            except KeyboardInterrupt:
                continue
            del writes[1:]
            return

    for name in ("save", "write_table"):
        monkeypatch.setattr(Home, name, failing(getattr(Home, name)))
    back_up()
    owner.link(file=PEOPLE[60:65])
    expected = {one: key for one, key in keys_of(owner).items() if one != "R1"}
    copy = copy_of(owner)
    owner.link(file=WRONG, replace=True, yes=True)
    despite_crashes(data_owner.withdraw, ["R1"], home=owner.home)
    despite_crashes(data_owner.undo, home=owner.home)
    owner.home = copy
    despite_crashes(owner.link, file=pl.concat([OURS, PEOPLE[60:65]]), replace=True)
    assert keys_of(owner) == expected
    restore()
    despite_crashes(owner.link, file=None, yes=True)
    assert (keys_of(owner), owner.status().submissions) == (expected, 2)


def test_a_file_is_not_sent_if_another_copy_withdraws_somebody_while_it_is_read(owners, relay):
    owner = begin(owners, standing=True)
    copy = copy_of(owner)

    def withdraw_meanwhile(note):
        if getattr(note, "code", None) == "plan":
            data_owner.withdraw(["R1"], home=copy)

    with pytest.raises(MismatchError, match=r"file was not sent.*old copy"):
        owner.link(file=OURS[1].with_columns(postcode=pl.lit("ZZ9")), on_note=withdraw_meanwhile)
    assert owner.status().submissions == 2


def test_a_home_and_a_unit_that_are_both_behind_are_repaired_by_one_file(own_unit):
    owners, back_up, restore = own_unit
    owner = begin(owners, standing=True, profile="filters")
    copy = copy_of(owner)
    back_up()
    owner.link(file=PEOPLE[55:65])
    data_owner.withdraw(["R1"], home=owner.home)
    ours = keys_of(owner)
    restore()
    later = dict(data_owner.link(PEOPLE[70:73], home=copy).rows.rows())
    data_owner.withdraw(["R2", "R71"], home=copy)
    owner.link(file=pl.concat([OURS, PEOPLE[55:65], PEOPLE[70:73]]), replace=True)
    assert keys_of(owner) == {one: key for one, key in (later | ours).items() if one not in ("R1", "R2", "R71")}


def test_a_lost_withdrawal_outlasts_the_repair_by_a_copy_that_never_knew_of_it(own_unit):
    owners, back_up, restore = own_unit
    owner = begin(owners, standing=True)
    back_up()
    owners.joiner.link(file=PEOPLE[70:73])
    owner.link(file=None)
    copy = copy_of(owner)
    data_owner.withdraw(["R1"], home=owner.home)
    restore()
    data_owner.link(None, home=copy, yes=True)
    owner.link(replace=True)
    assert set(keys_of(owner)) == ids(OURS) - {"R1"}
