"""The report on an owner's links, and its file with the result joined on. Nothing here sends anything."""

from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from data_owner.checks import examine
from data_owner.columns.mapping import MappedTable
from data_owner.encoding.files import as_people
from data_owner.output.destinations import Destination, FileInUseError
from data_owner.output.tables import as_csv
from data_owner.project import results
from data_owner.project.home import Home
from data_owner.project.session import Session
from data_owner.project.source import Source
from data_owner.project.study_tables import read_tables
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
    schema = home.load().agreed.record_schema
    if not (source and schema):
        raise InputError("Link rates by a column need the file of records.", code="report-needs-file")
    source = _as_linked(home, source, schema)
    columns_named(MappedTable(source.path, schema, source.options).table, by)


def write_report(session: Session, source: Source | None, by: Sequence[str], destination: Destination) -> None:
    """Write the report of a home that has its result."""
    page = report_of(session, source, by).page
    try:
        warnings = destination.write(page.encode())
    except FileInUseError as error:
        raise FileInUseError(f"{error} The result is not affected.", code="file-in-use", **error.facts) from None
    for warning in warnings:
        session.reporter.note(warning)


def report_of(session: Session, source: Source | None, by: Sequence[str]) -> LinksReport:
    """It has the file's groups only if `source` is the very file that was linked."""
    linkage, found = linkage_of(session), None
    if source and session.schema:
        source = _last_linked(session, source, session.schema)
        found = examine(
            source.path,
            session.schema,
            source.options,
            session.terms,
            partial(as_people, is_part=session.terms.standing),
            on_progress=partial(session.reporter.progress, "Reporting"),
        )
        if session.terms.standing:  # the file may still have people who were withdrawn
            held = read_tables(session.home, session.saved.ledger.slot).records["id"]
            found = replace(found, population=found.population.only(held))
    return report_on_links(linkage, found, by)


def with_result(session: Session, source: Source) -> bytes:
    """The file that was last linked as CSV, with the result's columns before its own. They are blank without a link."""
    assert session.schema  # filters that were made elsewhere have no table
    source = _last_linked(session, source, session.schema)
    columns, received = MappedTable(source.path, session.schema, source.options), results.last_received(session)
    table, ids = columns.table, pl.concat(batch.rows.select("row", "id") for batch in columns)
    if received.set_aside is not None:  # such a row may have another person's ID
        ids = ids.filter(~pl.col("row").is_in(received.set_aside["row"].cast(ids["row"].dtype).implode()))
    positions = [at for at, header in enumerate(table.headers) if header]
    as_stored = [at for at in positions if table.headers[at] in (columns.id_header, columns.person_header)]
    cells = pl.concat(table.read(positions, as_stored)).select("row", *map(str, positions))
    cells = cells.with_columns(table.shown[at](cells[str(at)]).alias(str(at)) for at in table.shown if at in positions)
    lines = ids.join(received.lines, on="id").drop("id")
    added = lines.columns[1:]
    joined = cells.join(lines, on="row", how="left", maintain_order="left").select(*added, *map(str, positions))
    headers = [*(f"pivotlink_{name}" for name in added), *(table.headers[at] for at in positions)]
    return BOM_UTF8 + as_csv(joined, headers).content  # by which Excel knows the accents of names


def _last_linked(session: Session, source: Source, schema: Schema) -> Source:
    _refuse_another_file(session, source)
    return _as_linked(session.home, source, schema)


def _refuse_another_file(session: Session, source: Source) -> None:
    """Links are matched to rows by their IDs, so the same file must also be read with the same ID column."""
    saved, (alone, with_options) = session.saved, source.digests()
    file = saved.ledger.file
    assert file
    # A study reads every file with the columns of its first, and so keeps none beside each.
    is_same_file = [alone] == [record.file_sha256 for record in saved.submissions if record.rows][-1:]
    is_same = with_options == file.digest or (is_same_file and file.id_columns in (None, source.id_columns))
    if not is_same:
        raise InputError(
            f"{source.path} is not the file that was last linked, has changed since, or is read with another ID "
            "column or person column.",
            code="other-file-reported",
        )


def linkage_of(session: Session) -> Linkage:
    """What the home knows of its last result."""
    saved, received = session.saved, results.last_received(session)
    assert saved.ledger.file
    listed, links = received.set_aside, received.links
    return Linkage(
        project_id=saved.project_id,
        owner=session.name,
        agreement=session.agreement,
        outcome=saved.ledger.outcome or StudyOutcome(),
        file_name=None if session.terms.standing else saved.submissions[-1].file_name,
        rows=saved.ledger.file.rows,
        set_aside=saved.submissions[-1].set_aside if listed is None else listed.height,
        reasons={} if listed is None else Counter(listed["reason"]),
        people=received.people,
        lines=received.lines,
        run=None if links else saved.ledger.run,
        linked=received.lines["id"] if links else None,
        rows_linked=links.rows if links else 0,
        people_linked=links.people if links else 0,
        pairs=links.pairs if links else 0,
        doubtful=links.doubtful if links else None,
    )


def _as_linked(home: Home, source: Source, schema: Schema) -> Source:
    """A standing study reads each file with the options of its first, where none are given."""
    if first := read_tables(home, home.load().ledger.slot).first:
        return replace(source, options=following(first, source.options, source.path, schema, is_whole=True).options)
    return source
