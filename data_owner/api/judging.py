"""The report on an owner's links. It is made from the home and the file, and nothing here sends anything."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from data_owner.checks import examine
from data_owner.columns.mapping import MappedTable
from data_owner.encoding.files import as_people
from data_owner.output.destinations import Destination, FileInUseError
from data_owner.project import results
from data_owner.project.home import Home
from data_owner.project.invitation import Agreement
from data_owner.project.roster import read_holdings
from data_owner.project.session import Session, StudySession
from data_owner.project.source import Source
from data_owner.project.top_ups import following
from data_owner.reports.groups import columns_named
from data_owner.reports.on_links import Linkage, LinksReport, report_on_links
from protocol.errors import InputError
from protocol.schema import Schema
from protocol.studies import StudyOutcome


def check_columns(home: Home, source: Source | None, by: Sequence[str]) -> None:
    """Refuse a column that the report could not be broken down by, before anything is sent."""
    if not by:
        return
    schema = Agreement.model_validate_json(home.load().agreement).record_schema
    if not (source and schema):
        raise InputError("Link rates by a column need the file of records.", code="report-needs-file")
    source = _as_linked(home, source, schema)
    columns_named(MappedTable(source.path, schema, source.options).table, by)


def write_report(
    session: Session | StudySession, source: Source | None, by: Sequence[str], destination: Destination
) -> None:
    """Write the report of a home that has its result."""
    page = report_of(session, source, by).page
    try:
        warnings = destination.write(page.encode())
    except FileInUseError as error:
        raise FileInUseError(f"{error} The result is not affected.", code="file-in-use", **error.facts) from None
    for warning in warnings:
        session.reporter.note(warning)


def report_of(session: Session | StudySession, source: Source | None, by: Sequence[str]) -> LinksReport:
    """It has the file's groups only if `source` is the very file that was linked."""
    linkage, found = linkage_of(session), None
    if source and session.schema:
        _refuse_another_file(session, source)
        source = _as_linked(session.home, source, session.schema)
        found = examine(
            source.path,
            session.schema,
            source.options,
            session.terms.max_variants,
            partial(as_people, is_part=session.terms.standing),
            on_progress=partial(session.reporter.progress, "Reporting"),
        )
        if session.terms.standing:  # the file may still have people who were withdrawn
            held = read_holdings(session.home, session.saved.ledger.slot).roster["id"]
            found = replace(found, population=found.population.only(held))
    return report_on_links(linkage, found, by)


def _refuse_another_file(session: Session | StudySession, source: Source) -> None:
    """Links are matched to rows by their IDs, so the same file must also be read with the same ID column."""
    saved, (alone, with_options) = session.saved, source.digests()
    if saved.sent:
        is_same = with_options == saved.sent.source_digest or (
            (alone, source.id_columns) == (saved.sent.file_sha256, saved.sent.id_columns)
        )
    else:
        assert saved.ledger.file
        files = [record.file_sha256 for record in saved.submissions if record.rows]
        is_same = with_options == saved.ledger.file.digest or [alone] == files[-1:]
    if not is_same:
        raise InputError(
            f"{source.path} is not the file that was last linked, has changed since, or is read with another ID "
            "column or person column.",
            code="other-file-reported",
        )


def linkage_of(session: Session | StudySession) -> Linkage:
    """What the home knows of its last result."""
    saved = session.saved
    known = partial(Linkage, project_id=saved.project_id, owner=session.name, agreement=session.agreement)
    if isinstance(session, StudySession):
        assert saved.ledger.file
        holdings = read_holdings(session.home, saved.ledger.slot)
        set_aside = holdings.set_aside
        return known(
            outcome=saved.ledger.outcome or StudyOutcome(),
            file_name=None if session.terms.standing else saved.submissions[-1].file_name,
            rows=saved.ledger.file.rows,
            set_aside=set_aside.height,
            reasons=Counter(set_aside["reason"]),
            people=holdings.roster["ref"].drop_nulls().n_unique(),
            run=saved.ledger.run,
        )
    assert saved.sent
    assert saved.outcome
    matches, listed = results.read_matches(session), results.read_set_aside(session, saved.sent)
    return known(
        outcome=saved.outcome,
        file_name=saved.sent.file_name,
        rows=saved.sent.rows or saved.sent.records + saved.sent.set_aside,
        set_aside=saved.sent.set_aside,
        reasons={} if listed is None else Counter(listed["reason"]),
        people=saved.sent.records,
        linked=matches.lines["id"],
        rows_linked=matches.rows,
        people_linked=matches.people,
        pairs=matches.pairs,
        doubtful=matches.doubtful,
    )


def _as_linked(home: Home, source: Source, schema: Schema) -> Source:
    """A standing study reads each file with the options of its first, where none are given."""
    if first := read_holdings(home, home.load().ledger.slot).first:
        return replace(source, options=following(first, source.options, source.path, schema, is_whole=True).options)
    return source
