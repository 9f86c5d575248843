"""The file that an owner links, and how it is read."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from data_owner.prepare import EncodedFile, encode_file, read_clks
from data_owner.reading import DateOrder, ReadOptions
from data_owner.session import Session
from protocol.errors import InputError


def read_options(
    id_column: str,
    columns: Mapping[str, str | Sequence[str]],
    encoding: str | None,
    sheet: str | None,
    date_order: str | None,
) -> ReadOptions:
    if date_order is not None and date_order not in list(DateOrder):
        raise InputError(f"The date order must be one of: {', '.join(DateOrder)}.")
    return ReadOptions(
        id_column=id_column,
        columns={name: [headers] if isinstance(headers, str) else list(headers) for name, headers in columns.items()},
        encoding=encoding,
        sheet=sheet,
        date_order=DateOrder(date_order) if date_order else None,
    )


@dataclass(frozen=True)
class Source:
    path: Path
    options: ReadOptions

    def digest(self) -> str:
        """Changes with the file's bytes and with the options, but not with its name or date."""
        if self.path.exists() and not self.path.is_file():
            raise InputError(f"{self.path} is not an ordinary file. Save the records to a file, and give its path.")
        try:
            with self.path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from None
        # Options that are not given are left out, so that a release with more of them computes the same.
        given = {name: value for name, value in vars(self.options).items() if value}
        digest.update(json.dumps(given, sort_keys=True).encode())
        return digest.hexdigest()

    def encode(self, session: Session, master: bytes, step: str) -> EncodedFile:
        if session.schema:
            on_progress = partial(session.reporter.progress, step)
            encoded = encode_file(self.path, session.schema, master, self.options, on_progress)
        else:
            encoded = read_clks(self.path, session.terms)
        if len(encoded.ids) > session.terms.max_records:
            raise InputError(
                f"{self.path} has {len(encoded.ids):,} records, but the terms allow {session.terms.max_records:,}. "
                "Link fewer, or start a new project with a higher --max-records."
            )
        return encoded
