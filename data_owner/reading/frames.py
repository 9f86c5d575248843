"""Data frames of polars and pandas, which stand wherever a file of records does. They stay in memory."""

import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl

from data_owner.reading.limits import BATCH_BYTES, BATCH_ROWS
from data_owner.reading.table import EXACT_BELOW, PADDING, Table
from data_owner.reading.typed import as_text, bytes_as_text, divided, typed_table
from protocol.errors import InputError

_NESTED = (Mapping, list, tuple, np.ndarray)


class DataFrameLike(Protocol):
    """What the frames of polars and pandas have in common, so that a signature need import neither."""

    @property
    def columns(self) -> Any:
        """The headers."""


class Frame:
    """A caller's data frame as it was when it was given. It prints and pickles as a name, never as its cells."""

    name = "<data frame>"

    def __init__(self, headers: list[str], columns: Sequence[pl.Series]) -> None:
        self._headers = [header.strip(PADDING) for header in headers]
        self._cells = pl.DataFrame(_readable(cells).alias(str(at)) for at, cells in enumerate(columns))

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (self.name,)  # errors name their file among their facts, and errors are pickled

    def table(self) -> Table:
        """The frame as a table of text cells."""
        return typed_table("a data frame", self._headers, lambda at: self._cells[:, list(at)].iter_slices(BATCH_ROWS))

    def content(self) -> Iterator[bytes]:
        """Bytes to hash, which are the same for equal frames, however their memory is laid out."""
        yield json.dumps(self._headers).encode()
        for batch in self._cells.iter_slices(BATCH_ROWS):
            for part in divided(batch):
                texts = pl.DataFrame(map(as_text, part)).fill_null("")
                yield texts.write_csv(include_header=False, quote_style="always").encode()


Input = Path | Frame
Records = str | os.PathLike[str] | DataFrameLike  # what a caller may give for an `Input`


def as_input(file: Records | Frame) -> Input:
    """A path, or a frame of polars (eager or lazy) or pandas. A lazy frame is computed here, once."""
    if isinstance(file, Frame):
        return file
    if isinstance(file, str | os.PathLike):
        return Path(file)
    if isinstance(file, pl.LazyFrame):
        file = file.collect(engine="in-memory")  # the streaming engine may spill to the disk
    if isinstance(file, pl.DataFrame):
        return Frame(file.columns, file.get_columns())
    if (pandas := sys.modules.get("pandas")) and isinstance(file, pandas.DataFrame):
        return _from_pandas(file)
    raise InputError(
        f"Give the records as a file's path, or as a polars or pandas data frame, not as a {type(file).__name__}.",
        code="not-records",
    )


def _from_pandas(frame: Any) -> Frame:
    """Column by column, since polars' own conversion needs pyarrow and refuses columns of mixed types."""
    headers = [_header(label) for label in frame.columns]
    columns = [frame.iloc[:, at] for at in range(len(headers))]
    for level, label in enumerate(frame.index.names):
        if label is not None and _header(label) not in headers:
            headers.append(_header(label))
            columns.append(frame.index.get_level_values(level))
    return Frame(headers, [_pandas_column(cells) for cells in columns])


def _header(label: object) -> str:
    return " ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def _pandas_column(cells: Any) -> pl.Series:
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iuf":
        return pl.Series(cells.to_numpy(copy=True))
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind == "m":  # polars has no unit above the millisecond
        return pl.Series(cells.to_numpy().astype(np.result_type(cells.dtype, "timedelta64[ms]")))
    values = cells.astype(object).to_numpy(copy=True)
    values[np.asarray(cells.isna())] = None
    return _from_objects(values.tolist())


def _readable(cells: pl.Series) -> pl.Series:
    return _from_objects(cells.to_list()) if cells.dtype in (pl.Object, pl.Binary) else cells


def _from_objects(values: list[Any]) -> pl.Series:
    if all(value is None or isinstance(value, float) for value in values):
        return pl.Series(values, dtype=pl.Float64)
    texts = [value if value is None or type(value) is str else _text(value) for value in values]
    if sum(map(len, filter(None, texts))) <= BATCH_BYTES:
        return _strings(texts)
    # The caller's frame holds a repeated text once, and so must this copy of it.
    places: dict[str | None, int] = {}
    order = [places.setdefault(text, len(places)) for text in texts]
    return _strings(list(places)).gather(order)


def _strings(texts: list[str | None]) -> pl.Series:
    try:
        return pl.Series(texts, dtype=pl.String)
    except UnicodeEncodeError:  # bytes that the caller kept as surrogates. Their escapes keep two IDs apart
        return pl.Series([text and text.encode(errors="backslashreplace").decode() for text in texts], dtype=pl.String)


def _text(value: object) -> str | None:
    match value:
        case None:
            return None
        case bytes():
            return bytes_as_text(value)
        case bool() | np.bool_():
            return str(value).lower()
        case float() | np.floating() | Decimal():
            number = value if isinstance(value, Decimal) else Decimal(str(value))
            if not number.is_finite():
                return None
            if not isinstance(value, Decimal) and abs(number) >= EXACT_BELOW:
                return f"{number:E}"  # its last digits are lost, and in a column of mixed types only this shows it
            return f"{number.to_integral_value() if number == number.to_integral_value() else number:zf}"
        case int():
            return f"{Decimal(value):f}"  # `str` refuses one of thousands of digits
        case date():
            return value.isoformat().replace("T", " ")
        case timedelta():
            return str(as_text(pl.Series([value])).item())
        case list() | tuple() | np.ndarray() if not any(isinstance(item, _NESTED) for item in value):
            return " ".join(filter(None, map(_text, value)))
        case _ if isinstance(value, _NESTED):
            return json.dumps(_for_json(value), ensure_ascii=False, separators=(",", ":"))
        case _:
            return str(value)


def _for_json(value: object) -> object:
    match value:
        case Mapping():
            return {_text(key): _for_json(item) for key, item in value.items()}
        case list() | tuple() | np.ndarray():
            return list(map(_for_json, value))
        case np.bool_() | np.integer() | np.floating():
            return _for_json(value.item())
        case bool() | int() | float() if abs(value) < EXACT_BELOW:  # which NaN is not
            return value
        case _:
            return _text(value)
