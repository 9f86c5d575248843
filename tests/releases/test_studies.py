"""Studies that a past release left, opened and carried on by today's server and today's owners."""

import subprocess
from functools import partial

import polars as pl
import pytest

import data_owner
from linkage_bench.processes import clean_environment
from tests.releases import release_id, releases_with
from tests.releases.archives import DATABASES, restored_server, stored_notes
from tests.releases.owners import assert_attributes, read_rows
from tests.releases.studies import EXPORTING, RELEASE_2, read_keys, resume_study, unpack_study
from tests.system.page.browsing import DATA_OWNER

RELEASES = releases_with("inputs/study")


def stored_studies(*, standing):
    return [
        pytest.param(release, kind, name, id=f"{release_id(release)}-{kind}-{name}")
        for release in RELEASES
        for kind in DATABASES
        for name, notes in stored_notes(release, kind)["studies"].items()
        if notes["standing"] == standing
    ]


@pytest.fixture
def notes(restored, name):
    return restored.notes["studies"][name]


@pytest.fixture
def study(release, restored, name, notes):
    return resume_study(release, restored.folder / "studies" / name, restored.server.url, notes)


def link(study, owner, file=None):
    """The result, and the person key of each ID in the file that was written."""
    out = study.folder / f"{owner}-keys-today.csv"
    return data_owner.link(file and study.folder / file, out=out, **study.access(owner)), read_keys(out)


def assert_same_export(study, owner):
    out = study.folder / f"{owner}-export-today.csv"
    export = data_owner.export(study.folder / study.file_to_export(owner), out=out, **EXPORTING, **study.access(owner))
    assert read_rows(out) == study.stored_export(owner) != []
    return export


def assert_opens_whole(study, notes):
    for owner in study.owners:
        assert_attributes(data_owner.status(**study.access(owner)), notes["status"][owner])
        assert assert_same_export(study, owner).check_code == notes["check_code"]
        if owner != notes["pending"]:  # whose `link` sends the submission
            assert link(study, owner)[1] == study.stored_keys(owner)


@pytest.mark.parametrize(("release", "kind", "name"), stored_studies(standing=False))
def test_a_study_that_has_had_its_one_run_gives_the_same_keys_and_pseudonyms(study, notes):
    assert_opens_whole(study, notes)


@pytest.mark.parametrize(("release", "kind", "name"), stored_studies(standing=True))
def test_a_standing_study_gives_the_same_keys_and_pseudonyms_and_carries_on(study, notes):
    assert_opens_whole(study, notes)
    north, south = study.stored_keys("north"), study.stored_keys("south")

    # No reading option is given, and no date in this file shows the order of day and month: the home must know both.
    result, keys = link(study, "north", None if notes["pending"] else "north-later.csv")

    # N26a is a new person whom south holds. N10c is a new row of a person who is linked through a stored variant.
    assert keys == north | {"N26a": south["S26"], "N10c": south["S10"]}
    assert north["N10a"] == south["S10"]
    # N05a is as it was. Of the withdrawn, N03a is known by its ID, and N11c only by its person value.
    assert (result.records_sent, result.rows_left_out, result.keys_changed) == (2, 2, 0)
    changes = [read_rows(study.folder / f"north-{name}.changes.csv") for name in ("keys", "keys-today")]
    assert changes[0] == changes[1] != []

    assert data_owner.withdraw(["N00a"], **study.access("north")).people == 1
    for owner in study.owners[1:]:
        assert link(study, owner)[1] == study.stored_keys(owner)
    assert_a_wrong_file_leaves_no_mark(study)
    assert_a_duplicate_of_a_stored_row_takes_its_key(study)
    assert_stored_people_can_be_corrected(study)


def assert_a_wrong_file_leaves_no_mark(study):
    def everything():
        return [(result.outcome, keys) for result, keys in (link(study, owner) for owner in study.owners)]

    before, south = everything(), study.access("south")
    assert not data_owner.status(**south).undoable
    whole, short = study.folder / "south.csv", study.folder / "short.csv"
    short.write_text("".join(whole.read_text().splitlines(keepends=True)[:9]))
    for take_back in (data_owner.undo, partial(data_owner.link, whole, replace=True, yes=True)):
        assert data_owner.link(short, replace=True, yes=True, **south).rows.height == 8
        take_back(**south)
        assert everything() == before


def assert_a_duplicate_of_a_stored_row_takes_its_key(study):
    header, *rows = (study.folder / "north-later.csv").read_text("utf-8").splitlines()
    again = next(row for row in rows if row.startswith("N05a,P05,")).replace("N05a,P05,", "N99a,P99,")
    (study.folder / "again.csv").write_text(f"{header}\n{again}\n", "utf-8")
    north = link(study, "north")[1]
    assert link(study, "north", "again.csv")[1] == north | {"N99a": north["N05a"]}


def assert_stored_people_can_be_corrected(study):
    before = link(study, "south")[1]
    lines = pl.DataFrame({"id": ["S14", "S15"], "other_id": [None, "S16"], "decision": ["different", "same"]})
    data_owner.correct(lines, **study.access("south"))
    south = link(study, "south")[1]
    assert south["S14"] != before["S14"] == link(study, "north")[1]["N14a"]
    assert south["S15"] == south["S16"]
    data_owner.correct(lines.with_columns(decision=pl.lit("none")), **study.access("south"))
    assert link(study, "south")[1] == before


@pytest.mark.parametrize("release", RELEASES, ids=release_id)
def test_a_passphrase_of_one_letter_opens_a_home_and_can_be_changed(release, server, tmp_path):
    study = unpack_study("filters-passphrase", tmp_path, server.url, release)
    home, longer = study.folder / "north", "several words that nobody would guess"
    command = [DATA_OWNER, "receipt", "--home", home]
    receipt = subprocess.check_output(command, env=clean_environment() | {"PIVOTLINK_PASSPHRASE": "x"}, text=True)
    for recorded in ("north.csv", "north-top-up.csv", EXPORTING["recipient"]):
        assert recorded in receipt

    data_owner.set_passphrase(longer, home=home, passphrase="x")

    study.passphrases["north"] = longer
    assert_same_export(study, "north")


@pytest.fixture(scope="module")
def own_store(tmp_path_factory):
    with restored_server(RELEASE_2 / "projects-sqlite.tar.gz", "sqlite", tmp_path_factory.mktemp("own")) as restored:
        yield restored


@pytest.mark.parametrize("name", ["filters", "match-keys"])
def test_a_stored_study_outlives_its_inviters_home_and_takes_a_new_owner(own_store, name):
    server, notes = own_store.server, own_store.notes["studies"][name]
    study = resume_study(RELEASE_2, own_store.folder / "studies" / name, server.url, notes)
    north, south, others = study.folder / "north-again", study.folder / "south", study.owners[2:]
    project = data_owner.status(home=south).project_id
    assert server.command("revoke", project, "north").returncode == 0

    invitations = data_owner.amend(home=south, reinvite="north", add="east").invitations
    data_owner.join(invitations["north"], home=north)
    data_owner.join(invitations["east"], home=study.folder / "east")
    for other in others:
        data_owner.accept(**study.access(other))
    data_owner.status(home=south)
    data_owner.withdraw(["P03", "P11"], home=north)
    files = [pl.read_csv(study.folder / f"north{part}.csv", infer_schema=False) for part in ("", "-top-up")]
    reading = {"id_column": "Admission", "person_column": "Patient", "columns": {"surname": "Family"}}
    result = data_owner.link(pl.concat(files).unique("Admission", keep="last"), home=north, **reading)
    assert dict(result.rows.rows()) == study.stored_keys("north")
    assert link(study, "south")[1] == study.stored_keys("south")

    east = dict(data_owner.link(study.folder / "south.csv", home=study.folder / "east").rows.rows())
    assert len(east.items() & study.stored_keys("south").items()) >= len(east) - 1
    with pytest.raises(data_owner.ProjectEndedError, match="locked out"):
        data_owner.status(**study.access("north"))
