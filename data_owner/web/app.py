"""The page's routes together, and what is shown when one of them fails."""

import mimetypes
from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from data_owner.web.faults import as_told
from data_owner.web.routes import choosing, joining, later, projects, reading, starting
from data_owner.web.screens import Screen
from data_owner.web.workspace import Workspace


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
    for module in (choosing, joining, later, projects, reading, starting):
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
