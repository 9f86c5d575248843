"""From a file of any format, or a data frame, to a table of text cells."""

from collections.abc import Collection
from pathlib import Path

from data_owner.records.reading.delimited import open_delimited
from data_owner.records.reading.frames import Frame, Input
from data_owner.records.reading.options import ReadOptions
from data_owner.records.reading.parquet import open_parquet
from data_owner.records.reading.statistical import open_statistical, statistical_format
from data_owner.records.reading.table import Table
from data_owner.records.reading.text import is_gzipped, open_unpacked
from data_owner.records.reading.workbook import open_workbook
from protocol.errors import InputError
from protocol.text import header_key

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET_SIGNATURE = b"PAR1"
_TAR_SIGNATURE, _TAR_SIGNATURE_AT = b"ustar", 257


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
    with open_unpacked(path) as file:
        top = file.read(_TAR_SIGNATURE_AT + len(_TAR_SIGNATURE))
    statistical = statistical_format(top)
    is_tar = top[_TAR_SIGNATURE_AT:] == _TAR_SIGNATURE and b"\0" in top
    if is_gzipped(path) and (statistical or is_tar or top.startswith((*_WORKBOOK_SIGNATURES, _PARQUET_SIGNATURE))):
        raise InputError(
            f"{path} is compressed with gzip, and is not a text file. Unpack it first.", code="gzip", path=path
        )
    if statistical:
        return open_statistical(path, statistical, options.encoding)
    if top.startswith(_WORKBOOK_SIGNATURES):
        return open_workbook(path, options.sheet, keys)
    if top.startswith(_PARQUET_SIGNATURE):
        return open_parquet(path)
    return open_delimited(path, options.encoding, keys)
