"""Linking a file: the one call that does an owner's share of the work."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from data_owner.advice import PYTHON
from data_owner.client.transport import RETRY_SECONDS
from data_owner.home.folder import Home
from data_owner.project.session import Session, open_session
from data_owner.reporting import Reporter, ignore
from protocol.messages import Outcome
from protocol.terms import Terms

if TYPE_CHECKING:
    import polars as pl

    from data_owner.records.reading import Records


def _no_rows() -> "pl.DataFrame":
    import polars as pl  # the table library, which `status` and `delete` can do without

    return pl.DataFrame(schema=dict.fromkeys(("id", "ref", "partner_ref"), pl.String))


@dataclass(frozen=True, kw_only=True)
class Result:
    """What `link` found, and how the pairs were decided. `pairs` and `records_sent` count people.

    `rows` has the lines of the result file, with each ID exactly as it was given. The two frames are no part of a
    result's repr, which so holds no ID, nor of its equality.
    """

    pairs: int
    records_sent: int
    set_aside: int
    terms: Terms
    outcome: Outcome
    fingerprint: str | None
    rows_read: int = 0
    rows_linked: int = 0
    people_linked: int = 0
    doubtful: int | None = None
    rows: "pl.DataFrame" = field(default_factory=_no_rows, repr=False, compare=False)
    set_aside_rows: "pl.DataFrame | None" = field(default=None, repr=False, compare=False)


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
    date_order: str | None = None,
    day_numbers: str | None = None,
    retry_for: float = RETRY_SECONDS,
    passphrase: str | None = None,
    on_note: Callable[[str], None] = ignore,
    on_progress: Callable[[str, float], None] = ignore,
) -> Result:
    """Encode `file`, upload it, wait for the other owner and the linkage unit, and return the matches.

    They are also written to `out`, if that is given.
    Called again after any interruption, it carries on. Once the upload is sealed, `file` may be None.
    `columns` maps a schema field to the header, or headers, that hold it. `on_progress` gets a step and its share.
    """
    # These load the table library, which `status` and `delete` can do without.
    from data_owner.output import result_files
    from data_owner.project import results, steps
    from data_owner.records.reading import as_input, read_options
    from data_owner.records.source import Source

    own, destination = Home(Path(home), passphrase), None if out is None else Path(os.path.realpath(out))
    source = None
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
            date_order=date_order,
            day_numbers=day_numbers,
        )
        source = Source(as_input(file), options)
    if destination:
        result_files.check_destination(destination, [*own.files, *(source.files if source else [])])

    with open_session(own, Reporter(PYTHON.notes(on_note), on_progress), retry_for) as session, session.locked():
        assert isinstance(session, Session)
        sent = steps.send_records(session, source, destination)
        outcome = steps.receive_matches(session)
        matches, set_aside = results.read_matches(session), results.read_set_aside(session, sent)
        if destination and set_aside is not None:
            result_files.write_set_aside(set_aside, result_files.set_aside_path(destination))
        if destination and (disarmed := result_files.write_matches(matches.lines, destination)):
            on_note(
                f"IDs that a spreadsheet would run as a formula: {disarmed:,}. "
                "Each has an apostrophe put before it in the result."
            )
        return Result(
            pairs=matches.pairs,
            records_sent=sent.records,
            set_aside=sent.set_aside,
            terms=session.terms,
            outcome=outcome if matches.pairs else steps.without_estimate(outcome),
            fingerprint=session.saved.fingerprint,
            rows_read=sent.rows or sent.records + sent.set_aside,
            rows_linked=matches.rows,
            people_linked=matches.people,
            doubtful=matches.doubtful,
            rows=matches.lines,
            set_aside_rows=set_aside,
        )
