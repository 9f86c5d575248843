"""One HTTP call to the linkage unit, repeated for a bounded time while the fault may pass."""

import random
import ssl
import time
from collections.abc import Iterator

import httpx
from pydantic import ValidationError

from data_owner.client.address import Address
from data_owner.errors import UnreachableError
from data_owner.reporting import Reporter, printable
from protocol.errors import Cause, RefusedError
from protocol.messages import Problem

RETRY_SECONDS = 60.0  # outlasts a restart of the server
_FIRST_CONTACT_SECONDS = 4.0  # about as long as a user waits to hear of a mistyped URL
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
_LASTING_CAUSES = {Cause.TOO_MANY_PROJECTS, Cause.DISK_FULL}
_TIMEOUT = httpx.Timeout(120, connect=10)  # a seal checks the whole upload before it answers


def pauses(growth: float) -> Iterator[float]:
    """Seconds between polls or tries: short at first, and with jitter, so that owners do not come back in step."""
    pause = 0.05
    while True:
        yield pause * random.uniform(0.8, 1.2)
        pause = min(pause * growth, 5)


class _PassingFaultError(Exception):
    def __init__(self, cause: str, retry_after: str = "") -> None:
        super().__init__(cause)
        self.retry_after = float(retry_after) if retry_after.isdecimal() else 0.0


class Transport:
    """Without `retry_for`, a linkage unit that has not answered yet gets only a few seconds: the URL may be wrong."""

    def __init__(self, address: Address, reporter: Reporter, retry_for: float | None = None) -> None:
        self._url = printable(address.url)
        self._reporter = reporter
        self._retry_for = retry_for
        self._has_answered = False
        # A proxy from the environment would carry loopback's plain HTTP off this machine.
        self._http = httpx.Client(
            base_url=address.url, verify=address.tls_context(), timeout=_TIMEOUT, trust_env=not address.is_loopback
        )

    def close(self) -> None:
        """Let go of the connections."""
        self._http.close()

    def call(self, method: str, path: str, headers: dict[str, str], body: bytes | None = None) -> bytes:
        """The body of a successful reply. A refusal is raised, and a fault that may pass is tried again."""
        request = self._http.build_request(method, path, headers=headers, content=body)
        waits = pauses(growth=1.5)
        failing_since = None
        while True:
            try:
                return self._send(request)
            except _PassingFaultError as fault:
                if failing_since is None:
                    failing_since = time.monotonic()
                    self._reporter.note(f"The linkage unit is not available ({fault}). Trying again.")
                time_left = failing_since + self._patience() - time.monotonic()
                if time_left <= 0:
                    raise UnreachableError(
                        f"Cannot reach the linkage unit at {self._url} ({fault}). Check the URL and that the server "
                        "is running, then run the same command again: it carries on where it stopped.",
                        code="unit-away",
                        url=self._url,
                    ) from None
                time.sleep(min(max(next(waits), fault.retry_after), time_left))

    def _patience(self) -> float:
        if self._retry_for is not None:
            return self._retry_for
        return RETRY_SECONDS if self._has_answered else _FIRST_CONTACT_SECONDS

    def _send(self, request: httpx.Request) -> bytes:
        try:
            response = self._http.send(request)
        except httpx.RequestError as error:
            raise self._explain(error) from None
        if response.is_success:
            self._has_answered = True
            return response.content

        status = f"HTTP {response.status_code}"
        problem = _problem(response)
        self._has_answered |= problem is not None or response.status_code == httpx.codes.TOO_MANY_REQUESTS
        detail = printable(problem.detail[:1000]) if problem else status
        if response.status_code in _PASSING_STATUSES and not (problem and problem.code in _LASTING_CAUSES):
            raise _PassingFaultError(detail.rstrip("."), response.headers.get("Retry-After", ""))
        if problem:
            raise RefusedError(printable(problem.code), detail)
        raise UnreachableError(
            f"{self._url} answered with {status}, and not as a linkage unit does. "
            "Check the URL, and any proxy on the way.",
            code="not-a-unit",
            url=self._url,
            status=response.status_code,
        )

    def _explain(self, error: httpx.RequestError) -> Exception:
        for cause in _causes(error):
            if isinstance(cause, ssl.SSLCertVerificationError):
                return UnreachableError(
                    f"The certificate of {self._url} is not trusted ({printable(cause.verify_message)}).",
                    code="untrusted-certificate",
                )
            if isinstance(cause, ssl.SSLError) and cause.reason == "WRONG_VERSION_NUMBER":
                return UnreachableError(
                    f"{self._url} does not speak TLS. Check the URL's scheme and port.", code="not-tls"
                )
        return _PassingFaultError(printable(str(error)[:200]).rstrip(".") or type(error).__name__)


def _problem(response: httpx.Response) -> Problem | None:
    try:
        return Problem.model_validate_json(response.content)
    except ValidationError:
        return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
