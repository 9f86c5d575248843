"""What a file keeps as match keys: how many of each person's slots hold a tag, where the others hold dummies."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from data_owner.records.people.encoded import EncodedFile
from data_owner.records.schemes.match_keys.vectors import Vectors
from data_owner.reporting import Caution
from protocol.match_keys.layout import SLOTS, TAG_BYTES, Layout
from protocol.wire import REF_BYTES

MANY = 0.02  # of the people; the same share of repeated rows earns a warning


@dataclass(frozen=True)
class Coverage:
    """`tags[k]` people have a tag in k slots, and `duplicates` share theirs with someone who is probably the same."""

    tags: NDArray[np.int64]
    duplicates: int

    # A link usually needs about four slots to agree, and an error or the other file's dummies can spoil half.
    few: ClassVar[int] = 8
    slots: ClassVar[int] = SLOTS

    @property
    def people(self) -> int:
        return int(self.tags.sum())

    @property
    def upload_bytes(self) -> int:
        return self.people * (REF_BYTES + SLOTS * TAG_BYTES)

    @property
    def tag_share(self) -> float:
        """Of all people's slots."""
        return float(self.tags @ np.arange(SLOTS + 1)) / (self.people * SLOTS)

    @property
    def with_few_tags(self) -> int:
        """The people who can hardly be linked."""
        return int(self.tags[: self.few].sum())

    def warnings(self) -> Iterator[Caution]:
        """What `check` says if many people can hardly be linked."""
        if self.with_few_tags > max(2, MANY * self.people):
            yield Caution(
                f"People with so few tags that they can hardly be linked: {self.with_few_tags:,} of {self.people:,}. "
                "Their values are missing, or other people in the file have the same.",
                code="few-tags",
                count=self.with_few_tags,
            )


def measure_coverage(encoded: EncodedFile, layout: Layout, key: bytes) -> Coverage:
    """Find which tags could be sent, as `link` does. No vector is made, and any refs will do."""
    people = int(encoded.people[-1]) + 1
    refs = np.random.default_rng(0).integers(256, size=(people, REF_BYTES), dtype=np.uint8)
    vectors = Vectors(encoded.filters, encoded.people, refs, layout, (key, key))
    return Coverage(np.bincount(vectors.real_tags(), minlength=SLOTS + 1), vectors.duplicates)
