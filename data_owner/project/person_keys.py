"""A study's person keys in the home: a line for each of this owner's IDs, and the record of the keys that changed."""

import polars as pl

from data_owner.messages.errors import MismatchError
from data_owner.project.client import Status
from data_owner.project.session import Session
from data_owner.project.study_tables import StudyTables, among, hash_ids, is_pair_in, read_tables
from protocol.errors import InputError

KEYS, CHANGES = "keys", "key-changes"  # the home's tables
_FORMER = "former-keys"  # the `hash` of each dropped ID, and the `person` key that the owner last saw for it
_CHANGES = pl.Schema({"id": pl.String(), "old_person": pl.String(), "new_person": pl.String(), "run": pl.Int64()})


def columns(session: Session) -> list[str]:
    """Those of the study's result."""
    return ["id", "person", *["certainty"] * session.terms.probabilities]


def compare(session: Session, records: pl.DataFrame, served: pl.DataFrame, run: int) -> tuple[pl.DataFrame, int]:
    """The lines of the `served` refs and keys, in the order of the IDs, and how many IDs have another key than before.

    Those changes are noted in the home. The keys themselves wait for `adopt`. A line has its `carrier` and `ref` too.
    """
    rows = (
        records.select("id", "ref", "carrier").drop_nulls(["id", "ref"]).unique("id").join(served, on="ref", how="left")
    )
    if rows["person"].has_nulls() or rows["ref"].n_unique() != served.height:
        cause = "The linkage unit's person keys are not for the people that this home has sent."
        if not session.terms.standing:
            raise MismatchError(f"{cause} Tell its operator.", code="other-people")
        session.update_ledger(in_step=False)
        raise MismatchError(cause, code="out-of-step")
    lines = _carried(session, rows.with_columns(pl.col("person").bin.encode("hex"))).sort("id")
    lines = lines.join(rows.select("id", "ref"), on="id", maintain_order="left")
    changes = changes_of(session)
    both = lines.join(_last_seen(session, lines["id"]), on="id", suffix="_before", maintain_order="left")
    if both.is_empty():
        return lines, 0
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
    if is_kept(session, KEYS) and "carrier" in (last := session.home.read_table(KEYS)):  # which release 2 lacks
        keys.insert(1, last.select(carried))
    by_carrier = pl.concat(keys, how="diagonal").unique("carrier", keep="first")
    duplicates = duplicates.select("id", "carrier").join(by_carrier, on="carrier")
    return pl.concat([rows.filter(pl.col("carrier").is_null()).select(kept), duplicates.select(kept)])


def _last_seen(session: Session, ids: pl.Series) -> pl.DataFrame:
    """The `id` and `person` of the last result, and of those of these IDs that were dropped before it."""
    keys = pl.DataFrame(schema={"id": pl.String, "person": pl.String})
    if is_kept(session, KEYS):
        keys = session.home.read_table(KEYS).select(keys.columns)
    if not is_kept(session, _FORMER):
        return keys
    back = ids.to_frame("id").filter(~among("id", keys["id"]))
    back = back.with_columns(hash=_hashes(session, back["id"])).join(session.home.read_table(_FORMER), on="hash")
    return pl.concat([keys, back.drop("hash")])


def changes_of(session: Session) -> pl.DataFrame:
    """Every change of a key so far, but for those of withdrawn people."""
    return session.home.read_table(CHANGES) if is_kept(session, CHANGES) else _CHANGES.to_frame()


def adopt(session: Session, lines: pl.DataFrame, status: Status) -> None:
    """Make these the keys that exports use. The run is noted last, so that old keys never pass for a later run's."""
    _keep(session, KEYS, lines)
    session.update_ledger(run=status.run, run_id=status.run_id, outcome=status.outcome)


def current_keys(session: Session) -> pl.DataFrame:
    """The latest result, without the IDs that have left or changed hands since, even by an unfinished command."""
    ledger = session.saved.ledger
    tables = read_tables(session.home, ledger.spare_slot if ledger.pending else ledger.slot)
    keys, records = session.home.read_table(KEYS), tables.records
    if "ref" not in keys.columns:  # release 2 kept none, but whoever had the ID before has an entry
        keys = keys.join(records.select("id", "ref").unique("id"), on="id", maintain_order="left")
        if not tables.absent.is_empty():
            hashed = keys.select("id", "ref", hash=_hashes(session, keys["id"])).join(tables.absent, on="hash")
            keys = keys.filter(~among("id", hashed.filter(pl.col("ref") != pl.col("ref_right"))["id"]))
    return keys.filter(is_pair_in(records, "id", "ref")).select(columns(session))


def sharing_keys(session: Session, ids: pl.Series) -> pl.Series:
    """This owner's other IDs that the last result gave a person key of these IDs: duplicates, most likely."""
    keys = _last_seen(session, ids)
    return keys.filter(among("person", keys.filter(among("id", ids))["person"]), ~among("id", ids))["id"]


def _keep(session: Session, name: str, table: pl.DataFrame) -> None:
    """Write a table, and note in the ledger that the home has it, so that its loss is noticed."""
    session.home.write_table(name, table)
    if name not in session.saved.ledger.tables:
        session.update_ledger(tables=(*session.saved.ledger.tables, name))


def is_kept(session: Session, name: str) -> bool:
    """Whether the home should have the keys, or the changes."""
    return name in session.saved.ledger.tables or session.home.has_table(name)


def forget_absent(session: Session, tables: StudyTables) -> None:
    """Erase the keys and the changes of withdrawn people. Of a dropped ID, keep the key under the ID's hash."""
    kept = {name: _read_or_give_up(session, name) for name in (KEYS, CHANGES, _FORMER) if is_kept(session, name)}
    is_absent, withdrawn = ~among("id", tables.records["id"]), tables.absent.filter("withdrawn")["hash"]
    former = pl.DataFrame(schema={"hash": pl.Binary, "person": pl.String})
    former = earlier = kept.pop(_FORMER, former)
    leaving = {name: rows for name, table in kept.items() if not (rows := table.filter(is_absent)).is_empty()}
    leaving = {name: rows.with_columns(hash=_hashes(session, rows["id"])) for name, rows in leaving.items()}
    if KEYS in leaving:
        former = pl.concat([former, leaving[KEYS].select(former.columns)]).unique("hash", keep="last")
    if not (former := former.filter(~among("hash", withdrawn))).equals(earlier):
        _keep(session, _FORMER, former)  # first, so that no key is lost
    for name, rows in leaving.items():
        if not (erased := rows if name == KEYS else rows.filter(among("hash", withdrawn))).is_empty():
            session.home.write_table(name, kept[name].filter(~among("id", erased["id"])))


def _hashes(session: Session, ids: pl.Series) -> pl.Series:
    assert session.saved.ref_key  # only in a standing study does anybody leave
    return hash_ids(ids, bytes.fromhex(session.saved.ref_key))


def _read_or_give_up(session: Session, name: str) -> pl.DataFrame:
    """The study can go on without such a table. So its damage stops only one command, and never bars a withdrawal."""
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
