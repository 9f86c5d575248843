"""Which column could be the row ID."""

from typing import NamedTuple

import polars as pl

from data_owner.records.inspection.repeats import are_serial_numbers
from data_owner.records.inspection.sample import nameable
from data_owner.records.inspection.topics import EVENT_DATE, ROW_ID, SHARED_ID, header_words, topic_of
from data_owner.records.reading import ReadOptions, Table
from data_owner.records.reading.limits import MAX_CELL_CHARACTERS
from data_owner.records.screening import TOTALS_LABEL
from protocol.text import header_key

_FILLED = 0.9  # of the rows; those without an ID are set aside
_ENOUGH_ROWS = 20  # for values that all differ to show an ID, where the header does not
_NUMBER_WORDS = {"no", "nr", "num", "number", "nummer", "numero", "ref", "id"}


class RowId(NamedTuple):
    """A header, and whether no value is repeated under it."""

    header: str
    is_unique: bool


def choose_id(table: Table, sample: dict[str, list[str]], options: ReadOptions) -> RowId | None:
    """The column that the owner named, or else the likeliest of those that have no repeats, or else of the others."""
    positions = {header: at for header, at in nameable(table).items() if header in sample}
    key = header_key(options.id_column)
    named = [header for header in positions if header == options.id_column]
    named = named or [header for header in positions if header_key(header) == key]
    ranks = {header: rank for header in positions if (rank := _rank(header, sample[header]))}
    ranks = dict.fromkeys(named[:1], 4) if named and key != "id" else ranks | dict.fromkeys(named[:1], 4)
    if not ranks:
        return None

    hashes: dict[str, list[pl.Series]] = {header: [] for header in ranks}
    wanted = [positions[header] for header in ranks]
    for batch in table.read(wanted, wanted):
        for header, parts in hashes.items():
            ids = batch[str(positions[header])].drop_nulls()
            parts.append(ids.filter((ids != header) & ~ids.str.contains(TOTALS_LABEL)).hash())
    distinct = {header: pl.concat(parts).n_unique() for header, parts in hashes.items()}
    if unique := [header for header, parts in hashes.items() if distinct[header] == sum(map(len, parts))]:
        return RowId(max(unique, key=lambda header: ranks[header]), is_unique=True)
    headed = [header for header in ranks if ranks[header] >= 3]
    return RowId(max(headed, key=lambda header: distinct[header]), is_unique=False) if headed else None


def _rank(header: str, cells: list[str]) -> int:
    """3 if the header says that it is an ID, 2 if only the values do, 1 for a number that is also linked on, or 0."""
    topic, filled = topic_of(header), pl.Series([cell for cell in cells if cell], dtype=pl.String)
    if len(filled) < min(_FILLED * len(cells), len(cells) - 1) or filled.is_empty():
        return 0
    if max(map(len, cells)) > MAX_CELL_CHARACTERS:
        return 0
    if topic is SHARED_ID:
        return int(len(filled) == len(cells))
    is_numbered = header_words(header)[-1] in _NUMBER_WORDS
    if topic is ROW_ID or (is_numbered and not (topic and topic.kind) and are_serial_numbers(filled)):
        return 3
    is_measured = filled.str.contains(r"^-?\d+[.,]\d*[1-9]").any()
    could_be = topic in (None, EVENT_DATE) and len(cells) >= _ENOUGH_ROWS and not is_measured
    return 2 if could_be and are_serial_numbers(filled) else 0
