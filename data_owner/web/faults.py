"""Any failure as one that can be shown."""

import sys
import traceback

from protocol.errors import PivotlinkError


def as_told(error: BaseException) -> PivotlinkError:
    """A library's message may quote a cell, so only the kind and the place of an unexpected error are told."""
    if isinstance(error, PivotlinkError):
        return error
    if isinstance(error, OSError) and error.strerror:
        return PivotlinkError(f"{error.filename or 'A file'} cannot be used: {error.strerror}.", code="unreadable-file")
    kind = type(error).__name__
    sys.stderr.write("".join([f"Unexpected {kind}:\n", *traceback.format_tb(error.__traceback__)]))
    return PivotlinkError(
        f"Something unexpected went wrong ({kind}). Your projects are safe. If it happens again, report it with the "
        "lines that are shown in the window where Pivotlink was started.",
        code="unexpected",
    )
