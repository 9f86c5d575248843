"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

# The flags that say how to reach the linkage unit, stated once for every command that takes them.


def _flag(name: str, metavar: str | None, description: str) -> Any:
    return typer.Option(name, metavar=metavar, help=description, rich_help_panel="Network (your home remembers these)")


CaFile = Annotated[
    Path | None, _flag("--ca-file", "FILE", "Trust this private certificate authority (PEM or DER), and no other.")
]
AllowHttp = Annotated[
    bool, _flag("--allow-http", None, "Accept plain HTTP to another machine. Only for a network you trust.")
]
Proxy = Annotated[
    str | None,
    _flag("--proxy", "URL|system", "An HTTP or SOCKS 5 proxy. By default, that of HTTPS_PROXY or of the system."),
]
NoProxy = Annotated[bool, _flag("--no-proxy", None, "Connect directly, whatever the environment or the system says.")]


# The flag of every command that writes a file.

Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file though it is not this command's earlier output.")
]
