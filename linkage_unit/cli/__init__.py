"""The `linkage-unit` command."""

import os

import typer

from linkage_unit.cli import admin
from linkage_unit.cli.serve import serve
from protocol.errors import PivotlinkError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    help="Pivotlink's linkage unit: it matches two owners' filters without holding their key.",
)
app.command()(serve)
app.add_typer(admin.keys, name="keys")
app.command()(admin.projects)
app.command()(admin.audit)


def main() -> None:
    os.umask(0o077)
    try:
        app()
    except (PivotlinkError, OSError) as error:
        raise SystemExit(f"Error: {error}") from None
