"""The data owner: the only part of Pivotlink that sees records or keys. docs/python.md describes these names."""

from data_owner.api.amending import accept, amend
from data_owner.api.correcting import Corrected, correct, corrections
from data_owner.api.exporting import Export, export
from data_owner.api.inspecting import Draft, Duplicates, Findings, check, dedupe, draft_schema
from data_owner.api.linking import Result, link
from data_owner.api.managing import Project, delete, receipt, set_passphrase, status
from data_owner.api.starting import invite, join
from data_owner.api.undoing import Undone, undo
from data_owner.api.withdrawing import Withdrawal, withdraw
from data_owner.messages.errors import MismatchError, NotYetError, ProjectEndedError, StoppedError, UnreachableError
from data_owner.project.amendments import Amendment
from data_owner.project.plan import Plan
from protocol.errors import InputError, PivotlinkError, RefusedError

__all__ = [
    "Amendment",
    "Corrected",
    "Draft",
    "Duplicates",
    "Export",
    "Findings",
    "InputError",
    "MismatchError",
    "NotYetError",
    "PivotlinkError",
    "Plan",
    "Project",
    "ProjectEndedError",
    "RefusedError",
    "Result",
    "StoppedError",
    "Undone",
    "UnreachableError",
    "Withdrawal",
    "accept",
    "amend",
    "check",
    "correct",
    "corrections",
    "dedupe",
    "delete",
    "draft_schema",
    "export",
    "invite",
    "join",
    "link",
    "receipt",
    "set_passphrase",
    "status",
    "undo",
    "withdraw",
]
