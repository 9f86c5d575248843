"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

HomeOption = Annotated[
    Path, typer.Option(metavar="DIR", help="Your private folder for this project: its keys and its progress.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file though it is not this command's earlier output.")
]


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
