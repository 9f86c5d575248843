"""This computer's folders, to choose a file from. A browser's own chooser would give a copy, and no path."""

import os
import sys
from datetime import datetime
from pathlib import Path
from string import ascii_uppercase
from typing import NamedTuple

from protocol.errors import InputError

TABLES = (
    *(".csv", ".tsv", ".tab", ".txt", ".dat", ".psv", ".gz", ".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".parquet"),
    *(".sas7bdat", ".xpt", ".sav", ".zsav", ".dta", ".ndjson", ".jsonl", ".json"),
)
MOST_LISTED = 500


class Entry(NamedTuple):
    """A file, or a folder, which has no `size`."""

    path: Path
    size: int | None
    changed: datetime


def typed_path(text: str, within: Path) -> Path:
    """Windows puts a copied path in quotation marks."""
    if "\0" in text:
        raise InputError("That is not the name of a file or a folder.", code="bad-path")
    return Path(os.path.abspath(within / os.path.expanduser(text.strip().strip('"'))))  # noqa: PTH100, PTH111


def entries(folder: Path, suffixes: tuple[str, ...]) -> list[Entry]:
    """The folders, and then the files with these endings. Hidden ones, and Office's lock files, are left out."""
    found = []
    for path in folder.iterdir():
        if path.name.startswith((".", "~$")) or not path.name.isprintable():
            continue
        try:
            if (is_folder := path.is_dir()) or path.name.lower().endswith(suffixes):
                status = path.stat()
                found.append(
                    Entry(path, None if is_folder else status.st_size, datetime.fromtimestamp(status.st_mtime))
                )
        except OSError:  # a broken link, or something that this user may not see
            continue
    return sorted(found, key=lambda entry: (entry.size is not None, entry.path.name.casefold()))


def places() -> dict[str, Path]:
    """Where people keep their files, by name."""
    home = Path.home()
    found = {"Where Pivotlink started": Path.cwd(), "Home": home}
    found |= {name: home / name for name in ("Desktop", "Documents", "Downloads")}
    if sys.platform == "win32":
        found |= {f"Drive {letter}:": Path(f"{letter}:\\") for letter in ascii_uppercase}
    return {name: path for name, path in found.items() if os.path.isdir(path)}  # noqa: PTH112 - which never raises
