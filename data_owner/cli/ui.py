"""The command that opens the page: `ui`."""

import webbrowser
from pathlib import Path
from threading import Thread
from typing import Annotated

import typer

from data_owner.cli.terminal import say


def ui(
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="By default, any free port.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    folder: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where new projects are kept. By default, Pivotlink in your home."),
    ] = None,
    example: Annotated[bool, typer.Option("--example", help="Begin with the example, on invented people.")] = False,
) -> None:
    """Open a page on this computer that does all of an owner's work."""
    from data_owner.web.server import serve  # loads the web framework, which the list of commands can do without

    def on_listening(address: str, one_time_address: str) -> None:
        typer.echo(address)
        say("Pivotlink's page is at that address. Keep this window open while you use it, and press Ctrl-C to end it.")
        if not no_browser:  # some browsers do not return until they are closed
            Thread(target=webbrowser.open, args=[one_time_address], daemon=True).start()

    serve(folder or Path.home() / "Pivotlink", port, on_listening, with_example=example)
