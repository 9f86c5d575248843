"""`data-owner dedupe`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

import data_owner
from data_owner.cli.output import Overwrite
from data_owner.cli.reading import File, reads_a_file
from data_owner.cli.terminal import say
from data_owner.records.reading import Reading


@reads_a_file
def dedupe(
    reading: Reading,
    file: File,
    schema: Annotated[Path, typer.Option(metavar="FILE", help="The schema.toml that names the fields to compare.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write id,person, as CSV.")],
    overwrite: Overwrite = False,
) -> None:
    """Find the rows of one file that are the same person. Sends nothing."""
    found = data_owner.dedupe(file, schema=schema, out=out, overwrite=overwrite, on_note=say, **reading)
    say("\n".join([*_summary(found), f"Each ID's person is in {out}."]))


def _summary(found: data_owner.Duplicates) -> Iterator[str]:
    yield f"IDs: {len(found.rows):,}. People: {found.people:,}. Groups of duplicates merged: {found.merged:,}."
    if (share := found.false_merge_share) is not None:
        yield (
            f"Estimated share of false merges: {'under 0.1%' if share < 0.001 else format(share, '.1%')}. "
            "The estimate cannot see relatives whose records are all but equal, so look before you join their charts."
        )
    if found.undecided:
        yield f"Pairs that may be one person, left apart for want of evidence: {found.undecided:,}."
    if found.relatives:
        yield f"Pairs left apart as twins, or as a parent and child of one name: {found.relatives:,}."
