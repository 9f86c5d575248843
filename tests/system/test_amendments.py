"""Owners who come, go and lose their homes, against a real linkage unit, and against one that lies."""

import json
import shutil

import polars as pl
import pytest

import data_owner
from data_owner import InputError, MismatchError, ProjectEndedError, StoppedError
from data_owner.project.invitation import parse_invitation
from tests.system.owners import Owner, Owners
from tests.system.test_restores import cut_off, export, own_unit  # noqa: F401
from tests.system.test_standing import OURS, PEOPLE, THEIRS, begin, keys_of


def newcomer(owners: Owners, folder, invitation):
    owner = Owner(owners.inviter.folder.parent / folder, owners.inviter.file)
    data_owner.join(invitation, home=owner.home, on_note=owner.notes.append)
    return owner


def code_of(kind, call, **options):
    with pytest.raises(kind) as raised:
        call(**options)
    return raised.value.code


def test_organisations_go_by_their_real_names(owners, server):
    names = "St Mary’s Hospital", "University Hospital (North)", "Charité – Berlin", "Acme Health Ltd."
    ours, theirs, third, fourth = names
    inviter, folder = owners.inviter, owners.inviter.folder / "invitations"
    owners.invite(standing=True, name=ours, partners=[theirs, third], invitations=folder)
    owners.joiner.run("join", "--invitation", folder / f"{theirs}.txt")
    newcomer(owners, "third", (folder / f"{third}.txt").read_text())
    inviter.status()
    assert code_of(InputError, data_owner.amend, home=inviter.home, add="St. Marys Hospital") == "bad-party-name"
    inviter.run("amend", "--add", fourth, "--remove", "charité - berlin", "--invitations", folder)
    invitation = (folder / f"{fourth}.txt").read_text()
    assert parse_invitation(invitation).expires_at
    data_owner.accept(home=owners.joiner.home)
    newcomer(owners, "fourth", invitation)
    project = inviter.status()
    assert (project.parties, project.removed) == (names, (third,))
    assert all(name in " ".join(data_owner.receipt(home=inviter.home).split()) for name in names)
    server.command("revoke", project.project_id, "St Mary's Hospital")
    assert owners.joiner.status().locked == (ours,)


def test_an_owner_is_added_by_the_commands_and_another_is_removed(owners, relay):
    inviter, joiner = begin(owners, standing=True, max_submissions=1), owners.joiner
    before, folder = keys_of(inviter), inviter.folder / "invitations"
    assert code_of(InputError, data_owner.amend, home=joiner.home, add="west") == "invalid-amendment"
    shortened = inviter.run("amend", "--keep-days", "365").stderr
    assert "This shortens the study" in shortened
    assert "1,461 days sooner" in data_owner.accept(home=joiner.home, dry_run=True).changes[0]
    joiner.link(file=None)
    assert joiner.was_told("An amendment of the study is waiting for you")
    inviter.run("amend", "--add", "west", "--max-submissions", "5", "--invitations", folder)
    invitation = (folder / "west.txt").read_text().strip()
    assert data_owner.amend(home=inviter.home, add="west", max_submissions=5).invitations == {"west": invitation}
    west = Owner(inviter.folder.parent / "west", inviter.file)
    shown = west.run("join", stdin=invitation).stderr
    assert "inviter, joiner, west (you)" in shown
    assert "send records 5 times" in shown

    assert inviter.status().amendment.to_accept == ("joiner",)
    west.link_until_waiting(file=PEOPLE[30:70])
    assert west.was_told("Waiting for joiner to accept the amendment")
    assert "PUT /handshake/2/wrapped-key" not in relay.routes
    assert code_of(InputError, data_owner.accept, home=joiner.home, digest="0" * 64) == "other-amendment"
    assert "west joins the study" in joiner.run("accept").stderr
    inviter.link(file=PEOPLE[70:72])  # which hands on the key, and so has the higher cap
    west.link(file=PEOPLE[30:70])
    assert {one: keys_of(west)[one] for one in PEOPLE[30:40]["id"]}.items() <= before.items()
    assert {one: keys_of(west)[one] for one in PEOPLE[40:60]["id"]}.items() <= keys_of(joiner).items()
    assert west.status().fingerprint == joiner.status().fingerprint

    assert data_owner.amend(home=inviter.home, remove="joiner").to_accept == ("west",)
    assert code_of(ProjectEndedError, joiner.link) == "locked-out"
    assert data_owner.accept(home=west.home).in_effect
    assert data_owner.accept(home=west.home).in_effect
    inviter.link(file=None)
    assert before.items() <= keys_of(inviter).items()
    receipt = data_owner.receipt(home=west.home)
    for told in ("proposed by inviter; accepted by joiner", "joiner is removed", "joiner (removed)"):
        assert told in receipt


@pytest.mark.parametrize("profile", ["match-keys", "filters"])
def test_a_reinvited_home_keeps_the_keys_and_leaves_the_withdrawn_out(owners, relay, profile):
    inviter, lost = begin(owners, standing=True, profile=profile), owners.joiner
    data_owner.withdraw(["R25", "R45", "R46", "R47"], home=lost.home)
    lost.link(readmit=["R47"])
    before = keys_of(lost)

    new = newcomer(owners, "new", data_owner.amend(home=inviter.home, reinvite="joiner").invitations["joiner"])
    assert code_of(ProjectEndedError, data_owner.withdraw, ids=["R21"], home=lost.home) == "locked-out"
    lost.delete()
    inviter.status()
    cut_off(relay, "GET /", lambda: data_owner.withdraw(["R51"], home=new.home, retry_for=0))
    with pytest.raises(StoppedError, match="and not a top-up"):
        new.link(file=THEIRS[:10])
    ahead = data_owner.withdraw(["R50"], home=new.home)
    assert (ahead.people, ahead.erased) == (1, False)
    renumbered = THEIRS.with_columns(pl.col("id").replace("R46", "X46"))
    assert new.link(file=renumbered).rows_left_out == 5
    assert keys_of(new) == {one: key for one, key in before.items() if one not in ("R50", "R51")}
    assert data_owner.withdraw(["R25", "R21"], home=new.home).already == 1
    assert code_of(InputError, data_owner.undo, home=new.home) == "nothing-to-undo"
    new.link(file=THEIRS, readmit=["R45"])
    assert set(THEIRS["id"]) - set(keys_of(new)) == {"R21", "R25", "R46", "R50", "R51"}

    third = newcomer(owners, "third", data_owner.amend(home=inviter.home, reinvite="joiner").invitations["joiner"])
    inviter.status()
    third.link(file=THEIRS)
    assert keys_of(third) == keys_of(new)


def test_the_inviters_seat_is_given_a_new_home_once_the_operator_has_revoked_it(owners, server):
    lost, joiner = begin(owners, standing=True), owners.joiner
    data_owner.withdraw(["R2"], home=lost.home)
    lost.link(file=None)
    before, project = keys_of(lost), lost.status().project_id
    with pytest.raises(data_owner.PivotlinkError):
        data_owner.amend(home=joiner.home, reinvite="inviter")
    assert server.command("revoke", project, "inviter").returncode == 0
    assert code_of(ProjectEndedError, lost.status) == "locked-out"

    new = newcomer(owners, "new", data_owner.amend(home=joiner.home, reinvite="inviter").invitations["inviter"])
    export(joiner)  # which hands on the key too
    for _ in range(2):
        new.link(file=OURS)
        data_owner.undo(home=new.home)
    new.link(file=OURS)
    assert keys_of(new) == before
    west = newcomer(owners, "west", data_owner.amend(home=new.home, add="west").invitations["west"])
    data_owner.accept(home=joiner.home)
    data_owner.withdraw(["R1"], home=new.home)
    assert west.status().fingerprint == joiner.status().fingerprint


def test_nobody_gets_the_key_from_a_linkage_unit_that_forges_alters_or_replays(owners, relay):
    inviter, joiner = begin(owners, standing=True), owners.joiner

    def proposal():
        inviter.status()
        return next(reply.json()["proposal"] for reply in reversed(relay.replies) if b'"proposal"' in reply.body)

    data_owner.amend(home=inviter.home, add="east")
    data_owner.accept(home=joiner.home)
    earlier = proposal()
    west = newcomer(owners, "west", data_owner.amend(home=inviter.home, add="west").invitations["west"])
    present = proposal()
    altered = json.dumps(json.loads(present["text"]) | {"add": ["spy"]})
    is_ready = {"to_accept": []}
    lies = [
        {"proposal": present | {"text": altered}},
        {"proposal": present | {"tag": None}},
        {"proposal": present | is_ready | {"acceptances": {"joiner": "0" * 64}}},
        {"proposal": present | is_ready | {"acceptances": {"joiner": None}}},
        {"proposal": present | is_ready | {"acceptances": {"joiner": present["tag"]}}},
        {"proposal": present | is_ready | {"acceptances": earlier["acceptances"]}},
        {"proposal": None, "amendments": [present]},
        {"proposal": None, "amendments": [earlier, earlier]},
    ]
    home = shutil.copytree(inviter.home, inviter.folder / "copy")
    for lie in lies:
        relay.edit_replies("GET /", lambda status, lie=lie: status.update(lie))
        assert code_of(MismatchError, data_owner.accept, home=joiner.home) == "amendment-forged"
        assert code_of(MismatchError, inviter.status) == "amendment-forged"
        shutil.copytree(home, inviter.home, dirs_exist_ok=True)
    relay.edit_replies("GET /", lambda status: status.update(proposal=present | is_ready, departed=["joiner"]))
    assert inviter.status().amendment.to_accept == ("joiner",)
    assert "PUT /handshake/2/wrapped-key" not in relay.routes

    relay.behave()
    data_owner.accept(home=joiner.home)
    relay.edit_replies("GET /", lambda status: status.update(proposal=earlier))
    assert code_of(MismatchError, data_owner.accept, home=joiner.home) == "amendment-forged"
    assert west.saved["master"] is None


def test_an_amendment_that_a_restore_has_lost_is_proposed_again(own_unit):  # noqa: F811
    owners, back_up, restore = own_unit
    inviter, joiner = begin(owners, standing=True), owners.joiner
    back_up()
    newcomer(owners, "west", data_owner.amend(home=inviter.home, add="west").invitations["west"])
    data_owner.accept(home=joiner.home)
    inviter.status()
    restore()
    inviter.link(file=None)
    assert inviter.was_told("has lost an amendment")
    assert code_of(InputError, data_owner.amend, home=inviter.home, add="east") == "amendment-lost"

    west = newcomer(owners, "again", data_owner.amend(home=inviter.home, add="west").invitations["west"])
    data_owner.accept(home=joiner.home)
    assert [amendment.number for amendment in inviter.status().amendments] == [2]
    assert not inviter.saved["lost_amendments"]
    west.link(file=OURS)
    assert keys_of(west) == keys_of(inviter)
