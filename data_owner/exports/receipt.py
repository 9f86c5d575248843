"""Gathers from a home what its receipt tells. The words are in `messages/receipt.py`."""

from heapq import merge

from data_owner.messages.receipt import AmendmentEntry, ExportEntry, Receipt, SubmissionEntry
from data_owner.project.state import Saved
from protocol.amendments import digest_of
from protocol.messages import Outcome


def receipt_text(saved: Saved, *, ending: str | None = None) -> str:
    """`ending` says how the owner is ending its part, if it is."""
    agreement = saved.agreed
    return Receipt(
        project_id=saved.project_id,
        owner=saved.party,
        purpose=agreement.purpose,
        server=saved.address.url,
        terms=agreement.terms,
        schema=agreement.record_schema,
        fingerprint=saved.fingerprint,
        is_sealed=saved.sealed,
        submissions=_submissions(saved),
        exports=[
            ExportEntry(
                written_at=record.written_at,
                recipient=record.recipient,
                rows=record.rows,
                people=record.people,
                unique=record.unique,
                columns=record.columns,
                disclosed=record.disclosed,
                check_code=record.check_code,
                run=record.run,
                file_name=record.file_name,
                file_sha256=record.file_sha256,
            )
            for record in saved.exports
        ],
        threshold=outcome.threshold if isinstance(outcome := saved.ledger.outcome, Outcome) else None,
        ending=ending,
        amendments=[
            AmendmentEntry(
                amendment=kept.read,
                digest=digest_of(kept.text),
                accepted_by=saved.membership_after(place).must_accept(kept.read),
                noted_at=kept.noted_at,
                is_lost=place >= len(saved.amendments),
            )
            for place, kept in enumerate((*saved.amendments, *saved.lost_amendments))
        ],
    ).as_text()


def _submissions(saved: Saved) -> list[SubmissionEntry]:
    """Those that are sealed, and a file of pairs that was begun. The home has the digest of its last file alone."""
    ledger = saved.ledger
    begun = ledger.pending if ledger.pending and not ledger.pending.is_in_outbox else None
    file = begun.file if begun else ledger.file
    last = next((record for record in reversed(saved.submissions) if record.rows or record.undoes), None)
    sealed = merge(saved.submissions, saved.sent_elsewhere, key=lambda record: record.number)
    return [
        SubmissionEntry(
            **record.model_dump(exclude={"stamp", "frame_sha256"}),
            is_sealed=not begun,
            source_digest=file.digest if file and (begun or record is last) else None,
        )
        for record in ([begun.record] if begun else sealed)
    ]
