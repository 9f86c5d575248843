"""`linkage-unit serve`."""

import logging
import os
import re
import sys
from dataclasses import replace
from getpass import getpass
from importlib.util import find_spec

import typer

from linkage_unit.cli.options import with_settings
from linkage_unit.logs import configure_logs, log
from linkage_unit.service.api_keys import add_first_key
from linkage_unit.settings import Settings
from linkage_unit.store import Store, open_store
from protocol.errors import InputError

_SHORTEST_SAFE_KEY = 20  # that many random letters and digits are over 100 bits


@with_settings()
def serve(settings: Settings) -> None:
    """Run the linkage unit. PIVOTLINK_API_KEY presets a key; without it, the first start makes one and shows it."""
    from linkage_unit.api import server  # the other commands start faster without it

    configure_logs(settings.log_level)
    settings = replace(settings, preset_api_key=_preset_key(), scheduler=_checked_scheduler(settings.scheduler))
    if settings.tls_key and not settings.tls_cert:
        raise InputError("--tls-key needs --tls-cert.", code="tls-key-alone")
    with open_store(settings.data_dir, settings.database_url) as store:
        server.serve(
            settings,
            store,
            on_listening=lambda: _show_first_key(settings, store),
            on_exposed=_warn_of_plain_http,
            ask_tls_passphrase=_tls_passphrase,
        )


def _warn_of_plain_http() -> None:
    advice = "Tokens and filters would cross the network in the clear. Use --tls-cert, or a proxy with TLS."
    log("plain-http", logging.WARNING, advice=advice)


def _tls_passphrase() -> str | None:
    if given := os.environ.get("PIVOTLINK_TLS_PASSPHRASE"):
        return given
    return getpass("The passphrase of the TLS key: ") if sys.stdin and sys.stdin.isatty() else None


def _preset_key() -> str | None:
    key = os.environ.get("PIVOTLINK_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(
            "PIVOTLINK_API_KEY travels in a header, so it must be one line of ASCII. Choose another.",
            code="bad-preset-key",
        )
    if 0 < len(key) < _SHORTEST_SAFE_KEY:
        advice = "PIVOTLINK_API_KEY is short enough to guess. For real data, use `linkage-unit keys add`."
        log("weak-api-key", logging.WARNING, advice=advice)
    return key or None


def _checked_scheduler(address: str | None) -> str | None:
    if not address:
        return None
    if not find_spec("distributed"):
        raise InputError('--scheduler needs Dask. In the checkout, run: pip install ".[cluster]"', code="no-dask")
    if not re.fullmatch(r"((tcp|tls)://)?([\w.-]+|\[[0-9a-fA-F:]+\]):[0-9]{1,5}/?", address):
        raise InputError(
            "--scheduler must be tls://HOST:PORT or tcp://HOST:PORT, as the Dask scheduler prints it.",
            code="bad-scheduler-address",
        )
    return address.removesuffix("/")


def _show_first_key(settings: Settings, store: Store) -> None:
    if settings.preset_api_key is None and (key := add_first_key(store)):
        typer.echo(f"This API key lets an inviter create projects. It is shown only once.\nPIVOTLINK_API_KEY={key}")
