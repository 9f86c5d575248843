"""What a file is, by its first bytes. The formats that cannot be read are named too, with what to do instead."""

import re
from enum import StrEnum
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from data_owner.reading.statistical import Format, statistical_format
from data_owner.reading.text import is_gzipped, open_bytes, open_unpacked
from protocol.errors import InputError

UNPACK = "Unpack it, and name the file that it holds."
EXPORT = "Export the records as CSV, xlsx or Parquet."

_TOP_BYTES = 512
_UNREADABLE = {
    rb"(?s:.{257})ustar[\x00 ][0 ][0\x00]": ("a tar archive", UNPACK),
    rb"7z\xbc\xaf\x27\x1c": ("a 7z archive", UNPACK),
    rb"Rar!\x1a\x07": ("a RAR archive", UNPACK),
    rb"BZh[1-9]1AY&SY": ("compressed with bzip2", UNPACK),
    rb"\xfd7zXZ\x00": ("compressed with xz", UNPACK),
    rb"\x28\xb5\x2f\xfd": ("compressed with Zstandard", UNPACK),
    rb"%PDF-": ("a PDF document", EXPORT),
    rb"SQLite format 3\x00": ("an SQLite database", EXPORT),
    rb"\x00\x01\x00\x00Standard (Jet|ACE) DB": ("an Access database", EXPORT),
    rb"ARROW1\x00\x00|FEA1\x00": ("an Arrow or Feather file", EXPORT),
    rb"Obj\x01": ("an Avro file", EXPORT),
    rb"(RDX[23]\n)?X\n\x00\x00\x00": ("an R data file", EXPORT),
    rb"PARE[\x00-\xff]{2}\x00\x00": ("an encrypted Parquet file", "Export it again without encryption."),
}
_WORKBOOK_PARTS = re.compile(r"/?(xl[/\\].*|content\.xml)", re.IGNORECASE)


class Container(StrEnum):
    """The binary formats that are read, other than those of the statistical programs."""

    WORKBOOK = "a workbook"
    PARQUET = "a Parquet file"


def binary_format(path: Path) -> Container | Format | None:
    """The format, or None if the file may be text. One that nothing here can read is refused."""
    with open_unpacked(path) as file:
        top = file.read(_TOP_BYTES)
    for signature, (name, remedy) in _UNREADABLE.items():
        if re.match(signature, top):
            raise unreadable_format(path, name, remedy)
    found: Container | Format | None = statistical_format(top)
    if top.startswith((b"PK\x03\x04", b"PK\x05\x06", b"\xd0\xcf\x11\xe0")):
        found = Container.WORKBOOK
    elif top.startswith(b"PAR1"):
        found = Container.PARQUET
    if found and is_gzipped(path):
        raise InputError(
            f"{path} is compressed with gzip, and is not a text file. Unpack it first.", code="gzip", path=path
        )
    if top.startswith(b"PK") and found:
        _refuse_other_zips(path)
    return found


def refuse_binary(path: Path, remedy: str, code: str) -> None:
    """For a file that has to be text, such as a schema."""
    if found := binary_format(path):
        name = found.value if isinstance(found, Container) else found.name
        raise InputError(f"{path} is {name}. {remedy}", code=code, path=path)


def unreadable_format(path: Path, name: str, remedy: str) -> InputError:
    """The refusal of a format, by its name."""
    return InputError(
        f"{path} is {name}, which Pivotlink does not read. {remedy}", code="unreadable-format", path=path, format=name
    )


def _refuse_other_zips(path: Path) -> None:
    try:
        with open_bytes(path) as file, ZipFile(file) as archive:
            names = archive.namelist()
    except (BadZipFile, NotImplementedError, ValueError):
        raise InputError(
            f"{path} is a workbook or a zip archive that is cut short or damaged. Copy or save it again.",
            code="damaged-workbook",
            path=path,
        ) from None
    if "word/document.xml" in names:
        raise unreadable_format(path, "a Word document", EXPORT)
    if not any(map(_WORKBOOK_PARTS.fullmatch, names)):
        raise unreadable_format(path, "a zip archive", UNPACK)
