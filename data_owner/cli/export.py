"""The command that gives a recipient some columns of a file: `export`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import data_owner
from data_owner.cli.answers import fields_of, report
from data_owner.cli.options import HomeOption, Overwrite
from data_owner.cli.reading import File, reads_a_file
from data_owner.cli.terminal import passphrase_of, say
from data_owner.reading import Reading


class Parser(TyperCommand):
    """After FILE, `--keep a b` means `--keep a --keep b`, and so for `--disclose`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            # Where FILE does not come first, a word after a header may be FILE.
            if len(spread) > 2 and spread[-2] in ("--keep", "--disclose") and "-" not in (word[:1], args[0][:1]):
                spread.append(spread[-2])
            spread.append(word)
        return super().parse_args(ctx, spread)


@reads_a_file
def export(
    reading: Reading,
    file: File,
    keep: Annotated[
        list[str],
        typer.Option(metavar="HEADER...", help="The columns to give, which may include a study's `certainty`."),
    ],
    recipient: Annotated[
        str, typer.Option("--for", metavar="RECIPIENT", help="Who gets the file. Every owner must give the same name.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the export, as CSV.")],
    home: HomeOption,
    disclose: Annotated[
        list[str] | None,
        typer.Option(metavar="HEADER...", help="Give this kept column though it gives back an ID or a linkage field."),
    ] = None,
    overwrite: Overwrite = False,
    yes: Annotated[
        bool,
        typer.Option(
            "--yes",
            help="Go on if the linkage unit cannot be asked. If a few rows are not the people who were linked, leave "
            "them out.",
        ),
    ] = False,
) -> None:
    """Write chosen columns under one recipient's pseudonyms, which every owner of the study derives alike."""
    done = data_owner.export(
        file,
        keep=keep,
        recipient=recipient,
        out=out,
        home=home,
        disclose=disclose or (),
        overwrite=overwrite,
        yes=yes,
        passphrase=passphrase_of(home),
        on_note=say,
        **reading,
    )
    report(**fields_of(done), rows=len(done.rows), out=out)
    say(_summary(done, recipient, out))


def _summary(done: data_owner.Export, recipient: str, out: Path) -> str:
    lines = [f"Rows exported: {len(done.rows):,}. Rows left out: {done.left_out:,}. People: {done.people:,}."]
    if done.left_out:
        lines.append("Rows that were withdrawn, set aside or never given to `data-owner link` have no key to export.")
    risk = " Whoever knows those values can pick them out." if done.unique else ""
    lines += [
        f"People who are unique on the kept columns: {done.unique:,} ({done.unique / done.people:.1%}).{risk}",
        f"Check code: {done.check_code}, with the keys of run {done.run}. Every owner must see the same code and run. "
        "If the codes differ, compare how you spelled --for.",
        f'The export for "{recipient}" is in {out}.',
    ]
    return "\n".join(lines)
