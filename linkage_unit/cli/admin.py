"""Every command of `linkage-unit` but `serve`. They work whether or not a server is running."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from linkage_unit.cli.advice import REMEDIES
from linkage_unit.cli.options import AsJson, print_json, with_settings
from linkage_unit.service import amendments, api_keys, oversight
from linkage_unit.service.backups import copy_store
from linkage_unit.service.oversight import PartyOverview, ProjectOverview
from linkage_unit.service.status import moment
from linkage_unit.service.verification import Condition, Finding, findings
from linkage_unit.settings import Settings
from linkage_unit.store import open_store

keys = typer.Typer(no_args_is_help=True, help="Manage who may create projects.")

_KeyName = Annotated[str, typer.Argument(help="The key's holder, such as cancer-registry.")]
_PROJECT_HEADER = "PROJECT KEY STATE PROGRESS INVITER JOINER EXPIRES PARTIES AWAITED SINCE SUBMITTED DISK NOTE"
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
def list_keys(settings: Settings, as_json: AsJson = False) -> None:
    """Show the keys' names. A key preset by PIVOTLINK_API_KEY is not stored, and not shown."""
    with open_store(settings.data_dir, settings.database_url, create=False) as store:
        stored = api_keys.list_keys(store)
    rows = [(key.name, moment(key.created_at), moment(key.revoked_at) if key.revoked_at else None) for key in stored]
    if as_json:
        print_json(keys=[{"name": name, "created_at": made, "revoked_at": revoked} for name, made, revoked in rows])
    else:
        _print_table(("NAME", "CREATED", "REVOKED"), [(name, *map(_time, times)) for name, *times in rows])


@keys.command("revoke")
@_with_store_settings
def revoke_key(settings: Settings, name: _KeyName) -> None:
    """Stop a key from creating projects, at once. The projects that it made carry on."""
    with open_store(settings.data_dir, settings.database_url, create=False) as store:
        api_keys.revoke_key(store, name)
    typer.echo(f"The key {name} is revoked.", err=True)


@_with_store_settings
def projects(settings: Settings, as_json: AsJson = False) -> None:
    """Show each project's state and parties, who is awaited, its last submission, its expiry and its disk use."""
    with open_store(settings.data_dir, settings.database_url, create=False) as store:
        found = oversight.overviews(store)
    if as_json:
        print_json(projects=found)
    else:
        _print_table(_PROJECT_HEADER.split(), map(_describe, found))


@_with_store_settings
def audit(
    settings: Settings,
    subject: Annotated[str | None, typer.Argument(help="Only this project's ID, or this key's name.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print who did what and when, oldest first, as one JSON object a line."""
    with open_store(settings.data_dir, settings.database_url, create=False) as store:
        entries = (
            {"time": _time(moment(entry.at)), "actor": entry.actor, "action": entry.action, "subject": entry.subject}
            for entry in oversight.audit_trail(store, subject)
        )
        if as_json:
            print_json(entries=list(entries))
        else:
            for entry in entries:
                typer.echo(json.dumps(entry))


@_with_store_settings
def verify(settings: Settings, as_json: AsJson = False) -> None:
    """Check the database, and every file against its checksum. It lists any damage, and then exits with 1."""
    counts, faults = Counter[Condition](), []
    with open_store(settings.data_dir, settings.database_url, create=False) as store:
        for found in findings(store):
            counts[found.condition] += 1
            if found.condition in (Condition.DAMAGED, Condition.MISSING):
                faults.append(found)
    summary = f"Sound files: {counts[Condition.SOUND]:,}. Damaged or missing: {len(faults):,}."
    if unchecked := counts[Condition.UNCHECKED]:
        summary += f" Results of release 1, of which only the length can be checked: {unchecked:,}."
    _report_faults(faults, summary, as_json, sound=counts[Condition.SOUND], unchecked=unchecked)


@_with_store_settings
def backup(
    settings: Settings, dest: Annotated[Path, typer.Argument(help="A new or empty folder.")], as_json: AsJson = False
) -> None:
    """Copy the whole store, while servers run. The copy is a data folder with an SQLite database."""
    with open_store(settings.data_dir, settings.database_url, create=False) as store:
        faults = copy_store(store, dest, None)
    _report_copy("The backup", dest.resolve(), faults, as_json)


@_with_store_settings
def restore(
    settings: Settings, source: Annotated[Path, typer.Argument(help="What `backup` has made.")], as_json: AsJson = False
) -> None:
    """Copy a backup to a new data folder and, with --database-url, to an empty database."""
    with open_store(source, None, create=False) as store:
        faults = copy_store(store, settings.data_dir, settings.database_url)
    _report_copy("The restored store", settings.data_dir.resolve(), faults, as_json)


@_with_store_settings
def revoke(
    settings: Settings,
    project: Annotated[str, typer.Argument(help="The project's ID.")],
    party: Annotated[str, typer.Argument(help="The party's name. Without names, they are inviter and joiner.")],
    as_json: AsJson = False,
) -> None:
    """Lock a party's home out of a project at once, as when it was lost or stolen. Its people stay."""
    with open_store(settings.data_dir, settings.database_url, create=False) as store:
        is_amendable = amendments.revoke(store, project, party)
    outlook = "The other owners can reinvite that seat." if is_amendable else "This project cannot invite another."
    typer.echo(f"The home of {party} is locked out. {outlook}", err=True)
    if as_json:
        print_json(project_id=project, revoked=party, can_be_reinvited=is_amendable)


@_with_store_settings
def delete(
    settings: Settings,
    project: Annotated[str, typer.Argument(help="The project's ID.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask. A script needs this.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete a project or a study for all its owners, with its filters and results. This cannot be undone."""
    with open_store(settings.data_dir, settings.database_url, create=False) as store:
        names = ", ".join(oversight.parties_of(store, project))
        if not yes:
            _confirm(f"This deletes the project of {names}, with its results, and cannot be undone.", as_json)
        oversight.delete(store, project)
    typer.echo(f"The project {project} is deleted.", err=True)
    if as_json:
        print_json(deleted=project)


def _confirm(consequence: str, as_json: bool) -> None:
    """Returns only if the operator says yes at a terminal."""
    if sys.stdin and sys.stdin.isatty() and not as_json:
        typer.confirm(f"{consequence} Go on?", abort=True, err=True)
        return
    message = f"{consequence} Nothing was deleted. To go on, give --yes."
    typer.echo(f"Error: {message}", err=True)
    if as_json:
        print_json(error={"code": "needs-yes", "message": message})
    raise typer.Exit(2)


def _report_copy(what: str, folder: Path, faults: list[Finding], as_json: bool) -> None:
    spoilt = ", ".join(sorted({found.project_id for found in faults}))
    summary = f"{what} in {folder} is whole{f', except for these projects: {spoilt}' if spoilt else ''}."
    _report_faults(faults, summary, as_json, folder=folder)


def _report_faults(faults: list[Finding], summary: str, as_json: bool, **content: object) -> None:
    """The command exits with 1 if there are any."""
    if as_json:
        error = {"code": "damage-found", "message": summary} if faults else None
        listed = [vars(found) | {"remedy": REMEDIES[found.kind]} for found in faults]
        print_json(error, **content, faults=listed)
    else:
        for found in faults:
            what = found.path or f"A record of project {found.project_id} in the database"
            typer.echo(f"{what} is {found.condition}. {REMEDIES[found.kind]}")
    typer.echo(summary, err=True)
    if faults:
        raise typer.Exit(1)


def _describe(project: ProjectOverview) -> list[str]:
    """The cells under `_PROJECT_HEADER`. Those of release 2 come first, and have no spaces."""
    inviter, *partners = map(_people, project.parties)
    awaited = [party for party in project.parties if party.awaited_for]
    note = project.failure or ""
    if project.kind != "pairs":
        note = f"{project.kind.capitalize()}{f', run {project.run}' if project.run else ''}. {note}"
    return [
        project.project_id,
        project.api_key,
        project.state,
        f"{project.progress:.0%}",
        inviter,
        ",".join(partners),
        _time(project.expires_at),
        ",".join(party.name for party in project.parties),
        ",".join(f"{party.name}:{party.awaited_for}" for party in awaited) or "-",
        _time(min(filter(None, (party.awaited_since for party in awaited)), default=None)),
        _time(project.last_submission_at),
        decimal(project.disk_bytes).replace(" ", ""),
        note,
    ]


def _people(party: PartyOverview) -> str:
    """Such as `5000+40`: a study party's people at the last good run, and the records that it has sent since."""
    if party.left or not (party.joined or party.people):  # a reinvited seat keeps its people
        return "left" if party.left else "-"
    return f"{party.people}+{party.records}" if party.people and party.records else str(party.people or party.records)


def _time(at: datetime | None) -> str:
    return "-" if at is None else f"{at:%Y-%m-%dT%H:%M:%SZ}"


def _print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """One line a row, never wrapped or cut, so that grep and awk can read it."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        typer.echo("  ".join(map(str.ljust, line, widths)).rstrip())
