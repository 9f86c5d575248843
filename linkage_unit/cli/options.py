"""Options that the commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def setting(name: str, description: str, **constraints: Any) -> Any:
    """The flag --NAME, which the variable PIVOTLINK_NAME also sets."""
    variable = "PIVOTLINK_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, help=description, **constraints)


DataDir = Annotated[Path, setting("data-dir", "Where filters, results and the SQLite database lie.", file_okay=False)]
DatabaseUrl = Annotated[
    str | None, setting("database-url", "postgresql://USER@HOST/DATABASE. By default, SQLite in the data folder.")
]
