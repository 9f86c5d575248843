"""The parts of a workbook that is a zip archive: xlsx, xlsb or ods."""

import posixpath
from collections.abc import Iterator
from functools import cached_property
from typing import IO, NamedTuple
from xml.parsers import expat
from zipfile import ZipFile

_BLOCK_BYTES = 2**16


class Tag(NamedTuple):
    """Where an XML element starts. Its names are without their prefixes, and the root has the `depth` 0."""

    name: str
    depth: int
    attributes: dict[str, str]


class Link(NamedTuple):
    """A reference to a part. Its `type` is a word such as `worksheet`."""

    id: str
    type: str
    part: str


class Package:
    """Parts are found whatever the case of their names, and whichever way their slashes lean."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._parts = {_key(part.filename): part for part in archive.infolist()}

    def __contains__(self, name: str) -> bool:
        return _key(name) in self._parts

    @property
    def unpacked_bytes(self) -> int:
        """As the archive states them. Reading a part stops there too."""
        return sum(part.file_size for part in self._archive.infolist())

    def open(self, name: str) -> IO[bytes]:
        """The part's bytes."""
        return self._archive.open(self._parts[_key(name)])

    def mentions(self, name: str, word: bytes) -> bool:
        """Whether a part has this word anywhere, which is much quicker to learn than its tags."""
        with self.open(name) as file:
            end = b""
            while block := file.read(_BLOCK_BYTES):
                if word in end + block:
                    return True
                end = block[-len(word) :]
        return False

    def tags(self, name: str) -> Iterator[Tag]:
        """The elements of a part, without their text. None is kept in memory."""
        parser, found, depth = expat.ParserCreate(), list[Tag](), 0

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal depth
            found.append(Tag(_local(tag), depth, {_local(key): value for key, value in attributes.items()}))
            depth += 1

        def end(_: str) -> None:
            nonlocal depth
            depth -= 1

        parser.StartElementHandler, parser.EndElementHandler = start, end
        with self.open(name) as file:
            while block := file.read(_BLOCK_BYTES):
                parser.Parse(block)
                yield from found
                found.clear()
        parser.Parse(b"", True)
        yield from found

    @cached_property
    def main_part(self) -> str | None:
        """The name of the part that lists the sheets of an xlsx or xlsb workbook."""
        stated = [link.part for link in self.links("") if link.type == "officeDocument"]
        return next((name for name in (*stated, "xl/workbook.xml", "xl/workbook.bin") if name in self), None)

    def links(self, part: str) -> Iterator[Link]:
        """What a part refers to or, for no name, what the package does."""
        folder, name = posixpath.split(part)
        if (listed := posixpath.join(folder, "_rels", f"{name}.rels")) in self:
            for link in (tag.attributes for tag in self.tags(listed) if tag.name == "Relationship"):
                target = posixpath.join(folder, link["Target"])
                kind = link.get("Type", "").rpartition("/")[2]
                yield Link(link.get("Id", ""), kind, target if target in self else link["Target"])

    def linked_part(self, part: str, link_id: str) -> str:
        """The name of the part that another refers to by this ID."""
        return {link.id: link.part for link in self.links(part)}[link_id]


def _key(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/").lower()).lstrip("/")


def _local(name: str) -> str:
    return name.rpartition(":")[2]
