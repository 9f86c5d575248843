"""Runs the page on loopback until it is told to stop."""

import secrets
import signal
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn

from data_owner.web.app import create_app
from data_owner.web.guard import Guard
from data_owner.web.workspace import Workspace
from protocol.errors import InputError

_DRAIN_SECONDS = 2


def serve(folder: Path, port: int, on_listening: Callable[[str, str], None]) -> None:
    """`on_listening` gets the page's address, and another that leads there once and so may go into a command line."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another port.", code="cannot-listen"
        ) from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port, token, ticket = listener.getsockname()[1], secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        workspace = Workspace(folder.absolute())
        config = uvicorn.Config(
            Guard(create_app(workspace, f"/{token}"), port, token, ticket),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        server = uvicorn.Server(config)
        for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again once it has drained
            signal.signal(number, server.handle_exit)
        workspace.projects()  # which carries on with any link that was under way
        on_listening(f"http://127.0.0.1:{port}/?token={token}", f"http://127.0.0.1:{port}/?ticket={ticket}")
        server.run([listener])
    workspace.close(_DRAIN_SECONDS)
