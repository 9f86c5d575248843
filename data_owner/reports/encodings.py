"""What the reports show of each encoding, and how a rehearsal searches it. `REPORTING` has an entry for each.

An encoding also has two templates under its name, with its parts of the page and of the text. The searches give the
linkage unit's scores on a small file, without its kernels, which an owner may not have.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from data_owner.checks.encodings import MANY_WITH_FEW_TAGS, Coverage, Exposure, Measures
from data_owner.encoding import Filters, SchemaEncoding
from data_owner.encoding.match_keys import MatchKeys
from data_owner.reports.rendering import Figure, Plot, plot, share_figure
from protocol.match_keys.evidence import evidence, has_required
from protocol.match_keys.layout import RECORD_SLOTS, SLOTS_1, TAG_BYTES, Layout
from protocol.match_keys.patterns import patterns_of, tally
from protocol.match_keys.version1 import agreement
from protocol.scores import COMMONNESS_RANKS, Comparison, Scale
from protocol.terms import EncodingName, Measure, Terms
from protocol.wire import REF_BYTES

KEY = bytes(32)  # of a rehearsal: nothing leaves the process, and a fixed key gives repeatable figures

_REPEATED = 0.05  # of the filters; a sound register has fewer people under a second number
_FILL = 0.15, 0.5  # a complete record sets 27% of a filter, and one of the paper's profile about 36%
_GINI = 0.5  # of the bit frequencies; the public tasks of docs/measurements/quality.md have far less
_FEW_FILTERS = 100  # fewer are uneven by chance
_FILL_BARS = 100
_AT_ONCE = 500  # copies, whose coefficients with every filter take about 25 MB

Numbers = NDArray[np.int64]
_M = TypeVar("_M", bound=Measures)


class Encoded(NamedTuple):
    """What the encoder gave for some variants, and the row that each is of, which never decreases."""

    encodings: Filters
    rows: Numbers


class Pairs(NamedTuple):
    """Pairs of a copy and a person of the file. The pairs of one `group` share a threshold."""

    copy: Numbers
    person: Numbers
    score: NDArray[np.float64]
    group: Numbers


class Reporting(ABC, Generic[_M]):
    """The part of the reports that depends on the encoding."""

    template: ClassVar[str]  # the name of its two
    title: ClassVar[str]
    heading: ClassVar[str]  # of its section in the report on a file
    caveats: ClassVar[tuple[str, ...]]
    without_field_agreement: ClassVar[str]  # why the report on the links has none
    has_one_threshold: ClassVar[bool]  # for all pairs, so that a rehearsal can take that of a real run

    @abstractmethod
    def figures(self, measures: _M, *, hides_few: bool) -> Iterator[Figure]:
        """Its lines in the table of figures."""

    @abstractmethod
    def plots(self, measures: _M) -> dict[str, Plot]:
        """The plots that its template draws, by name."""

    @abstractmethod
    def search(self, file: Encoded, encoding: SchemaEncoding, terms: Terms) -> Callable[[Encoded], Pairs]:
        """A search of the file, which gives the best pairs of each copy."""


class _OfFilters(Reporting[Exposure]):
    template = "filters"
    title = "Bloom filters"
    heading = "What the linkage unit would see"
    caveats = (
        "Filters are pseudonymised, not anonymous. These figures can reveal a weak encoding, but cannot rule one out: "
        "a linkage unit with a list of a similar population may still re-identify people.",
        "With match keys, which a new project gets unless it names filters, the linkage unit can compare only a few "
        "pairs, and has no frequencies to count. See docs/guide.md.",
    )
    without_field_agreement = (
        "A Bloom filter does not show which of its fields agree, so this is not known. Match keys show it."
    )
    has_one_threshold = True

    def figures(self, measures: Exposure, *, hides_few: bool) -> Iterator[Figure]:
        name = "Filters that equal another"
        meaning = "Many records equal another person's, so some people are probably in the file twice."
        yield share_figure(name, measures.repeated, measures.records, _REPEATED, meaning, hides_few=hides_few)
        fill, (least, most) = measures.mean_fill, _FILL
        meaning = "The filters are unusually empty or full, so they tell people apart poorly."
        yield Figure("Filter fill", f"{fill:.1%}", f"{least:.0%} to {most:.0%}", least <= fill <= most, meaning)
        gini, meaning = measures.gini, "A few values make up much of the file, which makes them easier to recognise."
        is_even = gini <= _GINI or measures.records < _FEW_FILTERS
        yield Figure("Unevenness of bits (Gini)", f"{gini:.2f}", f"up to {_GINI}", is_even, meaning)

    def plots(self, measures: Exposure) -> dict[str, Plot]:
        shares = np.arange(measures.bits + 1) / measures.bits
        fills, _ = np.histogram(shares, _FILL_BARS, (0, 1), weights=measures.fills)
        bits = np.sort(measures.bit_counts)[::-1]
        return {"fill": plot((fills / measures.records).tolist()), "bits": plot((bits / measures.records).tolist())}

    def search(self, file: Encoded, encoding: SchemaEncoding, terms: Terms) -> Callable[[Encoded], Pairs]:
        return partial(_nearest, file, terms)


def _nearest(file: Encoded, terms: Terms, copies: Encoded) -> Pairs:
    """Each copy's nearest filters, scored as the linkage unit would. A pair is taken to be as common as its copy."""
    ours, theirs = (np.unpackbits(side.encodings, axis=1).astype(np.float32) for side in (file, copies))
    our_sizes, their_sizes = ours.sum(axis=1), theirs.sum(axis=1)
    kept = COMMONNESS_RANKS.stop
    nearest, common = np.empty((2, len(theirs), kept), np.int64)
    for start in range(0, len(theirs), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        products = theirs[part] @ ours.T
        half_dice = products / np.maximum(their_sizes[part, None] + our_sizes, 1)
        rows = np.arange(len(products))
        for rank in range(kept):
            nearest[part, rank] = places = half_dice.argmax(axis=1)
            common[part, rank], half_dice[rows, places] = products[rows, places], -1
    sizes = our_sizes.astype(np.int32)[nearest], np.repeat(their_sizes.astype(np.int32)[:, None], kept, axis=1)
    pairs = Comparison(*sizes, common.astype(np.int32))
    scores = pairs.dice
    if terms.threshold == "auto" and terms.calibration:
        scale = Scale(terms.filter_bits, terms.calibration.complete_bits)
        nearness = scores[:, COMMONNESS_RANKS].mean(axis=1, keepdims=True)
        scores = scale.score(pairs, nearness - np.median(nearness), scale.most_gain(np.append(*sizes)))
    if terms.measure is Measure.JACCARD:
        scores = scores / (2 - scores)
    if terms.threshold == "auto":
        scores = scores * (scores >= terms.floor)
    return Pairs(copies.rows.repeat(kept), file.rows[nearest].ravel(), scores.ravel(), np.zeros(scores.size, np.int64))


class _OfMatchKeys(Reporting[Coverage]):
    template = "match-keys"
    title = heading = "Match keys"
    caveats = (
        "Match keys are pseudonymised, not anonymous. The linkage unit cannot tell a tag from a dummy in one upload, "
        "but it sees which of your people share a tag with another owner's, and how their fields agree. "
        "See docs/threat-model.md.",
    )
    without_field_agreement = "It is given only with 100 links or more."
    has_one_threshold = False

    def figures(self, measures: Coverage, *, hides_few: bool) -> Iterator[Figure]:
        name = "People with too few tags to link"
        meaning = "Many people have so few match keys that they can hardly be linked."
        few, people = measures.with_few_tags, measures.people
        yield share_figure(name, few, people, MANY_WITH_FEW_TAGS, meaning, hides_few=hides_few)

    def plots(self, measures: Coverage) -> dict[str, Plot]:
        bars = np.add.reduceat(measures.tags, np.arange(0, measures.slots, measures.few))
        return {"tags": plot((bars / measures.people).tolist())}

    def search(self, file: Encoded, encoding: SchemaEncoding, terms: Terms) -> Callable[[Encoded], Pairs]:
        assert isinstance(encoding, MatchKeys)
        ours = _records(file, encoding, owner=0)
        return lambda copies: self._join(ours, _records(copies, encoding, owner=1), encoding.layout)

    def _join(self, ours: Filters, theirs: Filters, layout: Layout) -> Pairs:
        """The pairs that share a tag. Their scores are the evidence from which the linkage unit's model starts."""
        (our_tags, our_atoms), (their_tags, their_atoms) = (_slots(side, layout) for side in (ours, theirs))
        _, one, other = np.intersect1d(our_tags, their_tags, return_indices=True)
        keys = other // their_tags.shape[1] * len(ours) + one // our_tags.shape[1]
        pairs, places, slots = np.unique(keys, return_inverse=True, return_counts=True)
        tallies = np.zeros((len(pairs), len(layout.fields), 3), np.uint16)
        np.add.at(tallies, places, tally(our_atoms[one], their_atoms[other]))
        patterns = patterns_of(tallies, slots)
        scores = np.exp(evidence(patterns, layout)) * has_required(patterns, layout)
        return Pairs(pairs // len(ours), pairs % len(ours), scores, np.zeros(len(pairs), np.int64))


def _records(side: Encoded, encoding: MatchKeys, owner: int) -> Filters:
    """[person, record, byte]: what an owner would send, dummies and all."""
    people = int(side.rows[-1]) + 1
    refs = np.random.default_rng(owner).integers(256, size=(people, REF_BYTES), dtype=np.uint8)
    encoding = replace(encoding, seat=encoding.seat._replace(position=owner))
    upload = encoding.upload(side.encodings, side.rows.astype(np.uint32), refs, (KEY, bytes([owner + 1]) * 32))
    return upload.records(np.arange(people)).reshape(people, -1, encoding.layout.record_bytes)


def _slots(records: Filters, layout: Layout) -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
    """The tags as [person, slot], and the atoms of all their slots in that order."""
    tags, atoms = np.split(records, [RECORD_SLOTS * TAG_BYTES], axis=2)
    words = np.zeros((len(records), RECORD_SLOTS * records.shape[1], 8), np.uint8)
    words[:, :, :TAG_BYTES] = tags.reshape(len(records), -1, TAG_BYTES)
    return words.view("<u8")[:, :, 0], np.ascontiguousarray(atoms).view("<u4").reshape(-1, len(layout.fields))


class _OfMatchKeys1(_OfMatchKeys):
    def _join(self, ours: Filters, theirs: Filters, layout: Layout) -> Pairs:
        ours_by_slot, theirs_by_slot = (np.ascontiguousarray(side[:, 0].view("<u4").T) for side in (ours, theirs))
        return _join_slots(ours_by_slot, theirs_by_slot, layout)


def _join_slots(ours: NDArray[np.uint32], theirs: NDArray[np.uint32], layout: Layout) -> Pairs:
    """The pairs that share a tag."""
    people, hits = ours.shape[1], []
    for slot in range(SLOTS_1):
        order = np.argsort(ours[slot])
        person = order[np.searchsorted(ours[slot, order], theirs[slot]) % people]
        copy = np.flatnonzero(ours[slot, person] == theirs[slot])
        hits.append(copy * people + person[copy])
    pairs = np.unique(np.concatenate(hits))
    patterns = np.zeros((agreement.BANDS, len(pairs)), np.uint16)
    for slot, own in enumerate(hits):
        patterns[slot // agreement.BAND, np.searchsorted(pairs, own)] |= 1 << slot % agreement.BAND
    likeness = agreement.compare_fields(patterns, layout)
    scores = agreement.score(patterns, likeness, layout) / agreement.total_weight(layout)
    return Pairs(pairs // people, pairs % people, scores, agreement.groups_of(likeness, layout).astype(np.int64))


REPORTING: dict[EncodingName, Reporting[Any]] = {
    "filters": _OfFilters(),
    "match-keys": _OfMatchKeys(),
    "match-keys-1": _OfMatchKeys1(),
}
