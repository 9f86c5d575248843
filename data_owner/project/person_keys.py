"""The linkage unit's keys, checked and turned into a line for each of this owner's IDs, and the record of changes."""

from typing import NamedTuple

import numpy as np
import polars as pl

from data_owner.messages.errors import MismatchError
from data_owner.project.client import StudyStatus
from data_owner.project.results import Download
from data_owner.project.roster import among, as_binary, read_holdings
from data_owner.project.sending import note_in_ledger
from data_owner.project.session import StudySession
from protocol.errors import Cause, InputError, RefusedError
from protocol.studies import KEY_BYTES, StudyOutcome, StudyState
from protocol.wire import REF_BYTES

KEYS, CHANGES = "keys", "key-changes"  # the home's tables
_CHANGES = pl.Schema({"id": pl.String(), "old_person": pl.String(), "new_person": pl.String(), "run": pl.Int64()})
_FETCHES = 5  # a later run seldom ends during a download, and hardly twice in a row


class PersonKeys(NamedTuple):
    """The `lines` of a result, all the `changes` so far, and how many IDs have `changed` since the last result."""

    lines: pl.DataFrame
    changes: pl.DataFrame
    changed: int
    run: int
    outcome: StudyOutcome | None


def wait_for_run(session: StudySession, what: str, *, and_others: bool = False) -> StudyStatus:
    """Wait until a run has covered this owner's submissions and, if asked, those that the others have sealed."""

    def look(status: StudyStatus) -> StudyStatus | None:
        if status.state == StudyState.MATCHING:
            session.reporter.progress("Matching", status.progress)
        is_covered = status.run > 0 and status.covered >= status.sealed
        return status if is_covered and (status.state == StudyState.DONE or not and_others) else None

    if found := look(status := session.status()):  # another party's run may have failed since
        return found
    if others := [name for name in status.waiting_for if name != session.name]:
        what = f"{', '.join(others)} to send records, and then for {what}"
    return session.wait_for(what, look)


def download(session: StudySession, status: StudyStatus) -> tuple[pl.DataFrame, StudyStatus]:
    """The `ref` and `key` of everybody whom the linkage unit holds for this owner, and the status of their run."""
    for _ in range(_FETCHES):
        try:
            packed = b"".join(session.client.keys(status.run))
        except RefusedError as refusal:
            if refusal.code != Cause.CONFLICT:
                raise
            status = session.status()
        else:
            arrived = Download()
            arrived.add(packed, REF_BYTES + KEY_BYTES)
            arrived.require_whole(status.result)
            pairs = np.frombuffer(packed, np.uint8).reshape(-1, REF_BYTES + KEY_BYTES)
            return pl.DataFrame(
                {"ref": as_binary(pairs[:, :REF_BYTES]), "key": as_binary(pairs[:, REF_BYTES:])}
            ), status
    raise RefusedError(Cause.CONFLICT, "New runs kept replacing the keys while they were fetched. Try again later.")


def receive(session: StudySession, roster: pl.DataFrame, *, and_others: bool) -> PersonKeys:
    """The current result, in the order of the IDs. The changes are in the home, and the keys wait for `adopt`."""
    home, ledger = session.home, session.saved.ledger
    if not session.terms.standing and ledger.run and is_kept(session, KEYS):  # the unit may have forgotten the study
        return PersonKeys(home.read_table(KEYS), _CHANGES.to_frame(), 0, ledger.run, ledger.outcome)
    served, status = download(session, wait_for_run(session, "the run", and_others=and_others))
    rows = roster.select("id", "ref").drop_nulls().unique("id").join(served, on="ref", how="left")
    if rows["key"].has_nulls() or rows["ref"].n_unique() != served.height:
        cause = "The linkage unit's keys are not for the people that this home has sent."
        if not session.terms.standing:
            raise MismatchError(f"{cause} Tell its operator.", code="other-people")
        note_in_ledger(session, in_step=False)
        raise MismatchError(cause, code="out-of-step")
    lines = rows.select("id", person=pl.col("key").bin.encode("hex")).sort("id")
    changes = home.read_table(CHANGES) if is_kept(session, CHANGES) else _CHANGES.to_frame()
    changes = changes.filter(among("id", lines["id"]))
    if not is_kept(session, KEYS):
        return PersonKeys(lines, changes, 0, status.run, status.outcome)

    both = lines.join(home.read_table(KEYS), on="id", suffix="_before", maintain_order="left")
    # A command that was killed may have noted a change, and not the keys that go with it.
    noted = both.join(changes.unique("id", keep="last"), on="id", how="left", maintain_order="left")
    new = noted.select(
        "id",
        old_person=pl.coalesce("new_person", "person_before"),
        new_person="person",
        run=pl.lit(status.run, pl.Int64),
    )
    changes = pl.concat([changes, new.filter(pl.col("old_person") != pl.col("new_person"))])
    _keep(session, CHANGES, changes)
    return PersonKeys(lines, changes, int((both["person"] != both["person_before"]).sum()), status.run, status.outcome)


def adopt(session: StudySession, keys: PersonKeys) -> None:
    """Make these the keys that exports use. The run is noted last, so that old keys never pass for a later run's."""
    _keep(session, KEYS, keys.lines)
    note_in_ledger(session, run=keys.run, outcome=keys.outcome)


def current_keys(session: StudySession) -> pl.DataFrame:
    """The latest result, without the IDs that have been withdrawn since, even by a command that did not finish."""
    ledger = session.saved.ledger
    roster = read_holdings(session.home, ledger.spare_slot if ledger.pending else ledger.slot).roster
    return session.home.read_table(KEYS).filter(among("id", roster["id"]))


def sharing_keys(session: StudySession, ids: pl.Series) -> pl.Series:
    """This owner's other IDs that the last result gave a person key of these IDs: duplicates, most likely."""
    if not session.home.has_table(KEYS):
        return ids.clear()
    keys = session.home.read_table(KEYS)
    return keys.filter(among("person", keys.filter(among("id", ids))["person"]), ~among("id", ids))["id"]


def _keep(session: StudySession, name: str, table: pl.DataFrame) -> None:
    """Write the keys or the changes, and note in the ledger that the home has them, so that their loss is noticed."""
    session.home.write_table(name, table)
    if name not in session.saved.ledger.tables:
        note_in_ledger(session, tables=(*session.saved.ledger.tables, name))


def is_kept(session: StudySession, name: str) -> bool:
    """Whether the home should have the keys, or the changes."""
    return name in session.saved.ledger.tables or session.home.has_table(name)


def forget_absent(session: StudySession, roster: pl.DataFrame) -> None:
    """Erase the keys of the IDs that have left the roster."""
    for name in (KEYS, CHANGES):
        if is_kept(session, name):
            table = _read_or_give_up(session, name)
            if (staying := table.filter(among("id", roster["id"]))).height < table.height:
                session.home.write_table(name, staying)


def _read_or_give_up(session: StudySession, name: str) -> pl.DataFrame:
    """The study can go on without either table. So its damage stops only one command, and never bars a withdrawal."""
    try:
        return session.home.read_table(name)
    except InputError as error:
        if error.code != "home-damaged":
            raise
        session.home.remove_table(name)
        note_in_ledger(session, tables=tuple(other for other in session.saved.ledger.tables if other != name))
        raise InputError(
            f"{error.facts['path']} was missing or damaged. Restore the whole home from a backup, or run the same "
            "command again to go on without it. The keys are then fetched afresh, but the list of changed keys may "
            "have gaps, so first copy your last result and its changes.",
            code="keys-damaged",
            path=error.facts["path"],
        ) from None
