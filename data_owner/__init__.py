"""The data owner: the only part of Pivotlink that sees records or keys. docs/python.md describes these names."""

from data_owner.api.linking import Result, link
from data_owner.api.managing import Project, delete, status
from data_owner.api.starting import invite, join
from data_owner.errors import MismatchError, ProjectEndedError, UnreachableError
from protocol.errors import InputError, PivotlinkError, RefusedError

__all__ = [
    "InputError",
    "MismatchError",
    "PivotlinkError",
    "Project",
    "ProjectEndedError",
    "RefusedError",
    "Result",
    "UnreachableError",
    "delete",
    "invite",
    "join",
    "link",
    "status",
]
