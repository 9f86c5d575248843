"""One try of one request, in a thread of its own.

A socket that waits cannot be interrupted from the page, nor by Ctrl-C on Windows, and nor can the look-up of a name. So
the caller only watches the try, and may leave it at any moment.
"""

import logging
import socket
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from threading import Thread, Timer
from typing import Any, NamedTuple

import httpx

# httpcore logs its greeting of a SOCKS proxy with the password in it, and sets that greeting no time limit.
_GREETING = "setup_socks5_connection"

logging.getLogger("httpcore.socks").addFilter(lambda record: f"{_GREETING}.started" not in record.getMessage())

_PIECE_BYTES = 2**14  # so much must move to end a silence, or a reply that drips would never end
_PIECE_SECONDS = 0.2  # at the pace so far


class Request(NamedTuple):
    """`path` is within the linkage unit's URL."""

    method: str
    path: str
    headers: dict[str, str]
    body: bytes = b""


class Reply(NamedTuple):
    """A whole reply."""

    status: int
    headers: httpx.Headers
    content: bytes


class _LeftError(Exception):
    """Ends the thread of a try that nobody watches any more, before it sends anything further."""


class Attempt:
    """It begins at once."""

    def __init__(self, http: httpx.Client, request: Request, timeout: httpx.Timeout) -> None:
        self.http, self._timeout = http, timeout
        self._moved_at = time.monotonic()
        self._is_left = False
        self._reply: Future[Reply] = Future()
        Thread(target=self._run, args=[request], daemon=True).start()

    @property
    def silence(self) -> float:
        """Seconds since the request or the reply last got on."""
        return time.monotonic() - self._moved_at

    @property
    def has_failed(self) -> bool:
        """Whether it has ended with no reply."""
        return self._reply.done() and self._reply.exception() is not None

    def ends_within(self, seconds: float) -> bool:
        """Wait so long at the most."""
        return bool(wait([self._reply], seconds).done)

    def reply(self) -> Reply:
        """What it has ended with, which may be an error of httpx."""
        return self._reply.result()

    def leave(self) -> None:
        """Send no more. The client is closed once the thread has let go of it, and must not be used again."""
        self._is_left = True
        self._reply.add_done_callback(lambda _: self.http.close())

    def _run(self, request: Request) -> None:
        try:
            self._reply.set_result(self._exchange(request))
        except Exception as error:
            self._reply.set_exception(error)

    def _exchange(self, request: Request) -> Reply:
        built = self.http.build_request(
            request.method,
            request.path,
            headers=request.headers | ({"Content-Length": str(len(request.body))} if request.body else {}),
            content=self._pieces(request.body) if request.body else None,
            timeout=self._timeout,
            extensions={"trace": self._trace},
        )
        with closing(self.http.send(built, stream=True)) as response:
            pieces = []
            for piece in response.iter_bytes(_PIECE_BYTES):
                self._move()
                pieces.append(piece)
        return Reply(response.status_code, response.headers, b"".join(pieces))

    def _pieces(self, body: bytes) -> Iterator[bytes]:
        start, began = 0, time.monotonic()
        while start < len(body):
            self._move()
            # A fast line gets larger pieces, which take a fraction of the processor's time.
            size = max(int(start * _PIECE_SECONDS / max(self._moved_at - began, 3 * _PIECE_SECONDS)), _PIECE_BYTES)
            yield body[start : start + size]
            start += size

    def _move(self) -> None:
        if self._is_left:
            raise _LeftError
        self._moved_at = time.monotonic()

    def _trace(self, event: str, about: dict[str, Any]) -> None:
        """httpcore tells of each step. An HTTP proxy that is greeted in SOCKS would wait for ever for a line's end."""
        if event.endswith(".send_request_headers.started") and self._is_left:
            raise _LeftError
        if event == f"socks.{_GREETING}.started":
            self._stream = about["stream"]
            self._timer = Timer(self._timeout.connect or 0, self._hang_up)
            self._timer.daemon = True
            self._timer.start()
        elif event.startswith(f"socks.{_GREETING}."):
            self._timer.cancel()
            if event.endswith(".failed"):
                self._stream.close()

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
