"""A folder with a private file for each partner's invitation."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from data_owner.output.destinations import INVITATION, Destination
from protocol.errors import InputError


def claim(folder: Path, partners: Iterable[str], *, overwrite: bool, sparing: list[Path]) -> dict[str, Destination]:
    """Make the folder, and find out now if an invitation could not be written there."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot put the invitations in {folder}: {error.strerror}.", code="cannot-write", path=folder
        ) from None
    return {
        partner: Destination.claim(path_of(folder, partner), INVITATION, overwrite=overwrite, sparing=sparing)
        for partner in partners
    }


def write(files: Mapping[str, Destination], invitations: Mapping[str, str], on_note: Callable[[str], None]) -> None:
    """Write each invitation, given by its partner's name."""
    warnings = [one for partner, text in invitations.items() for one in files[partner].write(f"{text}\n".encode())]
    for warning in warnings[:1]:
        on_note(warning)


def path_of(folder: Path, partner: str) -> Path:
    """Where a partner's invitation goes. The terms allow only names that are fit for a file."""
    return folder / f"{partner}.txt"
