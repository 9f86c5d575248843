"""What a check measures and says of each encoding. `CHECKS` has an entry for each, by its name."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding import SchemaEncoding
from data_owner.encoding.files import EncodedFile
from data_owner.encoding.interface import Roles
from data_owner.encoding.match_keys import MatchKeys
from data_owner.messages.errors import Caution, Note
from data_owner.people.screening import count_repeated
from protocol.schema import Profile, Schema
from protocol.terms import EncodingName
from protocol.wire import REF_BYTES

MANY_WITH_FEW_TAGS = 0.02  # of the people; the same share of repeated rows earns a warning
_MANY_ROWS = 1_000_000  # from here the exact search of filters takes minutes
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True, repr=False)
class TopUpFile(EncodedFile):
    """A top-up with match keys. Its `filters` and `people` are those of the whole study, who have these `roles`."""

    roles: Roles


class Measures:
    """Figures of an encoded file. Each encoding has its own."""

    def warnings(self) -> Iterator[Caution]:
        """What in these figures will cost links."""
        return iter(())


class Checks(ABC):
    """The part of a check that depends on the encoding."""

    with_too_few_fields: ClassVar[str]  # ends the sentence "Different people will be linked, and ..."

    @abstractmethod
    def measure(self, encoded: EncodedFile, encoding: SchemaEncoding, key: bytes) -> Measures:
        """The figures of a file that was encoded under this key."""

    def on_schema(self, schema: Schema) -> Iterator[Note]:
        """What is said of the schema's choice of encoding."""
        return iter(())

    def on_size(self, rows: int) -> Iterator[Note]:
        """What is said of a file with so many rows."""
        return iter(())


@dataclass(frozen=True)
class Exposure(Measures):
    """What a linkage unit could see in filters without the key: how full, how even and how often repeated they are.

    `fills[k]` filters have k bits set, and `bit_counts[i]` have bit i set.
    """

    fills: NDArray[np.int64]
    bit_counts: NDArray[np.int64]
    repeated: int

    @property
    def records(self) -> int:
        return int(self.fills.sum())

    @property
    def bits(self) -> int:
        return len(self.bit_counts)

    @property
    def mean_fill(self) -> float:
        return float(self.bit_counts.mean()) / self.records

    @property
    def gini(self) -> float:
        """Of the bit frequencies: 0 if every bit is set equally often, and near 1 if a few bits take all."""
        ranks = 2 * np.arange(self.bits) - self.bits + 1
        return float(np.sort(self.bit_counts) @ ranks / (self.bits * self.bit_counts.sum()))


def measure_exposure(filters: NDArray[np.uint8], bits: int) -> Exposure:
    """Count the set bits by filter and by position, and the repeated filters."""
    fills, bit_counts = np.zeros(bits + 1, np.int64), np.zeros(bits, np.int64)
    for start in range(0, len(filters), _ROWS_AT_ONCE):
        chunk = filters[start : start + _ROWS_AT_ONCE]
        fills += np.bincount(np.bitwise_count(chunk).sum(axis=1, dtype=np.intp), minlength=bits + 1)
        bit_counts += np.unpackbits(chunk, axis=1, count=bits).sum(axis=0, dtype=np.uint16)
    return Exposure(fills, bit_counts, count_repeated(filters))


class _OfFilters(Checks):
    with_too_few_fields = "common values can be recognised by how often their filters occur"

    def measure(self, encoded: EncodedFile, encoding: SchemaEncoding, key: bytes) -> Exposure:
        return measure_exposure(encoded.filters, encoding.schema.filter_bits)

    def on_schema(self, schema: Schema) -> Iterator[Note]:
        if schema.encoding.profile is Profile.PAPER:
            yield Caution(
                "The paper's profile uses double hashing, which has known attacks. Use it only to reproduce the paper.",
                code="paper-profile",
            )

    def on_size(self, rows: int) -> Iterator[Note]:
        if rows >= _MANY_ROWS:
            yield Note(
                "If the other file is about as large, the exact search can take minutes, and hours at ten times the "
                "size.",
                code="large-file",
            )


@dataclass(frozen=True)
class Coverage(Measures):
    """How many of each person's slots of match keys hold a tag, where the others hold dummies.

    `tags[k]` people have a tag in k slots, and `duplicates` share theirs with someone who is probably the same.
    """

    tags: NDArray[np.int64]
    duplicates: int
    upload_bytes: int

    few: ClassVar[int] = 8  # tags. An error in one value spoils most of a person's, and so can the other file's gate

    @property
    def slots(self) -> int:
        return len(self.tags) - 1

    @property
    def people(self) -> int:
        return int(self.tags.sum())

    @property
    def tag_share(self) -> float:
        """Of all people's slots."""
        return float(self.tags @ np.arange(len(self.tags))) / (self.people * self.slots)

    @property
    def with_few_tags(self) -> int:
        """The people who can hardly be linked."""
        return int(self.tags[: self.few].sum())

    def warnings(self) -> Iterator[Caution]:
        """What `check` says if many people can hardly be linked."""
        if self.with_few_tags > max(2, MANY_WITH_FEW_TAGS * self.people):
            yield Caution(
                f"People with so few tags that they can hardly be linked: {self.with_few_tags:,} of {self.people:,}. "
                "Their values are missing, or other people in the file have the same.",
                code="few-tags",
                count=self.with_few_tags,
            )


class _OfMatchKeys(Checks):
    with_too_few_fields = "people with common values may not be linked at all"

    def measure(self, encoded: EncodedFile, encoding: SchemaEncoding, key: bytes) -> Coverage:
        assert isinstance(encoding, MatchKeys)
        roles = encoded.roles if isinstance(encoded, TopUpFile) else None
        tags, slots, records, duplicates = encoding.coverage(encoded.filters, encoded.people, key, roles)
        sent = int(roles.is_sent.sum()) if roles else len(tags)
        if roles and encoding.needs_roles:
            shown = roles.is_sent if sent else ~roles.is_sent  # a file that sends nobody is shown with the whole study
            # A duplicate needs no tags of its own, and so does not count as short of them.
            tags, duplicates = np.where(roles.has_tags, tags, slots)[shown], int((shown & ~roles.has_tags).sum())
        upload_bytes = sent * records * (REF_BYTES + encoding.layout.record_bytes)
        return Coverage(np.bincount(tags, minlength=slots + 1), duplicates, upload_bytes)


CHECKS: dict[EncodingName, Checks] = {
    "filters": _OfFilters(),
    "match-keys": _OfMatchKeys(),
    "match-keys-1": _OfMatchKeys(),
}
