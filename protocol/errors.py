"""One error tree, arranged by what a caller does next. No message holds a cell value, key, token or filter."""

from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import Any


class PivotlinkError(Exception):
    """A failure, as data: its message gives the cause, `code` names it, and `facts` are what the message tells.

    The code that raises it does not know whether its user types flags or calls functions, so it names neither. The
    face that the user sees looks up the code, and sets `advice` in its own words.
    """

    def __init__(self, *message: object, code: str = "failed", **facts: object) -> None:
        super().__init__(*message)
        self.code = code
        self.facts = facts
        self.advice = ""

    def __str__(self) -> str:
        return f"{super().__str__()} {self.advice}".rstrip()

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would call the constructor with `args`, which not every subclass takes.
        return _blank, (type(self), *self.args), vars(self)


def _blank(kind: type[PivotlinkError], *message: object) -> PivotlinkError:
    return kind.__new__(kind, *message)


class InputError(PivotlinkError):
    """A file, schema, invitation or option must be corrected."""


class Cause(StrEnum):
    """Why the linkage unit refused a request: the `code` of a problem reply."""

    BAD_REQUEST = "bad-request"
    NO_SUCH_ROUTE = "no-such-route"
    WRONG_METHOD = "wrong-method"
    WRONG_VERSION = "wrong-version"
    NO_TOKEN = "no-token"
    WRONG_API_KEY = "wrong-api-key"
    WRONG_PROJECT_OR_TOKEN = "wrong-project-or-token"
    LOCKED_OUT = "locked-out"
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
    TOO_MANY_SUBMISSIONS = "too-many-submissions"
    TOO_MANY_PROJECTS = "too-many-projects"
    TOO_MANY_REQUESTS = "too-many-requests"
    UNSUPPORTED_MEDIA_TYPE = "unsupported-media-type"
    DAMAGED = "damaged"
    DISK_FULL = "disk-full"
    UNAVAILABLE = "unavailable"
    INTERNAL_ERROR = "internal-error"


class RefusedError(PivotlinkError):
    """The linkage unit refused a request, and changed nothing."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail, code=code)
        self.detail = detail


# By pydantic's type of fault, or the first word of that. Its own messages speak of Python, and are never shown.
_FAULTS = {
    "value_error": "{error}",
    "missing": "this is missing",
    "extra_forbidden": "there is no such setting",
    "greater_than": "should be more than {gt:,}",
    "greater_than_equal": "should be at least {ge:,}",
    "less_than": "should be less than {lt:,}",
    "less_than_equal": "should be at most {le:,}",
    "too_short": "should have at least {min_length:,} entries",
    "too_long": "should have at most {max_length:,} entries",
    "string_too_short": "is too short",
    "string_too_long": "should have at most {max_length:,} characters",
    "string_type": "should be text",
    "enum": "should be {expected}",
    "literal": "should be {expected}",
    "int": "should be a whole number",
    "float": "should be a number",
    "finite": "should be a finite number",
    "bool": "should be true or false",
    "list": "should be a list in square brackets",
    "tuple": "should be a list in square brackets",
    "dict": "should have keys and values",
    "model": "should have keys and values",
    "json": "is not valid JSON",
}


def plain_faults(faults: Iterable[Mapping[str, Any]]) -> Iterator[tuple[Mapping[str, Any], str]]:
    """Each of pydantic's faults with what is wrong in our own words, which never have the offending value."""
    for fault in faults:
        if (kind := fault["type"]) != "default_factory_not_called":  # only a consequence of another fault
            words = _FAULTS.get(kind) or _FAULTS.get(kind.partition("_")[0], "is not in the right form")
            yield fault, words.format_map(fault.get("ctx", {}))


def describe_faults(
    faults: Iterable[Mapping[str, Any]], *, whole: str = "", unknown_key: str = "", words: Mapping[str, str] = {}
) -> str:
    """The faults of a document in one line, for whoever wrote it, each after the keys that lead to it.

    `whole` names the place of a fault in the document as a whole. The name of an unknown key is its writer's text:
    where that must not be repeated, `unknown_key` is said in its stead. `words` are the caller's own for a type of
    fault, or for the name of a model whose keys are wanted.
    """
    lines = []
    for fault, message in plain_faults(faults):
        path, message = fault["loc"], words.get(fault.get("ctx", {}).get("class_name", fault["type"]), message)
        if unknown_key and fault["type"] == "extra_forbidden":
            path, message = path[:-1], unknown_key
        steps = (f" (entry {step + 1})" if isinstance(step, int) else f".{step}" for step in path if step != "[key]")
        place = "".join(steps).removeprefix(".") or whole
        lines.append(f"{place}: {message}" if place else message)
    return "; ".join(dict.fromkeys(lines))
