"""`correct`, against a real linkage unit."""

import json
import shutil

import polars as pl
import pytest

import data_owner
from data_owner import InputError, StoppedError
from tests.system.test_amendments import newcomer
from tests.system.test_match_keys import FIELDS, PEOPLE, link_in_turn
from tests.system.test_match_keys_studies import again
from tests.system.test_own_duplicates import sharing
from tests.system.test_restores import cut_off, own_unit  # noqa: F401

# We hold R0 to R39, and R20 again as DR20. They hold R20 to R59.
OURS, THEIRS = pl.concat([PEOPLE[:40], again(PEOPLE[20:21])]), PEOPLE[20:60]


def begin(owners, profile="match-keys", ours=OURS, person_column=None, **terms):
    ours.write_csv(owners.inviter.file)
    THEIRS.write_csv(owners.joiner.file)
    owners.meet(schema={"encoding": {"profile": profile}, "fields": FIELDS}, standing=True, result="keys", **terms)
    link_in_turn(owners, person_column=person_column)
    return owners


def table(*lines):
    return pl.DataFrame([line.split(",") for line in lines], ["id", "other_id", "decision"], orient="row")


def correct(owner, *lines, **options):
    return data_owner.correct(table(*lines), home=owner.home, on_note=owner.notes.append, **options)


def keys(owner, **options):
    return dict(owner.link(**{"file": None} | options).rows.select("id", "person").rows())


def listed(owner):
    return [",".join(cell or "" for cell in row) for row in data_owner.corrections(home=owner.home).rows()]


@pytest.mark.parametrize("profile", ["match-keys", "filters"])
def test_corrections_outlast_later_files_and_can_be_taken_back(owners, profile):
    owner, other = begin(owners, profile, grades=True)
    first, theirs = owner.link(file=None), keys(other)
    before = keys(owner)
    lines = ["R21,,different", "R1,,different", "R20,DR20,different", "R2,R22,same"]

    assert correct(owner, *lines).recorded == 4
    after = keys(owner)
    assert (listed(owner), sharing(after)) == (lines, [["R2", "R22"]])
    assert {one for one in before if before[one] != after[one]} - {"R2", "R22", "R20", "DR20"} == {"R1", "R21"}
    assert keys(other)["R21"] == before["R21"]
    assert keys(other)["R22"] == after["R2"]  # whichever of the two carries, it has R22's record
    assert owner.link(file=None).outcome == first.outcome
    certainties = (result.rows.filter(pl.col("id") == "R21")["certainty"] for result in (first, owner.link(file=None)))
    assert next(certainties).equals(next(certainties))
    assert correct(owner, *lines[::-1]).submission is None

    named = pl.col("id").is_in(["R1", "R2", "R21", "DR20"])
    moved = OURS.with_columns(postcode=pl.when(named).then(pl.lit("ZZ1 1ZZ")).otherwise("postcode"))
    for file in moved, OURS.filter(~named), OURS:
        now = keys(owner, file=file, replace=True, yes=True)
        assert [now.get(one, after[one]) for one in ("R1", "R21")] == [after["R1"], after["R21"]]
    other.link(file=THEIRS[1:2].with_columns(postcode=pl.lit("YY1 1YY")))
    now = keys(owner)
    assert (sharing(now), keys(other)["R21"]) == ([["R2", "R22"]], before["R21"])
    assert now["R21"] == after["R21"]

    assert correct(owner, *(line.rpartition(",")[0] + ",none" for line in lines)).taken_back == 4
    back = keys(owner)
    assert (listed(owner), sharing(back)) == ([], [["DR20", "R20"]])
    assert [back[one] for one in ("R1", "R21")] == [before["R1"], theirs["R21"]]
    assert back["R22"] == keys(other)["R22"]
    data_owner.undo(home=owner.home)
    assert (keys(owner), listed(owner)) == (now, lines)


def test_a_correction_is_spent_and_an_undo_or_a_new_twin_does_not_show_the_link(owners, relay):
    owner, other = begin(owners, max_submissions=5)
    before, theirs = keys(owner), keys(other)
    cut_off(relay, "POST /submissions/2/seal", lambda: correct(owner, "R21,,different", "R2,R22,same", retry_for=0))
    assert correct(owner, "R21,,different", "R2,R22,same").keys_changed == 2
    data_owner.undo(home=owner.home)
    assert (keys(owner), keys(other), listed(owner)) == (before, theirs, [])

    correct(owner, "R21,,different", "R20,,different")
    assert sharing(parted := keys(owner)) == [["DR20", "R20"]]
    assert correct(owner, "R21,,again").keys_changed == 1
    # The other owner's R21 turns out to be somebody else of ours, and the duplicate of R20 is left to carry itself.
    other.link(file=PEOPLE[3:4].with_columns(id=pl.lit("R21")), yes=True)
    # The new person spends a submission, whichever of the two was the carrier.
    now = keys(owner, file=pl.concat([OURS.filter(pl.col("id") != "R20"), PEOPLE[61:62]]), replace=True)
    assert not {before["R20"], before["R21"], parted["R21"]} & set(now.values())
    assert now["DR20"] != keys(other)["R20"]
    with pytest.raises(InputError) as refusal:
        correct(owner, "R5,,different")
    assert refusal.value.code == "no-submissions-left"


def test_faulty_and_contradictory_lines_are_refused_and_a_withdrawal_erases_a_correction(owners):
    owner, _ = begin(owners)
    file = owner.folder / "corrections.csv"
    file.write_text("ID;Other ID;Decision;Why\nR1;R2;Same;married\nR3;;different;\nR4;R5;different;\n", "utf-16")
    assert json.loads(owner.run("correct", file, "--json").stdout)["result"]["recorded"] == 3
    for lines, faulty in (
        (["R6,R7,same", "R6,R99,same", "R6,,same", "R8,R8,different"], [[3], [4], [5]]),
        (["R6,R7,same", "R9,,different", "R7,R8,same", "R8,R6,different"], [[2, 4, 5]]),
        (["R4,R1,same", "R2,R5,same"], [[2, 3]]),
        (["R2,R1,different"], [[2]]),
    ):
        with pytest.raises(StoppedError) as refusal:
            correct(owner, *lines)
        assert [part.facts["lines"] for part in refusal.value.facts["parts"]] == faulty
    assert owner.status().submissions == 2
    assert "corrections recorded: 3" in data_owner.receipt(home=owner.home)

    data_owner.withdraw(["R2", "R3"], home=owner.home)
    assert not {"R1", "R2", "R3"} & set(keys(owner, file=OURS))
    assert owner.run("correct", "--list").stdout.splitlines() == ["id,other_id,decision", "R4,R5,different"]


def test_twins_under_one_person_value_stay_apart(owners):
    twin = PEOPLE[21:22].with_columns(id=pl.lit("T21"), given_name=pl.col("given_name") + "a")
    ours = pl.concat([PEOPLE[:40], twin]).with_columns(MRN="P" + pl.col("id").str.slice(1))
    owner, other = begin(owners, "filters", ours, "MRN")
    before = keys(owner)
    assert sharing(before) == [["R21", "T21"]]
    correct(owner, "R21,T21,different")
    after = keys(owner)
    assert (sharing(after), after["R21"]) == ([], keys(other)["R21"])
    assert keys(owner, file=ours, replace=True) == keys(owner, file=ours[-1:]) == after
    correct(owner, "T21,R21,none")
    assert keys(owner) == keys(owner, file=ours, replace=True) == before


def test_corrections_outlast_a_restore_of_either_side(own_unit):  # noqa: F811
    owners, back_up, restore = own_unit
    owner, other = begin(owners, "filters")
    correct(owner, "R23,,different")
    back_up()
    old = shutil.copytree(owner.home, owner.folder / "old")
    correct(owner, "R21,,different", "R20,DR20,different", "R2,R3,same", "R23,,none")
    ours, theirs, lines = keys(owner), keys(other), listed(owner)

    restore()
    other.link(file=None, yes=True)
    assert (keys(owner, yes=True), keys(other)) == (ours, theirs)
    shutil.rmtree(owner.home)
    old.rename(owner.home)
    assert (keys(owner, file=OURS, replace=True), keys(other), listed(owner)) == (ours, theirs, lines)


@pytest.mark.parametrize("profile", ["match-keys", "filters"])
def test_corrections_outlast_the_loss_of_the_home(owners, profile):
    twin = PEOPLE[24:25].with_columns(id=pl.lit("T24"), given_name=pl.col("given_name") + "a")
    ours = pl.concat([OURS, twin]).with_columns(MRN="P" + pl.col("id").replace("T24", "R24"))
    THEIRS.write_csv(owners.inviter.file)
    owners.meet(schema={"encoding": {"profile": profile}, "fields": FIELDS}, standing=True, result="keys")
    other, lost = owners
    other.link_until_waiting()
    lost.link(file=ours, person_column="MRN")
    lines = ["R21,,different", "DR20,,different", "R24,T24,different", "R2,R22,same", "R23,,different"]
    correct(lost, *lines, "R4,R5,same")
    before, theirs = keys(lost), keys(other)

    new = newcomer(owners, "new", data_owner.amend(home=other.home, reinvite="joiner").invitations["joiner"])
    other.status()
    data_owner.withdraw(["R4"], home=new.home)
    now = keys(new, file=ours.filter(pl.col("id") != "R23"), person_column="MRN", yes=True)
    assert now == {one: key for one, key in before.items() if one not in ("R4", "R5", "R23")}
    assert (listed(new), keys(other)) == (lines[:-1], theirs)

    third = newcomer(owners, "third", data_owner.amend(home=other.home, reinvite="joiner").invitations["joiner"])
    other.status()
    moved = ours.with_columns(postcode=pl.when(id="R21").then(pl.lit("ZZ1 1ZZ")).otherwise("postcode"))
    assert keys(third, file=moved, person_column="MRN") == now | {"R23": before["R23"]}
    assert correct(third, *lines).submission is None
    correct(third, "R21,,none")
    assert keys(third)["R21"] == theirs["R21"]


def test_a_correction_first_sends_a_kept_withdrawal_and_hands_on_the_key(owners, relay):
    owner, other = begin(owners)
    west = newcomer(owners, "west", data_owner.amend(home=owner.home, add="west").invitations["west"])
    data_owner.accept(home=other.home)
    cut_off(relay, "GET /", lambda: data_owner.withdraw(["R1"], home=owner.home, retry_for=0))
    correct(owner, "R2,R3,same")
    assert data_owner.export(OURS.with_columns(ward=7), keep="ward", recipient="A", home=owner.home).people == 38
    assert west.status().fingerprint == other.status().fingerprint
