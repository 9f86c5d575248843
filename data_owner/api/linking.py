"""Linking a file: the one call that does an owner's share of the work."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from data_owner.api.withdrawing import Ids, as_id_list
from data_owner.messages.catalogue import PYTHON
from data_owner.messages.errors import Caution, Reporter, ignore
from data_owner.output.destinations import LINKS_REPORT, Destination, files_among
from data_owner.project.home import Home
from data_owner.project.network import checked_choice
from data_owner.project.plan import Plan
from data_owner.project.session import Session, open_session
from data_owner.project.state import without_estimate
from data_owner.project.transport import RETRY_SECONDS
from protocol.errors import InputError
from protocol.messages import Measured, Outcome
from protocol.studies import StudyOutcome
from protocol.terms import Terms

if TYPE_CHECKING:
    import polars as pl

    from data_owner.project.preparing import Sent
    from data_owner.project.results import Received
    from data_owner.reading import Records


def _no_rows() -> "pl.DataFrame":
    import polars as pl  # the table library, which `status` and `delete` can do without

    return pl.DataFrame(schema=dict.fromkeys(("id", "ref", "partner_ref"), pl.String))


@dataclass(frozen=True, kw_only=True)
class Result:
    """What `link` found, and how the pairs were decided. `pairs` and `records_sent` count people.

    `rows` has the lines of the result file, with each ID exactly as it was given. The frames are no part of a result's
    repr, which so holds no ID, nor of its equality. With match keys and 100 links or more, `field_agreement` has for
    each field the share of the links in which it agrees. With grades too, `field_weights` has what its agreeing and
    its differing count for, in bits against a blank.

    An owner in a study does not learn who was linked, so there `pairs`, `rows_linked` and `people_linked` are None, and
    the other counts are those of its last file. `run` and the fields after it belong to a study alone.
    """

    pairs: int | None
    records_sent: int
    set_aside: int
    terms: Terms
    outcome: Outcome | StudyOutcome
    fingerprint: str | None
    rows_read: int = 0
    rows_linked: int | None = 0
    people_linked: int | None = 0
    doubtful: int | None = None
    rows: "pl.DataFrame" = field(default_factory=_no_rows, repr=False, compare=False)
    set_aside_rows: "pl.DataFrame | None" = field(default=None, repr=False, compare=False)
    field_agreement: dict[str, float] | None = field(default=None, hash=False)
    field_weights: dict[str, tuple[float, float]] | None = field(default=None, hash=False)
    plan: Plan | None = field(default=None, compare=False)
    run: int | None = None
    people_withdrawn: int = 0
    rows_left_out: int = 0
    keys_changed: int = 0
    changes: "pl.DataFrame | None" = field(default=None, repr=False, compare=False)

    @property
    def measured(self) -> Measured | None:
        """With a gold field, the `precision` and `recall` that it has measured."""
        return self.outcome.measured


@PYTHON.advising()
def link(
    file: "Records | None",
    *,
    out: str | os.PathLike[str] | None = None,
    home: str | os.PathLike[str],
    id_column: str = "id",
    person_column: str | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    recode: Mapping[str, Mapping[object, object]] | Sequence[str] | None = None,
    without: str | Sequence[str] | None = None,
    accept: str | Sequence[str] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    hidden_rows: str | None = None,
    quotes: str | None = None,
    date_order: str | None = None,
    day_numbers: str | None = None,
    replace: bool = False,
    readmit: Ids | None = None,
    yes: bool = False,
    dry_run: bool = False,
    report: str | os.PathLike[str] | None = None,
    report_by: str | Sequence[str] = (),
    overwrite: bool = False,
    wait: float | None = None,
    retry_for: float = RETRY_SECONDS,
    passphrase: str | None = None,
    proxy: str | None = None,
    no_proxy: bool = False,
    on_note: Callable[[str], None] = ignore,
    on_progress: Callable[[str, float], None] = ignore,
) -> Result:
    """Encode `file`, upload it, wait for the other owners and the linkage unit, and return the matches or keys.

    They are also written to `out`, if that is given.
    Called again after any interruption, it carries on. Once the upload is sealed, `file` may be None.
    After `wait` seconds of waiting in all, it raises `NotYetError`, or `UnreachableError` if the linkage unit is away.
    `columns` maps a schema field to the header, or headers, that hold it. `on_progress` gets a step and its share.

    In a standing study, `file` adds and corrects rows, and with `replace` the others are dropped. `readmit` lists
    withdrawn people who may come back. A file that looks wrong raises `StoppedError`, unless `yes` is given.
    With `dry_run`, the result has only the `plan` and the file's counts, and nothing is sent or written.

    `report` is the path of a page on the links, which has link rates by the columns `report_by` too.
    A file that is no earlier output of this call is replaced only with `overwrite`.
    """
    # These load the table library, which `status` and `delete` can do without.
    from data_owner.api import judging
    from data_owner.output.tables import ResultFiles
    from data_owner.project import results, steps, taking_back
    from data_owner.project.preparing import Request, Sent
    from data_owner.project.source import Source
    from data_owner.reading import as_input, options_for, read_options

    own, source = Home(Path(home), passphrase), None
    if file is not None:
        options = read_options(
            id_column=id_column,
            person_column=person_column,
            columns=columns,
            recode=recode,
            without=without,
            accept=accept,
            encoding=encoding,
            sheet=sheet,
            hidden_rows=hidden_rows,
            quotes=quotes,
            date_order=date_order,
            day_numbers=day_numbers,
        )
        records = as_input(file)
        source = Source(records, options_for(records, options))
    readmitted = None if readmit is None else as_id_list(readmit)
    by = [report_by] if isinstance(report_by, str) else list(report_by)
    if by and report is None:
        raise InputError("Columns to report by need a report.", code="no-report-asked")

    reporter = Reporter(PYTHON.notes(on_note), on_progress)
    with open_session(own, reporter, retry_for, checked_choice(proxy, no_proxy), wait) as session, session.locked():
        inputs = files_among(file, readmitted)
        destination = page = None
        if out is not None:
            destination = ResultFiles.claim(
                out, is_standing=session.terms.standing, overwrite=overwrite, sparing=inputs
            )
        if report is not None:
            sparing = [*inputs, *(destination.paths if destination else [])]
            page = Destination.claim(report, LINKS_REPORT, overwrite=overwrite, sparing=sparing)
            judging.check_columns(own, source, by)
        if replace or readmitted is not None:
            if not session.terms.standing:
                raise InputError("Only a standing project has earlier files and withdrawals.", code="not-standing")
            if not source:
                raise InputError("Replacing rows and readmitting people both need a file.", code="no-file")
        if not dry_run:
            taking_back.send_kept_lists(session)
        if source:
            request = Request(
                source=source,
                digests=source.digests(),
                replace=replace,
                readmit=readmitted,
                yes=yes,
                dry_run=dry_run,
                out=destination,
            )
            if dry_run:
                return _as_rehearsed(session, steps.rehearse(session, request))
            sent = steps.send(session, request)
        elif dry_run:
            return _as_rehearsed(session, steps.rehearse_without_file(session, yes=yes))
        else:
            steps.carry_on(session, yes=yes)
            sent = Sent()

        def write(received: "Received") -> None:
            if destination:
                destination.write(received.lines, received.set_aside, received.changes, reporter.note)

        received = results.receive(session, write, and_others=not sent.is_sealed)
        if session.is_asked_to_accept:  # an owner whose files a scheduler sends may never ask for the status
            reporter.note(Caution("An amendment of the study is waiting for you.", code="amendment-awaits-you"))
        if page:
            judging.write_report(session, source, by, page)
        return _as_result(session, received, sent.plan)


def _as_rehearsed(session: Session, sent: "Sent") -> Result:
    file = sent.file
    return Result(
        pairs=None,
        records_sent=file.people_sent if file else 0,
        set_aside=0 if sent.set_aside is None else sent.set_aside.height,
        terms=session.terms,
        outcome=StudyOutcome(),
        fingerprint=session.saved.fingerprint,
        rows_read=file.rows if file else 0,
        rows_linked=None,
        people_linked=None,
        set_aside_rows=sent.set_aside,
        plan=sent.plan,
        people_withdrawn=file.people_withdrawn if file else 0,
        rows_left_out=file.left_out if file else 0,
    )


def _as_result(session: Session, received: "Received", plan: Plan | None) -> Result:
    ledger, links = session.saved.ledger, received.links
    assert ledger.file
    outcome = ledger.outcome or StudyOutcome()
    if links and not links.pairs:
        outcome = without_estimate(outcome)
    return Result(
        pairs=links.pairs if links else None,
        records_sent=ledger.file.people_sent,
        set_aside=session.saved.submissions[0].set_aside if received.set_aside is None else received.set_aside.height,
        terms=session.terms,
        outcome=outcome,
        fingerprint=session.saved.fingerprint,
        rows_read=ledger.file.rows,
        rows_linked=links.rows if links else None,
        people_linked=links.people if links else None,
        doubtful=links.doubtful if links else None,
        rows=received.lines,
        set_aside_rows=received.set_aside,
        field_agreement=session.encoding.field_agreement(outcome.field_agreement),
        field_weights=session.encoding.by_field(outcome.field_weights),
        plan=plan,
        run=None if links else ledger.run,
        people_withdrawn=ledger.file.people_withdrawn,
        rows_left_out=ledger.file.left_out,
        keys_changed=received.changed,
        changes=received.changes,
    )
