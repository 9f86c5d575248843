"""Keeps out other users of this computer, and other sites in the browser.

The token is in the path of every address but the first. A cookie would also go to every other port of this host.
"""

from secrets import compare_digest

from fastapi import Response
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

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
