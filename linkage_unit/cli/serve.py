"""`linkage-unit serve`."""

import logging
import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import typer

from linkage_unit.cli.options import DatabaseUrl, DataDir, setting
from linkage_unit.logs import configure_logs, log
from linkage_unit.service.keys import add_first_key
from linkage_unit.settings import Settings
from linkage_unit.store import Store, open_store
from protocol.errors import InputError
from protocol.terms import MAX_RECORDS

_SHORTEST_SAFE_KEY = 20
_DAYS = {"min": 1e-6, "max": 3650}
_PEM = {"exists": True, "dir_okay": False}


def serve(
    host: Annotated[str, setting("host", "The address to listen on.")] = Settings.host,
    port: Annotated[int, setting("port", "0 takes a free port, and logs it.", min=0, max=65535)] = Settings.port,
    data_dir: DataDir = Settings.data_dir,
    database_url: DatabaseUrl = None,
    tls_cert: Annotated[Path | None, setting("tls-cert", "A PEM certificate chain: serve HTTPS.", **_PEM)] = None,
    tls_key: Annotated[Path | None, setting("tls-key", "The certificate's PEM key.", **_PEM)] = None,
    threads: Annotated[int, setting("threads", "Threads for matching.", min=1)] = Settings.threads,
    scheduler: Annotated[
        str | None, setting("scheduler", "The address of a Dask scheduler: match on its workers.")
    ] = None,
    lease_seconds: Annotated[
        float, setting("lease-seconds", "A job whose server is silent this long is taken over.", min=0.5)
    ] = Settings.lease_seconds,
    max_attempts: Annotated[
        int, setting("max-attempts", "A job fails after this many crashes without progress.", min=1)
    ] = Settings.max_attempts,
    max_records: Annotated[
        int, setting("max-records", "Records in one owner's upload.", min=1, max=MAX_RECORDS)
    ] = Settings.max_records,
    max_pairs: Annotated[int, setting("max-pairs", "Similar pairs that one job may find.", min=1)] = Settings.max_pairs,
    max_open_projects: Annotated[
        int, setting("max-open-projects", "Unfinished projects for each API key.", min=1)
    ] = Settings.max_open_projects,
    requests_per_second: Annotated[
        float, setting("requests-per-second", "From one address; ten seconds' worth may come at once.", min=0.1)
    ] = Settings.requests_per_second,
    invitation_days: Annotated[
        float, setting("invitation-days", "How long an invitation can be used.", **_DAYS)
    ] = Settings.invitation_days,
    idle_days: Annotated[
        float, setting("idle-days", "An unfinished project is deleted this long after its last step.", **_DAYS)
    ] = Settings.idle_days,
    result_days: Annotated[
        float, setting("result-days", "A project is deleted this long after its run.", **_DAYS)
    ] = Settings.result_days,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], setting("log-level", "The least that is logged.")
    ] = "info",
) -> None:
    """Run the linkage unit. PIVOTLINK_API_KEY presets a key; without it, the first start makes one and shows it."""
    from linkage_unit.api import server  # the other commands start faster without it

    configure_logs(log_level)
    settings = Settings(
        host=host,
        port=port,
        data_dir=data_dir,
        database_url=database_url,
        api_key=_preset_key(),
        tls_cert=tls_cert,
        tls_key=tls_key,
        threads=threads,
        scheduler=_checked_scheduler(scheduler),
        lease_seconds=lease_seconds,
        max_attempts=max_attempts,
        max_records=max_records,
        max_pairs=max_pairs,
        max_open_projects=max_open_projects,
        requests_per_second=requests_per_second,
        invitation_days=invitation_days,
        idle_days=idle_days,
        result_days=result_days,
    )
    with open_store(settings.data_dir, settings.database_url) as store:
        server.serve(settings, store, on_listening=lambda: _show_first_key(settings, store))


def _preset_key() -> str | None:
    """Not a flag, because other users can read a command's arguments."""
    key = os.environ.get("PIVOTLINK_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError("PIVOTLINK_API_KEY travels in a header, so it must be one line of ASCII. Choose another.")
    if 0 < len(key) < _SHORTEST_SAFE_KEY:
        advice = "PIVOTLINK_API_KEY is short enough to guess. For real data, use `linkage-unit keys add`."
        log("weak-api-key", logging.WARNING, advice=advice)
    return key or None


def _checked_scheduler(address: str | None) -> str | None:
    if not address:
        return None
    if not find_spec("distributed"):
        raise InputError('--scheduler needs Dask. In the checkout, run: pip install ".[cluster]"')
    if not re.fullmatch(r"((tcp|tls)://)?([\w.-]+|\[[0-9a-fA-F:]+\]):[0-9]{1,5}/?", address):
        raise InputError("--scheduler must be tls://HOST:PORT or tcp://HOST:PORT, as the Dask scheduler prints it.")
    return address.removesuffix("/")


def _show_first_key(settings: Settings, store: Store) -> None:
    if settings.api_key is None and (key := add_first_key(store)):
        typer.echo(f"This API key lets an inviter create projects. It is shown only once.\nPIVOTLINK_API_KEY={key}")
