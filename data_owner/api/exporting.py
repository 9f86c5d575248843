"""Exporting a study's clinical columns for one recipient."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from data_owner.messages.catalogue import PYTHON
from data_owner.messages.errors import Caution, Reporter, StoppedError, ignore
from data_owner.output.destinations import Destination, FileInUseError, export_form, exposure, files_among
from data_owner.project import handshake, history
from data_owner.project.home import Home
from data_owner.project.session import Session, open_session
from data_owner.project.state import ExportRecord, Saved
from protocol.errors import InputError, PivotlinkError
from protocol.messages import State

if TYPE_CHECKING:
    import polars as pl

    from data_owner.reading import Input, Reading, ReadOptions, Records


@dataclass(frozen=True, kw_only=True)
class Export:
    """What `export` gave. `rows` has `person` and the kept columns, and no cell has an apostrophe added.

    `left_out` counts the file's rows without a key, and `unique` the people with a row that nobody else has. Owners
    who see the same `check_code` have the same study, recipient and `run`, so that their files join fully.
    """

    rows: "pl.DataFrame" = field(repr=False, compare=False)
    left_out: int
    people: int
    unique: int
    check_code: str
    run: int


@PYTHON.advising()
def export(
    file: "Records",
    *,
    keep: str | Sequence[str],
    recipient: str,
    home: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    disclose: str | Sequence[str] = (),
    overwrite: bool = False,
    yes: bool = False,
    passphrase: str | None = None,
    on_note: Callable[[str], None] = ignore,
    **reading: "Unpack[Reading]",
) -> Export:
    """Give the columns `keep` of each linked row under the recipient's pseudonyms and, given `out`, write them there.

    A column that gives back an ID or a linkage field is refused unless it is in `disclose` too. So is a file with rows
    that are not the people who were linked under their IDs. If those are few, `yes` leaves them out. It also lets a
    standing study's export go on when the linkage unit cannot be asked whether the home has every withdrawal.

    In a study with grades, `keep` may name `certainty`, which is that of the very keys that are exported.
    """
    # These load the table library, which `status` and `delete` can do without.
    import polars as pl

    from data_owner.encoding import encoding_of
    from data_owner.exports.columns import Selection
    from data_owner.exports.linked import Linked
    from data_owner.exports.rows import exported_rows
    from data_owner.output.tables import as_csv
    from data_owner.project.person_keys import current_keys
    from data_owner.project.pseudonyms import Recipient
    from data_owner.project.study_tables import read_tables
    from data_owner.project.traces import Tracer
    from data_owner.reading import as_input, options_for, read_options

    records, tell = as_input(file), PYTHON.notes(on_note)
    options = options_for(records, read_options(**reading))
    kept, disclosed = ([names] if isinstance(names, str) else list(names) for names in (keep, disclose))
    own, inputs = Home(Path(home), passphrase), files_among(records)

    with open_session(own, Reporter(tell), retry_for=0) as session, session.locked():
        export_key = _export_key(session)
        destination = None
        if out is not None:
            exports = session.saved.exports
            form = export_form(
                as_csv(pl.DataFrame(schema=dict.fromkeys(["person", *kept], pl.String))).content,
                [record.file_sha256 for record in exports],
                was_written_here=Path(out).name in [record.file_name for record in exports],
            )
            destination = Destination.claim(out, form, overwrite=overwrite, sparing=inputs)
        on_runs = _ask_the_unit(session, yes=yes)
        saved, schema, named = session.saved, session.schema, Recipient(recipient, export_key)
        assert schema  # only the owners of external filters have none, and they have no export key
        encoder = encoding_of(schema, session.terms).encoder(bytes.fromhex(saved.master)) if saved.master else None
        schema = schema.as_read  # a gold number identifies as much as any field
        tables = read_tables(own, saved.ledger.slot)
        selection = Selection(
            records,
            _reading_of(records, options, tables.first, saved),
            schema,
            saved.linked_columns,
            tables.first,
            kept,
            disclosed,
            has_certainty=session.terms.probabilities,
        )
        linked = Linked(current_keys(session), tables.records, schema, Tracer(schema, export_key), encoder)
        found = exported_rows(selection, linked, named, yes=yes)
        for note in *selection.notes, *found.notes, *on_runs:
            tell(note)
        csv = as_csv(found.table)
        record = ExportRecord(
            written_at=datetime.now(UTC),
            recipient=" ".join(recipient.split()),
            check_code=named.check_code(saved.ledger.run_id),
            run=saved.ledger.run,
            columns=tuple(found.table.columns[1:]),
            disclosed=tuple(disclosed),
            rows=found.table.height,
            people=found.people,
            unique=found.unique,
            file_name=destination.path.name if destination else None,
            file_sha256=hashlib.sha256(csv.content).hexdigest() if destination else None,
        )
        if not destination:
            session.update(exports=(*saved.exports, record))
        else:
            try:
                with destination.writing() as written:  # the file gets its name only once the home has the record
                    written.write(csv.content)
                    written.flush()
                    session.update(exports=(*saved.exports, record))
            except FileInUseError:
                session.update(exports=saved.exports)  # or the receipt would list a file that was never written
                raise
            for note in *exposure(destination.path), *csv.notes:
                tell(note)
    return Export(
        rows=found.table,
        left_out=found.left_out,
        people=found.people,
        unique=found.unique,
        check_code=record.check_code,
        run=record.run,
    )


def _reading_of(file: "Input", given: "ReadOptions", first: "ReadOptions | None", saved: Saved) -> "ReadOptions":
    """Row numbers stand for the linked people only in the very file that was linked, read as it was then."""
    from data_owner.project.source import Source  # loads the table library

    if not (first and first.numbers_rows):
        if given.numbers_rows:
            raise InputError("Your records were linked under IDs, and not by row numbers.", code="not-numbered")
        return given
    linked = saved.submissions[-1]
    if Source(file, first).digests()[0] != (linked.file_sha256 or linked.frame_sha256):
        raise StoppedError(
            f"Your IDs are the row numbers of {linked.file_name or 'the data frame that you linked'}, and {file} is "
            "another or has changed. Its rows could be put on other people, so nothing was exported. Export from the "
            "one that you linked, exactly as it was.",
            code="other-file-numbered",
        )
    return first


def _export_key(session: Session) -> bytes:
    from data_owner.project.person_keys import KEYS, is_kept  # loads the table library

    if session.gives_pairs:
        raise InputError(
            "This project gives pairs, and only a study has the person keys that an export needs.",
            code="export-from-pairs",
        )
    if not session.schema:
        raise InputError(
            "The owners of this study made their filters elsewhere, so they share no secret to make pseudonyms with. "
            "Join your files on the person keys of your results, which the linkage unit knows too.",
            code="export-without-key",
        )
    if not (session.saved.export_key and is_kept(session, KEYS)):
        raise InputError("Your home has no person keys yet.", code="no-keys-yet")
    return bytes.fromhex(session.saved.export_key)


def _ask_the_unit(session: Session, *, yes: bool) -> list[str]:
    """Stop unless the home is known to have every withdrawal. Returns what is to be said of later runs."""
    try:
        handshake.hand_on(session, status := session.status())
    except PivotlinkError as error:
        if session.saved.ledger.is_old_copy or not session.saved.ledger.in_step:
            raise history.stop("home", "Nothing was written.") from None
        if not session.terms.standing or error.code == "project-gone":
            return ["The linkage unit is away, or no longer has the study, so it could not be asked for a later run."]
        cause = "The linkage unit could not be asked whether this home has every withdrawal and the latest person keys."
        if yes:
            return [Caution(cause, code="stop-passed")]
        raise StoppedError(f"{cause} {error} Nothing was written.", code="unit-not-asked", because=error.code) from None
    history.refuse_if_behind(session, status, "Nothing was written.")
    run = session.saved.ledger.run
    if status.run > run:
        cause = f"Your person keys are from run {run}, and the linkage unit has run {status.run}."
    elif status.state in (State.QUEUED, State.MATCHING):
        cause = f"Your person keys are from run {run}, and the linkage unit is about to have a later one."
    else:
        return []
    return [Caution(f"{cause} Some people may not join with an export from that run.", code="later-run")]
