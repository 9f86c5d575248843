"""The routes for operators and their monitors: health, readiness and Prometheus's metrics."""

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from linkage_unit.api.auth import KeyName, TheUnit
from linkage_unit.service import Unit
from linkage_unit.service.oversight import count_projects, require_ready
from protocol.errors import Cause

router = APIRouter()


class Metrics:
    """The metrics of one server process. An inviter can read them, so none counts records, chunks, bytes or pairs."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._registry = registry = CollectorRegistry()
        self._requests = Histogram(
            "pivotlink_request_seconds", "Time to answer, by class of status.", ["status"], registry=registry
        )
        self._refusals = Counter("pivotlink_refusals", "Problem replies, by cause.", ["cause"], registry=registry)
        self._projects = Gauge(
            "pivotlink_projects", "Projects in the database, by state.", ["state"], registry=registry
        )
        compiled = Gauge("pivotlink_kernels_compiled", "1 once this process can match.", registry=registry)
        compiled.set_function(lambda: unit.worker.compiled)

    def observe(self, status: int, cause: Cause | None, seconds: float) -> None:
        """Counts an answered request and, if it was refused, its cause."""
        self._requests.labels(f"{status // 100}xx").observe(seconds)
        if cause:
            self._refusals.labels(cause).inc()

    def render(self) -> bytes:
        """The metrics in Prometheus's text format, with the projects counted afresh."""
        for state, count in count_projects(self._unit.store).items():
            self._projects.labels(state).set(count)
        return generate_latest(self._registry)


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
async def get_health() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz")
def get_readiness(unit: TheUnit) -> dict[str, str]:
    """The database answers, the disk has room and the kernels are compiled."""
    require_ready(unit)
    return {"status": "ready"}


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request, _: KeyName) -> PlainTextResponse:
    """Metrics in Prometheus's text format."""
    return PlainTextResponse(request.app.state.metrics.render(), media_type=CONTENT_TYPE_LATEST)
