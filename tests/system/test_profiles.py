"""Match keys unless filters are chosen by name, what the owners are told of either, and what a stored project keeps."""

import json

import pytest

import data_owner
from data_owner import InputError
from data_owner.project.home import Home
from data_owner.project.invitation import Agreement, parse_invitation
from tests.system.owners import finish

FIELDS = {"given_name": "name", "surname": "name", "birth_date": "date"}
WARNING = "our own attack names most people from filters without the secret"
TAGS = "sees only which few pairs share a tag, and how their fields agree"


def schema(**encoding):
    return {"encoding": encoding, "fields": FIELDS}


def invite(owners, **options):
    options = {"schema": schema(), "on_note": owners.inviter.notes.append} | options
    return data_owner.invite(owners.url, home=owners.inviter.home, api_key=owners.api_key, **options)


@pytest.mark.parametrize(
    ("options", "profile"),
    [
        ({}, "match-keys"),
        ({"schema": schema(profile="default", fold=False), "threshold": "auto"}, "match-keys"),
        ({"pairs": "all", "grades": True}, "match-keys"),
        ({"standing": True}, "match-keys"),
        ({"profile": "filters", "method": "lsh"}, "filters"),
        ({"schema": schema(profile="default", fold=True), "profile": "filters"}, "filters"),
        ({"schema": schema(profile="filters"), "threshold": 0.8}, "filters"),
        ({"profile": "paper"}, "paper"),
        ({"schema": None, "external_bits": 64, "threshold": 0.8}, None),
    ],
)
def test_each_owner_is_told_what_the_unit_can_do_before_its_first_request(owners, relay, options, profile):
    told = []

    def on_note(note):
        if getattr(note, "code", "") == "sent-as":
            told.append((note, len(relay.requests)))

    invitation = invite(owners, on_note=on_note, **options)
    invited = len(relay.requests)
    project = owners.join(invitation, on_note=on_note)
    assert told == [(project.sent_as, 0), (project.sent_as, invited)]
    assert (project.schema and project.schema.encoding.profile) == profile
    is_private = profile == "match-keys"
    assert project.terms.encoding == ("match-keys" if is_private else "filters")
    assert (TAGS in project.sent_as, WARNING in project.sent_as) == (is_private, not is_private)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"threshold": 0.8}, "needs-filters"),
        ({"measure": "dice"}, "needs-filters"),
        ({"method": "pivot"}, "needs-filters"),
        ({"floor": 0.5}, "needs-filters"),
        ({"recall": 0.9, "profile": "match-keys"}, "needs-filters"),
        ({"schema": schema(fold=True)}, "needs-filters"),
        ({"schema": schema(profile="default", salt="birth_date")}, "needs-filters"),
        ({"schema": schema() | {"version": 1}}, "needs-filters"),
        ({"schema": schema(profile="match-keys"), "profile": "filters"}, "profiles-differ"),
        ({"schema": schema(profile="filters"), "profile": "match-keys"}, "profiles-differ"),
        ({"schema": schema(profile="paper"), "profile": "filters"}, "profiles-differ"),
        ({"schema": schema(profile="bloom"), "profile": "filters"}, "schema-faults"),
        ({"profile": "bloom"}, "no-such-profile"),
        ({"schema": None, "external_bits": 64, "profile": "match-keys"}, "profile-with-bits"),
    ],
)
def test_a_refusal_creates_nothing(owners, relay, options, code):
    with pytest.raises(InputError) as refusal:
        invite(owners, **options)
    assert refusal.value.code == code
    assert ('profile="filters" (--profile filters)' in str(refusal.value)) is (code == "needs-filters")
    assert (relay.requests, owners.inviter.home.exists()) == ([], False)


@pytest.mark.parametrize("flag", ["--threshold=0.8", "--measure=dice", "--method=pivot"])
def test_the_command_refuses_a_flag_of_filters_even_at_its_default(owners, flag):
    assert "pass --profile filters." in finish(owners.start_invite(flag), 1).stderr
    assert not owners.inviter.home.exists()


def test_the_commands_warn_both_owners_of_filters(owners):
    invited = finish(owners.start_invite("--profile", "filters"))
    joined = owners.joiner.run("join", stdin=invited.stdout)
    for told in (invited.stderr, joined.stderr):
        assert told.startswith("Warning: People are sent as Bloom filters")
        assert WARNING in told
    assert "Bloom filters, from which the linkage unit could name most people" in owners.joiner.run("status").stdout


def test_check_and_dedupe_take_the_profile_and_a_project_keeps_its_own(owners):
    file, folded = owners.inviter.file, schema(fold=True)
    assert "match keys" in data_owner.check(file, schema=schema()).text
    for command in (data_owner.check, data_owner.dedupe):
        assert command(file, schema=folded, profile="filters").people == 60
        with pytest.raises(InputError, match="--profile filters"):
            command(file, schema=folded)
    invite(owners)
    assert data_owner.check(file, home=owners.inviter.home, profile="match-keys").people == 60
    with pytest.raises(InputError, match="has the profile match-keys, which cannot change"):
        data_owner.check(file, home=owners.inviter.home, profile="filters")


def test_a_projects_schema_names_its_profile_for_the_next_project(owners, tmp_path):
    agreed = owners.join(invite(owners, profile="filters")).schema
    owners.inviter.home = tmp_path / "next"
    with pytest.raises(InputError, match="names the profile filters"):
        invite(owners, schema=agreed, profile="match-keys")
    assert '"profile":"filters"' in parse_invitation(invite(owners, schema=agreed)).agreement


def test_an_invite_of_release_2_can_be_repeated_but_one_of_filters_needs_its_profile_again(owners):
    invite(owners, profile="filters", threshold=0.8)
    with pytest.raises(InputError, match="already the home"):
        invite(owners)

    home = Home(owners.inviter.home)
    stored = home.load().model_dump_json().replace(r"\"profile\":\"filters\"", r"\"profile\":\"default\"")
    home.save(type(home.load()).model_validate_json(stored))
    invitation = invite(owners, threshold=0.8)
    assert '"profile":"default"' in parse_invitation(invitation).agreement
    project = owners.join(invitation)
    assert (project.terms.encoding, project.schema.encoding.profile) == ("filters", "filters")
    assert project.fingerprint == owners.inviter.status().fingerprint


@pytest.mark.parametrize(("profile", "other"), [("match-keys", "default"), ("filters", "match-keys")])
def test_an_agreement_whose_schema_and_terms_differ_on_the_encoding_does_not_open(owners, profile, other):
    agreement = json.loads(parse_invitation(invite(owners, profile=profile)).agreement)
    agreement["schema"]["encoding"]["profile"] = other
    with pytest.raises(ValueError, match="the schema and the terms differ"):
        Agreement.model_validate(agreement)
