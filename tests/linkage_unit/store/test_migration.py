"""Release 1's tables and files, with a project in every state, become today's whole or not at all."""

import hashlib
import json
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import Engine, MetaData, event, select

from linkage_unit.api.v1 import get_handshake, get_status
from linkage_unit.jobs.job import Job
from linkage_unit.jobs.leases import claim
from linkage_unit.jobs.worker import Worker
from linkage_unit.service import Unit, access, handshake, projects, results, seals, submissions
from linkage_unit.settings import Settings
from linkage_unit.store import migrations, open_store
from linkage_unit.store.archives import DamagedError
from linkage_unit.store.checked_rows import checksum_of
from linkage_unit.store.database import Database
from linkage_unit.store.models import Base, Party, Project, Run
from protocol.errors import RefusedError
from protocol.messages import Confirmation, Join, KeyShare, Seal
from protocol.terms import Terms
from tests import forking
from tests.linkage_unit import rest

ROLES = ("inviter", "joiner")
SIDES = dict(zip(ROLES, rest.two_sides(), strict=True))
PAIRS = bytes.fromhex("".join(ref for pair in rest.planted_pairs(*SIDES.values()) for ref in pair))
OUTCOME = json.dumps({"threshold": 0.8, "basis": "terms", "false_link_share": None, "recall": None})
LATER = 4_000_000_000

SHARED = {"key_share": json.dumps(rest.KEY_SHARE)}
CONFIRMED = SHARED | {"confirmation": json.dumps(rest.CONFIRMATION)}
SEALED = CONFIRMED | {"sealed_chunks": 1}
DUE = {"lease": 3, "claimable_at": 0, "attempts": 1, "progress": 0.55}
SUCCEEDED = {"verdict": "done", "result_lease": 3, "outcome": OUTCOME}
FAILED = {"verdict": "failed", "failure": "Too many."}

# What release 1 held: the project's columns, and those of each party that had joined.
CASES = {
    "invited": ({"state": "invited"}, [SHARED]),
    "agreeing": ({"state": "agreeing"}, [CONFIRMED, SHARED]),
    "uploading": ({"state": "uploading"}, [SEALED, CONFIRMED]),
    "queued": ({"state": "queued", "claimable_at": 0}, [SEALED, SEALED]),
    "held up": ({"state": "queued", **DUE, "failure": "The disk is full."}, [SEALED, SEALED]),
    "matching": ({"state": "matching", **DUE}, [SEALED, SEALED]),
    "to be done": ({"state": "matching", **DUE, **SUCCEEDED}, [SEALED, SEALED]),
    "to fail": ({"state": "queued", **DUE, **FAILED}, [SEALED, SEALED]),
    "done": ({"state": "done", "lease": 4, "progress": 1, **SUCCEEDED}, [SEALED | {"downloaded": True}, SEALED]),
    "failed": ({"state": "failed", "lease": 4, **FAILED}, [SEALED, SEALED]),
}
IDS = {case: f"{number:032x}" for number, case in enumerate(CASES)}


def sha256(content):
    return hashlib.sha256(content).digest()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


@contextmanager
def plain_tables(folder, url):
    """A connection that migrates nothing, and the tables that it finds."""
    database = Database(url or f"sqlite:///{folder}/pivotlink.sqlite")
    with database.write() as session:
        (metadata := MetaData()).reflect(session.connection())
        yield session.connection(), metadata.tables
    database.engine.dispose()


def upgrade(connection, revision):
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(migrations.__file__).parent))
    command.upgrade(config, revision)


@pytest.fixture
def old_store(tmp_path, database_url):
    with plain_tables(tmp_path, database_url) as (connection, _):
        upgrade(connection, "0001")
    write(tmp_path / "pivotlink.json", b'{"version": 1, "installation": "old"}')
    with plain_tables(tmp_path, database_url) as (connection, tables):

        def insert(table, **row):
            connection.execute(tables[table].insert().values(row))

        insert("installation", id="old")
        for case in CASES:
            add_old_project(insert, tmp_path / "projects" / IDS[case], *CASES[case])
    return tmp_path, database_url


def add_old_project(insert, folder, columns, parties):
    state, terms = columns["state"], Terms(**rest.TERMS | {"filters": "pivotlink"}).model_dump_json()
    usual = {"created_at": 1, "invitation_expires_at": LATER - 1, "expires_at": LATER, "join_digest": sha256(b"join")}
    job = {"lease": 0, "attempts": 0, "progress": 0}
    insert("projects", id=folder.name, key_name="registry", terms=terms, **usual | job | columns)
    for role, party in zip(ROLES, parties, strict=False):
        side, key = SIDES[role], {"project_id": folder.name, "role": role}
        records = 0 if state in ("invited", "agreeing") else len(side)
        insert("parties", **key, token_digest=sha256(role.encode()), records=records, **{"downloaded": False} | party)
        if records and state not in ("done", "failed"):
            write(folder / "work" / role / "0.chunk", content := side.refs.tobytes() + side.filters.tobytes())
            insert("chunks", **key, number=0, records=records, digest=sha256(content), low=0, high=2**56, compared=True)
    if state == "matching":
        for name in ("threshold", "hits-0-40"):
            write(folder / "work" / "checkpoints-0.1.0" / f"{name}.npy", b"not to be read")
    if "result_lease" in columns:
        write(folder / "inviter-3.pairs", PAIRS)


def files(folder):
    return {path: path.read_bytes() for path in (folder / "projects").rglob("*") if path.is_file()}


def contents(folder, url):
    with plain_tables(folder, url) as (connection, tables):
        rows = {name: sorted(map(repr, connection.execute(select(table)))) for name, table in tables.items()}
    return rows, files(folder)


@contextmanager
def migrated(old_store):
    with open_store(*old_store) as store:
        yield Unit(Settings(), store, Worker(store, Settings()))


def caller(unit, case, role="inviter"):
    return access.identify_owner(unit.store, IDS[case], role)


def test_every_project_shows_as_it_did_and_no_file_moves(old_store):
    before = files(old_store[0])
    with migrated(old_store) as unit:
        assert files(old_store[0]) == before
        for case, (columns, parties) in CASES.items():
            for position, party in enumerate(parties):
                status = get_status(unit, caller(unit, case, ROLES[position]))
                records = 0 if case in ("invited", "agreeing") else len(SIDES[ROLES[position]])
                assert (status.role, status.state) == (ROLES[position], columns["state"])
                assert status.upload.model_dump() == {
                    "chunks": [0] if records else [],
                    "records": records,
                    "sealed": "sealed_chunks" in party,
                }
                assert status.partner_sealed == (len(parties) == 2 and "sealed_chunks" in parties[1 - position])
                assert status.progress == int(columns.get("progress", 0) * 10) / 10
                assert status.failure == (columns["failure"] if case in ("held up", "failed") else None)
                assert (status.outcome is not None) == (case == "done")
                assert status.expires_at.timestamp() == LATER
                mail = get_handshake(unit, caller(unit, case, ROLES[position])).model_dump(exclude_none=True)
                partner = parties[1 - position] if len(parties) == 2 else {}
                assert mail == {name: json.loads(partner[name]) for name in CONFIRMED if name in partner}

        with unit.store.database.read() as session:
            assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []
            states = {}
            for case, (columns, _) in CASES.items():
                project = session.get(Project, IDS[case])
                things = [project, *project.parties, *(party.latest_submission for party in project.parties)]
                states[case] = " ".join(thing.state.value for thing in things)
                for run in project.runs:
                    kept = {name: value for name, value in columns.items() if name not in ("state", "verdict")}
                    assert {name: getattr(run, name) for name in kept} == kept
                    assert run.submissions == things[3:]
            assert [party.downloaded for party in session.get(Project, IDS["done"]).parties] == [True, False]
            assert session.get(Project, IDS["invited"]).parties[1].invitation_expires_at == LATER - 1
    assert states == dict.fromkeys(CASES, "open joined confirmed sealed sealed") | {
        "invited": "inviting joined invited open open",
        "agreeing": "agreeing joined key-shared open open",
        "uploading": "open joined confirmed sealed open",
        "done": "closed joined confirmed erased erased",
        "failed": "closed joined confirmed erased erased",
    }


def test_every_project_carries_on_to_its_end(old_store):
    with migrated(old_store) as unit:
        store, token = unit.store, "j" * 32
        with pytest.raises(RefusedError, match="has been used"):
            projects.join(unit, access.identify_invitee(store, IDS["agreeing"], "join"), Join())
        projects.join(unit, access.identify_invitee(store, IDS["invited"], "join"), Join(token=token))
        for case, joiner in (("invited", token), ("agreeing", "joiner"), ("uploading", "joiner")):
            owners = [caller(unit, case), caller(unit, case, joiner)]
            for owner in owners:  # whatever had been done already is safe to repeat
                handshake.leave_mail(unit, owner, 1 - owner.position, KeyShare(**rest.KEY_SHARE))
            for owner in owners:
                handshake.leave_mail(unit, owner, 1 - owner.position, Confirmation(**rest.CONFIRMATION))
            for owner, side in zip(owners, SIDES.values(), strict=True):
                submissions.put_chunk(unit, owner, 0, side)
                seals.seal(unit, owner, Seal(chunks=1, records=len(side)))

        with store.database.read() as session:
            assert store.folder.load_checkpoint(session.get(Run, (IDS["matching"], 1)), "threshold") is None
        decided = set()
        while lease := claim(store, Settings(lease_seconds=1000)):
            decided |= {lease.project_id} if lease.decided else set()
            Job(store, unit.settings, lease).perform()
        assert decided == {IDS["to be done"], IDS["to fail"]}

        for case in CASES:
            if case in ("to fail", "failed"):
                assert get_status(unit, caller(unit, case)).failure == "Too many."
            else:
                assert results.page(unit, caller(unit, case), 0, 100) == (PAIRS, 1, False)
        assert {path.suffix for path in files(store.folder.root)} == {".pairs"}


def test_moving_a_pairs_mail_keeps_sound_rows_checked_and_hides_no_damage(old_store):
    with plain_tables(*old_store) as (connection, _):
        upgrade(connection, "0005")
    with plain_tables(*old_store) as (connection, tables):
        parties = tables["parties"]
        for row in connection.execute(parties.select()).mappings().all():
            key = {name: row[name] for name in ("project_id", "position")}
            connection.execute(parties.update().filter_by(**key).values(checksum=checksum_of(dict(row))))
        for case, position in (("agreeing", 0), ("uploading", 1)):
            connection.execute(
                parties.update().filter_by(project_id=IDS[case], position=position).values(key_share="?")
            )
    with migrated(old_store) as unit:
        for case in CASES:
            if case in ("agreeing", "uploading"):
                with pytest.raises(DamagedError):
                    caller(unit, case)
            else:
                assert get_status(unit, caller(unit, case)).state == CASES[case][0]["state"]
        with unit.store.database.read() as session:
            assert None not in session.scalars(select(Party.checksum)).all()


def test_a_migration_that_stops_after_any_statement_leaves_the_old_store_whole(old_store):
    before = contents(*old_store)
    stopped_at = []

    def stop_one_change_later(_connection, _cursor, statement, *_):
        nonlocal changes
        if statement.split()[0] in ("CREATE", "DROP", "INSERT", "UPDATE"):
            changes += 1
            if changes > len(stopped_at):
                stopped_at.append(statement)
                raise InterruptedError

    while not stopped_at or "UPDATE alembic_version" not in stopped_at[-1]:
        changes = 0
        event.listen(Engine, "after_cursor_execute", stop_one_change_later)
        try:
            with pytest.raises(InterruptedError), open_store(*old_store):
                pass
        finally:
            event.remove(Engine, "after_cursor_execute", stop_one_change_later)
        assert contents(*old_store) == before
    assert len(stopped_at) > 20


KILLED_BEFORE_THE_COMMIT = """
import os, pathlib, signal, sys
from sqlalchemy import Engine, event
from linkage_unit.store import open_store

@event.listens_for(Engine, "begin")
def spill(connection):
    if connection.dialect.name == "sqlite":  # so that changed pages reach the file, as those of a large store do
        connection.connection.execute("PRAGMA cache_size = 1")

event.listen(Engine, "commit", lambda _: os.kill(os.getpid(), signal.SIGKILL))
with open_store(pathlib.Path(sys.argv[1]), sys.argv[2]):
    pass
"""


def test_a_migration_that_is_killed_leaves_the_old_store_whole_and_can_be_run_again(old_store):
    folder, url = old_store
    before = contents(folder, url)
    killed = forking.run(["python", "-c", KILLED_BEFORE_THE_COMMIT, folder, url or ""])
    assert killed.returncode == -signal.SIGKILL
    assert url or (folder / "pivotlink.sqlite-journal").exists()
    assert contents(folder, url) == before
    with migrated(old_store) as unit:
        assert results.page(unit, caller(unit, "done"), 0, 100) == (PAIRS, 1, False)
