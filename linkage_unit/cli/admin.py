"""`linkage-unit keys`, `projects` and `audit`. They work on the store, whether or not a server is running."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Annotated

import typer

from linkage_unit.cli.options import DatabaseUrl, DataDir
from linkage_unit.service import keys as key_service
from linkage_unit.service import oversight
from linkage_unit.settings import Settings
from linkage_unit.store import open_store
from linkage_unit.store.models import Project
from protocol.messages import Role

keys = typer.Typer(no_args_is_help=True, help="Manage who may create projects.")

_KeyName = Annotated[str, typer.Argument(help="The key's holder, such as cancer-registry.")]


@keys.command("add")
def add_key(name: _KeyName, data_dir: DataDir = Settings.data_dir, database_url: DatabaseUrl = None) -> None:
    """Make an API key, and print it this once."""
    with open_store(data_dir, database_url) as store:
        typer.echo(key_service.add_key(store, name))
    typer.echo(f"The key works on the linkage unit whose data folder is {data_dir.resolve()}.", err=True)


@keys.command("list")
def list_keys(data_dir: DataDir = Settings.data_dir, database_url: DatabaseUrl = None) -> None:
    """Show the keys' names. A key preset by PIVOTLINK_API_KEY is not stored, and not shown."""
    with open_store(data_dir, database_url, create=False) as store:
        rows = [(key.name, _time(key.created_at), _time(key.revoked_at)) for key in key_service.list_keys(store)]
    _print_table(("NAME", "CREATED", "REVOKED"), rows)


@keys.command("revoke")
def revoke_key(name: _KeyName, data_dir: DataDir = Settings.data_dir, database_url: DatabaseUrl = None) -> None:
    """Stop a key from creating projects, at once. The projects that it made carry on."""
    with open_store(data_dir, database_url, create=False) as store:
        key_service.revoke_key(store, name)
    typer.echo(f"The key {name} is revoked.", err=True)


def projects(data_dir: DataDir = Settings.data_dir, database_url: DatabaseUrl = None) -> None:
    """Show each project's state, progress and records."""
    with open_store(data_dir, database_url, create=False) as store:
        rows = [_describe(project) for project in oversight.list_projects(store)]
    _print_table(("PROJECT", "KEY", "STATE", "PROGRESS", "INVITER", "JOINER", "EXPIRES", "NOTE"), rows)


def audit(
    subject: Annotated[str | None, typer.Argument(help="Only this project's ID, or this key's name.")] = None,
    data_dir: DataDir = Settings.data_dir,
    database_url: DatabaseUrl = None,
) -> None:
    """Print who did what and when, oldest first, as one JSON object a line."""
    with open_store(data_dir, database_url, create=False) as store:
        for entry in oversight.audit_trail(store, subject):
            line = {"time": _time(entry.at), "actor": entry.actor, "action": entry.action, "subject": entry.subject}
            typer.echo(json.dumps(line))


def _describe(project: Project) -> list[str]:
    records = [str(party.records) if (party := project.parties.get(role)) else "-" for role in Role]
    progress, expiry = f"{project.progress:.0%}", _time(project.expires_at)
    return [project.id, project.key_name, project.state, progress, *records, expiry, project.failure or ""]


def _time(seconds: float | None) -> str:
    return "-" if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """One line a row, never wrapped or cut, so that grep and awk can read it."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        typer.echo("  ".join(map(str.ljust, line, widths)).rstrip())
