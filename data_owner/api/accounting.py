"""The receipt of a project. Nothing here sends anything."""

import os
from collections.abc import Callable
from itertools import chain, count
from pathlib import Path

from data_owner.advice import PYTHON
from data_owner.delivery.receipt import receipt_text
from data_owner.home.folder import Home
from data_owner.home.state import Saved
from data_owner.output.destinations import RECEIPT, Destination
from data_owner.reporting import Caution
from protocol.errors import PivotlinkError


@PYTHON.advising()
def receipt(*, home: str | os.PathLike[str], passphrase: str | None = None) -> str:
    """A plain page for a data protection officer: the parties, the terms, what was sent, and who can learn what."""
    return receipt_text(Home(Path(home), passphrase).load())


def leave_receipt(home: Home, saved: Saved, ending: str, on_note: Callable[[str], None]) -> Path | None:
    """Write the last receipt of a home, under a name that is free. If that fails, the text goes to `on_note`.

    A study's stays in the home's folder. The folder of a project of pairs is removed, so its receipt goes beside it.
    """
    folder = Path(os.path.abspath(home.folder))  # noqa: PTH100 - a link to the home is not followed
    stem = folder / "pivotlink-receipt" if saved.is_study else folder.parent / f"{folder.name}-receipt"
    names = (Path(f"{stem}{number}.txt") for number in chain([""], (f"-{number}" for number in count(2))))
    path = next(name for name in names if not os.path.lexists(name))
    text = receipt_text(saved, ending=ending)
    try:
        Destination.claim(path, RECEIPT).write(text.encode())
    except PivotlinkError:
        on_note(Caution(f"The receipt cannot be written to {path}, so keep this copy:\n\n{text}", code="no-receipt"))
        return None
    on_note(f"The receipt is in {path}.")
    return path
