"""Every refusal is a problem reply (RFC 9457) that names its cause and repeats none of the request."""

from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from linkage_unit.logs import log_error
from linkage_unit.store.archives import DamagedError, is_disk_full
from linkage_unit.store.database import is_away
from protocol.errors import Cause, RefusedError, describe_faults
from protocol.messages import Problem

PROBLEM_MEDIA_TYPE = "application/problem+json"

STATUS = {
    Cause.BAD_REQUEST: 400,
    Cause.NO_TOKEN: 401,
    Cause.WRONG_API_KEY: 401,
    Cause.LOCKED_OUT: 403,
    Cause.WRONG_PROJECT_OR_TOKEN: 404,
    Cause.NO_SUCH_ROUTE: 404,
    Cause.WRONG_METHOD: 405,
    Cause.WRONG_VERSION: 409,
    Cause.INVITATION_USED: 409,
    Cause.OUT_OF_ORDER: 409,
    Cause.CONFLICT: 409,
    Cause.INCOMPLETE_UPLOAD: 409,
    Cause.TOO_MANY_SUBMISSIONS: 409,
    Cause.TOO_MANY_PROJECTS: 409,
    Cause.DAMAGED: 409,  # not 500, which clients would try again
    Cause.INVITATION_EXPIRED: 410,
    Cause.TOO_LARGE: 413,
    Cause.TOO_MANY_RECORDS: 413,
    Cause.UNSUPPORTED_MEDIA_TYPE: 415,
    Cause.INVALID: 422,
    Cause.WRONG_FILTER_LENGTH: 422,
    Cause.POPCOUNT_OUT_OF_BOUNDS: 422,
    Cause.EMPTY_UPLOAD: 422,
    Cause.REPEATED_REF: 422,
    Cause.TOO_MANY_REQUESTS: 429,
    Cause.INTERNAL_ERROR: 500,
    Cause.UNAVAILABLE: 503,
    Cause.DISK_FULL: 507,
}

_UNKNOWN_KEY = (
    "There is an unknown key; /docs lists the known ones. If it belongs to a later release of Pivotlink, "
    "this linkage unit is too old for it, and its operator must upgrade"
)
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class ProblemResponse(Response):
    """A refusal as an HTTP reply, with the status and the headers that go with its cause."""

    media_type = PROBLEM_MEDIA_TYPE

    def __init__(self, cause: Cause, detail: str, headers: Mapping[str, str] | None = None) -> None:
        self.cause = cause
        status = STATUS[cause]
        problem = Problem(title=HTTPStatus(status).phrase, status=status, code=cause, detail=detail)
        super().__init__(problem.model_dump_json(), status, {**_HEADERS.get(status, {}), **(headers or {})})


def explain(error: Exception) -> ProblemResponse:
    """The problem reply for whatever a route has raised."""
    if isinstance(error, RequestValidationError):
        error = invalid(error.errors())
    if isinstance(error, RefusedError):
        return ProblemResponse(Cause(error.code), error.detail)
    if isinstance(error, HTTPException):
        if error.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
            return ProblemResponse(Cause.WRONG_METHOD, "The route does not take this method. See /docs.", error.headers)
        return ProblemResponse(Cause.NO_SUCH_ROUTE, "There is no such route. Check the server's URL, and see /docs.")
    if isinstance(error, DamagedError):
        log_error("damage-found", error, path=error.facts.get("path"))
        error.advice = error.advice or "Ask its operator to restore it from a backup. Without one, start a new project."
        return ProblemResponse(Cause.DAMAGED, str(error))
    if is_disk_full(error):
        log_error("disk-full", error)
        return ProblemResponse(
            Cause.DISK_FULL,
            "The linkage unit's disk is full. Nothing was lost: tell its operator, and try again when there is room.",
        )
    if is_away(error) or isinstance(error, OSError):
        log_error("storage-unavailable", error)
        return ProblemResponse(
            Cause.UNAVAILABLE,
            "The linkage unit cannot use its database or its disk. Try again, and tell its operator if this lasts.",
        )
    log_error("internal-error", error)
    return ProblemResponse(Cause.INTERNAL_ERROR, "The linkage unit has a fault. Ask its operator to look at the log.")


def invalid(faults: Iterable[Mapping[str, Any]]) -> RefusedError:
    """The refusal of a body or a parameter that does not fit its model."""
    return RefusedError(Cause.INVALID, describe_faults(faults, whole="body", unknown_key=_UNKNOWN_KEY) + ".")
