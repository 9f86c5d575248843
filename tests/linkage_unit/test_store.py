"""The store and its leases, without a server."""

import sys
import time
from contextlib import ExitStack
from subprocess import PIPE, Popen

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from linkage_unit.jobs.expiry import sweep
from linkage_unit.jobs.job import Job
from linkage_unit.jobs.leases import LeaseLostError, claim
from linkage_unit.service import keys
from linkage_unit.settings import Settings
from linkage_unit.store import open_store
from linkage_unit.store.models import Base, Project
from protocol.errors import InputError, PivotlinkError
from protocol.messages import Outcome, State
from protocol.terms import Terms

ID = "a" * 32
LAPSING = Settings(lease_seconds=-1, max_attempts=2)  # every lease has run out as soon as it is given
OUTCOME = Outcome(threshold=0.8, basis="terms")


@pytest.fixture
def store(tmp_path, database_url):
    """With one queued project."""
    with open_store(tmp_path, database_url) as opened:
        with opened.database.write() as session:
            session.add(
                Project(
                    id=ID,
                    key_name="test",
                    terms=Terms(filter_bits=8).model_dump_json(),
                    state=State.QUEUED,
                    join_digest=b"",
                    invitation_expires_at=0,
                    expires_at=time.time() + 1000,
                    claimable_at=0,
                )
            )
        (tmp_path / "projects" / ID / "work").mkdir(parents=True)
        yield opened


def state(store):
    with store.database.read() as session:
        return session.get(Project, ID).state


def test_the_migrations_make_the_tables_that_the_code_expects(store):
    with store.database.read() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []


def test_two_processes_may_race_to_set_up_an_empty_store(tmp_path, database_url):
    script = "import sys, pathlib, linkage_unit.store as s; print(flush=True); input()\n"
    script += "with s.open_store(pathlib.Path(sys.argv[1]), sys.argv[2]): pass"
    command = [sys.executable, "-c", script, tmp_path, database_url or ""]
    with ExitStack() as stack:
        racers = [stack.enter_context(Popen(command, stdin=PIPE, stdout=PIPE, bufsize=0)) for _ in range(2)]
        for racer in racers:
            racer.stdout.readline()
        for racer in racers:
            racer.stdin.write(b"\n")
    assert [racer.returncode for racer in racers] == [0, 0]


def test_only_the_latest_lease_can_write(store):
    old, new = claim(store, LAPSING), claim(store, Settings())
    assert claim(store, Settings()) is None
    for write in (old.renew, lambda: old.succeed(OUTCOME), lambda: old.fail(""), lambda: old.hand_back(crashed=True)):
        with pytest.raises(LeaseLostError):
            write()
    new.renew()


def test_crashes_count_only_while_the_job_makes_no_progress(store):
    for _ in range(4):
        claim(store, LAPSING).renew(advanced=True)
    assert [claim(store, LAPSING).decided for _ in range(3)] == [False, False, True]


def test_after_a_crash_between_verdict_and_clean_up_the_next_holder_only_cleans_up(store):
    claim(store, LAPSING).succeed(OUTCOME)
    assert state(store) == State.MATCHING
    Job(store, LAPSING, claim(store, LAPSING)).run()
    assert state(store) == State.DONE
    assert not list(store.folder.root.glob("projects/*/work"))


def test_the_sweep_removes_what_a_crash_left_of_a_deleted_project_and_nothing_else(store):
    projects = store.folder.root / "projects"
    for name in ("b" * 32, "thesis"):
        (projects / name / "work").mkdir(parents=True)
    sweep(store)
    assert sorted(path.name for path in projects.iterdir()) == [ID, "thesis"]


def test_a_folder_and_a_database_that_do_not_belong_together_are_refused(store, tmp_path):
    url = store.database.engine.url.render_as_string(hide_password=False)
    for folder, database in [(tmp_path / "new", url), (tmp_path, f"sqlite:///{tmp_path}/new.sqlite")]:
        with pytest.raises(InputError, match="do not belong together"), open_store(folder, database):
            pass
    assert store.folder.project_ids() == [ID]


def test_a_store_from_a_later_release_is_refused(store, tmp_path, database_url):
    with store.database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="database was written by a later"), open_store(tmp_path, database_url):
        pass
    (tmp_path / "pivotlink.json").write_text('{"version": 2, "installation": ""}')
    with pytest.raises(InputError, match=f"{tmp_path.name} was written by a later"), open_store(tmp_path, database_url):
        pass


def test_key_names_are_checked(store):
    keys.add_key(store, "registry")
    for name in ("registry", "preset", "", "two words", "\x1b[2J"):
        with pytest.raises(InputError):
            keys.add_key(store, name)
    for name in ("unknown", "preset"):
        with pytest.raises(InputError):
            keys.revoke_key(store, name)


@pytest.mark.parametrize("url", ["secret", "mysql://me:secret@127.0.0.1/db", "sqlite://", "sqlite:///{}/none/secret"])
def test_a_bad_database_url_is_explained_and_not_repeated(tmp_path, url):
    with pytest.raises(PivotlinkError, match="database") as caught, open_store(tmp_path, url.format(tmp_path)):
        pass
    assert "secret" not in str(caught.value)
