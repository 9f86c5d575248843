"""How much a party may send. Each limit is checked before the seal is taken, so that none can fail a run."""

from collections.abc import Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from linkage_unit.service import Unit
from linkage_unit.store.changes import Changes, count_people
from linkage_unit.store.models import Attachment, PartKind, Party, StoredChunk, Submission
from protocol.errors import Cause, RefusedError
from protocol.studies import KEY_BYTES
from protocol.terms import Terms
from protocol.wire import REF_BYTES

# Our own client notes about 50 bytes for each row that a file changes, and a withdrawal must never find its notes full.
_NOTE_BYTES_A_PERSON, _LEAST_NOTE_BYTES = 256, 2**26
_CLAIM_BYTES = REF_BYTES + KEY_BYTES


def submissions_left(party: Party, terms: Terms) -> int:
    """How many more of the party's submissions may bring records or corrections."""
    return max(terms.max_submissions - sum(submission.is_spent for submission in party.submissions), 0)


def require_submission_left(party: Party, terms: Terms) -> None:
    """Refuses records from a party that has used up its submissions, but for the first repair after each restore."""
    is_repair = (party.latest_submission.lost_run_at or 0) > (party.repaired_at or 0)
    if not submissions_left(party, terms) and not is_repair:
        raise RefusedError(
            Cause.TOO_MANY_SUBMISSIONS,
            f"You have sent records as often as the terms allow (max_submissions is {terms.max_submissions}). "
            "Withdrawals are still taken. To link other records, start a new project.",
        )


def may_undo_drops(party: Party, terms: Terms) -> bool:
    """Drops alone spend no submission, so without a bound an owner could test person after person by the outcome."""
    undone = (party.submissions[submission.undoes - 1] for submission in party.submissions if submission.undoes)
    return sum(not submission.is_spent for submission in undone) < terms.max_submissions


def require_room_for_chunk(
    session: Session, submission: Submission, refs: int, filters: int, terms: Terms, most_filters: int
) -> None:
    """The terms bound an owner's people. The server bounds its filters, which are what takes room and time."""
    if submission.records + refs > terms.max_records:
        raise RefusedError(
            Cause.TOO_MANY_RECORDS, f"The upload would pass the {terms.max_records:,} records that the terms allow."
        )
    if terms.match_keys:  # whose records are all parts of a person
        filters = refs
    elif submission.records * terms.records_per_ref + filters <= most_filters:
        return  # so the chunks are added up only near the limit
    stored = select(func.sum(StoredChunk.records)).filter_by(**submission.chunk_key)
    held = submission.records if terms.match_keys else session.scalar(stored) or 0
    if held + filters > most_filters:
        counting = " Each variant of a person counts as one." if terms.max_variants > 1 and not terms.match_keys else ""
        raise RefusedError(
            Cause.TOO_MANY_RECORDS,
            f"The upload would pass the {most_filters:,} records that this linkage unit takes.{counting}",
        )


def require_room_for_list(submission: Submission, refs: int, most: int) -> None:
    """No party has more people than the server's limit, so any party can withdraw them all in one submission."""
    if submission.withdrawals + refs > most:
        raise RefusedError(
            Cause.TOO_MANY_RECORDS,
            f"The submission would pass the {most:,} withdrawals that this linkage unit takes at once. "
            "Seal it, and send the rest in the next.",
        )


def require_room_for_attachment(session: Session, new: Attachment, terms: Terms, most_people: int) -> None:
    """A party's notes are bounded over the study's life, and its claims in each submission."""
    stored = select(func.sum(Attachment.size)).filter_by(
        project_id=new.project_id, position=new.position, kind=new.kind
    )
    people = min(terms.max_records * terms.max_submissions, most_people)
    if new.kind == PartKind.NOTE:
        most = max(people * _NOTE_BYTES_A_PERSON, _LEAST_NOTE_BYTES)
        if (session.scalar(stored) or 0) + new.size > most:
            raise RefusedError(
                Cause.TOO_LARGE, f"Your notes would pass the {most:,} bytes that this linkage unit keeps for a party."
            )
    elif new.kind == PartKind.CLAIMS:
        claimed = session.scalar(stored.filter_by(submission=new.submission)) or 0
        if claimed + new.size > people * _CLAIM_BYTES:
            cause = f"The submission would pass the {people:,} claims that it may have."
            raise RefusedError(Cause.TOO_MANY_RECORDS, cause)


def require_room_for_people(unit: Unit, terms: Terms, party: Party, changes: Sequence[Changes]) -> None:
    """Refuses the last of the `changes` if it brings records, and leaves a standing party with too many people."""
    most = min(terms.max_records, unit.settings.max_records)
    sent = sum(chunk.records for change in changes for chunk in change.chunks)
    is_undoing = any(change.submission.undoes for change in changes)
    if not terms.standing or not changes[-1].chunks or (party.people + sent <= most and not is_undoing):
        return  # so the refs are read only near the limit
    people = count_people(unit.store.folder, party, changes)
    if people > most:
        raise RefusedError(
            Cause.TOO_MANY_RECORDS,
            f"The submission would leave you with {people:,} people, which is more than the {most:,} that "
            f"{'the terms allow' if most == terms.max_records else 'this linkage unit takes'}. "
            "Add withdrawals to it, or discard it and send fewer.",
        )
