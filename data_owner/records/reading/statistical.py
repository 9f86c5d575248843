"""The data files of SAS, SPSS and Stata, read with pyreadstat, which is an extra."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from data_owner.records.reading.limits import BATCH_BYTES, BATCH_ROWS
from data_owner.records.reading.table import Table, tidy
from data_owner.records.reading.typed import DAYS_KEPT, as_text, typed_table
from protocol.errors import InputError

# The library goes through a compressed file from its top for each chunk, so chunks are larger than batches.
CHUNK_ROWS = 4 * BATCH_ROWS
_CHUNK_BYTES = 4 * BATCH_BYTES
_OBJECT_BYTES = 48  # what Python takes for a cell, besides its text
_LONG_TEXT_BYTES = 2**15  # is assumed for Stata's strL, which has no width

_SECONDS = 86_400  # in a day
_XPORT_RECORD_BYTES = 80  # a transport file is a whole number of punched cards
_TYPES = {"string": pl.String, "float": pl.Float32, "double": pl.Float64}  # the others are whole numbers


@dataclass(frozen=True)
class Format:
    """One kind of file. `dates` maps each pattern of display formats that mark a date to its units in a day.

    Dates are converted here, because the library knows only some of the display formats, and stops at a stray value.
    """

    name: str
    signature: bytes
    reader: str
    day_zero: date
    dates: dict[str, int]


# Whole names, with any width, since users name formats of their own: DTHCAUSE is no date.
_SAS_DATES = {
    r"(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|WKDATX|MONYY)|NLDATM[LMS]?|EURDFDT|(B|E|IS)8601(D[NTXZ]|LX))[\d.]*$": _SECONDS,
    r"((DDMMYY|MMDDYY|YYMMDD|YYMM|MMYY)[BCDNPS]?|DATE|MONYY|YYMON|(WEEK|WORD)DAT[EX]|JULIAN|NLDATE[LMSW]?"
    r"|EURDF(D[DE]|W[DK]X)|(B|E|IS)8601DA)[\d.]*$": 1,
}
_XPORT = Format("a SAS transport file", rb"HEADER RECORD\*{7}LIB", "read_xport", date(1960, 1, 1), _SAS_DATES)
_FORMATS = (
    _XPORT,
    Format("a SAS file", rb"\x00{12}\xc2\xea\x81\x60", "read_sas7bdat", date(1960, 1, 1), _SAS_DATES),
    Format("an SPSS file", rb"\$FL[23]", "read_sav", date(1582, 10, 14), {r"[AEJS]?DATE|YMDHMS|MOYR": _SECONDS}),
    Format(
        "a Stata file",
        rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",  # up to Stata 12: the format's number, the byte order, and a 1
        "read_dta",
        date(1960, 1, 1),
        {r"%-?t?d": 1, r"%-?t[cC]": 1000 * _SECONDS},
    ),
)


def statistical_format(top: bytes) -> Format | None:
    """The format of a file that starts with these bytes, if it is one of SAS, SPSS or Stata."""
    return next((known for known in _FORMATS if re.match(known.signature, top)), None)


def open_statistical(path: Path, known: Format, encoding: str | None) -> Table:
    """Cells are read as the program shows them: as dates, or by their value labels. IDs stay as they are stored."""
    load = _loader(path, known, encoding)
    _, about = load(metadataonly=True)
    if known is _XPORT and path.stat().st_size % _XPORT_RECORD_BYTES:  # it has no count of its rows
        raise _damaged(path, known)
    headers: list[str] = about.column_names

    def column(name: str, values: list[object]) -> pl.Series:
        cells = pl.Series(name, values, _TYPES.get(about.readstat_variable_types[name], pl.Int64), strict=False)
        shown_as = about.original_variable_types.get(name) or ""
        units = next((units for pattern, units in known.dates.items() if re.match(pattern, shown_as)), None)
        return _as_dates(cells, known.day_zero, units) if units and cells.dtype.is_numeric() else cells

    def cell_bytes(name: str) -> int:
        is_text: bool = about.readstat_variable_types[name] == "string"
        return _OBJECT_BYTES + is_text * int(about.variable_storage_width[name] or _LONG_TEXT_BYTES)

    def batches(positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        names = [headers[position] for position in positions]
        rows = min(CHUNK_ROWS, 1 + _CHUNK_BYTES // max(sum(map(cell_bytes, names)), 1))
        for start in count(0, rows):
            values, _ = load(usecols=names, row_offset=start, row_limit=rows)
            chunk = pl.DataFrame([column(name, values.pop(name)) for name in names])
            yield from chunk.iter_slices(BATCH_ROWS)
            if chunk.height < rows or start + chunk.height == about.number_rows:
                if start + chunk.height < (about.number_rows or 0):
                    raise _damaged(path, known)
                return

    labels = {
        headers.index(name): _labels(column(name, list(given)), list(given.values()))
        for name, given in about.variable_value_labels.items()
    }
    table = typed_table(known.name, headers, batches)

    def read(positions: Sequence[int], ids: Collection[int] = (), longest: int | None = None) -> Iterator[pl.DataFrame]:
        labelled = [position for position in positions if position in labels and position not in ids]
        for batch in table.read(positions, ids, longest):
            yield batch.with_columns(pl.col(str(position)).replace(labels[position]) for position in labelled)

    return replace(table, read=read, labels=labels)


def _loader(path: Path, known: Format, encoding: str | None) -> Callable[..., tuple[Any, Any]]:
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            f'{path} is {known.name}. To read it, install Pivotlink with its extra "stats": in its source folder, run '
            'pip install ".[stats]", or "./owner-only[stats]" if you installed that. Or export the file as CSV.',
            code="no-stats-extra",
            path=path,
        ) from None

    def load(**part: object) -> tuple[Any, Any]:
        reader: Callable[..., tuple[Any, Any]] = getattr(pyreadstat, known.reader)
        try:  # and the library's own messages are not passed on, since they may quote a cell
            return reader(
                str(path.resolve()), output_format="dict", disable_datetime_conversion=True, encoding=encoding, **part
            )
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
                raise InputError(
                    f"The text in {path} is not in the encoding that was {'given' if encoding else 'assumed'}.",
                    code="undecodable",
                    path=path,
                ) from None
            raise _damaged(path, known) from None

    return load


def _damaged(path: Path, known: Format) -> InputError:
    return InputError(
        f"{path} cannot be read as {known.name}: it is damaged or cut short. Export it again.",
        code="damaged-statistical-file",
        path=path,
    )


def _as_dates(numbers: pl.Series, day_zero: date, units_a_day: int) -> pl.Series:
    """A number that is no day of the calendar, such as 99999999, stands for a missing date."""
    days = (numbers.cast(pl.Float64) / units_a_day).floor() + (day_zero - date(1970, 1, 1)).days
    return days.set(~days.is_between(*DAYS_KEPT), None).cast(pl.Int32).cast(pl.Date)


def _labels(codes: pl.Series, labels: list[str]) -> dict[str, str]:
    """Without the code that some put before a label, as in `1. Male`."""
    return {
        code: re.sub(rf"^[\[(]?{re.escape(code)}[\]).:= -]+(?=[^\W\d])", "", label.strip())
        for code, label in zip(tidy(as_text(codes)), labels, strict=True)
        if code and label.strip()
    }
