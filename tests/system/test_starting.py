"""Inviting, joining, looking and deleting."""

import stat
import time

import pytest

import data_owner
from data_owner import InputError, ProjectEndedError, RefusedError
from data_owner.api.viewing import cautions_on
from data_owner.project.home import Home
from data_owner.project.invitation import parse_invitation
from tests.servers import Server
from tests.system.owners import TIMEOUT, Owners, in_background
from tests.system.relay import Reply


def test_both_owners_see_one_fingerprint_before_any_record_is_sent(owners, relay):
    invitation = owners.invite()
    assert (owners.inviter.status().state, owners.inviter.status().fingerprint) == ("invited", None)
    joined = owners.join(invitation)
    assert joined.fingerprint == owners.inviter.status().fingerprint
    assert len(bytes.fromhex(joined.fingerprint)) == 16
    assert not relay.has_seen_records


def test_the_defaults_are_an_automatic_threshold_and_one_to_one(owners):
    terms = owners.meet(profile="filters").terms
    assert (terms.threshold, terms.pairs) == ("auto", "one-to-one")


def test_chosen_terms_reach_the_joiner(owners):
    chosen = {"measure": "jaccard", "threshold": "auto", "floor": 0.6, "pairs": "all", "max_records": 99}
    chosen |= {"method": "lsh", "recall": 0.9}
    assert owners.meet(profile="filters", **chosen).terms.model_dump(include=set(chosen)) == chosen


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"threshold": 80}, "threshold"),
        ({"measure": "cosine"}, "measure"),
        ({"schema": None}, "--schema"),
        ({"external_bits": 1024}, "--external-bits"),
        ({"schema": "no-such-schema.toml"}, "no-such-schema.toml"),
        ({"api_key": "two\nlines"}, "API key"),
    ],
)
def test_a_bad_option_is_refused_before_any_call(owners, relay, options, cause):
    with pytest.raises(InputError, match=cause):
        owners.invite(**options)
    assert not relay.requests


def test_a_wrong_api_key_leaves_the_home_free(owners):
    with pytest.raises(RefusedError, match="API key"):
        owners.invite(api_key="w" * 43)
    assert owners.meet().fingerprint


def test_a_wrong_path_in_the_address_is_named(owners):
    url, owners.url = owners.url, f"{owners.url}/v1"
    with pytest.raises(RefusedError, match=rf"nothing under the path /v1\. .* just {url}\.$"):
        owners.invite()


def test_an_owner_is_told_of_its_own_invitation(owners):
    invitation, homes = parse_invitation(owners.invite()), [Home(owner.home) for owner in owners]
    assert [caution.code for caution in cautions_on(invitation, homes)] == ["own-invitation"]
    assert cautions_on(invitation, homes[1:]) == []


def test_invite_and_join_can_be_repeated(owners, relay):
    invitation = owners.invite()
    assert owners.invite(on_note=owners.inviter.notes.append) == invitation
    assert owners.inviter.was_told("no new one was made")
    assert owners.join(invitation).fingerprint == owners.join(invitation).fingerprint
    assert relay.routes.count("POST /v1/projects") == 1


def test_a_home_in_use_is_left_as_it_is(owners, tmp_path):
    invitation = owners.invite()
    owners.join(invitation)
    another = owners.invite(home=tmp_path / "another")
    before = [owner.saved for owner in owners]
    for mistake in (
        lambda: owners.invite(grades=True),
        lambda: owners.invite(home=owners.joiner.home),
        lambda: owners.join(another),
        lambda: data_owner.join(invitation, home=owners.inviter.home),
    ):
        with pytest.raises(InputError, match="already the home"):
            mistake()
    assert [owner.saved for owner in owners] == before


def test_a_used_invitation_is_refused_and_leaves_the_home_free(owners, tmp_path):
    invitation = owners.invite()
    data_owner.join(invitation, home=tmp_path / "first")
    with pytest.raises(RefusedError) as refusal:
        owners.join(invitation)
    assert refusal.value.code == "invitation-used"
    assert owners.join(owners.invite(home=tmp_path / "second")).fingerprint


def test_an_invitation_to_a_deleted_project_is_refused(owners):
    invitation = owners.invite()
    owners.inviter.delete()
    with pytest.raises(ProjectEndedError, match="Ask the other owner for a new one"):
        owners.join(invitation)
    assert owners.meet().fingerprint


def test_an_expired_invitation_ends_the_inviters_wait(tmp_path, task):
    with Server(tmp_path, "--invitation-days", 3 / 86_400) as server:
        owners = Owners(tmp_path, task, server.url, server.api_key)
        invitation = owners.invite()
        for command in (owners.inviter.link, owners.inviter.status, owners.invite):
            with pytest.raises(ProjectEndedError, match="invitation expired"):
                command()
        time.sleep(1)  # the inviter was told the deadline in whole seconds
        assert [caution.code for caution in cautions_on(parse_invitation(invitation), [])] == ["invitation-expired"]
        with pytest.raises(RefusedError, match="expired"):
            owners.join(invitation)
        owners.inviter.delete()
        assert owners.invite() != invitation


def test_only_the_owner_can_read_its_home_and_result(owners):
    owners.inviter.home.mkdir(0o755)
    owners.meet()
    owners.link()
    for owner in owners:
        for path in (owner.home, *owner.home.iterdir(), owner.out):
            assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path


def test_after_one_owner_deletes_the_other_is_told_and_can_clear_its_home(owners):
    owners.meet()
    owners.inviter.delete()
    assert not owners.inviter.home.exists()
    for command in (owners.joiner.status, owners.joiner.link):
        with pytest.raises(ProjectEndedError, match="deleted it, or it expired"):
            command()
    owners.joiner.delete()
    assert owners.joiner.was_told("already forgotten")
    assert not owners.joiner.home.exists()


def test_delete_spares_other_files_in_the_home(owners):
    owners.meet()
    owners.inviter.out = owners.inviter.home / "matches.csv"
    owners.link()
    owners.inviter.delete()
    assert list(owners.inviter.home.iterdir()) == [owners.inviter.out]


def test_delete_keeps_the_home_when_the_linkage_unit_refuses(owners, relay):
    owners.meet()
    relay.on("DELETE /", lambda _: Reply(403))
    with pytest.raises(data_owner.UnreachableError, match="HTTP 403"):
        owners.inviter.delete()
    assert owners.inviter.status().fingerprint


def test_a_waiting_link_shuts_out_a_second_but_not_status_or_delete(owners):
    owners.invite()
    waiting = in_background(owners.inviter.link)
    owners.inviter.wait_until_told("Waiting")
    with pytest.raises(InputError, match="Another data-owner command"):
        owners.inviter.link()
    assert owners.inviter.status().state == "invited"
    owners.inviter.delete()
    assert isinstance(waiting.exception(TIMEOUT), ProjectEndedError)
    assert not owners.inviter.home.exists()


@pytest.mark.parametrize("command", ["status", "delete", "link"])
def test_a_missing_or_damaged_home_is_named(owners, command):
    with pytest.raises(InputError, match="no project in"):
        getattr(owners.inviter, command)()
    assert not owners.inviter.home.exists()
    owners.inviter.home.mkdir()
    (owners.inviter.home / "pivotlink.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="later release"):
        getattr(owners.inviter, command)()
