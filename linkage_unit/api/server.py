"""Runs the service on uvicorn until it is told to stop."""

import os
import signal
import socket
import ssl
from collections.abc import Callable
from ipaddress import ip_address
from pathlib import Path

import uvicorn

from linkage_unit.api import create_app
from linkage_unit.jobs.worker import Worker
from linkage_unit.logs import log
from linkage_unit.service import Unit
from linkage_unit.service.retries import Retries
from linkage_unit.settings import RELEASE, Settings
from linkage_unit.store import Store
from protocol.errors import InputError, PivotlinkError

# Together they stay under the ten seconds that Docker allows between SIGTERM and SIGKILL.
_REQUEST_DRAIN_SECONDS = 5
_JOB_DRAIN_SECONDS = 3
_KEEP_ALIVE_SECONDS = 30  # longer than an owner's pause between two polls, so that it keeps its connection


def serve(
    settings: Settings,
    store: Store,
    *,
    on_listening: Callable[[], None],
    on_exposed: Callable[[], None],
    ask_tls_passphrase: Callable[[], str | None],
) -> None:
    """Answers requests and matches until SIGINT or SIGTERM. If the kernels will not compile, it stops and raises that.

    `on_listening` is called once the port is bound, and `on_exposed` if other machines can reach it without TLS.
    """
    worker = Worker(store, settings)
    server = uvicorn.Server(_configure(Unit(settings, store, worker), ask_tls_passphrase))
    with _listen(settings.host, settings.port) as listener:
        for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again once it has drained
            signal.signal(number, server.handle_exit)
        on_listening()
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"{'https' if settings.tls_cert else 'http'}://{host}:{listener.getsockname()[1]}"
        log("listening", url=url, data_dir=store.folder.root.resolve(), release=RELEASE)
        if not settings.tls_cert and not ip_address(listener.getsockname()[0]).is_loopback:
            on_exposed()
        worker.start(on_fault=lambda: setattr(server, "should_exit", True))
        worker.repeat(Retries(store).queue)
        server.run([listener])
    idle = worker.stop(_JOB_DRAIN_SECONDS)
    log("stopped")
    if worker.fault:  # no owner's data has been near the compiler, so its words can be repeated
        reason = f"{type(worker.fault).__name__}: {worker.fault}".strip().partition("\n")[0].rstrip(".")
        raise PivotlinkError(f"The kernels cannot be compiled ({reason}).", code="no-kernels", reason=reason)
    if not idle:  # nothing can interrupt the compiler or a kernel, and an orderly exit would wait for them
        os._exit(0)


def _configure(unit: Unit, ask_tls_passphrase: Callable[[], str | None]) -> uvicorn.Config:
    settings = unit.settings
    tls = _tls_context(settings.tls_cert, settings.tls_key, ask_tls_passphrase) if settings.tls_cert else None
    config = uvicorn.Config(
        create_app(unit),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_REQUEST_DRAIN_SECONDS,
        ssl_context_factory=(lambda *_: tls) if tls else None,
    )
    config.load()
    return config


def _tls_context(certificate: Path, key: Path | None, ask_passphrase: Callable[[], str | None]) -> ssl.SSLContext:
    """Without a `key`, it is in the certificate's file. `ask_passphrase` is called only if it is encrypted."""
    is_encrypted = False

    def passphrase() -> str:
        nonlocal is_encrypted
        is_encrypted = True
        if not (given := ask_passphrase()):
            raise InputError("The TLS key is encrypted, and no passphrase was given.", code="no-tls-passphrase")
        return given

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, passphrase)
    except (OSError, ValueError) as error:
        if is_encrypted and getattr(error, "reason", None) != "KEY_VALUES_MISMATCH":
            raise InputError("That is not the passphrase of the TLS key.", code="wrong-tls-passphrase") from None
        raise InputError(
            "The TLS certificate or its key cannot be used.",
            code="unusable-tls-files",
            certificate=certificate,
            key=key,
        ) from None
    return context


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"Cannot listen: {error.strerror}.", code="cannot-listen", host=host, port=port, reason=error.strerror
        ) from None
    # Connections inherit this. Without it, each reply's body would wait 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
