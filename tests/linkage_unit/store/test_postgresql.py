"""A PostgreSQL host that goes silent, and a server that goes silent while it holds a lock."""

import select
import socket
import threading
from contextlib import contextmanager, suppress

import pytest
from sqlalchemy import make_url, text
from sqlalchemy.exc import DBAPIError

from linkage_unit.api.problems import explain
from linkage_unit.jobs.expiry import tidy
from linkage_unit.store import database, postgresql
from linkage_unit.store.database import Database, lock_project
from tests.linkage_unit.store.rows import ID

pytestmark = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


@contextmanager
def behind_a_relay(address):
    """The database's URL by way of a relay on loopback, and an event that makes the relay swallow all that comes."""
    url, silent = make_url(address), threading.Event()

    def carry(near):
        with near, socket.create_connection((url.host, url.port)) as far, suppress(OSError):
            while content := (ready := select.select([near, far], [], [])[0][0]).recv(2**16):
                if not silent.is_set():
                    (far if ready is near else near).sendall(content)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=carry, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield url.set(host="127.0.0.1", port=listener.getsockname()[1]), silent
        listener.shutdown(socket.SHUT_RDWR)


def test_a_host_that_stops_answering_gives_503_and_is_used_again_when_it_is_back(database_url, monkeypatch):
    with behind_a_relay(database_url) as (url, silent):
        relayed = Database(url)
        with monkeypatch.context() as patch, pytest.raises(DBAPIError) as caught, relayed.read() as session:  # noqa: PT012
            patch.setattr(postgresql, "ANSWER_SECONDS", 0.2)
            silent.set()
            session.execute(text("SELECT 1"))
        assert explain(caught.value).status_code == 503
        silent.clear()
        with relayed.read() as session:
            assert session.scalar(text("SELECT 1")) == 1
        relayed.engine.dispose()


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="needs Linux's socket options")
def test_the_sockets_have_timeouts_and_the_url_can_change_them(database_url):
    opened = Database(make_url(database_url).update_query_dict({"keepalives_idle": "7"}))
    with opened.read() as session:
        descriptor = session.connection().connection.driver_connection.fileno()
        with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as used:
            options = (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT, socket.TCP_USER_TIMEOUT)
            assert [used.getsockopt(socket.IPPROTO_TCP, option) for option in options] == [7, 5, 3, 25_000]
    opened.engine.dispose()


def test_a_silent_server_loses_its_lock_and_then_removes_no_file(store, monkeypatch):
    heirs = store.folder.project_folder(ID) / "run-2-1"
    with pytest.raises(DBAPIError) as caught, monkeypatch.context() as patch:  # noqa: PT012
        patch.setattr(database, "_IDLE_SECONDS", 1)
        with store.database.write() as frozen:
            patch.undo()
            project = lock_project(frozen, ID)
            patch.setattr("linkage_unit.jobs.expiry._needed", lambda *_: [])  # as it was worked out before the freeze
            with store.database.write() as heir:
                assert lock_project(heir, ID)
                heirs.mkdir()
            tidy(frozen, store.folder, project)
    assert explain(caught.value).status_code == 503
    assert heirs.exists()
