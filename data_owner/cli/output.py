"""The flag of every command that writes a file."""

from typing import Annotated

import typer

Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file though it is not this command's earlier output.")
]
