"""Opening an owner's files, as bytes or as text."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, cast

import chardet

from protocol.errors import InputError

ENCODING_NAMES = {
    "ascii": "UTF-8",
    "utf-8": "UTF-8",
    "utf-8-sig": "UTF-8",
    "utf-16": "UTF-16",
    "utf-16-le": "UTF-16",
    "utf-16-be": "UTF-16",
    "cp1252": "Windows-1252",
}
BOM = "\ufeff"

_SAMPLE_BYTES = 2**16


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """An ordinary file, with the operating system's refusals put in words."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(
                f"{path} is a folder or a pipe. Name a file, since it is read more than once.",
                code="not-a-file",
                path=path,
            )
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Check its name and permissions.",
            code="unreadable-file",
            path=path,
        ) from None


def is_gzipped(path: Path) -> bool:
    """Whether the file starts as gzip's do."""
    with open_bytes(path) as file:
        return file.read(2) == b"\x1f\x8b"


@contextmanager
def open_unpacked(path: Path) -> Iterator[BinaryIO]:
    """The file's bytes. Those of a gzipped file are unpacked in memory, as they are read."""
    with open_bytes(path) as file:
        try:
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if is_gzipped(path) else file
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise InputError(
                f"{path} is a gzip file that is cut short or damaged. Copy or export it again.",
                code="damaged-gzip",
                path=path,
            ) from None


def detect_encoding(path: Path) -> str:
    """One of `ENCODING_NAMES`. The sample starts where the file stops being plain ASCII, if it ever does."""
    with open_unpacked(path) as file:
        sample = block = file.read(_SAMPLE_BYTES)
        while block and block.isascii():
            block = file.read(_SAMPLE_BYTES)
        sample = block + file.read(_SAMPLE_BYTES) or sample
    return chardet.detect(sample, include_encodings=ENCODING_NAMES, compat_names=False)["encoding"] or "ascii"


def codec_name(encoding: str) -> str:
    """Python's own name for the text encoding that a user calls so."""
    try:
        "".encode(encoding)  # which also refuses the codecs that are not for text, such as base64
    except (LookupError, ValueError):
        raise InputError(
            f"There is no text encoding called {encoding}. Try utf-8, utf-16 or windows-1252.", code="unknown-encoding"
        ) from None
    return codecs.lookup(encoding).name


@contextmanager
def open_text(path: Path, encoding: str, errors: str = "strict") -> Iterator[TextIO]:
    """Every line end arrives as a line feed."""
    try:
        with open_unpacked(path) as file, io.TextIOWrapper(file, encoding, errors) as text:
            yield text
    except UnicodeError:
        raise undecodable(path, encoding) from None


def undecodable(path: Path, encoding: str) -> InputError:
    """The refusal of a text file that is in some other encoding."""
    name = ENCODING_NAMES.get(encoding, encoding)
    return InputError(f"{path} is not {name} text throughout.", code="undecodable", path=path, encoding=name)
