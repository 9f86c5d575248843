"""An owner's result: waiting for the run, downloading it, and turning the refs back into this owner's IDs.

It has one of two forms: `pairs`, or a study's person keys, which `person_keys.py` keeps from run to run.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.messages.errors import MismatchError, ProjectEndedError, UnreachableError
from data_owner.project import history, person_keys, served
from data_owner.project.client import Status
from data_owner.project.sending import REFS, SET_ASIDE
from data_owner.project.session import Session
from data_owner.project.state import without_estimate
from data_owner.project.study_tables import as_binary, read_tables
from protocol.errors import Cause, RefusedError
from protocol.messages import Grade, State
from protocol.pairs import SURE, row_type, unpack_chances
from protocol.terms import Pairing

_MATCHES = "matches"  # the home's table of pairs
_BOTH_REFS = ("ref", "partner_ref")
BETWEEN_FIELDS = "|"  # in `differs`. No field's name has it, and no spreadsheet splits a line at it
_FETCHES = 5  # a later run seldom ends during a download, and hardly twice in a row


class Links(NamedTuple):
    """What an owner of pairs knows, and one in a study does not: how many pairs, people and rows were linked."""

    pairs: int
    doubtful: int | None
    people: int
    rows: int


@dataclass(frozen=True, repr=False)
class Received:
    """The `lines` of a result, and the rows that were `set_aside`, unless release 1 sent the file and listed none.

    A study has all the `changes` of keys so far, and the number of IDs that have `changed` since the last result.
    """

    lines: pl.DataFrame
    set_aside: pl.DataFrame | None
    people: int
    links: Links | None = None
    changes: pl.DataFrame | None = None
    changed: int = 0


def receive(session: Session, write: Callable[[Received], None], *, and_others: bool) -> Received:
    """Wait for this owner's result, have it in the home, and `write` it.

    With `and_others`, a standing study's result is from a run that has covered all that the others have sealed too.
    """
    ledger = session.saved.ledger
    if session.gives_pairs:
        if not ledger.run:
            _keep_pairs(session, *download(session, wait_for_run(session, "the run")))
        session.home.remove_table(REFS)  # the IDs of those who were not linked
        write(received := last_received(session))
        return received

    tables = read_tables(session.home, ledger.slot)
    person_keys.forget_absent(session, tables)  # now, since the wait for the run may be cut short
    if ledger.run and not session.terms.standing and person_keys.is_kept(session, person_keys.KEYS):
        write(received := last_received(session))  # the linkage unit may have forgotten the study
        return received
    rows, status = download(session, wait_for_run(session, "the run", and_others=and_others))
    if side := history.noting_gap(session, status).behind:
        raise history.behind(side, "No result was written.")
    lines, changed = person_keys.compare(session, tables.records, keys := as_table(rows), status.run)
    if session.terms.standing:
        served.remember(session, keys, status)
    if not session.terms.standing:  # first, since the linkage unit will soon forget them
        person_keys.adopt(session, lines, status)
    write(received := replace(_with_keys(session, lines), changed=changed))
    if session.terms.standing:  # last, so that a rerun tells of the same changes
        person_keys.adopt(session, lines, status)
    return received


def last_received(session: Session) -> Received:
    """The result that the home has."""
    if not session.gives_pairs:
        return _with_keys(session, person_keys.current_keys(session))
    (record,), table = session.saved.submissions, session.home.read_table(_MATCHES)
    if "rows" not in table.columns:  # as release 1 stored it, where an ID had one row
        table = table.with_columns(rows=1)
    # The lines are sorted by their refs, so what repeats stands together.
    is_new_person, is_new_partner = (pl.col(column).ne_missing(pl.col(column).shift()) for column in _BOTH_REFS)
    pairs = table.filter(is_new_person | is_new_partner)
    links = Links(
        pairs=len(pairs),
        doubtful=int((pairs["grade"] == Grade.DOUBTFUL.value).sum()) if session.terms.grades else None,
        people=pairs.select(is_new_person.sum()).item(),
        rows=int(table["rows"].filter(table["id"].is_first_distinct()).sum()),
    )
    set_aside = None if record.set_aside else pl.DataFrame(schema={"row": pl.UInt32, "reason": pl.String})
    if SET_ASIDE in session.saved.ledger.tables:
        set_aside = session.home.read_table(SET_ASIDE)
    return Received(table.drop("rows"), set_aside, record.people_sent, links)


def wait_for_run(session: Session, what: str, *, and_others: bool = False) -> Status:
    """Wait until a run has covered this owner's submissions and, if asked, those that the others have sealed."""

    def look(status: Status) -> Status | None:
        if not (status.sealed or session.terms.standing):
            raise ProjectEndedError(
                "The linkage unit has lost your sealed upload, perhaps because it was restored from a backup.",
                code="upload-lost",
            )
        if session.terms.standing and history.stamps_of(status)[: len(awaited)] != awaited:
            raise history.behind("unit", "Your submission no longer counts.")
        is_covered = status.run > 0 and status.covered >= status.sealed
        if status.state is State.MATCHING or (is_covered and session.gives_pairs):
            session.reporter.progress("Matching", status.progress if status.state is State.MATCHING else 1)
        return status if is_covered and (status.state is State.DONE or not and_others) else None

    awaited = history.stamps_of(status := session.status())
    if found := look(status):  # another party's run may have failed since
        return found
    if session.gives_pairs:
        what = "both uploads to be sealed and matched"
    elif others := [name for name in status.waiting_for if name != session.name]:
        what = f"{', '.join(others)} to send records, and then for {what}"
    return session.wait_for(what, look)


def download(session: Session, status: Status) -> tuple[NDArray[np.void], Status]:
    """A row for each pair or person of the result, and the status of the run that it is from."""
    for _ in range(_FETCHES):
        try:
            packed = b"".join(session.client.result(status))
        except RefusedError as refusal:
            if refusal.code != Cause.CONFLICT:
                raise
            status = session.status()
            continue
        rows = np.frombuffer(packed, row_type(session.terms))
        # A run that release 1 has matched has no sum.
        if status.result and (len(rows), zlib.crc32(packed)) != (status.result.count, status.result.crc32):
            cause = "The result was cut short or damaged on its way from the linkage unit, and was not written."
            raise UnreachableError(cause, code="damaged-download")
        return rows, status
    raise RefusedError(Cause.CONFLICT, "New runs kept replacing the person keys. Try again later.")


def as_table(rows: NDArray[np.void], fields: Sequence[str] = ()) -> pl.DataFrame:
    """A download, with a column for each part of its rows. `fields` are the names of the layout's, if there is one."""

    def column(name: str, values: NDArray[Any]) -> pl.Series:
        match name:
            case "grade":
                return pl.Series([Grade.DOUBTFUL.value, Grade.SURE.value]).gather((values == SURE).astype(np.uint8))
            case "probability" | "certainty":
                return pl.Series(unpack_chances(values), nan_to_null=True)
            case "differs":
                masks, places = np.unique(values, return_inverse=True)
                named = ([field for at, field in enumerate(fields) if mask >> at & 1] for mask in masks.tolist())
                cells = [BETWEEN_FIELDS.join(names) if fields else None for names in named]
                return pl.Series(cells, dtype=pl.String).gather(places)
        return as_binary(np.ascontiguousarray(values).view(np.uint8).reshape(-1, values.itemsize))

    return pl.DataFrame({name: column(name, rows[name]) for name in rows.dtype.names or ()})


def _with_keys(session: Session, lines: pl.DataFrame) -> Received:
    tables = read_tables(session.home, session.saved.ledger.slot)
    people = tables.records["ref"].drop_nulls().n_unique()
    changes = person_keys.changes_of(session)
    return Received(lines.select(person_keys.columns(session)), tables.set_aside, people, changes=changes)


def _keep_pairs(session: Session, rows: NDArray[np.void], status: Status) -> None:
    """Keep a line for each ID of a linked person."""
    pairs = as_table(rows, session.encoding.compared_fields)
    if session.terms.pairs is Pairing.ONE_TO_ONE and any(pairs[ref].n_unique() < len(pairs) for ref in _BOTH_REFS):
        raise MismatchError(
            "The linkage unit linked a record twice, though the terms say one-to-one. Tell its operator.",
            code="linked-twice",
        )
    matches = pairs.join(session.home.read_table(REFS), on="ref", how="left", maintain_order="left")
    if matches["id"].has_nulls():
        raise MismatchError(
            "The linkage unit returned refs that you never sent. Tell its operator.", code="unknown-refs"
        )
    matches = matches.select("id", pl.exclude("id")).sort(*_BOTH_REFS, "id")
    session.home.write_table(_MATCHES, matches.with_columns(pl.col(_BOTH_REFS).bin.encode("hex")))
    outcome = without_estimate(status.outcome) if status.outcome and pairs.is_empty() else status.outcome
    session.update_ledger(run=status.run, outcome=outcome)
