"""The store has room for more parties, submissions and runs than `/v1` makes."""

import hashlib

import numpy as np
import pytest
from sqlalchemy import func, select

from linkage_unit.store import open_store
from linkage_unit.store.database import delete_project, parts_of
from linkage_unit.store.folder import chunk_content
from linkage_unit.store.models import Base, Project, Run, StoredChunk
from tests.linkage_unit import rest
from tests.linkage_unit.store.rows import ID, queued_project, queued_run, sealed_submission


def test_three_parties_and_two_runs_keep_their_rows_and_files_apart_and_go_together(tmp_path, database_url):
    project = queued_project(["registry", "inviter", "../hospital"])
    for party in project.parties[1:]:
        party.submissions.append(sealed_submission(2))
    project.runs.append(queued_run(2, [party.latest_submission for party in project.parties]))
    submissions = [submission for party in project.parties for submission in party.submissions]
    results = [(run, position) for run in project.runs for position in range(3)]

    with open_store(tmp_path, database_url) as store:
        folder = store.folder
        with store.database.write() as session:
            session.add(project)
            session.flush()
            for seed, submission in enumerate(submissions):
                content = chunk_content(rest.records(2, seed))
                facts = {"records": 2, "digest": hashlib.sha256(content).digest(), "low": 0, "high": 0}
                session.add(chunk := StoredChunk(**submission.chunk_key, number=0, compared=True, **facts))
                folder.write_chunk(chunk, content)
            for mark, (run, position) in enumerate(results):
                run.result_lease = 1
                folder.write_pairs(run, position, 1, [np.full(32, mark, np.uint8)])
                folder.make_checkpoint_folder(run)
                folder.save_checkpoint(run, "step", np.array([run.number]))

        with store.database.read() as session:
            runs = session.get(Project, ID).runs
            assert [[covered.number for covered in run.submissions] for run in runs] == [[1, 1, 1], [1, 2, 2]]
            assert [folder.load_checkpoint(run, "step")[0] for run in runs] == [1, 2]
            for seed, submission in enumerate(submissions):
                (chunk,) = parts_of(session, StoredChunk, submission)
                assert (folder.read_all_refs(chunk) == rest.records(2, seed).refs).all()
        assert [folder.read_pairs(run, project.parties[at], 0, 1)[0][0] for run, at in results] == list(range(6))

        with store.database.write() as session:
            delete_project(session, ID)
            counts = {
                name: session.scalar(select(func.count()).select_from(t)) for name, t in Base.metadata.tables.items()
            }
        assert [name for name, count in counts.items() if count] == ["installation"]


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)  # under SQLite, a writer waits for readers
def test_a_read_sees_one_moment_though_it_takes_several_statements(store):
    with store.database.read() as reader:
        project = reader.get(Project, ID)
        with store.database.write() as writer:
            writer.get(Run, (ID, 1)).progress = 0.5
        assert project.latest_run.progress == 0
