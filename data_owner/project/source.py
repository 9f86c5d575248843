"""The file that an owner links, and how it is read."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from data_owner.checks import encode_reviewed, equal_records
from data_owner.encoding.files import EncodedFile, EncodedRows, as_people, read_clks
from data_owner.people.screening import count_repeated
from data_owner.reading import Frame, Input, ReadOptions
from protocol.errors import InputError
from protocol.schema import Schema
from protocol.terms import Terms
from protocol.text import header_key


@dataclass(frozen=True)
class Source:
    """A file or frame of records or, in a project without a schema, of filters that were made elsewhere."""

    path: Input
    options: ReadOptions

    @property
    def files(self) -> list[Path]:
        """What a result must not be written over."""
        return [self.path] if isinstance(self.path, Path) else []

    @property
    def id_columns(self) -> tuple[str, str]:
        """The header keys of the ID column and of the person column, which is empty if there is none."""
        return header_key(self.options.id_column), header_key(self.options.person_column or "")

    def digests(self) -> tuple[str, str]:
        """The SHA-256 of the file alone, and that of the file with its options. Its name and date count in neither."""
        if isinstance(self.path, Frame):
            digest = hashlib.sha256()
            for part in self.path.content():
                digest.update(part)
        elif self.path.exists() and not self.path.is_file():
            raise InputError(
                f"{self.path} is not an ordinary file. Save the records to a file, and give its path.",
                code="not-a-file",
                path=self.path,
            )
        else:
            try:
                with self.path.open("rb") as file:
                    digest = hashlib.file_digest(file, "sha256")
            except OSError as error:
                raise InputError(
                    f"Cannot read {self.path}: {error.strerror}.", code="unreadable-file", path=self.path
                ) from None
        alone = digest.hexdigest()
        # Options that are not given are left out, so that a release with more of them computes the same.
        given = {name: value for name, value in vars(self.options).items() if value}
        digest.update(json.dumps(given, sort_keys=True).encode())
        return alone, digest.hexdigest()

    def refuse_if_changed(self, digests: tuple[str, str]) -> None:
        """Stop before the seal if the file no longer has the `digests` that it had before it was read."""
        if self.digests() != digests:
            raise InputError(
                f"{self.path} changed while it was in use, so the upload was not sealed.",
                code="file-changed",
                was_uploading=True,
                path=self.path,
            )

    def encode(
        self, schema: Schema | None, terms: Terms, master: bytes, on_progress: Callable[[float], None]
    ) -> EncodedFile:
        """The file's people and their filters, which must be no more than the terms allow."""
        encoded = as_people(self.encode_rows(schema, terms, master, on_progress))
        refuse_too_many(self.path, len(encoded.labels), terms)
        return encoded

    def encode_rows(
        self, schema: Schema | None, terms: Terms, master: bytes, on_progress: Callable[[float], None]
    ) -> EncodedRows:
        """The file's rows and their filters, before they are grouped into people."""
        if schema:
            encoded = encode_reviewed(self.path, schema, master, self.options, on_progress, terms)
        elif isinstance(self.path, Frame):
            raise InputError(
                "This project takes filters made elsewhere, not records. Give the path of clkhash's JSON file.",
                code="frame-for-filters",
            )
        elif self.options.person_column:
            raise InputError(
                "This project takes filters made elsewhere, and their file has no columns.", code="person-for-filters"
            )
        else:
            encoded = read_clks(self.path, terms)
            if count := count_repeated(encoded.filters):
                encoded.notes.append(equal_records(count))
        return encoded


def refuse_too_many(path: Input, people: int, terms: Terms) -> None:
    """The linkage unit would refuse the upload, so the owner hears of it before anything is sent."""
    if people > terms.max_records:
        raise InputError(
            f"{path} has {people:,} people, but the terms allow {terms.max_records:,}.",
            code="over-max-records",
            records=people,
            limit=terms.max_records,
        )
