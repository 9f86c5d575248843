"""A party's undo log: what its last file replaced, and what the matcher knew before it.

All but the refs is encrypted under a key that the owner sends with the file and with the undo, and that the linkage
unit forgets in between. The mode is AES-CTR, so that a withdrawn person's rows can be zeroed without the key.
"""

import io
import secrets
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from linkage_unit.rows import Records
from linkage_unit.store.archives import Arrays
from protocol.wire import REF_BYTES, Chunk, is_among

_Bytes = NDArray[np.uint8]

_COUNTER_BYTES = 16
_AT_ONCE = 2**24  # bytes


@dataclass(frozen=True, repr=False)
class EncryptedRows:
    """An encrypted row for each of the `refs`. A row that is not `kept` is all zeros, and so is its ref."""

    refs: _Bytes
    rows: _Bytes
    kept: NDArray[np.bool_]
    counter: _Bytes

    @classmethod
    def of(cls, key: bytes, refs: _Bytes, rows: _Bytes) -> Self:
        """The rows, encrypted from a random counter."""
        counter = np.frombuffer(secrets.token_bytes(_COUNTER_BYTES), np.uint8)
        return cls(refs.copy(), _crypt(key, counter, rows), np.ones(len(refs), np.bool_), counter)

    def erase(self, refs: _Bytes) -> None:
        """Zeroes the rows of these refs."""
        erased = is_among(self.refs, refs)
        self.refs[erased], self.rows[erased], self.kept[erased] = 0, 0, False

    def decrypted(self, key: bytes) -> Chunk:
        """The rows that are kept, with their refs."""
        return Chunk(self.refs[self.kept], _crypt(key, self.counter, self.rows)[self.kept])

    def to_arrays(self, name: str) -> Arrays:
        """Its parts, for an archive that may hold others under other names."""
        return {f"{name}-{part}": array for part, array in vars(self).items()}

    @classmethod
    def from_arrays(cls, name: str, arrays: Arrays) -> Self:
        """What `to_arrays` gave."""
        return cls(*(arrays[f"{name}-{part.name}"] for part in fields(cls)))


@dataclass(frozen=True, repr=False)
class EarlierRecords:
    """The records that a file `replaced` or dropped, and the refs that it `sent`."""

    replaced: EncryptedRows
    sent: _Bytes

    @classmethod
    def of(cls, key: bytes, people: Records, sent: _Bytes, dropped: _Bytes) -> Self:
        """What it takes to have these `people` again after the file."""
        touched = np.flatnonzero(is_among(people.refs, np.concatenate([sent, dropped])))
        return cls(EncryptedRows.of(key, people.refs[touched], people.filters[touched]), sent)

    def without(self, withdrawn: _Bytes) -> Self:
        """The log once these refs are withdrawn. It shares its rows with this one."""
        self.replaced.erase(withdrawn)
        return replace(self, sent=self.sent[~is_among(self.sent, withdrawn)])

    def to_arrays(self) -> Arrays:
        """For an archive."""
        return self.replaced.to_arrays("replaced") | {"sent": self.sent}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """What `to_arrays` gave."""
        return cls(EncryptedRows.from_arrays("replaced", arrays), arrays["sent"])


@dataclass(repr=False)
class EarlierMemory:
    """The matcher's memory from before a file: a row for each of the `people` of each party, by its position.

    The `rest` names people only by the places of those rows. It is None once another undo has put it out of date.
    """

    people: dict[int, EncryptedRows]
    rest: EncryptedRows | None

    @classmethod
    def of(cls, key: bytes, people: dict[int, Chunk], rest: Arrays) -> Self:
        """The memory, encrypted."""
        packed = io.BytesIO()
        np.savez(packed, allow_pickle=False, **rest)
        whole = np.frombuffer(packed.getbuffer(), np.uint8)[None]
        return cls(
            {position: EncryptedRows.of(key, own.refs, own.filters) for position, own in people.items()},
            EncryptedRows.of(key, np.zeros((1, REF_BYTES), np.uint8), whole),
        )

    def decrypted_rest(self, key: bytes) -> Arrays | None:
        """The `rest` that `of` was given."""
        return dict(np.load(io.BytesIO(self.rest.decrypted(key).filters.tobytes()))) if self.rest else None

    def to_arrays(self) -> Arrays:
        """For an archive."""
        arrays = self.rest.to_arrays("rest") if self.rest else {}
        for position, own in self.people.items():
            arrays |= own.to_arrays(str(position))
        return arrays | {"positions": np.array(list(self.people), np.int64)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """What `to_arrays` gave."""
        return cls(
            {position: EncryptedRows.from_arrays(str(position), arrays) for position in arrays["positions"].tolist()},
            EncryptedRows.from_arrays("rest", arrays) if "rest-rows" in arrays else None,
        )


def _crypt(key: bytes, counter: _Bytes, rows: _Bytes) -> _Bytes:
    """In this mode, encrypting and decrypting are the same."""
    cipher, content = Cipher(algorithms.AES(key), modes.CTR(counter.tobytes())).encryptor(), rows.flatten()
    for start in range(0, len(content), _AT_ONCE):
        piece = content[start : start + _AT_ONCE]
        piece[:] = np.frombuffer(cipher.update(piece.tobytes()), np.uint8)
    return content.reshape(rows.shape)
