"""What can become of a seat: it is made, its home is locked out, it passes to a new home, or it is vacated.

Every function changes rows only, under the project's lock.
"""

from sqlalchemy import delete
from sqlalchemy.orm import Session

from linkage_unit.store.database import audit, delete_parts, erase
from linkage_unit.store.models import Attachment, LockedToken, PartKind, Party, Project, Submission, WithdrawnList
from linkage_unit.store.states import PartyState, SubmissionState


def new_seat(position: int, name: str, state: PartyState, **credentials: object) -> Party:
    """A seat, with its first submission open."""
    first = Submission(number=1, state=SubmissionState.OPEN)
    return Party(position=position, name=name, state=state, submissions=[first], **credentials)


def lock_out(session: Session, party: Party) -> None:
    """Ends the seat's token and its invitation. Its people stay in the runs."""
    if party.locked:
        return
    for digest in filter(None, (party.token_digest, party.join_digest)):
        session.add(LockedToken(project_id=party.project_id, digest=digest))
    party.state = PartyState.LOCKED
    party.token_digest = party.join_digest = None


def drop_proposal(session: Session, project: Project) -> None:
    """Ends the open proposal, if there is one. The seats that it adds go, and those that it reinvites are locked."""
    if not (proposal := project.proposal):
        return
    for party in project.incoming:
        lock_out(session, party)
        if party.name in proposal.content.add:
            project.parties.remove(party)
    proposal.in_effect = False
    audit(session, "server", f"amendment-{proposal.number}-dropped", project.id)
    session.flush()  # so that another proposal can use the same positions


def pass_on(session: Session, party: Party) -> None:
    """Erases what only the earlier home could use: its notes, its right to undo, and whatever it had not sealed."""
    own, unsealed = {"project_id": party.project_id, "position": party.position}, party.latest_submission
    session.execute(delete(Attachment).filter_by(**own, kind=PartKind.NOTE))
    delete_parts(session, unsealed, notes=True)
    unsealed.records = unsealed.withdrawals = 0
    unsealed.lost_run = unsealed.lost_run_at = None
    for submission in party.submissions:
        submission.sealed_notes = submission.checksums = None
    party.bar_undo()
    party.inherited, party.has_withdrawn = party.seals, None


def vacate(session: Session, party: Party) -> None:
    """Erases the rows of all that the party has sent. It is leaving until its files have gone too."""
    party.state = PartyState.LEAVING
    party.token_digest = party.join_digest = party.generation = party.result = party.withdrawn_digest = None
    party.people = 0
    session.execute(delete(WithdrawnList).filter_by(project_id=party.project_id, position=party.position))
    erase_mail(party)
    erase_submissions(session, party)


def erase_mail(party: Party) -> None:
    """Forgets the seat's key agreement."""
    party.key_share = party.confirmation = None
    party.inviter_key_share = party.inviter_confirmation = party.wrapped_key = None


def erase_submissions(session: Session, party: Party) -> None:
    """Leaves only the counts of the party's submissions."""
    party.histogram = party.logged = None
    party.bar_undo()
    for submission in party.submissions:
        delete_parts(session, submission, notes=True)
        erase(session, submission)
        submission.checksums = None
