"""Gathers from a home what its receipt tells. The words are in `messages/receipt.py`."""

from data_owner.messages.receipt import ExportEntry, Receipt, SubmissionEntry
from data_owner.project.invitation import Agreement
from data_owner.project.state import Saved
from protocol.messages import Role


def receipt_text(saved: Saved, *, ending: str | None = None) -> str:
    """`ending` says how the owner is ending its part, if it is."""
    agreement = Agreement.model_validate_json(saved.agreement)
    return Receipt(
        project_id=saved.project_id,
        owner=saved.party or agreement.terms.names[saved.role is Role.JOINER],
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
        threshold=saved.outcome.threshold if saved.outcome else None,
        ending=ending,
    ).as_text()


def _submissions(saved: Saved) -> list[SubmissionEntry]:
    if sent := saved.sent:
        return [
            SubmissionEntry(
                number=1,
                is_sealed=saved.sealed,
                sealed_at=sent.sealed_at,
                rows=sent.rows or sent.records + sent.set_aside,
                set_aside=sent.set_aside,
                people_sent=sent.records,
                file_name=sent.file_name,
                file_sha256=sent.file_sha256,
                source_digest=sent.source_digest,
            )
        ]
    return [
        SubmissionEntry(
            number=record.number,
            sealed_at=record.sealed_at,
            rows=record.rows,
            set_aside=record.set_aside,
            people_sent=record.people_sent,
            people_withdrawn=record.people_withdrawn,
            file_name=record.file_name,
            file_sha256=record.file_sha256,
        )
        for record in saved.submissions
    ]
