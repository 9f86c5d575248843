"""Puts the page's routes together, and serves them on loopback until it is told to stop."""

import mimetypes
import secrets
import signal
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from data_owner.messages.errors import as_told
from data_owner.web.guard import Guard
from data_owner.web.privacy import OFFERED
from data_owner.web.routes import (
    amending,
    choosing,
    correcting,
    joining,
    later,
    practising,
    projects,
    reading,
    starting,
)
from data_owner.web.screens import Screen, form_of
from data_owner.web.workspace import Workspace
from protocol.errors import InputError

_DRAIN_SECONDS = 2  # for requests and operations to end in, once the page is told to stop


def create_app(workspace: Workspace, root: str) -> FastAPI:
    """`root` begins every link, and is taken off again before a request comes here."""
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        # FastAPI would give every address, and so the token, to any OpenTelemetry exporter on this computer.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.workspace, app.state.root = workspace, root
    for kind, suffix in (("text/javascript", ".js"), ("text/css", ".css"), ("image/svg+xml", ".svg")):
        mimetypes.add_type(kind, suffix)  # Windows's registry may say otherwise, and the browser would refuse the file
    app.mount("/static", StaticFiles(packages=[("data_owner.web", "static")]))
    for module in (amending, choosing, correcting, joining, later, practising, projects, reading, starting):
        app.include_router(module.router)

    @app.post("/drafts/{path:path}", status_code=204)
    async def keep_draft(request: Request, path: str, at: float) -> None:
        workspace.drafts.keep(f"/{path}", await form_of(request), at)

    @app.get("/help")
    def show_help(request: Request) -> Response:
        return Screen(request).show("help.html", profiles=OFFERED)

    @app.exception_handler(HTTPException)
    @app.exception_handler(RequestValidationError)
    def not_found(request: Request, _: Exception) -> Response:
        return Screen(request).show("missing.html", status=404)

    @app.middleware("http")
    async def in_plain_words(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            return await call_next(request)
        except Exception as error:
            told = as_told(error)
            return Screen(request).show("failed.html", status=500 if told.code == "unexpected" else 400, error=told)

    return app


def serve(folder: Path, port: int, on_listening: Callable[[str, str], None], *, with_example: bool = False) -> None:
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
        if with_example:
            workspace.start_example()
        on_listening(f"http://127.0.0.1:{port}/?token={token}", f"http://127.0.0.1:{port}/?ticket={ticket}")
        server.run([listener])
    workspace.close(_DRAIN_SECONDS)
