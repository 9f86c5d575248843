"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from protocol.schema import Profile

HomeOption = Annotated[
    Path, typer.Option(metavar="DIR", help="Your private folder for this project: its keys and its progress.")
]
ProfileOption = Annotated[
    Profile | None,
    typer.Option(
        help="How people are encoded. A linkage unit could name most people from filters and from the paper's.",
        show_default="the schema's, or match-keys",
    ),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file though it is not this command's earlier output.")
]
Wait = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS",
        min=0,
        help="Wait no longer than this in all, and then exit with 4. The same command carries on.",
        show_default="no limit",
    ),
]


def is_given(context: typer.Context, name: str) -> bool:
    """Whether the user typed this flag, if only with its default value."""
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def _network(name: str, metavar: str | None, description: str) -> Any:
    return typer.Option(name, metavar=metavar, help=description, rich_help_panel="Network (your home remembers these)")


CaFile = Annotated[
    Path | None, _network("--ca-file", "FILE", "Trust this private certificate authority (PEM or DER), and no other.")
]
AllowHttp = Annotated[
    bool, _network("--allow-http", None, "Accept plain HTTP to another machine. Only for a network you trust.")
]
Proxy = Annotated[
    str | None,
    _network("--proxy", "URL|system", "An HTTP or SOCKS 5 proxy. By default, that of HTTPS_PROXY or of the system."),
]
NoProxy = Annotated[
    bool, _network("--no-proxy", None, "Connect directly, whatever the environment or the system says.")
]
