"""The owner's word that a file must not be sent, kept in the home until the linkage unit has dropped its part.

It is given without the home's lock and without the linkage unit, so it counts at once, even for a command that is
running. Whoever sends a file looks for it before each call. Whoever next takes the lock drops the file, and lifts it.
"""

from data_owner.messages.errors import Caution, Note
from data_owner.project.home import Home
from protocol.errors import InputError

_TABLE = "held-back"  # only that it exists matters


def hold_back(home: Home) -> None:
    """Bar the file that is being sent, or was when a command stopped. A withdrawal is not barred."""
    import polars as pl  # the table library, which `status` and `delete` can do without

    home.load()
    home.write_table(_TABLE, pl.DataFrame({"held_back": [True]}))


def is_held_back(home: Home) -> bool:
    """Whether a file is barred, and not yet known to be dropped or sealed."""
    return home.has_table(_TABLE)


def refuse_if_held_back(home: Home) -> None:
    """To be called before a file's every chunk, and before its seal."""
    if is_held_back(home):
        raise InputError("You chose in the page not to send this file, so the upload has stopped.", code="held-back")


def lift(home: Home) -> None:
    """Let files be sent again. The caller holds the lock, and has no unsealed file left."""
    home.remove_table(_TABLE)


def outcome(file_name: str | None, *, is_sealed: bool) -> Note:
    """What became of a file that was held back."""
    cause = f"You chose not to send {file_name or 'a data frame'}"
    if is_sealed:
        return Caution(f"{cause}, but the linkage unit had sealed it already, so it counts.", code="held-back-too-late")
    return Note(f"{cause}. The linkage unit has dropped whatever it had of it.", code="held-back-in-time")
