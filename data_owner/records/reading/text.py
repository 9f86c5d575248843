"""Opening an owner's files, as bytes or as text."""

import gzip
import io
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from charset_normalizer import from_bytes

from protocol.errors import InputError

ENCODING_NAMES = {
    "ascii": "UTF-8",
    "utf_8": "UTF-8",
    "utf_16": "UTF-16",
    "utf_16_le": "UTF-16",
    "utf_16_be": "UTF-16",
    "cp1252": "Windows-1252",
}
BOM = "\ufeff"

_SAMPLE_BYTES = 2**16  # hundreds of rows, and few enough bytes for the library to judge at once
_MESS_ALLOWED = 0.5  # the library's default suits prose, and turns down a table of accented names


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
    """Plain ASCII says nothing about an encoding, so the sample is the first stretch that holds anything else."""
    with open_unpacked(path) as file:
        sample = block = file.read(_SAMPLE_BYTES)
        while block and block.isascii():
            block = file.read(_SAMPLE_BYTES)
        while not block[-2:].isascii() and len(block) < 2 * _SAMPLE_BYTES and (rest_of_character := file.read(2)):
            block += rest_of_character
    # Any bytes pass for UTF-16, but a real table in it has zero bytes in its digits and separators.
    candidates = [codec for codec, name in ENCODING_NAMES.items() if name != "UTF-16" or b"\0" in sample]
    # The library is asked for every candidate that fits. Its own first choice is the one that looks most like prose,
    # but bytes are next to never valid UTF-8 by chance. A cell that says charset=... is no declaration.
    matches = from_bytes(block or sample, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False)
    match = max(matches, key=lambda match: match.encoding == "utf_8", default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos >= _MESS_ALLOWED):
        raise _undecodable(path, "UTF-8, UTF-16 or Windows-1252")
    return match.encoding


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Every line end arrives as a line feed."""
    try:
        with open_unpacked(path) as file, io.TextIOWrapper(file, encoding) as text:
            yield text
    except UnicodeError:
        raise _undecodable(path, ENCODING_NAMES.get(encoding, encoding)) from None


def _undecodable(path: Path, encoding: str) -> InputError:
    return InputError(f"{path} is not {encoding} text throughout.", code="undecodable", path=path, encoding=encoding)
