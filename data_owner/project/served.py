"""The last key that the linkage unit served for each ref, dropped ones too, to be claimed if it loses them."""

import polars as pl

from data_owner.messages.errors import Caution
from data_owner.project.client import Status
from data_owner.project.session import Session
from data_owner.project.state import SeenRun
from data_owner.project.study_tables import among
from protocol.errors import InputError

_TABLE = "served"
_COLUMNS = pl.Schema({"ref": pl.Binary(), "person": pl.Binary()})


def remember(session: Session, served: pl.DataFrame, status: Status) -> None:
    """Keep a run's keys. That comes before the owner sees any of them."""
    seen, earlier = SeenRun(run=status.run, run_id=status.run_id), _read_if_sound(session)
    if seen != session.saved.ledger.seen or earlier is None:
        keys = pl.concat([served.select(_COLUMNS.names()), *([] if earlier is None else [earlier])])
        session.home.write_table(_TABLE, keys.unique("ref", keep="first").sort("ref"))
        session.update_ledger(seen=seen)


def keys(session: Session, withdrawn: pl.Series) -> pl.DataFrame:
    """The `ref` and `person` of all but the withdrawn."""
    if (table := _read_if_sound(session)) is None:
        cause = "Your home's record of its person keys is missing or damaged, so any that the linkage unit lost change."
        session.reporter.note(Caution(cause, code="keys-not-claimed"))
        return _COLUMNS.to_frame()
    return table.filter(~among("ref", withdrawn))


def forget(session: Session, withdrawn: pl.Series) -> None:
    """Erase the keys of these refs. A damaged table is erased whole, and the next result makes it anew."""
    if (table := _read_if_sound(session)) is None:
        session.home.remove_table(_TABLE)
    elif (staying := table.filter(~among("ref", withdrawn))).height < table.height:
        session.home.write_table(_TABLE, staying)


def _read_if_sound(session: Session) -> pl.DataFrame | None:
    try:
        return session.home.read_table(_TABLE)
    except InputError as error:
        if error.code != "home-damaged":
            raise
        return None
