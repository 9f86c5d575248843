"""What a home holds, for a face that keeps showing it. Nothing here takes its lock, or is public."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from data_owner.api.judging import linkage_of, report_of, with_result
from data_owner.api.managing import Project, describe
from data_owner.api.starting import as_names
from data_owner.messages.errors import Caution, Reporter
from data_owner.output import tables
from data_owner.project import amending, holding_back, person_keys, results
from data_owner.project.amendments import Amendment
from data_owner.project.home import Home
from data_owner.project.invitation import Agreement, Invitation
from data_owner.project.keep_out import KeepOut
from data_owner.project.session import open_session
from data_owner.project.source import Source
from data_owner.project.state import Saved, SubmissionRecord
from data_owner.project.study_tables import read_tables
from data_owner.project.withdrawals import CURRENT, as_rows, find_people
from data_owner.reading import ReadOptions
from data_owner.reports.on_links import Linkage, LinksReport
from protocol.errors import InputError
from protocol.terms import Delivery


class Upload(NamedTuple):
    """A file, and the number of its submission. A data frame has an empty `sha256`."""

    name: str
    sha256: str
    number: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Overview:
    """How far this owner has come, by its home alone.

    `invitations` are the inviter's, for the partners who do not have the key yet. `files` has the SHA-256 of
    each submission's file. `result` changes whenever the result does, and is None before there is one.

    `unanswered` is this owner's own invitation, until the linkage unit is known to have taken its acceptance.
    `unsealed` is a file that was begun, and is not known to be among the `sealed`. `has_sent` is false again once a
    first file is undone.

    `amendments` counts those in effect, and `admission` is the one that invited this home. A home that `succeeds` a
    lost one has yet to send its first file.
    """

    project_id: str
    name: str
    server: str
    agreement: Agreement
    members: tuple[str, ...]
    inviter: str
    amendments: int
    admission: str | None
    succeeds: bool
    invitations: dict[str, str]
    invitations_expire_at: datetime | None
    unanswered: str | None
    fingerprint: str | None
    is_agreed: bool
    is_sealed: bool
    has_sent: bool
    is_pending: bool
    is_held_back: bool
    sealed: list[Upload]
    unsealed: Upload | None
    files: list[str | None]
    identifying: set[str]
    run: int
    result: str | None


class WithdrawalPreview(NamedTuple):
    """How many `people` would go if each of the `lists` were withdrawn, their `ids`, and any notes on the lists.

    `others` are the IDs that only share a person key with somebody on the first list. A list `is_unchecked` if the
    home knows nobody yet, and each of its lines then counts as a person.
    """

    lists: list[list[str]]
    people: int
    ids: list[str]
    others: list[str]
    notes: list[str]
    is_unchecked: bool = False


def overview(home: Home) -> Overview:
    """Read the home's state."""
    is_barred = holding_back.is_held_back(home)  # read first, since it is lifted last
    saved = home.load()
    sealed, unsealed = _uploads(saved)
    agreement, ledger, linked = saved.agreed, saved.ledger, saved.linked_columns
    invitations = {partner: seat.invitation for partner, seat in (saved.proposal or saved).seats.items()}
    result = f"{ledger.run} {len(saved.submissions)} {ledger.file.digest}" if ledger.run and ledger.file else None
    gives_pairs = agreement.terms.result is Delivery.PAIRS
    has_key = bool(saved.fingerprint and not saved.seats) if agreement.record_schema else saved.introduced
    begun = [ledger.pending.record] if gives_pairs and ledger.pending else []
    return Overview(
        project_id=saved.project_id,
        name=saved.party,
        server=saved.address.url,
        agreement=agreement,
        members=saved.membership.members,
        inviter=saved.membership.inviter,
        amendments=len(saved.amendments),
        admission=saved.admission,
        succeeds=saved.is_reinvited and not ledger.file,
        invitations={partner: invitation.to_text() for partner, invitation in invitations.items()},
        invitations_expire_at=saved.invitation_expires_at,
        unanswered=saved.invitation.to_text() if saved.invitation and not saved.introduced else None,
        fingerprint=saved.fingerprint,
        is_agreed=has_key and saved.is_seated,
        is_sealed=saved.sealed,
        has_sent=saved.sealed and bool(ledger.file or not agreement.terms.standing),
        is_pending=bool(ledger.pending and ledger.pending.is_in_outbox),
        is_held_back=is_barred,
        sealed=sealed,
        unsealed=unsealed,
        files=[record.file_sha256 for record in (*saved.submissions, *begun)],
        identifying={*linked.ids, *linked.people, *linked.fields},
        run=0 if gives_pairs else ledger.run,
        result="pairs" if gives_pairs and result else result,
    )


def cautions_on(invitation: Invitation, homes: Iterable[Home]) -> list[Caution]:
    """Why an invitation may not be one to accept, for the screen that shows it. Nothing is sent.

    The codes are `invitation-expired`, by this computer's clock, and `own-invitation` if one of the `homes` has made
    it. Neither bars `join`: the clock may be wrong, and one person may play both owners for a trial. Homes that do not
    open are passed over. An invitation of release 2 has no `expires_at`, and none shows whether it has been used.
    """
    cautions = []
    if invitation.expires_at and invitation.expires_at <= datetime.now(UTC):
        cause = f"This invitation expired on {invitation.expires_at:%Y-%m-%d}. Ask {invitation.sender} for a new one."
        cautions.append(Caution(cause, code="invitation-expired"))
    for home in homes:
        with suppress(InputError, OSError):
            if ((saved := home.load()).project_id, saved.party) == (invitation.project_id, invitation.sender):
                cause = (
                    f"This is your own invitation, from the project in {home.folder}. Send it to {invitation.invitee}. "
                    "It works once, so if you accept it here, they cannot."
                )
                return [*cautions, Caution(cause, code="own-invitation", home=home.folder)]
    return cautions


def _uploads(saved: Saved) -> tuple[list[Upload], Upload | None]:
    def upload(record: SubmissionRecord) -> Upload:
        return Upload(record.file_name or "A data frame", record.file_sha256 or "", record.number)

    pending = saved.ledger.pending
    sealed = [upload(record) for record in saved.submissions if record.rows]  # a withdrawal has none
    return sealed, upload(pending.record) if pending and pending.file else None


def peek(home: Home) -> Project:
    """`status` with one try, and without any step of the key agreement."""
    with open_session(home, Reporter(), retry_for=0) as session:
        return describe(session)


def last_linkage(home: Home) -> Linkage:
    """The counts and the outcome of the home's result."""
    with open_session(home, Reporter()) as session:
        return linkage_of(session)


def last_report(
    home: Home, file: tuple[Path, ReadOptions] | None, by: Sequence[str], reporter: Reporter
) -> LinksReport:
    """The report on the home's result."""
    with open_session(home, reporter) as session:
        return report_of(session, Source(*file) if file else None, by)


def last_file_with_result(home: Home, file: Path, options: ReadOptions) -> bytes:
    """As CSV. It raises unless this is the very file that was last linked."""
    with open_session(home, Reporter()) as session:
        return with_result(session, Source(file, options))


def last_tables(home: Home) -> dict[str, pl.DataFrame]:
    """The `result`, and the lists of `set-aside` rows and of `changes` if they have any lines."""
    with open_session(home, Reporter()) as session:
        received = results.last_received(session)
    lists = {"set-aside": received.set_aside, "changes": received.changes}
    return {"result": received.lines} | {name: rows for name, rows in lists.items() if rows is not None and rows.height}


def preview_withdrawal(home: Home, lines: list[str], chosen: Collection[str] = ()) -> WithdrawalPreview:
    """Whom a list names, with those of the `others` that are `chosen`. It raises as `withdraw` would for the list."""
    with open_session(home, Reporter()) as session:
        if session.saved.is_reinvited and not session.saved.ledger.file:
            rows = as_rows(lines).unique("line", keep="last", maintain_order=True)
            barred = rows.select(pl.coalesce("id", "person")).to_series().to_list()
            return WithdrawalPreview([lines], len(barred), barred, [], [], is_unchecked=True)
        held, ref_key = read_tables(home, session.saved.ledger.slot), session.saved.ref_key
        if not (held.first and ref_key):
            raise InputError("Only a standing study that you have sent people to takes withdrawals.", code="no-people")
        find = partial(find_people, tables=held, ref_key=bytes.fromhex(ref_key), keep_out=KeepOut(session.saved))
        lists, found = [lines], [find(lines)]
        others: list[str] = []
        with suppress(InputError):  # damaged keys never bar a withdrawal
            others = person_keys.sharing_keys(session, found[0].rows["id"]).to_list()
        if also := [other for other in others if other in chosen]:
            lists.append([CURRENT, held.first.id_column, *also])  # the titles leave no doubt who is meant
            found.append(find(lists[1]))
    return WithdrawalPreview(
        lists,
        sum(named.people for named in found),
        [one for named in found for one in named.ids],
        others,
        [note for named in found for note in named.notes],
    )


def preview_amendment(home: Home, changes: dict[str, Any]) -> Amendment:
    """What `amend` would propose with these arguments. It raises as that would for an amendment that cannot be."""
    names = {change: as_names(changes[change]) for change in ("add", "reinvite", "remove")}
    with open_session(home, Reporter()) as session:
        return amending.preview(session, changes | names)


def as_csv(table: pl.DataFrame) -> bytes:
    """One of `last_tables`, as `link` writes it."""
    return tables.as_csv(table).content


def sha256_of(file: Path) -> str:
    """As a submission's record has it."""
    return Source(file, ReadOptions()).digests()[0]


def hold_back(home: Home) -> None:
    """Bar the file that is being sent. It is all here that changes a home, and it counts at once."""
    holding_back.hold_back(home)
