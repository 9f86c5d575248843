"""A folder with a private file for each partner's invitation."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from data_owner.output.private_files import exposure, replacing
from protocol.errors import InputError


def prepare(folder: Path, partners: Iterable[str]) -> None:
    """Make the folder, and refuse it if an invitation would replace anything but an earlier one."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for path in (path_of(folder, partner) for partner in partners):
            if path.exists() and not re.fullmatch(rb"(pivotlink[0-9]+\.[a-z0-9.]+)?\s*", path.read_bytes()):
                raise InputError(
                    f"{path} is not an invitation, and would be overwritten.", code="invitation-would-overwrite"
                )
    except OSError as error:
        raise InputError(
            f"Cannot put the invitations in {folder}: {error.strerror}.", code="cannot-write", path=folder
        ) from None


def write(folder: Path, invitations: Mapping[str, str], on_note: Callable[[str], None]) -> None:
    """Write each invitation, given by its partner's name."""
    for partner, text in invitations.items():
        with replacing(path_of(folder, partner)) as file:
            file.write(f"{text}\n".encode())
    for warning in [warning for partner in invitations for warning in exposure(path_of(folder, partner))][:1]:
        on_note(warning)


def path_of(folder: Path, partner: str) -> Path:
    """Where a partner's invitation goes. The terms allow only names that are fit for a file."""
    return folder / f"{partner}.txt"
