"""Runs the service on uvicorn until it is told to stop."""

import os
import signal
import socket
import ssl
from collections.abc import Callable
from ipaddress import ip_address

import uvicorn

from linkage_unit.api import create_app
from linkage_unit.jobs.worker import Worker
from linkage_unit.logs import log
from linkage_unit.service import Unit
from linkage_unit.settings import RELEASE, Settings
from linkage_unit.store import Store
from protocol.errors import InputError

# Together they stay under the ten seconds that Docker allows between SIGTERM and SIGKILL.
_REQUEST_DRAIN_SECONDS = 5
_JOB_DRAIN_SECONDS = 3
_KEEP_ALIVE_SECONDS = 30  # longer than an owner's pause between two polls, so that it keeps its connection


def serve(
    settings: Settings, store: Store, *, on_listening: Callable[[], None], on_exposed: Callable[[], None]
) -> None:
    """Answers requests and matches until SIGINT or SIGTERM.

    `on_listening` is called once the port is bound, and `on_exposed` if other machines can reach it without TLS.
    """
    worker = Worker(store, settings)
    server = uvicorn.Server(_configure(Unit(settings, store, worker)))
    with _listen(settings.host, settings.port) as listener:
        for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again once it has drained
            signal.signal(number, server.handle_exit)
        on_listening()
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"{'https' if settings.tls_cert else 'http'}://{host}:{listener.getsockname()[1]}"
        log("listening", url=url, data_dir=store.folder.root.resolve(), release=RELEASE)
        if not settings.tls_cert and not ip_address(listener.getsockname()[0]).is_loopback:
            on_exposed()
        worker.start()
        server.run([listener])
    idle = worker.stop(_JOB_DRAIN_SECONDS)
    log("stopped")
    if not idle:  # nothing can interrupt the compiler or a kernel, and an orderly exit would wait for them
        os._exit(0)


def _configure(unit: Unit) -> uvicorn.Config:
    settings = unit.settings
    config = uvicorn.Config(
        create_app(unit),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_REQUEST_DRAIN_SECONDS,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
    )
    try:
        config.load()
    except ssl.SSLError:
        raise InputError(
            "The TLS certificate or its key cannot be used.",
            code="unusable-tls-files",
            certificate=settings.tls_cert,
            key=settings.tls_key,
        ) from None
    return config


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
