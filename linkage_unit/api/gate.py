"""What every request passes through: the rate limit, the last resort for errors, the log and the metrics."""

import logging
import math
import time
from collections import OrderedDict

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from linkage_unit.api.monitoring import Metrics
from linkage_unit.api.problems import ProblemResponse, explain
from linkage_unit.logs import log
from linkage_unit.store.folder import PROJECT_ID
from protocol.errors import Cause
from protocol.wire import MAX_CHUNK_BYTES

_PROBES = ("/healthz", "/readyz")
_BURST_SECONDS = 10  # an upload comes as a burst of chunks after a silence, and should not be slowed
_ADDRESSES = 10_000  # a few megabytes; an address that is forgotten only gets a full bucket again


class RateLimit:
    """A token bucket for each of the addresses seen last."""

    def __init__(self, per_second: float, addresses: int = _ADDRESSES) -> None:
        self._rate = per_second
        self._burst = max(per_second * _BURST_SECONDS, 1)
        self._addresses = addresses
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def wait(self, address: str, now: float) -> float:
        """Zero if the request may pass, or else the seconds until one may."""
        tokens, then = self._buckets.pop(address, (self._burst, now))
        tokens = min(tokens + (now - then) * self._rate, self._burst)
        self._buckets[address] = (tokens - 1 if tokens >= 1 else tokens, now)
        if len(self._buckets) > self._addresses:
            self._buckets.popitem(last=False)
        return max(1 - tokens, 0) / self._rate


class Gate:
    """ASGI middleware that limits the rate, turns any error into a problem reply, and logs and counts the request."""

    def __init__(self, app: ASGIApp, limit: RateLimit, metrics: Metrics) -> None:
        self._app = app
        self._limit = limit
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status, problem = time.monotonic(), 0, None
        probe = scope["path"] in _PROBES

        async def reply(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
                if status >= 400 and _may_be_endless(Headers(scope=scope)):
                    headers["Connection"] = "close"  # or the server would go on reading the refused body
            await send(message)

        if not probe and (wait := self._limit.wait((scope.get("client") or [""])[0], started)):
            problem = ProblemResponse(
                Cause.TOO_MANY_REQUESTS,
                "Too many requests have come from this address. Wait as long as Retry-After says.",
                {"Retry-After": str(math.ceil(wait))},
            )
        else:
            try:
                await self._app(scope, receive, reply)
            except Exception as error:
                problem = explain(error)
        if problem and not status:
            await problem(scope, receive, reply)

        seconds, cause = time.monotonic() - started, problem.cause if problem else None
        self._metrics.observe(status, cause, seconds)
        # The path and the method are the sender's text, so the log has only what the router recognised.
        project = scope.get("path_params", {}).get("project_id", "")
        log(
            "request",
            logging.DEBUG if probe else logging.INFO,
            operation=getattr(scope.get("endpoint"), "__name__", None) if cause != Cause.WRONG_METHOD else None,
            project=project if PROJECT_ID.fullmatch(project) else None,
            status=status,
            cause=cause,
            ms=round(seconds * 1000, 1),
        )


def _may_be_endless(headers: Headers) -> bool:
    return "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_CHUNK_BYTES
