"""Everything that linking would do with a file short of sending it, and the findings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from data_owner.checks.review import Frequent, Population, Review
from data_owner.cleaning import Fault
from data_owner.encoding.files import EncodedFile, EncodedRows, RowTally, as_people
from data_owner.encoding.match_keys import layout_of
from data_owner.encoding.vectors import Vectors
from data_owner.messages.errors import Caution
from data_owner.people.screening import count_repeated
from data_owner.reading import Input, ReadOptions, Table
from protocol.errors import InputError
from protocol.match_keys.layout import SLOTS, TAG_BYTES, Layout
from protocol.schema import Kind, Profile, Schema
from protocol.wire import REF_BYTES

# What a file keeps as match keys: how many of each person's slots hold a tag, where the others hold dummies.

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


# What a linkage unit could see in the filters without the key: how full they are, how even, and how often repeated.

_CHUNK_ROWS = 20_000


@dataclass(frozen=True)
class Exposure:
    """`fills[k]` filters have k bits set, and `bit_counts[i]` have bit i set."""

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
    for start in range(0, len(filters), _CHUNK_ROWS):
        chunk = filters[start : start + _CHUNK_ROWS]
        fills += np.bincount(np.bitwise_count(chunk).sum(axis=1, dtype=np.intp), minlength=bits + 1)
        bit_counts += np.unpackbits(chunk, axis=1, count=bits).sum(axis=0, dtype=np.uint16)
    return Exposure(fills, bit_counts, count_repeated(filters))


# These encodings never leave the process, so their key needs no secrecy, and a fixed one gives repeatable figures.
_KEY = bytes(32)
_FIRST_ROWS = 3


@dataclass(frozen=True, repr=False)
class FieldFindings:
    """How one field was read: from which columns, and with how many cells of each fault. `first` are cleaned values."""

    name: str
    kind: Kind
    headers: list[str]
    date_order: str | None
    missing: int
    unreadable: int
    impossible: int
    commonest: list[Frequent]
    first: list[str | None]


@dataclass(frozen=True, repr=False)
class Examination:
    """`stop` is why `link` would refuse a file that can be read, and each of the `warnings` is a `Caution`.

    `exposure` describes the filters or, as a `Coverage`, the match keys.
    The commonest values and the `population` are plaintext, for the owner's eyes only. Notes and warnings hold none.
    """

    path: Input
    format: str
    id_header: str
    rows: int
    people: int
    set_aside: dict[str, RowTally]
    fields: list[FieldFindings]
    exposure: Exposure | Coverage
    notes: list[str]
    warnings: list[str]
    stop: InputError | None
    schema: Schema
    table: Table
    population: Population

    @property
    def rows_set_aside(self) -> int:
        """For all reasons together."""
        return sum(tally.count for tally in self.set_aside.values())


def examine(
    path: Input,
    schema: Schema,
    options: ReadOptions,
    max_variants: int | None = None,
    group: Callable[[EncodedRows], EncodedFile] = as_people,
    key: bytes = _KEY,
    on_progress: Callable[[float], None] | None = None,
) -> Examination:
    """Raises whatever `link` would in reading the file. A top-up is grouped with earlier rows, under their key."""
    review = Review(path, schema, options, is_thorough=True)
    encoded_rows = review.encode(key, on_progress, max_variants)
    encoded, preparation = group(encoded_rows), review.preparation
    assert review.traits
    set_aside: dict[str, RowTally] = {}
    for (reason,), rows in encoded.set_aside.group_by("reason", maintain_order=True):
        set_aside.setdefault(reason, RowTally()).add(rows["row"])
    warnings: list[str] = [note for note in encoded.notes if isinstance(note, Caution)]
    exposure: Exposure | Coverage
    if schema.encoding.profile is Profile.MATCH_KEYS:
        exposure = measure_coverage(encoded, layout_of(schema), key)
        warnings += exposure.warnings()
    else:
        exposure = measure_exposure(encoded.filters, schema.filter_bits)
    return Examination(
        path=path,
        format=preparation.columns.table.description,
        id_header=preparation.columns.id_header,
        rows=preparation.survey.rows,
        people=len(encoded.labels),
        set_aside=set_aside,
        fields=[_findings(review, name, spec.kind) for name, spec in schema.fields.items()],
        exposure=exposure,
        notes=[note for note in encoded.notes if not isinstance(note, Caution)],
        warnings=warnings,
        stop=review.stop,
        schema=schema,
        table=preparation.columns.table,
        population=review.traits.of_people(encoded_rows.rows, encoded),
    )


def _findings(review: Review, name: str, kind: Kind) -> FieldFindings:
    assert review.sample
    preparation = review.preparation
    faults = preparation.faults[name]
    return FieldFindings(
        name=name,
        kind=kind,
        headers=preparation.columns.headers_of(name),
        date_order=preparation.survey.date_orders[name],
        missing=preparation.survey.rows - preparation.present[name] - faults[Fault.UNREADABLE].count,
        unreadable=faults[Fault.UNREADABLE].count,
        impossible=faults[Fault.IMPOSSIBLE].count,
        commonest=review.counts[name].commonest(),
        first=review.sample.values[name].head(_FIRST_ROWS).to_list(),
    )
