"""What the rest of the owner's side may ask of an encoding.

`status` asks these objects too, so their modules import numpy and polars only within the methods that need them.
"""

from __future__ import annotations

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, TypeAlias, TypeVar

from protocol.match_keys.layout import Decoys, Histogram
from protocol.schema import Schema
from protocol.terms import EncodingName, Terms

if TYPE_CHECKING:
    import numpy as np
    import polars as pl
    from numpy.typing import NDArray

Filters: TypeAlias = "NDArray[np.uint8]"  # [row, byte]: packed filters, or whatever an encoding has in their place
Progress = Callable[[str, float], None]  # a step's name, and the share of it that is done
Figure = TypeVar("Figure")


class Seat(NamedTuple):
    """An owner's `position` among the parties of the terms, the number of the others, and whether it may top up."""

    position: int = 0
    partners: int = 1
    is_standing: bool = False


class Roles(NamedTuple):
    """Each person's part in a study's submission of match keys.

    Whoever is not sent is at the linkage unit already. A duplicate has no tags, and takes another person's key.
    """

    is_sent: NDArray[np.bool_]
    has_tags: NDArray[np.bool_]


class Choice(NamedTuple):
    """Whom a study's submission sends. `own[p]` is the percentage of p's values that nobody else had when last sent."""

    is_sent: NDArray[np.bool_]
    own: NDArray[np.uint8]


class Upload(NamedTuple):
    """What the linkage unit gets of a file.

    Person p has `counts[p]` records. `records` makes those of the given people, so that they need never be held all at
    once. The `decoys`, or the `histogram` of match keys 1, go with the seal. It `needs_many` people at a time if it
    makes their records recipe by recipe, which is slow for a few.
    """

    counts: NDArray[np.int64]
    records: Callable[[NDArray[np.integer]], Filters]
    decoys: Decoys | None = None
    histogram: Histogram | None = None
    needs_many: bool = False


class Encoder(Protocol):
    """Holds one project's keys for one schema."""

    def encode(self, cleaned: pl.DataFrame) -> Filters:
        """The bytes of each row. `cleaned` has a text column for each field, with null for missing."""


class Encoding(ABC):
    """How a project's people become the records that the linkage unit compares. Released bytes never change."""

    name: ClassVar[EncodingName]
    # Where a person's records depend on the rest of the file, a top-up either sends everybody again, or needs `choose`.
    resends_everybody: ClassVar[bool] = False
    needs_roles: ClassVar[bool] = False

    @abstractmethod
    def terms(self) -> dict[str, object]:
        """The terms of a new project that follow from the encoding."""

    def check_terms(self, terms: Terms) -> None:  # noqa: B027
        """Raise `MismatchError` if an invitation's terms would have the owner send what its schema does not show."""

    def choose(
        self,
        encoded: Filters,
        people: NDArray[np.uint32],
        refs: NDArray[np.uint8],
        master: bytes,
        roles: Roles,
        own: NDArray[np.uint8],
    ) -> Choice:
        """Whom a study's submission sends, given the `roles`. Only an encoding that `needs_roles` is asked."""
        raise NotImplementedError

    def dummies(self, encoded: Filters, refs: NDArray[np.uint8]) -> Filters:
        """What an encoding that needs no roles sends for these duplicates, so that they match nobody.

        A filter has its bytes shuffled, so that it keeps its count of set bits. The last stays, as it may have padding.
        """
        import numpy as np

        width = encoded.shape[1] - 1
        draws = np.frombuffer(b"".join(hashlib.shake_128(ref).digest(2 * width) for ref in map(bytes, refs)), "<u2")
        order = np.argsort(draws.reshape(len(refs), width), axis=1, kind="stable")
        return np.hstack([np.take_along_axis(encoded, order, axis=1), encoded[:, width:]])

    def upload(
        self,
        encoded: Filters,
        people: NDArray[np.uint32],
        refs: NDArray[np.uint8],
        keys: tuple[bytes, bytes],
        on_progress: Progress = lambda step, share: None,
        roles: Roles | None = None,
        with_decoys: bool = True,
    ) -> Upload:
        """The records to send. Unless an encoding says otherwise, they are the encoded rows themselves.

        `people[i]` is the person of `encoded[i]` and never decreases, and `refs[p]` is the ref of person p. `keys` are
        the owners' master key and this owner's ref key. An encoding that `needs_roles` is given all of a study's
        people, with their `roles`, and is asked only for the records of those who are sent.
        """
        import numpy as np

        from data_owner.encoding.runs import rows_of

        counts = np.bincount(people)
        starts = np.cumsum(counts) - counts
        return Upload(counts, lambda some: encoded.take(rows_of(starts[some], counts[some]), axis=0))

    @property
    def compared_fields(self) -> list[str]:
        """The fields that the linkage unit compares one by one, in the order in which it numbers them."""
        return []

    def by_field(self, figures: Sequence[Figure] | None) -> dict[str, Figure] | None:
        """An outcome's figures by field, in the schema's order. None if there are none, or they do not fit."""
        return None

    def field_agreement(self, shares: Sequence[float] | None) -> dict[str, float] | None:
        """An outcome's `field_agreement` by field."""
        return self.by_field(shares) if all(0 <= share <= 1 for share in shares or ()) else None


@dataclass(frozen=True)
class SchemaEncoding(Encoding):
    """An encoding that Pivotlink makes itself, from the cleaned values of a schema's fields."""

    schema: Schema

    @property
    @abstractmethod
    def max_variants(self) -> int:
        """How many variants of a person a new project takes."""

    @property
    @abstractmethod
    def row_bytes(self) -> int:
        """The length of what the encoder gives for a row."""

    @property
    @abstractmethod
    def set_bit_bounds(self) -> tuple[int, int]:
        """The fewest and the most bits that an encoded row may have set."""

    @abstractmethod
    def encoder(self, master: bytes) -> Encoder:
        """The encoder under the owners' master key."""

    def expect(self, rows: int) -> None:
        """Get ready for the `upload` of so many rows, while they are being encoded."""

    @abstractmethod
    def short_forms(self, values: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame]:
        """Further variants of some cleaned rows: the place of each one's row, and its values."""

    def digest(self, master: bytes) -> bytes:
        """Equal for two owners only if their programs clean and encode the same test records alike."""
        from data_owner.cleaning import cleaned_probes
        from data_owner.encoding.gold import GoldField

        probes = cleaned_probes(self.schema)
        values = probes.vstack(self.short_forms(probes)[1])
        encoded = self.encoder(master).encode(values)
        gold = GoldField.of(self.schema)
        tags = gold.tags_of_probes(master) if gold else b""
        return hashlib.sha256(json.dumps(values.rows()).encode() + encoded.tobytes() + tags).digest()
