"""Each stored file is damaged in turn. What follows is the right result, or a message that names the damage."""

import json
import shutil
import zlib
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from sqlalchemy import text
from typer.testing import CliRunner

from linkage_unit.api.problems import explain
from linkage_unit.api.v1 import get_status
from linkage_unit.cli import app
from linkage_unit.jobs.expiry import sweep
from linkage_unit.jobs.job import Job
from linkage_unit.jobs.leases import claim
from linkage_unit.jobs.worker import Worker
from linkage_unit.service import Unit, access, oversight, projects, results, seals, submissions
from linkage_unit.service.retries import Retries
from linkage_unit.service.verification import Condition, findings
from linkage_unit.store import archives, open_store
from linkage_unit.store.archives import DamagedError
from linkage_unit.store.folder import DataFolder
from protocol.errors import PivotlinkError, RefusedError
from protocol.messages import Join, Seal
from protocol.terms import Delivery, Terms
from tests import damage
from tests.linkage_unit import rest
from tests.linkage_unit.jobs.test_study_runs import LAPSING, SENT, KilledError, Study, die

LEFT, RIGHT = rest.two_sides(300, 200)
SETTINGS = replace(LAPSING, max_open_projects=9)


class Pairs:
    """A project whose inviter has sent half of its records. `finish` takes it on from any later stage."""

    def __init__(self, store, **terms):
        self.use(store)
        created = projects.create(self.unit, "test", Terms(**rest.TERMS | terms), Delivery.PAIRS)
        joined = projects.join(
            self.unit, access.identify_invitee(store, created.project_id, created.join_tokens["joiner"]), Join()
        )
        self.id, self.tokens = created.project_id, [created.token, joined.token]
        submissions.put_chunk(self.unit, self.callers()[0], 0, rest.part(LEFT, 0, 150))

    def use(self, store):
        self.store, self.unit = store, Unit(SETTINGS, store, Worker(store, SETTINGS))

    def callers(self):
        return [access.identify_owner(self.store, self.id, token) for token in self.tokens]

    def seal(self):
        inviter, joiner = self.callers()
        if not get_status(self.unit, inviter).upload.sealed:
            submissions.put_chunk(self.unit, inviter, 1, rest.part(LEFT, 150, 300))  # its refs lie among the first's
            seals.seal(self.unit, inviter, Seal(chunks=2, records=300))
            submissions.put_chunk(self.unit, joiner, 0, RIGHT)
            seals.seal(self.unit, joiner, Seal(chunks=1, records=200))

    def finish(self):
        self.seal()
        while lease := claim(self.store, SETTINGS):
            Job(self.store, SETTINGS, lease).perform()
        return [
            (results.page(self.unit, caller, 0, 1000), get_status(self.unit, caller).outcome)
            for caller in self.callers()
        ]


class StandingStudy(Study):
    """It has run once, and has a correction and a withdrawal waiting."""

    def __init__(self, store):
        super().__init__(store)
        super().finish()
        self.submit(1, rest.part(SENT[1], 0, 3), withdrawn=SENT[1].refs[[5]])

    use = Pairs.use

    def finish(self):
        before = list(map(self.keys, range(3)))
        if failure := super().finish().failure or self.status(1).failure:
            raise RefusedError("out-of-order", failure)
        return before, list(map(self.keys, range(3)))


def interrupted(store, **terms):
    """The job has saved all its checkpoints, and died."""
    project = Pairs(store, **terms)
    project.seal()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KilledError):  # noqa: PT012
        patch.setattr(DataFolder, "write_pairs", lambda *_: die())
        Job(store, SETTINGS, claim(store, SETTINGS)).perform()
    return project


def done(store):
    (project := Pairs(store, grades=True)).finish()
    return project


@contextmanager
def reopened(project, folder):
    with open_store(folder, None, create=False) as store:
        project.use(store)
        yield store


def ending(project, folder):
    """The files that `verify` names, and the project's result or else what its owner or the operator is told."""
    try:
        with reopened(project, folder) as store:
            named = [found.path for found in findings(store) if found.condition is not Condition.SOUND]
            sweep(store)
            try:
                return named, project.finish()
            except Exception as error:
                reply = explain(error)
            assert reply.status_code == 409, reply.body
            return named, reply.body.decode()
    except PivotlinkError as error:
        return None, str(error).replace(str(folder), "")


def prepare(stage, folder):
    with open_store(folder / "sound", None) as store:
        project = stage(store)
    named, expected = ending(project, shutil.copytree(folder / "sound", folder / "copy"))
    assert named == []
    assert not isinstance(expected, str)
    return project, expected


STAGES = {
    "uploading": (Pairs, {".chunk"}),
    "matching": (lambda store: interrupted(store, threshold="auto", pairs="one-to-one"), {".chunk", ".npz"}),
    "done": (done, {".pairs"}),
    "standing": (StandingStudy, {".chunk", ".withdrawals", ".npz"}),
}


@pytest.mark.parametrize(("stage", "kinds"), STAGES.values(), ids=STAGES)
def test_every_file_damaged_in_every_way(tmp_path, stage, kinds):
    project, expected = prepare(stage, tmp_path)
    seen = set()
    for path in damage.each_damage(tmp_path / "sound", tmp_path / "copy"):
        is_checkpoint, is_there = "checkpoints" in path.parent.name, path.exists()
        named, result = ending(project, tmp_path / "copy")
        if result != expected:
            assert isinstance(result, str), path
            assert damage.NAMES_DAMAGE.search(result), (path, result)
            assert not is_checkpoint
            assert named == [path] or path.parent.name == "copy"
        elif path.suffix != ".npz" and is_there:  # an archive has bytes that nothing reads
            assert path.suffix in (".sqlite", ".json")
        seen.add(path.suffix)
    assert seen == {".json", ".sqlite", *kinds}


@pytest.mark.parametrize(("files", "leaves"), [("*.chunk", False), ("memory*", False), ("memory*", True)])
def test_a_run_is_tried_again_once_its_file_is_restored(tmp_path, files, leaves):
    with open_store(tmp_path, None) as store:
        study, retries = StandingStudy(store), Retries(store)
        if leaves:
            study.finish()
            projects.leave(study.unit, study.callers[2])
        sound = (path := next(tmp_path.rglob(files))).read_bytes()
        damage.cut(path)
        Study.finish(study)
        assert "tried again by itself" in study.status(1).failure
        retries.queue()
        assert claim(store, SETTINGS) is None

        path.write_bytes(sound)
        retries.queue()
        Study.finish(study)
        assert (study.status(1).state, study.status(1).sealed, study.status(1).covered) == ("done", 2, 2)
        retries.queue()
        assert claim(store, SETTINGS) is None


@pytest.mark.parametrize(
    "change",
    [
        "projects SET expires_at = 1 WHERE id = :id",
        "projects SET state = 'opeo' WHERE id = :id",
        "parties SET token_digest = join_digest WHERE project_id = :id",
        "parties SET histogram = '{}' WHERE project_id = :id",
        "submissions SET records = records + 1 WHERE project_id = :id",
        "runs SET attempts = 64 WHERE project_id = :id",
    ],
    ids=lambda change: change.split()[2],
)
def test_a_changed_record_is_named_and_neither_ends_its_project_nor_holds_up_another(tmp_path, database_url, change):
    with open_store(tmp_path, database_url) as store:
        project, other = Pairs(store), Pairs(store)
        project.seal()
        with store.database.write() as session:
            session.execute(text(f"UPDATE {change}"), {"id": project.id})
        sweep(store)
        assert other.finish()
        with pytest.raises(DamagedError):
            project.finish()
        assert [found.project_id for found in findings(store) if not found.path] == [project.id]
        assert project.id in store.folder.project_ids()


def test_a_damaged_project_that_outlives_its_time_is_logged_once(tmp_path, caplog):
    with open_store(tmp_path, None) as store:
        project = Pairs(store)
        with store.database.write() as session:
            session.execute(text("UPDATE projects SET expires_at = 1"))
        sweep(store)
        sweep(store)
    errors = [(record.msg, record.fields) for record in caplog.records if record.levelname == "ERROR"]
    assert errors == [("damaged-project-overdue", {"project": project.id})]


def test_a_chunk_that_is_sent_again_mends_its_file(tmp_path):
    with open_store(tmp_path, None) as store:
        project = Pairs(store)
        (path := next(tmp_path.rglob("0.chunk"))).write_bytes(path.read_bytes()[:100])
        with pytest.raises(DamagedError, match="Send chunk 0 again"):
            project.seal()
        submissions.put_chunk(project.unit, project.callers()[0], 0, rest.part(LEFT, 0, 150))
        assert len(project.finish()[0][0].content) == 100 * 32


def test_a_page_is_checked_in_the_blocks_that_it_lies_in_and_the_status_has_the_sum_of_all(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "BLOCK_BYTES", 250)
    with open_store(tmp_path, None) as store:
        project = done(store)
        caller, path = project.callers()[0], next(tmp_path.rglob("inviter-*.pairs"))
        whole = path.read_bytes()
        assert dict(get_status(project.unit, caller).result) == {"count": 100, "crc32": zlib.crc32(whole)}
        path.write_bytes(whole[:1100] + bytes([whole[1100] ^ 1]) + whole[1101:])
        for offset, limit in np.random.default_rng(0).integers(1, [110, 20], (50, 2)).tolist():
            start, stop = offset * 33, (offset + limit) * 33
            if start < 1250 and stop > 1000:
                with pytest.raises(DamagedError):
                    results.page(project.unit, caller, offset, limit)
            else:
                page = results.page(project.unit, caller, offset, limit)
                assert page == (whole[start:stop], 1, stop < len(whole))


def test_the_status_of_a_study_has_the_sum_of_the_keys_that_are_served(tmp_path):
    with open_store(tmp_path, None) as store:
        study = StandingStudy(store)
        study.finish()
        assert dict(study.status(1).result) == {"count": 29, "crc32": zlib.crc32(study.keys(1))}
        projects.leave(study.unit, study.callers[1])
        assert oversight.list_projects(store)[0].parties[1].result is None


@pytest.mark.parametrize("spoil", [damage.cut, damage.empty, damage.remove])
def test_a_result_of_release_1_is_held_against_the_length_of_the_other(tmp_path, spoil):
    with open_store(tmp_path, None) as store:
        expected = (project := Pairs(store)).finish()
        with store.database.write() as session:
            session.execute(text("UPDATE parties SET result = NULL, checksum = NULL"))
        assert project.finish() == expected
        spoil(next(tmp_path.rglob("joiner-*.pairs")))
        assert [found.condition is Condition.UNCHECKED for found in findings(store)] == [True, False]
        with pytest.raises(DamagedError):
            project.finish()


def test_verify_names_the_file_and_the_remedy_and_delete_ends_the_project(tmp_path):
    def command(*words):
        return CliRunner().invoke(app, [*words, "--data-dir", str(tmp_path)], env={"PIVOTLINK_DATABASE_URL": None})

    with open_store(tmp_path, None) as store:
        project = done(store)
    assert (command("verify").exit_code, command("verify").stderr) == (0, "Sound files: 2. Damaged or missing: 0.\n")
    damage.flip(path := next(tmp_path.rglob("joiner-*.pairs")))
    assert (found := command("verify")).exit_code == 1
    assert found.stdout.startswith(f"{path} is damaged. Copy the file from a backup.")

    with open_store(tmp_path, None) as store, store.database.write() as session:
        session.execute(text("UPDATE projects SET expires_at = 1"))
    assert f"A record of project {project.id} in the database is damaged." in command("verify").stdout
    assert command("delete", "0" * 32).exception.code == "no-such-project"
    report = json.loads(command("verify", "--json").stdout)
    assert (report["ok"], [fault["kind"] for fault in report["result"]["faults"]]) == (False, ["rows"])
    assert json.loads(command("delete", "0" * 32, "--json").stdout)["error"]["code"] == "no-such-project"
    assert ((refused := command("delete", project.id)).exit_code, path.exists()) == (2, True)
    assert "--yes" in refused.stderr
    assert command("delete", project.id, "--yes").exit_code == command("verify").exit_code == 0
    assert not path.exists()
    assert '"actor": "operator", "action": "project-deleted"' in command("audit").stdout
