"""The failures that only an owner meets. The root of the tree is in `protocol.errors`."""

from protocol.errors import InputError, PivotlinkError


class UnreachableError(PivotlinkError):
    """The linkage unit gave no usable answer. Nothing is lost, and the same call can be made again."""


class MismatchError(PivotlinkError):
    """The other owner or the linkage unit does not hold to what was agreed. Do not go on with this project."""


class ProjectEndedError(PivotlinkError):
    """The project failed, expired or was deleted. Only a new project can give a result."""


class StoppedError(InputError):
    """A check found that going on would harm people. Nothing was sent or written."""
