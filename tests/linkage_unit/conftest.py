import os
import secrets
from contextlib import contextmanager

import pytest
from sqlalchemy import create_engine, make_url, text

from linkage_unit.store import open_store
from tests.linkage_unit.store import rows
from tests.servers import Server

DATABASES = ["sqlite", "postgresql"]
FLAGS = ["--lease-seconds=3", "--max-attempts=2", "--invitation-days=2", "--idle-days=3", "--result-days=4"]


@contextmanager
def new_database(kind):
    """The URL of an empty database. SQLite needs none."""
    if kind == "sqlite":
        yield None
        return
    if not (address := os.environ.get("PIVOTLINK_TEST_POSTGRES_URL")):
        pytest.skip("no PostgreSQL: set PIVOTLINK_TEST_POSTGRES_URL, or run .ci/run, which starts one")
    url, name = make_url(address), f"test_{secrets.token_hex(8)}"
    engine = create_engine(url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.execute(text(f"CREATE DATABASE {name}"))
        yield url.set(database=name).render_as_string(hide_password=False)
        connection.execute(text(f"DROP DATABASE {name} WITH (FORCE)"))
    engine.dispose()


@pytest.fixture(params=DATABASES)
def database_url(request):
    with new_database(request.param) as url:
        yield url


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """Tests share one for each database, and leave it running. It ends with this folder, since an idle one polls."""
    with Server(tmp_path_factory.mktemp("sqlite"), *FLAGS) as shared:
        yield shared


@pytest.fixture(scope="package")
def postgresql_server(tmp_path_factory):
    with (
        new_database("postgresql") as url,
        Server(tmp_path_factory.mktemp("postgresql"), *FLAGS, env={"PIVOTLINK_DATABASE_URL": url}) as shared,
    ):
        yield shared


@pytest.fixture(params=["server", "postgresql_server"], ids=DATABASES)
def any_server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def store(tmp_path, database_url):
    """A store with no server, and with one queued project."""
    with open_store(tmp_path, database_url) as opened:
        with opened.database.write() as session:
            session.add(rows.queued_project())
        (tmp_path / "projects" / rows.ID / "work").mkdir(parents=True)
        yield opened
