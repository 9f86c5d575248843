"""Every command of `linkage-unit` but `serve`. They work whether or not a server is running."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from linkage_unit.cli.advice import REMEDIES
from linkage_unit.cli.options import with_settings
from linkage_unit.service import api_keys, oversight
from linkage_unit.service.backups import copy_store
from linkage_unit.service.status import state_of
from linkage_unit.service.verification import Condition, Finding, findings
from linkage_unit.settings import Settings
from linkage_unit.store import open_store
from linkage_unit.store.models import Party, Project
from linkage_unit.store.states import SubmissionState
from protocol.terms import Delivery

keys = typer.Typer(no_args_is_help=True, help="Manage who may create projects.")

_KeyName = Annotated[str, typer.Argument(help="The key's holder, such as cancer-registry.")]
_with_store_settings = with_settings("data_dir", "database_url")


@keys.command("add")
@_with_store_settings
def add_key(settings: Settings, name: _KeyName) -> None:
    """Make an API key, and print it this once."""
    with open_store(settings.data_dir, settings.database_url) as store:
        typer.echo(api_keys.add_key(store, name))
    typer.echo(f"The key works on the linkage unit whose data folder is {settings.data_dir.resolve()}.", err=True)


@keys.command("list")
@_with_store_settings
def list_keys(settings: Settings) -> None:
    """Show the keys' names. A key preset by PIVOTLINK_API_KEY is not stored, and not shown."""
    with open_store(settings.data_dir, settings.database_url, create=False) as store:
        rows = [(key.name, _time(key.created_at), _time(key.revoked_at)) for key in api_keys.list_keys(store)]
    _print_table(("NAME", "CREATED", "REVOKED"), rows)


@keys.command("revoke")
@_with_store_settings
def revoke_key(settings: Settings, name: _KeyName) -> None:
    """Stop a key from creating projects, at once. The projects that it made carry on."""
    with open_store(settings.data_dir, settings.database_url, create=False) as store:
        api_keys.revoke_key(store, name)
    typer.echo(f"The key {name} is revoked.", err=True)


@_with_store_settings
def projects(settings: Settings) -> None:
    """Show each project's state, progress and records."""
    with open_store(settings.data_dir, settings.database_url, create=False) as store:
        rows = [_describe(project) for project in oversight.list_projects(store)]
    _print_table(("PROJECT", "KEY", "STATE", "PROGRESS", "INVITER", "JOINER", "EXPIRES", "NOTE"), rows)


@_with_store_settings
def audit(
    settings: Settings,
    subject: Annotated[str | None, typer.Argument(help="Only this project's ID, or this key's name.")] = None,
) -> None:
    """Print who did what and when, oldest first, as one JSON object a line."""
    with open_store(settings.data_dir, settings.database_url, create=False) as store:
        for entry in oversight.audit_trail(store, subject):
            line = {"time": _time(entry.at), "actor": entry.actor, "action": entry.action, "subject": entry.subject}
            typer.echo(json.dumps(line))


@_with_store_settings
def verify(settings: Settings) -> None:
    """Check the database, and every file against its checksum. It lists any damage, and then exits with 1."""
    counts: Counter[Condition] = Counter()
    with open_store(settings.data_dir, settings.database_url, create=False) as store:
        for found in findings(store):
            counts[found.condition] += 1
            if found.condition in (Condition.DAMAGED, Condition.MISSING):
                _print_fault(found)
    faults = counts[Condition.DAMAGED] + counts[Condition.MISSING]
    summary = f"Sound files: {counts[Condition.SOUND]:,}. Damaged or missing: {faults:,}."
    if unchecked := counts[Condition.UNCHECKED]:
        summary += f" Results of release 1, of which only the length can be checked: {unchecked:,}."
    typer.echo(summary, err=True)
    if faults:
        raise typer.Exit(1)


@_with_store_settings
def backup(settings: Settings, dest: Annotated[Path, typer.Argument(help="A new or empty folder.")]) -> None:
    """Copy the whole store, while servers run. The copy is a data folder with an SQLite database."""
    with open_store(settings.data_dir, settings.database_url, create=False) as store:
        faults = copy_store(store, dest, None)
    _report_copy(f"The backup in {dest.resolve()}", faults)


@_with_store_settings
def restore(settings: Settings, source: Annotated[Path, typer.Argument(help="What `backup` has made.")]) -> None:
    """Copy a backup to a new data folder and, with --database-url, to an empty database."""
    with open_store(source, None, create=False) as store:
        faults = copy_store(store, settings.data_dir, settings.database_url)
    _report_copy(f"The restored store in {settings.data_dir.resolve()}", faults)


@_with_store_settings
def delete(settings: Settings, project: Annotated[str, typer.Argument(help="The project's ID.")]) -> None:
    """Delete a project or a study for all its owners, with its filters and results. This cannot be undone."""
    with open_store(settings.data_dir, settings.database_url, create=False) as store:
        oversight.delete(store, project)
    typer.echo(f"The project {project} is deleted.", err=True)


def _print_fault(found: Finding) -> None:
    what = found.path or f"A record of project {found.project_id} in the database"
    typer.echo(f"{what} is {found.condition}. {REMEDIES[found.kind]}")


def _report_copy(what: str, faults: list[Finding]) -> None:
    for found in faults:
        _print_fault(found)
    if projects := {found.project_id for found in faults}:
        typer.echo(f"{what} is whole, except for these projects: {', '.join(sorted(projects))}.", err=True)
        raise typer.Exit(1)
    typer.echo(f"{what} is whole.", err=True)


def _describe(project: Project) -> list[str]:
    run, expiry, terms = project.latest_run, _time(project.expires_at), project.agreed
    progress, note = (run.progress, run.failure or "") if run else (0, "")
    if terms.result is Delivery.KEYS:
        inviter, *partners = map(_people, project.parties)
        records = [inviter, ",".join(partners)]
        kind = "Standing study" if terms.standing else "Study"
        note = f"{kind}{f', run {run.number}' if run else ''}. {project.failure or note}"
    else:
        records = [str(party.latest_submission.records) if party.joined else "-" for party in project.parties]
    return [project.id, project.key_name, state_of(project), f"{progress:.0%}", *records, expiry, note]


def _people(party: Party) -> str:
    """Such as `5000+40`: a study party's people at the last good run, and the records that it has sent since."""
    if party.departed or not party.joined:
        return "left" if party.departed else "-"
    sent = sum(submission.records for submission in party.submissions if submission.state is not SubmissionState.ERASED)
    return f"{party.people}+{sent}" if party.people and sent else str(party.people or sent)


def _time(seconds: float | None) -> str:
    return "-" if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """One line a row, never wrapped or cut, so that grep and awk can read it."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        typer.echo("  ".join(map(str.ljust, line, widths)).rstrip())
