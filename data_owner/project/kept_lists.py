"""Lists of people to withdraw that were given while the linkage unit was away. The next command sends them first."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from data_owner.messages.errors import Caution
from data_owner.project import person_keys
from data_owner.project.session import Session
from data_owner.project.study_tables import read_tables
from data_owner.project.withdrawals import IdList, find_people, removing
from data_owner.reading.other_files import load_lines
from protocol.errors import InputError

_TABLE = "to-withdraw"


def keep(session: Session, ids: IdList) -> None:
    """Keep a list, and erase at once the keys of those on it whom the home knows, so that no export has them."""
    lines = load_lines(ids) if isinstance(ids, Path) else list(ids)
    tables, removal = read_tables(session.home, session.saved.ledger.slot), None
    try:
        removal = removing(find_people(ids, tables, session.ref_key), tables.records, session.ref_key)
    except InputError as error:  # which the owner hears of now, and not in some later command's notes
        if error.code != "no-known-ids":  # the linkage unit may know of more people than this home does
            raise
    if lines not in (kept := _read(session)):
        _write(session, [*kept, lines])
    if removal:
        with suppress(InputError):  # damaged keys never bar a withdrawal
            person_keys.forget_absent(session, replace(tables, records=removal.records, absent=removal.absent))
    cause = "The linkage unit may not have this withdrawal yet. It goes before anything else that you send."
    session.reporter.note(Caution(cause, code="withdrawal-kept"))


def taken(session: Session) -> Iterator[list[str]]:
    """Each kept list, oldest first. One is forgotten when the caller asks for the next."""
    while kept := _read(session):
        yield kept[0]
        _write(session, kept[1:])


def _read(session: Session) -> list[list[str]]:
    return session.home.read_table(_TABLE)["lines"].to_list() if session.home.has_table(_TABLE) else []


def _write(session: Session, lists: list[list[str]]) -> None:
    if lists:
        session.home.write_table(_TABLE, pl.DataFrame({"lines": lists}, {"lines": pl.List(pl.String)}))
    else:
        session.home.remove_table(_TABLE)
