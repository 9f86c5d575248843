"""Whole projects that a past release left at each stage, finished by today's server and today's owners."""

from datetime import UTC, datetime

import pytest

import data_owner
from tests.releases import RELEASES, release_id
from tests.releases.archives import DATABASES, audit_trail, resume, stored_notes
from tests.releases.owners import ROLES, assert_attributes, link, link_both, linked_ids

every_store = pytest.mark.parametrize(
    ("release", "kind"),
    [pytest.param(release, kind, id=f"{release_id(release)}-{kind}") for release in RELEASES for kind in DATABASES],
)

# The server takes up these three as soon as it starts. In `decided`, a crash came between the verdict and the clean-up.
RUNNING = ("queued", "matching", "decided")
SETTLED = ("decided", "done", "downloaded")
STAGES = [
    pytest.param(release, kind, name, id=f"{release_id(release)}-{kind}-{name}")
    for release in RELEASES
    for kind in DATABASES
    for name in stored_notes(release, kind)["projects"]
    if not name.startswith(("schema-", "failed"))
]


def finish(release, restored, name):
    """A project's name ends with the stage at which it was left."""
    server, notes, store = restored
    project, folder = notes["projects"][name], store / "owners" / name
    resume(data_owner, folder, server.url)
    if not name.endswith(("invited", *RUNNING)):
        found = data_owner.status(home=folder / project["stored"]["role"])
        assert found.expires_at > datetime.now(UTC)
        # Release 2 gave the counts of submissions and runs only for a study, and 0 for pairs.
        moved = ("server", "expires_at", "submissions", "submissions_left", "covered", "run")
        assert_attributes(found, {k: v for k, v in project["stored"].items() if k not in moved})

    result, _ = link_both([data_owner] * 2, folder, [release / "inputs" / file for file in project["files"]])

    assert linked_ids(folder) == project["pairs"] != []
    if not name.endswith("invited"):  # there the joiner draws its keys only now
        assert {role: (folder / f"{role}.csv").read_bytes().decode() for role in ROLES} == project["written"]
        # A later release may estimate better, but never revises an outcome that is recorded.
        is_settled = name.endswith(SETTLED) or project["result"]["outcome"]["basis"] == "terms"
        assert_attributes(result, {k: v for k, v in project["result"].items() if is_settled or k != "outcome"})
    return result


@pytest.mark.parametrize(("release", "kind", "stage"), STAGES)
def test_a_stored_project_ends_with_the_pairs_that_its_release_gave(release, restored, stage):
    finish(release, restored, stage)


@every_store
def test_every_schema_gives_the_confirmations_and_the_filters_that_it_gave(release, restored):
    """The inviter's filters are stored. The joiner has the same file and the threshold is 1, so no bit may differ."""
    for schema in (release / "inputs/schemas").iterdir():
        result = finish(release, restored, f"schema-{schema.stem}")
        assert result.pairs == result.records_sent


@every_store
def test_a_failed_project_still_says_why(release, restored):
    server, notes, store = restored
    project, folder = notes["projects"]["failed"], store / "owners/failed"
    resume(data_owner, folder, server.url)
    for role, file in zip(ROLES, project["files"], strict=True):
        assert data_owner.status(home=folder / role).state == "failed"
        with pytest.raises(data_owner.ProjectEndedError) as ending:
            link(data_owner, folder, role, release / "inputs" / file)
        assert project["stored"]["failure"] in str(ending.value)


@every_store
def test_a_stored_api_key_works_and_a_revoked_one_stays_revoked(restored, tmp_path):
    server, notes, _ = restored
    with pytest.raises(data_owner.RefusedError) as refusal:
        data_owner.invite(server.url, home=tmp_path, api_key=notes["revoked_key"], external_bits=64)
    assert refusal.value.code == "wrong-api-key"
    data_owner.invite(server.url, home=tmp_path, api_key=notes["api_key"], external_bits=64)


@every_store
def test_the_audit_trail_is_whole_and_goes_on(restored):
    server, notes, _ = restored
    trail = audit_trail(server)
    assert len(trail) > len(notes["audit"])
    for entry, stored in zip(trail, notes["audit"], strict=False):
        assert entry.items() >= stored.items()
