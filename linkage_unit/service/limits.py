"""How much a party may send. Each limit is checked before the seal is taken, so that none can fail a run."""

from collections.abc import Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from linkage_unit.service import Unit
from linkage_unit.store.generations import Changes, count_people
from linkage_unit.store.models import Party, StoredChunk, Submission
from protocol.errors import Cause, RefusedError
from protocol.terms import Terms


def submissions_left(party: Party, terms: Terms) -> int:
    """How many more of the party's submissions may bring records."""
    return terms.max_submissions - sum(1 for submission in party.submissions if submission.sealed_chunks)


def require_submission_left(party: Party, terms: Terms) -> None:
    """Refuses records from a party that has used up its submissions."""
    if submissions_left(party, terms) <= 0:
        raise RefusedError(
            Cause.TOO_MANY_SUBMISSIONS,
            f"You have sent records as often as the terms allow (max_submissions is {terms.max_submissions}). "
            "Withdrawals are still taken. To link other records, start a new project.",
        )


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


def require_room_for_people(unit: Unit, terms: Terms, party: Party, changes: Sequence[Changes]) -> None:
    """Refuses the last of the `changes` if it brings records, and leaves a standing party with too many people."""
    most = min(terms.max_records, unit.settings.max_records)
    sent = sum(chunk.records for change in changes for chunk in change.chunks)
    if not terms.standing or not changes[-1].chunks or party.people + sent <= most:
        return  # so the refs are read only near the limit
    people = count_people(unit.store.folder, party, changes)
    if people > most:
        raise RefusedError(
            Cause.TOO_MANY_RECORDS,
            f"The submission would leave you with {people:,} people, which is more than the {most:,} that "
            f"{'the terms allow' if most == terms.max_records else 'this linkage unit takes'}. "
            "Add withdrawals to it, or discard it and send fewer.",
        )
