"""Connections to PostgreSQL that give up on a server which has gone silent. Importing this needs the driver."""

import time
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from sqlalchemy import URL, Engine, create_engine, event

_Answer = TypeVar("_Answer")

# A host that has vanished is noticed after about 25 seconds, whether or not anything was on its way there.
_TCP = {
    "connect_timeout": "10",
    "keepalives": "1",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
# TCP cannot see a frozen server, or one that has gone from behind a proxy. This outlasts the longest wait for a lock.
ANSWER_SECONDS = 40.0


def engine_for(url: URL) -> Engine:
    """The URL's own parameters win over ours."""
    url = url.set(drivername="postgresql+psycopg", query={**_TCP, **url.query})
    engine = create_engine(url, hide_parameters=True, pool_pre_ping=True)
    event.listen(engine, "do_connect", lambda _dialect, _record, given, named: _Connection.connect(*given, **named))
    return engine


class _Connection(psycopg.Connection[Any]):
    def wait(self, gen: PQGen[_Answer], *arguments: Any, **options: Any) -> _Answer:
        """Every exchange with the server passes through here."""
        try:
            return super().wait(_within(ANSWER_SECONDS, gen), *arguments, **options)
        except TimeoutError:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"it gave no answer for {ANSWER_SECONDS:g} seconds") from None


def _within(seconds: float, exchange: PQGen[_Answer]) -> PQGen[_Answer]:
    """psycopg resumes an exchange several times a second, whether or not its socket is ready."""
    deadline = time.monotonic() + seconds
    try:
        awaited = next(exchange)
        while time.monotonic() < deadline:
            awaited = exchange.send((yield awaited))
    except StopIteration as end:
        answer: _Answer = end.value
        return answer
    raise TimeoutError
