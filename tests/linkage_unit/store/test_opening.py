"""Opening a store, and refusing one that cannot be used."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from linkage_unit.store import open_store
from linkage_unit.store.models import Base
from protocol.errors import InputError, PivotlinkError
from tests.forking import Forked
from tests.linkage_unit.store.rows import ID


def test_the_migrations_make_the_tables_that_the_code_expects(store):
    with store.database.read() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Base.metadata) == []


def test_two_processes_may_race_to_set_up_an_empty_store(tmp_path, database_url):
    script = "import os, sys, pathlib, linkage_unit.store as s; os.write(1, b'.')\n"
    script += "while os.fstat(1).st_size < 2: pass\n"  # until both have written their dot
    script += "with s.open_store(pathlib.Path(sys.argv[1]), sys.argv[2]): pass"
    command = ["python", "-c", script, tmp_path / "data", database_url or ""]
    streams = {"stdout": tmp_path / "dots", "stderr": tmp_path / "errors"}
    racers = [Forked(command, env={}, **streams) for _ in range(2)]
    assert [racer.wait(120) for racer in racers] == [0, 0]


def test_a_folder_and_a_database_that_do_not_belong_together_are_refused(store, tmp_path):
    url = store.database.engine.url.render_as_string(hide_password=False)
    for folder, database in [(tmp_path / "new", url), (tmp_path, f"sqlite:///{tmp_path}/new.sqlite")]:
        with pytest.raises(InputError, match="do not belong together"), open_store(folder, database):
            pass
    assert store.folder.project_ids() == [ID]


def test_a_flipped_bit_in_the_definition_of_a_table_is_named(tmp_path):
    with open_store(tmp_path, None):
        pass
    (path := tmp_path / "pivotlink.sqlite").write_bytes(path.read_bytes().replace(b" REFERENCES", b"\xa0REFERENCES"))
    with pytest.raises(PivotlinkError, match="database is damaged"), open_store(tmp_path, None):
        pass


def test_a_store_from_a_later_release_is_refused(store, tmp_path, database_url):
    with store.database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="database was written by a later"), open_store(tmp_path, database_url):
        pass
    (tmp_path / "pivotlink.json").write_text('{"version": 2, "installation": ""}')
    with pytest.raises(InputError, match=f"{tmp_path.name} was written by a later"), open_store(tmp_path, database_url):
        pass


@pytest.mark.parametrize("url", ["secret", "mysql://me:secret@127.0.0.1/db", "sqlite://", "sqlite:///{}/none/secret"])
def test_a_bad_database_url_is_explained_and_not_repeated(tmp_path, url):
    with pytest.raises(PivotlinkError, match="database") as caught, open_store(tmp_path, url.format(tmp_path)):
        pass
    assert "secret" not in str(caught.value)
