"""An invitation that the owner has opened, and the joining that it may have led to."""

import hashlib
from threading import Lock

from data_owner.api.viewing import Overview
from data_owner.project.invitation import parse_invitation
from data_owner.web.operations import Operation


class Offer:
    """`operation` is the work of the last acceptance. One answer at a time holds the `lock`."""

    def __init__(self, text: str) -> None:
        self.invitation = parse_invitation(text)
        self.agreement = self.invitation.offered
        self.name = self.invitation.invitee
        self.text = self.invitation.to_text()
        self.key = hashlib.sha256(self.text.encode()).hexdigest()[:12]  # the same however often it is opened
        self.operation: Operation | None = None
        self.lock = Lock()

    @property
    def is_being_accepted(self) -> bool:
        return self.operation is not None and self.operation.is_running

    def leads_to(self, overview: Overview) -> bool:
        """Whether this home came of accepting the invitation."""
        seat = self.invitation.project_id, self.name, next(reversed(self.invitation.amendments), None)
        return (overview.project_id, overview.name, overview.admission) == seat
