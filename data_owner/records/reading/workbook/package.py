"""The XML parts of an xlsx file, read a piece at a time. ECMA-376 describes them."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser
from zipfile import ZipFile, ZipInfo

from data_owner.records.reading.limits import MAX_ELEMENT_BYTES, MEGABYTE
from data_owner.records.reading.text import open_bytes
from protocol.errors import InputError

_BLOCK_BYTES = 2**14  # so few elements are alive at once that the garbage collector has little to do


@contextmanager
def open_archive(path: Path) -> Iterator[ZipFile]:
    """The file as a zip archive."""
    with open_bytes(path) as file, ZipFile(file) as archive:
        yield archive


class Package:
    """Parts are found whatever the case of their names, and whichever way their slashes lean."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_archive(path) as archive:
            self._parts = {_key(part.filename): part for part in archive.infolist()}

    def part(self, name: str) -> ZipInfo | None:
        """The part that the workbook refers to by this name."""
        return self._parts.get(_key(name)) or self._parts.get(_key(f"xl/{name}"))

    def checksums(self) -> tuple[int, ...]:
        """Of all the parts, which so tell one saving of the file from another."""
        return tuple(part.CRC for part in self._parts.values())

    def elements(self, name: str, depth: int) -> Iterator[tuple[str, Element]]:
        """Each element that lies so far below the root, with the name of its parent. None is kept in memory."""
        if (part := self.part(name)) is None:
            raise KeyError(name)
        builder = TreeBuilder()
        top = builder.start("top", {})  # a hold on the tree while it grows
        parser, unfinished = XMLParser(target=builder), 0
        with open_archive(self.path) as archive, archive.open(part) as file:
            while block := file.read(_BLOCK_BYTES):
                parser.feed(block)
                finished = list(_take(top, depth, is_open=True))
                if (unfinished := 0 if finished else unfinished + len(block)) > MAX_ELEMENT_BYTES:
                    raise InputError(
                        f"A row or a text in {self.path} is larger than the limit of {MAX_ELEMENT_BYTES // MEGABYTE} "
                        "MB. Shorten it, or check that this is the right file.",
                        code="large-element",
                        path=self.path,
                        limit=MAX_ELEMENT_BYTES,
                    )
                yield from finished
        parser.close()
        yield from _take(top, depth, is_open=False)


def _take(parent: Element, depth: int, *, is_open: bool) -> Iterator[tuple[str, Element]]:
    """Cut from the tree all that is finished. The last child of an element that is still open may be open too."""
    children = parent[:]
    del parent[: -1 if is_open else None]
    if depth:
        for child in children:
            yield from _take(child, depth - 1, is_open=is_open and child is children[-1])
    else:
        name = local_name(parent.tag)
        yield from ((name, child) for child in (children[:-1] if is_open else children))


def _key(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/").lower()).lstrip("/")


def local_name(tag: str) -> str:
    """Without the namespace, which differs between the strict and the usual form of xlsx."""
    return tag.rpartition("}")[2]


@cache
def column_number(letters: str) -> int:
    """A is 0, and AA is 26."""
    if not (letters.isascii() and letters.isalpha() and len(letters) <= 3):
        raise ValueError("This is no column.")
    return sum((ord(letter) - ord("@")) * 26**place for place, letter in enumerate(reversed(letters.upper()))) - 1
