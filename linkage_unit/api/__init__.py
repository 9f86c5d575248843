"""The REST interface: the only part of the linkage unit that knows HTTP."""

from typing import NoReturn

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from linkage_unit.api import docs, monitoring, v1, v2
from linkage_unit.api.gate import Gate, RateLimit
from linkage_unit.service import Unit

ROUTERS = (v1.router, v2.router, monitoring.router, docs.router)


def create_app(unit: Unit) -> FastAPI:
    """The ASGI application with every route, behind the gate."""
    app = FastAPI(
        openapi_url=None,  # `docs` serves it, with a page that needs no internet
        redirect_slashes=False,
        # FastAPI would give every address and every error's text to any OpenTelemetry exporter on this machine.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _leave_to_gate, RequestValidationError: _leave_to_gate},
    )
    app.state.unit = unit
    app.state.metrics = monitoring.Metrics(unit)
    for router in ROUTERS:
        app.include_router(router)
    app.add_middleware(Gate, limit=RateLimit(unit.settings.requests_per_second), metrics=app.state.metrics)
    return app


async def _leave_to_gate(_: Request, error: Exception) -> NoReturn:
    """FastAPI's own replies are not problem replies, and echo the input."""
    raise error
