"""Routes for operators and their monitors."""

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from linkage_unit.api.auth import KeyName, TheUnit
from linkage_unit.service.oversight import require_ready

router = APIRouter()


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
