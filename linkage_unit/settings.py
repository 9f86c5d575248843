"""What an operator can set. The command line derives its flags and variables from `Settings`."""

from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

from plumbing.cores import usable_cores
from protocol.terms import MAX_PAIRS, MAX_RECORDS

DAY = 86_400
RELEASE = version("pivotlink")


class About:
    """Marks a field as an operator's setting, with its help and its bounds (named as typer's options name them)."""

    def __init__(self, description: str, **bounds: float | bool) -> None:
        self.description = description
        self.bounds = bounds


_DAYS = {"min": 1e-6, "max": 3650}  # any time above zero, up to ten years
_PEM = {"exists": True, "dir_okay": False}


@dataclass(frozen=True)
class Settings:
    """How one server is set up. Servers that share a store should have the same."""

    host: Annotated[str, About("The address to listen on.")] = "127.0.0.1"
    port: Annotated[int, About("0 takes a free port, and logs it.", min=0, max=65535)] = 8400
    data_dir: Annotated[Path, About("Where filters, results and the SQLite database lie.", file_okay=False)] = Path(
        "pivotlink-data"
    )
    database_url: Annotated[
        str | None, About("postgresql://USER@HOST/DATABASE. By default, SQLite in the data folder.")
    ] = field(default=None, repr=False)
    tls_cert: Annotated[Path | None, About("A PEM certificate chain: serve HTTPS.", **_PEM)] = None
    tls_key: Annotated[Path | None, About("The certificate's PEM key.", **_PEM)] = None

    threads: Annotated[int, About("Threads for matching.", min=1)] = usable_cores()
    scheduler: Annotated[str | None, About("The address of a Dask scheduler: match on its workers.")] = None
    max_jobs: Annotated[int, About("Jobs that share one process, in time slices.", min=1, max=32)] = 4
    # A million default filters.
    max_side_megabytes: Annotated[float, About("The filters of those jobs, but for the largest.", min=0)] = 128
    # Long enough to ride out a slow disk, and short enough that owners hardly notice a restart.
    lease_seconds: Annotated[float, About("A job whose server is silent this long is taken over.", min=0.5)] = 10
    # A few unlucky restarts must not fail a run, and one that kills its server must not do so for ever.
    max_attempts: Annotated[int, About("A job fails after this many crashes without progress.", min=1)] = 5

    # The limits lie far above ordinary use. They keep one owner's mistake from taking the server from the others.
    max_records: Annotated[int, About("Filters in one upload, variants included.", min=1, max=MAX_RECORDS)] = 50_000_000
    max_pairs: Annotated[int, About("Similar pairs that one job may find.", min=1)] = MAX_PAIRS
    max_open_projects: Annotated[int, About("Unfinished or standing projects for each API key.", min=1)] = 1_000
    requests_per_second: Annotated[float, About("From one address; ten seconds' worth may come at once.", min=0.1)] = (
        200
    )

    # An invitation is a secret in someone's inbox, so it is short-lived. The other two outlast a holiday.
    invitation_days: Annotated[float, About("How long an invitation can be used.", **_DAYS)] = 7
    idle_days: Annotated[float, About("An unfinished project is deleted this long after its last step.", **_DAYS)] = 30
    result_days: Annotated[float, About("A project is deleted this long after its run.", **_DAYS)] = 30
    # Ten years, which is twice what the terms ask for by default.
    max_keep_days: Annotated[int, About("The longest life of a new standing study. 0 allows none.", min=0)] = 3653

    log_level: Annotated[Literal["debug", "info", "warning", "error"], About("The least that is logged.")] = "info"

    # It has no `About`, and so no flag, because other users of the machine can read a command's arguments.
    preset_api_key: str | None = field(default=None, repr=False)
