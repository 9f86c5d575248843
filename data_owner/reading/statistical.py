"""The data files of SAS, SPSS and Stata, read with pyreadstat, which is an extra."""

import codecs
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from data_owner.reading import date_formats, transport
from data_owner.reading.date_formats import DateFormat
from data_owner.reading.limits import BATCH_BYTES, BATCH_ROWS
from data_owner.reading.options import ReadOptions
from data_owner.reading.sheets import Sheet, best_sheet, candidates
from data_owner.reading.table import Header, Table, find_header, tidy
from data_owner.reading.text import codec_name
from data_owner.reading.typed import as_text, typed_table
from protocol.errors import InputError

# The library goes through a compressed file from its top for each chunk, so chunks are larger than batches.
CHUNK_ROWS = 4 * BATCH_ROWS
_CHUNK_BYTES = 4 * BATCH_BYTES
_OBJECT_BYTES = 48  # what Python takes for a cell, besides its text
_LONG_TEXT_BYTES = 2**15  # is assumed for Stata's strL, which has no width

_TYPES = {"string": pl.String, "float": pl.Float32, "double": pl.Float64}  # the others are whole numbers


@dataclass(frozen=True)
class Format:
    """One kind of file. `date_format` says what a display format makes of a number, if it makes a date or a time."""

    name: str
    signature: bytes
    reader: str
    date_format: Callable[[str], DateFormat | None]


_XPORT = Format("a SAS transport file", rb"HEADER RECORD\*{7}LIB", "read_xport", date_formats.of_sas)
_FORMATS = (
    _XPORT,
    Format("a SAS file", rb"\x00{12}\xc2\xea\x81\x60", "read_sas7bdat", date_formats.of_sas),
    Format("an SPSS file", rb"\$FL[23]", "read_sav", date_formats.of_spss),
    # Up to Stata 12, a file starts with its format's number, the byte order, and a 1.
    Format("a Stata file", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "read_dta", date_formats.of_stata),
)


def statistical_format(top: bytes) -> Format | None:
    """The format of a file that starts with these bytes, if it is one of SAS, SPSS or Stata."""
    return next((known for known in _FORMATS if re.match(known.signature, top)), None)


@dataclass(frozen=True)
class _DataSet:
    """A file, or one `member` of a transport file that has several."""

    path: Path
    known: Format
    encoding: str | None
    member: transport.Member | None = None

    def load(self, **part: object) -> tuple[Any, Any]:
        """The library's columns and metadata. Their texts have yet to be `decoded`."""
        try:
            import pyreadstat
        except ImportError:
            raise InputError(
                f'{self.path} is {self.known.name}. To read it, install Pivotlink with its extra "stats": in its '
                'source folder, run pip install ".[stats]", or "./owner-only[stats]" if you installed that. Or export '
                "the file as CSV.",
                code="no-stats-extra",
                path=self.path,
            ) from None
        reader: Callable[..., tuple[Any, Any]] = getattr(pyreadstat, self.known.reader)
        encoding = "ISO-8859-1" if self._is_legacy else self.encoding and "UTF-8"
        part |= {"output_format": "dict", "disable_datetime_conversion": True, "encoding": encoding}
        try:  # and the library's own messages are not passed on, since they may quote a cell
            if self.member is None:
                return reader(str(self.path.resolve()), **part)
            with transport.open_member(self.path, self.member) as file:
                return reader(file, **part)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            is_of_text = isinstance(error, UnicodeError) or re.search("encoding|character set", str(error))
            raise (self._undecodable() if is_of_text else self.damaged()) from None

    def decoded(self, value: Any) -> Any:
        """The library goes by the system's names for encodings. So it passes the bytes on as Latin-1, to Python."""
        if not (self.encoding and self._is_legacy and isinstance(value, str)) or value.isascii():
            return value
        try:  # a column's width may have cut its last character in two
            return codecs.getincrementaldecoder(self.encoding)().decode(value.encode("latin-1"))
        except UnicodeError:
            raise self._undecodable() from None

    def damaged(self) -> InputError:
        return InputError(
            f"{self.path} cannot be read as {self.known.name}: it is damaged or cut short. Export it again.",
            code="damaged-statistical-file",
            path=self.path,
        )

    @property
    def _is_legacy(self) -> bool:
        return self.encoding not in (None, "utf-8", "utf-8-sig")

    def _undecodable(self) -> InputError:
        return InputError(
            f"The text in {self.path} is not in the encoding that was {'given' if self.encoding else 'assumed'}.",
            code="undecodable",
            path=self.path,
        )


def open_statistical(path: Path, known: Format, options: ReadOptions, expected: Collection[str]) -> Table:
    """Cells are read as the program shows them: as dates, or by their value labels. IDs stay as they are stored."""
    data = _DataSet(path, known, codec_name(options.encoding) if options.encoding else None)
    return _table(_chosen_member(data, options.sheet, expected) if known is _XPORT else data)


def _chosen_member(whole: _DataSet, wanted: str | None, expected: Collection[str]) -> _DataSet:
    members = transport.members(whole.path)
    if not members or members[-1].end % transport.RECORD_BYTES:  # the file has no count of its rows
        raise whole.damaged()

    def opened(sheet: Sheet) -> tuple[Sheet, Header, _DataSet]:
        data = replace(whole, member=members[sheet.place]) if len(members) > 1 else whole
        names = data.load(metadataonly=True)[1].column_names
        return sheet, find_header([(0, list(filter(None, names)))], expected), data

    sheets = [Sheet(place, member.name) for place, member in enumerate(members)]
    return best_sheet(map(opened, candidates(whole.path, sheets, wanted, "member")), "member")[2]


def _table(data: _DataSet) -> Table:
    _, about = data.load(metadataonly=True)
    names: list[str] = about.column_names
    if not all(names):
        raise data.damaged()
    headers = list(map(data.decoded, names))
    types = [_TYPES.get(about.readstat_variable_types[name], pl.Int64) for name in names]
    displays = {
        at: about.original_variable_types.get(names[at]) or "" for at, of in enumerate(types) if of != pl.String
    }
    formats = {display: data.known.date_format(display) for display in set(displays.values())}
    dates = {at: found for at, display in displays.items() if (found := formats[display])}

    def column(at: int, values: list[object]) -> pl.Series:
        is_encoded = data.encoding and types[at] == pl.String
        cells = pl.Series(list(map(data.decoded, values)) if is_encoded else values, dtype=types[at], strict=False)
        return (dates[at].stored(cells.cast(pl.Float64).fill_nan(None)) if at in dates else cells).alias(str(at))

    def cell_bytes(at: int) -> int:
        is_text = types[at] == pl.String
        return _OBJECT_BYTES + is_text * int(about.variable_storage_width[names[at]] or _LONG_TEXT_BYTES)

    def batches(positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        rows = min(CHUNK_ROWS, 1 + _CHUNK_BYTES // max(sum(map(cell_bytes, positions)), 1))
        for start in count(0, rows):
            values, _ = data.load(usecols=[names[at] for at in positions], row_offset=start, row_limit=rows)
            chunk = pl.DataFrame([column(at, values.pop(names[at])) for at in positions])
            yield from chunk.iter_slices(BATCH_ROWS)
            if chunk.height < rows or start + chunk.height == about.number_rows:
                if start + chunk.height < (about.number_rows or 0):
                    raise data.damaged()
                return

    labels = {}
    for name, given in about.variable_value_labels.items():
        codes = tidy(as_text(column(names.index(name), list(given))))
        texts = (data.decoded(label).strip() for label in given.values())
        labels[names.index(name)] = {code: text for code, text in zip(codes, texts, strict=True) if code and text}
    description = f"member {data.member.name!r} of {data.known.name}" if data.member else data.known.name
    table = typed_table(description, headers, batches)

    def read(positions: Sequence[int], ids: Collection[int] = (), longest: int | None = None) -> Iterator[pl.DataFrame]:
        shown = [position for position in positions if position not in ids]
        for position in shown if longest is None else ():  # a glance at a column does not use it
            if date_formats.counts_business_days(displays.get(position, "")):
                raise _business_days(data.path, headers[position])
        for batch in table.read(positions, ids, longest):
            yield batch.with_columns(pl.col(str(at)).replace(labels[at]) for at in shown if at in labels)

    return replace(
        table,
        read=read,
        labels=labels,
        shown={at: found.shown for at, found in dates.items() if found.shown},
        timed={at for at, found in dates.items() if found.has_time},
    )


def _business_days(path: Path, header: str) -> InputError:
    return InputError(
        f"The column {header!r} of {path} counts the days of a business calendar, which Stata keeps in another file. "
        "Convert it to ordinary dates with dofb(), and give it the format %td.",
        code="business-calendar",
        path=path,
        header=header,
    )
