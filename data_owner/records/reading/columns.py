"""From a file of any format to its IDs and the raw cells of each field."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import combinations
from pathlib import Path

import polars as pl

from data_owner.records.reading.delimited import open_delimited
from data_owner.records.reading.frames import Frame, Input
from data_owner.records.reading.options import ReadOptions
from data_owner.records.reading.parquet import open_parquet
from data_owner.records.reading.table import HEADER_WITHIN_ROWS, JOINER, Table
from data_owner.records.reading.text import open_bytes
from data_owner.records.reading.workbook import open_workbook
from data_owner.reporting import Note
from protocol.errors import InputError
from protocol.schema import Schema
from protocol.text import header_key

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_HEADER_LIST = re.compile(r"[+,]")


def open_table(path: Input, options: ReadOptions, expected: Collection[str] = ()) -> Table:
    """The content shows the format, whatever the file is called. `expected` headers help to find the header row."""
    keys = set(map(header_key, expected)) - {""}
    table = path.table() if isinstance(path, Frame) else _open_file(path, options, keys)
    if not any(map(header_key, table.headers)):
        raise InputError(
            f"{path} is empty. It needs a header row, and a row for each person below it.", code="empty-file", path=path
        )
    return table


def _open_file(path: Path, options: ReadOptions, keys: Collection[str]) -> Table:
    with open_bytes(path) as file:
        signature = file.read(4)
    if signature.startswith(b"\x1f\x8b"):
        raise InputError(f"{path} is compressed with gzip. Unpack it first.", code="gzip", path=path)
    if signature in _WORKBOOK_SIGNATURES:
        return open_workbook(path, options.sheet, keys)
    if signature == b"PAR1":
        return open_parquet(path)
    return open_delimited(path, options.encoding, keys)


@dataclass(frozen=True, repr=False)
class RawBatch:
    """`rows` has the columns `row`, `spare`, `sticks_out`, `id` and, with a person column, `person`.

    `cells` has a column for each field of the schema, which is all null for a field that the file lacks.
    """

    rows: pl.DataFrame
    cells: pl.DataFrame


class MappedTable:
    """A table whose columns have been matched to a schema. It can be iterated any number of times."""

    def __init__(self, path: Input, schema: Schema, options: ReadOptions) -> None:
        wanted = _wanted_headers(schema, options)
        self._names = list(schema.fields)
        self.without = [field for field in schema.fields if header_key(field) in map(header_key, options.without)]
        wanted = {field: names for field, names in wanted.items() if field not in self.without}
        names = [
            options.id_column,
            *filter(None, [options.person_column]),
            *(name for names in wanted.values() for name in names),
        ]
        expected = [*names, *(part for name in names for part in _HEADER_LIST.split(name))]
        self.table = open_table(path, options, expected)
        headers = self.table.headers

        ids = _positions(options.id_column, headers)
        self._fields = {field: _all_positions(names, headers) for field, names in wanted.items()}
        lacking = {field: names for field, names in wanted.items() if not self._fields[field]}
        if not ids or lacking:
            raise _missing_columns(path, headers, expected, None if ids else options.id_column, lacking)
        self._ids = {"id": ids[0]}
        if options.person_column:
            if not (people := _positions(options.person_column, headers)):
                raise InputError(f"{path} has no column {options.person_column!r}.", code="no-person-column")
            self._ids["person"] = people[0]
        for (one, ours), (other, theirs) in combinations(self._fields.items(), 2):
            if ours == theirs and (schema.fields[one] == schema.fields[other] or header_key(one) == header_key(other)):
                raise InputError(
                    f"{one} and {other} would both be read from the column {headers[ours[0]]!r} of {path}.",
                    code="column-read-twice",
                    fields=(one, other),
                )
        for field in wanted:
            # A new schema cannot have such a name, but a project that began under release 1 can: Íd, say.
            if header_key(field) == "id" and wanted[field] == [field] and self._fields[field] == ids:
                raise InputError(
                    f"The field {field} would be read from your own row IDs.", code="field-is-row-id", field=field
                )

    @property
    def id_header(self) -> str:
        """The header of the column of IDs, as the file spells it."""
        return self.table.headers[self._ids["id"]]

    @property
    def notes(self) -> list[str]:
        """Remarks on how the table was read. They are complete once it has been read to its end."""
        return list(self.table.notes)

    def headers_of(self, field: str) -> list[str]:
        """The headers of the columns that are joined into this field: none, if the file lacks it."""
        return [self.table.headers[position] for position in self._fields.get(field, [])]

    def __iter__(self) -> Iterator[RawBatch]:
        ids = self._ids.values()
        for batch in self.table.read(sorted(set(ids).union(*self._fields.values())), ids):
            yield RawBatch(
                batch.select("row", "spare", "sticks_out", **{name: str(at) for name, at in self._ids.items()}),
                batch.select(_joined(self._fields.get(field, [])).alias(field) for field in self._names),
            )


def _joined(positions: list[int]) -> pl.Expr:
    if not positions:
        return pl.repeat(None, pl.len(), dtype=pl.String)
    columns = [pl.col(str(position)) for position in positions]
    return columns[0] if len(columns) == 1 else pl.concat_str(columns, separator=JOINER, ignore_nulls=True)


def _wanted_headers(schema: Schema, options: ReadOptions) -> dict[str, Sequence[str]]:
    wanted: dict[str, Sequence[str]] = {field: [field] for field in schema.fields}
    by_key = {header_key(field): field for field in schema.fields}
    for name, headers in options.columns.items():
        field = name if name in wanted else by_key.get(header_key(name))
        if field is None:
            raise InputError(
                f"A column is named for the field {name!r}, which the schema does not have.",
                code="unknown-field",
                fields=", ".join(schema.fields),
            )
        wanted[field] = [headers] if isinstance(headers, str) else headers
    return wanted


def _positions(name: str, headers: list[str]) -> list[int]:
    """The one column of that name, or none. The exact spelling settles between Name and NAME."""
    exact = [position for position, header in enumerate(headers) if header and header == name]
    key = header_key(name)
    found = exact or [position for position, header in enumerate(headers) if key and header_key(header) == key]
    if len(found) > 1:
        raise InputError(
            f"Columns {found[0] + 1} and {found[1] + 1} are both headed {name!r}. Rename or remove one of them.",
            code="header-twice",
            header=name,
        )
    return found


def _all_positions(names: Sequence[str], headers: list[str]) -> list[int]:
    """Empty unless all are found. FIRST+LAST stands for two columns, unless one column has that very header."""
    positions = []
    for name in names:
        parts = [_positions(name, headers)]
        if not parts[0]:
            parts = [_positions(part, headers) for part in _HEADER_LIST.split(name)]
        if not all(parts):
            return []
        positions += [part[0] for part in parts]
    return positions


def _missing_columns(
    path: Input, headers: list[str], expected: list[str], id_column: str | None, lacking: dict[str, Sequence[str]]
) -> InputError:
    by_key = {header_key(header): header for header in headers if header}
    if not by_key.keys() & set(map(header_key, expected)):
        # The row that was taken for the header may be somebody's record, so it is not shown.
        return InputError(
            f"None of the first {HEADER_WITHIN_ROWS} rows of {path} is a header with any of the columns "
            f"{', '.join(dict.fromkeys(expected))}.",
            code="no-header",
            path=path,
        )
    parts = [] if id_column is None else [Note(f"It has no ID column {id_column!r}.", code="no-id-column")]
    for field, names in lacking.items():
        near = get_close_matches(header_key(names[0]), by_key, n=1, cutoff=0.7)
        suggestion = by_key[near[0]] if near and len(names) == 1 else "HEADER"
        cause = f"It has no column {' + '.join(map(repr, names))}."
        parts.append(Note(cause, code="no-field-column", field=field, suggestion=suggestion))
    parts.append(Note(f"Its headers are {', '.join(map(repr, by_key.values()))}."))
    return InputError(
        f"{path} lacks a column.",
        code="missing-columns",
        path=path,
        parts=parts,
    )
