"""The `linkage-unit` command."""

import os

import typer

from linkage_unit.cli import admin
from linkage_unit.cli.advice import advise
from linkage_unit.cli.serve import serve
from plumbing.streams import write_any_text
from protocol.errors import PivotlinkError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    help="Pivotlink's linkage unit: it matches the data owners' filters without holding their key.",
)
app.command()(serve)
app.add_typer(admin.keys, name="keys")
app.command()(admin.projects)
app.command()(admin.audit)
app.command()(admin.verify)
app.command()(admin.backup)
app.command()(admin.restore)
app.command()(admin.revoke)
app.command()(admin.delete)


def main() -> None:
    """Runs the command. Files that it makes are private, and an error ends it with one line and the advice for it."""
    os.umask(0o077)
    write_any_text()
    try:
        app()
    except (PivotlinkError, OSError) as error:
        if isinstance(error, PivotlinkError):
            advise(error)
        raise SystemExit(f"Error: {error}") from None
