"""One HTTP call to the linkage unit, repeated for a bounded time while the fault may pass."""

import logging
import random
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import httpx
import socksio
from pydantic import ValidationError

from data_owner.messages.errors import SLEEP, Note, Reporter, UnreachableError, printable
from data_owner.project.network import Address, Proxy, distrust, proxy_for, tls_context
from data_owner.project.patience import Patience
from protocol.errors import Cause, RefusedError
from protocol.messages import Problem

# httpcore logs its greeting of a SOCKS proxy with the password in it, and sets that greeting no time limit.
_GREETING = "setup_socks5_connection"

logging.getLogger("httpcore.socks").addFilter(lambda record: f"{_GREETING}.started" not in record.getMessage())


RETRY_SECONDS = 60.0  # outlasts a restart of the server
_FIRST_CONTACT_SECONDS = 4.0  # about as long as a user waits to hear of a mistyped URL
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
_PROXY_REFUSALS = {403, 407}
_LASTING_CAUSES = {Cause.TOO_MANY_PROJECTS, Cause.DISK_FULL}
_CONNECT_SECONDS = 10.0
_TIMEOUT = httpx.Timeout(120, connect=_CONNECT_SECONDS)  # a seal checks the whole upload before it answers
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")  # OpenSSL's word for a plain reply: before 3.2, and since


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

    def __init__(
        self, address: Address, reporter: Reporter, retry_for: float | None = None, patience: Patience | None = None
    ) -> None:
        self.patience = patience or Patience()
        self._address = address
        self._url = printable(address.url)
        self._reporter = reporter
        self._retry_for = retry_for
        self._has_answered = False
        self._proxy: Proxy | None = None
        self._http: httpx.Client | None = None

    def close(self) -> None:
        """Let go of the connections."""
        if self._http:
            self._http.close()

    def call(self, method: str, path: str, headers: dict[str, str], body: bytes | None = None) -> bytes:
        """The body of a successful reply. A refusal is raised, and a fault that may pass is tried again."""
        # Not before the first call, so that a wrong setting stops no command that can do without the linkage unit.
        http = self._http = self._http or self._client()
        request = http.build_request(method, path, headers=headers, content=body)
        if self._proxy:
            request.extensions["trace"] = _GreetingWatch(_CONNECT_SECONDS)
        waits = pauses(growth=1.5)
        failing_since = None
        while True:
            try:
                return self._send(http, request)
            except _PassingFaultError as fault:
                if failing_since is None:
                    failing_since = time.monotonic()
                    cause = f"The linkage unit is not available ({fault}). Trying again."
                    self._reporter.note(Note(cause, code="retrying"))
                time_left = failing_since + self._patience() - time.monotonic()
                if time_left <= 0:
                    raise self._away(fault) from None
                SLEEP.get()(min(max(next(waits), fault.retry_after), time_left))

    def _client(self) -> httpx.Client:
        url, way = self._address.url, None
        proxy = self._proxy = proxy_for(url, self._address.proxy)
        if proxy:
            context = tls_context() if proxy.url.scheme == "https" else None
            way = httpx.Proxy(proxy.url, auth=proxy.credentials, ssl_context=context)
        # Plain HTTP has no use for authorities, and so gets a context that trusts nobody.
        trust = tls_context(self._address.ca) if url.startswith("https:") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        transport = httpx.HTTPTransport(verify=trust, proxy=way)
        return httpx.Client(base_url=url, transport=transport, timeout=_TIMEOUT, trust_env=False)

    def _away(self, fault: _PassingFaultError) -> UnreachableError:
        if self._proxy:
            cause = f"Cannot reach the linkage unit at {self._url} through {self._proxy}: {fault}."
            return UnreachableError(cause, code="unit-away-by-proxy", url=self._url)
        return UnreachableError(
            f"Cannot reach the linkage unit at {self._url} ({fault}).", code="unit-away", url=self._url
        )

    def _patience(self) -> float:
        if self._retry_for is not None:
            return self._retry_for
        return RETRY_SECONDS if self._has_answered else _FIRST_CONTACT_SECONDS

    def _send(self, http: httpx.Client, request: httpx.Request) -> bytes:
        try:
            response = http.send(request)
        except httpx.ProxyError as error:
            raise self._explain_proxy(str(error)) from None
        except socksio.SOCKSError:
            raise _PassingFaultError("the proxy does not answer in SOCKS 5") from None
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
        if self._proxy and request.url.scheme == "http" and response.status_code in _PROXY_REFUSALS:
            raise self._explain_proxy(str(response.status_code))  # plain HTTP has no tunnel for the proxy to refuse
        raise UnreachableError(
            f"{self._url} answered with {status}, and not as a linkage unit does.",
            code="not-a-unit",
            url=self._url,
            status=response.status_code,
        )

    def _explain_proxy(self, refusal: str) -> Exception:
        """httpcore gives an HTTP proxy's status and its words, which are not repeated, or a sentence about SOCKS."""
        status = int(refusal[:3]) if refusal[:3].isdecimal() else None
        if status in _PASSING_STATUSES:
            return _PassingFaultError(f"the proxy says HTTP {status}")
        if "could not connect" in refusal and not status:
            return _PassingFaultError(printable(refusal).rstrip("."))
        if status in (None, httpx.codes.UNAUTHORIZED, httpx.codes.PROXY_AUTHENTICATION_REQUIRED):
            did = "did not accept your" if self._proxy and self._proxy.credentials else "wants a"
            return UnreachableError(
                f"On the way to {self._url}, {self._proxy} {did} user name and password.", code="proxy-password"
            )
        return UnreachableError(
            f"The way to {self._url} is barred by {self._proxy}, with HTTP {status}. "
            "Ask your network's administrators to allow that host and port.",
            code="proxy-refused",
        )

    def _explain(self, error: httpx.RequestError) -> Exception:
        # With TLS to the proxy as well, the error does not say whose handshake has failed.
        server = f"{self._url} or {self._proxy}" if self._proxy and self._proxy.url.scheme == "https" else self._url
        for cause in _causes(error):
            if isinstance(cause, ssl.SSLCertVerificationError):
                return distrust(server, cause)
            is_handshake = isinstance(error, httpx.ConnectError) and isinstance(cause, ssl.SSLError)
            if is_handshake and getattr(cause, "reason", None) in _NOT_TLS:
                return UnreachableError(f"{server} does not speak TLS.", code="not-tls")
        reasons = [cause.strerror for cause in _causes(error) if isinstance(cause, OSError) and cause.strerror]
        return _PassingFaultError(printable([*reasons, str(error)][0][:200]).rstrip(".") or type(error).__name__)


class _GreetingWatch:
    """A request's `trace` extension. An HTTP proxy that is greeted in SOCKS would wait for ever for a line's end."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    def __call__(self, event: str, about: dict[str, Any]) -> None:
        if event == f"socks.{_GREETING}.started":
            self._stream = about["stream"]
            self._timer = threading.Timer(self._seconds, self._hang_up)
            self._timer.daemon = True
            self._timer.start()
        elif event.startswith(f"socks.{_GREETING}."):
            self._timer.cancel()
            if event.endswith(".failed"):
                self._stream.close()

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)


def _problem(response: httpx.Response) -> Problem | None:
    try:
        return Problem.model_validate_json(response.content)
    except ValidationError:
        return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
