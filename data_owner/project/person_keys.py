"""A study's person keys in the home: a line for each of this owner's IDs, and the record of the keys that changed."""

import polars as pl

from data_owner.messages.errors import MismatchError
from data_owner.project.client import Status
from data_owner.project.session import Session
from data_owner.project.study_tables import among, read_tables
from protocol.errors import InputError

KEYS, CHANGES = "keys", "key-changes"  # the home's tables
_CHANGES = pl.Schema({"id": pl.String(), "old_person": pl.String(), "new_person": pl.String(), "run": pl.Int64()})


def columns(session: Session) -> list[str]:
    """Those of the study's result."""
    return ["id", "person", *["certainty"] * session.terms.probabilities]


def compare(session: Session, records: pl.DataFrame, served: pl.DataFrame, run: int) -> tuple[pl.DataFrame, int]:
    """The lines of the `served` refs and keys, in the order of the IDs, and how many IDs have another key than before.

    Those changes are noted in the home. The keys themselves wait for `adopt`. A line has its `carrier` too.
    """
    rows = (
        records.select("id", "ref", "carrier").drop_nulls(["id", "ref"]).unique("id").join(served, on="ref", how="left")
    )
    if rows["person"].has_nulls() or rows["ref"].n_unique() != served.height:
        cause = "The linkage unit's keys are not for the people that this home has sent."
        if not session.terms.standing:
            raise MismatchError(f"{cause} Tell its operator.", code="other-people")
        session.update_ledger(in_step=False)
        raise MismatchError(cause, code="out-of-step")
    lines = _carried(session, rows.with_columns(pl.col("person").bin.encode("hex"))).sort("id")
    if not is_kept(session, KEYS):
        return lines, 0

    changes = changes_of(session, lines)
    both = lines.join(session.home.read_table(KEYS), on="id", suffix="_before", maintain_order="left")
    # A command that was killed may have noted a change, and not the keys that go with it.
    noted = both.join(changes.unique("id", keep="last"), on="id", how="left", maintain_order="left")
    new = noted.select(
        "id", old_person=pl.coalesce("new_person", "person_before"), new_person="person", run=pl.lit(run, pl.Int64)
    )
    _keep(session, CHANGES, pl.concat([changes, new.filter(pl.col("old_person") != pl.col("new_person"))]))
    return lines, int((both["person"] != both["person_before"]).sum())


def _carried(session: Session, rows: pl.DataFrame) -> pl.DataFrame:
    """A duplicate takes its carrier's key and certainty. If that person has left, it keeps what it was last given so.

    Failing that, a lost carrier's duplicates share one of the keys that their own dummies got, with no certainty.
    """
    kept = [*columns(session), "carrier"]
    duplicates, carried = rows.drop_nulls("carrier"), kept[1:]
    if duplicates.is_empty():
        return rows.select(kept)
    keys = [rows.with_columns(carrier="ref").select(carried), duplicates.select("person", "carrier").sort("person")]
    if is_kept(session, KEYS):
        keys.insert(1, session.home.read_table(KEYS).select(carried))
    by_carrier = pl.concat(keys, how="diagonal").unique("carrier", keep="first")
    duplicates = duplicates.select("id", "carrier").join(by_carrier, on="carrier")
    return pl.concat([rows.filter(pl.col("carrier").is_null()).select(kept), duplicates.select(kept)])


def changes_of(session: Session, lines: pl.DataFrame) -> pl.DataFrame:
    """Every change so far of these IDs' keys."""
    changes = session.home.read_table(CHANGES) if is_kept(session, CHANGES) else _CHANGES.to_frame()
    return changes.filter(among("id", lines["id"]))


def adopt(session: Session, lines: pl.DataFrame, status: Status) -> None:
    """Make these the keys that exports use. The run is noted last, so that old keys never pass for a later run's."""
    _keep(session, KEYS, lines)
    session.update_ledger(run=status.run, outcome=status.outcome)


def current_keys(session: Session) -> pl.DataFrame:
    """The latest result, without the IDs that have been withdrawn since, even by a command that did not finish."""
    ledger = session.saved.ledger
    records = read_tables(session.home, ledger.spare_slot if ledger.pending else ledger.slot).records
    return session.home.read_table(KEYS).select(columns(session)).filter(among("id", records["id"]))


def sharing_keys(session: Session, ids: pl.Series) -> pl.Series:
    """This owner's other IDs that the last result gave a person key of these IDs: duplicates, most likely."""
    if not session.home.has_table(KEYS):
        return ids.clear()
    keys = session.home.read_table(KEYS)
    return keys.filter(among("person", keys.filter(among("id", ids))["person"]), ~among("id", ids))["id"]


def _keep(session: Session, name: str, table: pl.DataFrame) -> None:
    """Write the keys or the changes, and note in the ledger that the home has them, so that their loss is noticed."""
    session.home.write_table(name, table)
    if name not in session.saved.ledger.tables:
        session.update_ledger(tables=(*session.saved.ledger.tables, name))


def is_kept(session: Session, name: str) -> bool:
    """Whether the home should have the keys, or the changes."""
    return name in session.saved.ledger.tables or session.home.has_table(name)


def forget_absent(session: Session, records: pl.DataFrame) -> None:
    """Erase the keys of the IDs that have left the records."""
    for name in (KEYS, CHANGES):
        if is_kept(session, name):
            table = _read_or_give_up(session, name)
            if (staying := table.filter(among("id", records["id"]))).height < table.height:
                session.home.write_table(name, staying)


def _read_or_give_up(session: Session, name: str) -> pl.DataFrame:
    """The study can go on without either table. So its damage stops only one command, and never bars a withdrawal."""
    try:
        return session.home.read_table(name)
    except InputError as error:
        if error.code != "home-damaged":
            raise
        session.home.remove_table(name)
        session.update_ledger(tables=tuple(other for other in session.saved.ledger.tables if other != name))
        raise InputError(
            f"{error.facts['path']} was missing or damaged.",
            code="keys-damaged",
            path=error.facts["path"],
        ) from None
