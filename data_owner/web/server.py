"""Runs the page on loopback until it is told to stop."""

import mimetypes
import secrets
import signal
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from secrets import compare_digest

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from data_owner.web.jobs import as_told
from data_owner.web.routes import later, projects, reading, starting
from data_owner.web.screens import Screen
from data_owner.web.workspace import Workspace
from protocol.errors import InputError

# The page's routes together, and what is shown when one of them fails.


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
    for module in (later, projects, reading, starting):
        app.include_router(module.router)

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


# Keeps out other users of this computer, and other sites in the browser.
#
# The token is in the path of every address but the first. A cookie would also go to every other port of this host.

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",  # or the browser would keep a preview of the file on the disk
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_NO_TOKEN = (
    "This address is incomplete, or is from an earlier start of Pivotlink.\n"
    "Open the whole address that Pivotlink printed when it last started. Your projects are as you left them."
)


class Guard:
    """Passes a request on to `app`, without the token, only if it has the right Host, Origin and token."""

    def __init__(self, app: ASGIApp, port: int, token: str, ticket: str) -> None:
        self._app, self._token = app, token
        self._ticket: str | None = ticket
        self._hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        verdict = self._judge(HTTPConnection(scope))
        if isinstance(verdict, Response):
            await verdict(scope, receive, send_guarded)
        else:
            await self._app({**scope, "path": verdict}, receive, send_guarded)

    def _judge(self, request: HTTPConnection) -> str | Response:
        """The path within the page, or the answer in its place."""
        host = request.headers.get("host")
        if host not in self._hosts:
            return PlainTextResponse("This page answers only at the address that Pivotlink printed.", 403)
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("This page takes no request from another site.", 403)
        first, _, rest = request.scope["path"].removeprefix("/").partition("/")
        if _is_equal(first, self._token):
            return f"/{rest}"
        if _is_equal(request.query_params.get("token", ""), self._token):
            return str(request.scope["path"])
        if self._ticket and _is_equal(request.query_params.get("ticket", ""), self._ticket):
            self._ticket = None
            return RedirectResponse(f"/{self._token}/", 303)
        return PlainTextResponse(_NO_TOKEN, 403)


def _is_equal(given: str, secret: str) -> bool:
    return compare_digest(given.encode(errors="replace"), secret.encode())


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
