"""What httpcore's greeting of a SOCKS proxy lacks: a time limit, a close on failure, and a log without the password."""

import logging
import socket
import threading
from contextlib import suppress
from typing import Any

_GREETING = "setup_socks5_connection"

logging.getLogger("httpcore.socks").addFilter(lambda record: f"{_GREETING}.started" not in record.getMessage())


class GreetingWatch:
    """A request's `trace` extension. An HTTP proxy that is greeted in SOCKS would wait for ever for a line's end."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    def __call__(self, event: str, about: dict[str, Any]) -> None:
        if event == f"socks.{_GREETING}.started":
            self._stream = about["stream"]
            self._timer = threading.Timer(self._seconds, self._hang_up)
            self._timer.daemon = True
            self._timer.start()
        elif event.startswith(f"socks.{_GREETING}."):
            self._timer.cancel()
            if event.endswith(".failed"):
                self._stream.close()

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
