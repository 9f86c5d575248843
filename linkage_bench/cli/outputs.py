"""No command destroys a file: it writes into an empty folder, or replaces only an earlier output of its own kind.

This is a lighter kin of `data_owner.output.destinations`, whose imports would slow the start of a timed search.
"""

import re
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from linkage_bench import PLOT_METADATA
from protocol.errors import InputError

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a file though it is no earlier output.")]

_HEAD_BYTES = 1024


class Output(NamedTuple):
    """A kind of output: what it is called, and a `pattern` for the start of such a file."""

    title: str
    pattern: bytes

    def claim(self, path: Path, *, overwrite: bool) -> None:
        """Refuses, before the work starts, to replace a file that holds anything else."""
        if overwrite or not path.is_file():
            return
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if head and not re.match(self.pattern, head, re.DOTALL):
            cause = f"{path} is there already, and is not {self.title} as Pivotlink wrote it."
            raise InputError(f"{cause} It is unchanged.", code="out-exists", path=path)


PAIRS = Output("an array of pairs", rb"\x93NUMPY.{4}\{'descr': '<i8', 'fortran_order': False, 'shape': \(\d+, 2\)")
PLOT = Output("a plot", rb"\x89PNG.*Software\0" + PLOT_METADATA["Software"].encode())
TABLES = Output("the tables of the experiments", rb"\| Figure 6: capacity \|")
REPORT = Output("a report of grades", rb"\s*<!doctype html>.*<title>Re-identification benchmark</title>")


def require_empty(folder: Path) -> None:
    """Refuses a folder that holds anything."""
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Name a new folder, so that nothing is overwritten.")
