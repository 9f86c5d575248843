"""One HTTP call to the linkage unit, repeated for a bounded time while the fault may pass."""

import random
import ssl
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import count

import httpx
import socksio
from pydantic import ValidationError

from data_owner.messages.errors import SLEEP, Note, Reporter, UnreachableError, printable
from data_owner.project.attempt import Attempt, Reply, Request
from data_owner.project.network import Address, Proxy, distrust, proxy_for, tls_context
from data_owner.project.patience import Patience
from protocol.errors import Cause, InputError, RefusedError
from protocol.messages import Problem

RETRY_SECONDS = 60.0  # outlasts a restart of the server
_FIRST_CONTACT_SECONDS = 4.0  # about as long as a user waits to hear of a mistyped URL
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
_PROXY_REFUSALS = {403, 407}
_LASTING_CAUSES = {Cause.TOO_MANY_PROJECTS, Cause.DISK_FULL}
_CONNECT_SECONDS = 8.0
# Of silence: after the first the owner is told, and is waiting. A try is given between the other two.
_OVERDUE_SECONDS, _SHORTEST_TRY_SECONDS, _LONGEST_TRY_SECONDS = 5.0, 10.0, 120.0
_GLANCE_SECONDS = 0.2  # how soon the page's Stop is noticed
_LARGE_BYTES = 2**14  # only chunks, lists and notes are larger
# A large request that is cut off so often, while small ones pass, has met a limit. That gets this share of the time.
_CUT_OFFS, _SHARE_IF_LIMITED = 3, 1 / 6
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


class _CutOffError(_PassingFaultError):
    """A connection was made, and broke."""


class _SilenceError(_PassingFaultError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"no answer in {seconds:.0f} seconds")
        self.seconds = seconds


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
        self._troubles: set[str] = set()  # what the owner has been told since the last answer
        self._proxy: Proxy | None = None
        self._idle: list[httpx.Client] = []  # each try has a client to itself, which it may have to abandon

    def close(self) -> None:
        """Let go of the connections."""
        while self._idle:
            self._idle.pop().close()

    def call_in_twos(self, requests: Iterable[Request]) -> Iterator[bytes]:
        """`call` for each in turn. Two are under way at once, so that one travels while another is stored."""
        begun: deque[tuple[Request, Attempt]] = deque()

        def finish() -> bytes:
            request, attempt = begun.popleft()
            if attempt.has_failed:  # perhaps in a fault that the last call has sat out
                attempt.leave()
                return self.call(request)
            return self.call(request, attempt)

        try:
            for request in requests:
                begun.append((request, self._begin(request, self._longest_silence(request, 0, None))))
                if len(begun) == 2:
                    yield finish()
            while begun:
                yield finish()
        except (InputError, RefusedError):  # the caller may discard the upload next, and nothing may arrive after that
            while begun:
                request, attempt = begun.popleft()
                with suppress(_SilenceError, httpx.HTTPError, socksio.SOCKSError):
                    self._exchange(request, _SHORTEST_TRY_SECONDS, attempt)
            raise
        finally:
            for _, attempt in begun:
                attempt.leave()

    def call(self, request: Request, begun: Attempt | None = None) -> bytes:
        """The body of a successful reply. A refusal is raised, and a fault that may pass is tried again."""
        failing_since, cut_offs, waits = None, 0, pauses(growth=1.5)
        with ExitStack() as failing:
            for tries in count():
                try:
                    silence = self._longest_silence(request, tries, failing_since)
                    return self._send(request, silence, None if tries else begun)
                except _PassingFaultError as error:
                    fault = error
                if failing_since is None:
                    failing_since = time.monotonic() - (fault.seconds if isinstance(fault, _SilenceError) else 0)
                    failing.enter_context(self.patience.waiting())
                is_lost = len(request.body) > _LARGE_BYTES and isinstance(fault, _CutOffError | _SilenceError)
                is_lost = is_lost and self._answers_small_requests()
                cut_offs = cut_offs + 1 if is_lost and isinstance(fault, _CutOffError) else 0
                seconds = self._retry_seconds() * (_SHARE_IF_LIMITED if cut_offs >= _CUT_OFFS else 1)
                if (time_left := min(failing_since + seconds - time.monotonic(), self.patience.left)) <= 0:
                    break
                cause = self._lost(request, fault) if is_lost else f"The linkage unit is not available ({fault})."
                self._tell(f"{cause} Trying again.")
                SLEEP.get()(min(max(next(waits), fault.retry_after), time_left))
        if is_lost and cut_offs >= _CUT_OFFS:
            raise UnreachableError(self._lost(request, fault), code="large-request-barred")
        if is_lost:
            raise UnreachableError(self._lost(request, fault), code="large-request-lost")
        raise self._away(fault)

    def _longest_silence(self, request: Request, tries: int, failing_since: float | None) -> float:
        """A new connection may do better, so a first try is short. But a seal or an erasure has much work to do."""
        left = self._retry_seconds() - (0 if failing_since is None else time.monotonic() - failing_since)
        is_laborious = request.method in ("POST", "DELETE")
        seconds = 2 * left if is_laborious else min(left, _SHORTEST_TRY_SECONDS * (tries + 1))
        return min(max(seconds, _SHORTEST_TRY_SECONDS), _LONGEST_TRY_SECONDS)

    def _begin(self, request: Request, longest_silence: float) -> Attempt:
        # Not before the first call, so that a wrong setting stops no command that can do without the linkage unit.
        http = self._idle.pop() if self._idle else self._client()
        return Attempt(http, request, httpx.Timeout(longest_silence + 1, connect=_CONNECT_SECONDS))

    def _exchange(self, request: Request, longest_silence: float, begun: Attempt | None = None) -> Reply:
        attempt = begun or self._begin(request, longest_silence)
        try:
            while not attempt.ends_within(_GLANCE_SECONDS):
                SLEEP.get()(0)
                if attempt.silence >= min(_OVERDUE_SECONDS, longest_silence):
                    self._sit_out(attempt, longest_silence)
        except BaseException:
            attempt.leave()
            raise
        self._idle.append(attempt.http)
        return attempt.reply()

    def _sit_out(self, attempt: Attempt, longest_silence: float) -> None:
        """Return when an overdue try gets on again, or ends."""
        with self.patience.waiting():
            while attempt.silence < longest_silence and self.patience.left:
                self._tell(f"The linkage unit has not answered for {_OVERDUE_SECONDS:.0f} seconds. Still waiting.")
                if attempt.ends_within(_GLANCE_SECONDS) or attempt.silence < _OVERDUE_SECONDS:
                    return
                SLEEP.get()(0)
        raise _SilenceError(attempt.silence)

    def _tell(self, trouble: str) -> None:
        if trouble not in self._troubles:
            self._troubles.add(trouble)
            self._reporter.note(Note(trouble, code="retrying"))

    def _answers_small_requests(self) -> bool:
        try:
            return self._exchange(Request("GET", "/healthz", {}), _OVERDUE_SECONDS / 2).status == httpx.codes.OK
        except (_SilenceError, httpx.HTTPError, socksio.SOCKSError):
            return False

    def _lost(self, request: Request, fault: _PassingFaultError) -> str:
        fate = "is cut off" if isinstance(fault, _CutOffError) else "gets no answer"
        return f"The linkage unit at {self._url} answers small requests, but a large one of {_size(request)} {fate}."

    def _client(self) -> httpx.Client:
        url, way = self._address.url, None
        proxy = self._proxy = proxy_for(url, self._address.proxy)
        if proxy:
            context = tls_context() if proxy.url.scheme == "https" else None
            way = httpx.Proxy(proxy.url, auth=proxy.credentials, ssl_context=context)
        # Plain HTTP has no use for authorities, and so gets a context that trusts nobody.
        trust = tls_context(self._address.ca) if url.startswith("https:") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        transport = httpx.HTTPTransport(verify=trust, proxy=way)
        return httpx.Client(base_url=url, transport=transport, trust_env=False)

    def _away(self, fault: _PassingFaultError) -> UnreachableError:
        if self._proxy:
            cause = f"Cannot reach the linkage unit at {self._url} through {self._proxy}: {fault}."
            return UnreachableError(cause, code="unit-away-by-proxy", url=self._url)
        return UnreachableError(
            f"Cannot reach the linkage unit at {self._url} ({fault}).", code="unit-away", url=self._url
        )

    def _retry_seconds(self) -> float:
        if self._retry_for is not None:
            return self._retry_for
        return RETRY_SECONDS if self._has_answered else _FIRST_CONTACT_SECONDS

    def _send(self, request: Request, longest_silence: float, begun: Attempt | None) -> bytes:
        try:
            response = self._exchange(request, longest_silence, begun)
        except httpx.ProxyError as error:
            raise self._explain_proxy(str(error)) from None
        except socksio.SOCKSError:
            raise _PassingFaultError("the proxy does not answer in SOCKS 5") from None
        except httpx.RequestError as error:
            raise self._explain(error) from None
        if httpx.codes.is_success(response.status):
            self._has_answered = True
            if self._troubles:
                self._troubles.clear()
                self._reporter.note(Note("The linkage unit has answered.", code="answered"))
            return response.content

        status = f"HTTP {response.status}"
        problem = _problem(response)
        if problem and problem.code == Cause.NO_SUCH_ROUTE and not self._has_answered:
            self._refuse_any_path()
        self._has_answered |= problem is not None or response.status == httpx.codes.TOO_MANY_REQUESTS
        detail = printable(problem.detail[:1000]) if problem else status
        if response.status in _PASSING_STATUSES and not (problem and problem.code in _LASTING_CAUSES):
            raise _PassingFaultError(detail.rstrip("."), response.headers.get("Retry-After", ""))
        if problem:
            raise RefusedError(printable(problem.code), detail)
        if response.status == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
            cause = f"A request of {_size(request)} was refused as too large ({status}) on the way to {self._url}."
            raise UnreachableError(cause, code="large-request-barred")
        if self._proxy and self._address.url.startswith("http:") and response.status in _PROXY_REFUSALS:
            raise self._explain_proxy(str(response.status))  # plain HTTP has no tunnel for the proxy to refuse
        raise UnreachableError(
            f"{self._url} answered with {status}, and not as a linkage unit does.",
            code="not-a-unit",
            url=self._url,
            status=response.status,
        )

    def _refuse_any_path(self) -> None:
        """The first request is for a route that every release has, so it is the address that is wrong."""
        if (url := httpx.URL(self._address.url)).path != "/":
            raise RefusedError(
                Cause.NO_SUCH_ROUTE,
                f"A linkage unit answers, but has nothing under the path {printable(url.path)}. "
                f"Check its address, which may be just {printable(str(url.copy_with(path='')))}.",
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
        kind = _PassingFaultError if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout) else _CutOffError
        return kind(printable([*reasons, str(error)][0][:200]).rstrip(".") or type(error).__name__)


def _size(request: Request) -> str:
    return f"{len(request.body) / 1000:,.0f} KB"


def _problem(response: Reply) -> Problem | None:
    try:
        return Problem.model_validate_json(response.content)
    except ValidationError:
        return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
