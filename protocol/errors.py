"""One error tree, arranged by what a caller does next. No message holds a cell value, key, token or filter."""

from enum import StrEnum

from pydantic import ValidationError


class PivotlinkError(Exception):
    """A failure whose message names the cause and the remedy."""


class InputError(PivotlinkError):
    """A file, schema, invitation or option must be corrected."""


class Cause(StrEnum):
    """Why the linkage unit refused a request: the `code` of a problem reply."""

    BAD_REQUEST = "bad-request"
    NO_SUCH_ROUTE = "no-such-route"
    WRONG_METHOD = "wrong-method"
    NO_TOKEN = "no-token"
    WRONG_API_KEY = "wrong-api-key"
    WRONG_PROJECT_OR_TOKEN = "wrong-project-or-token"
    INVITATION_USED = "invitation-used"
    INVITATION_EXPIRED = "invitation-expired"
    OUT_OF_ORDER = "out-of-order"
    CONFLICT = "conflict"
    INVALID = "invalid"
    WRONG_FILTER_LENGTH = "wrong-filter-length"
    POPCOUNT_OUT_OF_BOUNDS = "popcount-out-of-bounds"
    EMPTY_UPLOAD = "empty-upload"
    REPEATED_REF = "repeated-ref"
    INCOMPLETE_UPLOAD = "incomplete-upload"
    TOO_LARGE = "too-large"
    TOO_MANY_RECORDS = "too-many-records"
    TOO_MANY_PROJECTS = "too-many-projects"
    TOO_MANY_REQUESTS = "too-many-requests"
    UNSUPPORTED_MEDIA_TYPE = "unsupported-media-type"
    DISK_FULL = "disk-full"
    UNAVAILABLE = "unavailable"
    INTERNAL_ERROR = "internal-error"


class RefusedError(PivotlinkError):
    """The linkage unit refused a request, and changed nothing."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail


def describe_faults(error: ValidationError) -> str:
    """Every fault of a document with its place, and without the offending value."""
    faults = []
    for fault in error.errors(include_input=False, include_url=False):
        if fault["type"] == "default_factory_not_called":  # only a consequence of another fault
            continue
        place = ".".join(str(part) for part in fault["loc"])
        message = fault["msg"].removeprefix("Value error, ")
        faults.append(f"{place}: {message}" if place else message)
    return "; ".join(faults)
