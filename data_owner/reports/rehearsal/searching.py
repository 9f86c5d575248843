"""Each copy's best person in a small file, under either encoding. It needs no kernels, which an owner may not have."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.records.schemes import Filters, scheme_of
from data_owner.records.schemes.match_keys.vectors import Vectors
from protocol.match_keys import agreement
from protocol.match_keys.layout import SLOTS, Layout
from protocol.schema import Schema
from protocol.scores import COMMONNESS_RANKS, Comparison, Scale
from protocol.terms import Measure, Terms
from protocol.wire import REF_BYTES

_KEY = bytes(32)  # nothing leaves the process, and a fixed key gives repeatable figures
_AT_ONCE = 500  # copies, whose coefficients with every filter take about 25 MB

_Numbers = NDArray[np.int64]


class Best(NamedTuple):
    """For each copy: its best `person` or -1, their `score`, and the `group` of pairs that shares their threshold."""

    person: _Numbers
    score: NDArray[np.float64]
    group: _Numbers


class _Pairs(NamedTuple):
    copy: _Numbers
    person: _Numbers
    score: NDArray[np.float64]
    group: _Numbers


class _Encoded(NamedTuple):
    """Filters or sketches, and the row that each is of, which never decreases."""

    encodings: Filters
    rows: _Numbers


def searcher(file: pl.DataFrame, schema: Schema, terms: Terms) -> Callable[[pl.DataFrame], Best]:
    """A search of these cleaned records. A copy with too little to link on finds nobody, as it would be set aside."""
    scheme = scheme_of(schema)
    encoder = scheme.encoder(schema, _KEY)

    def encode(values: pl.DataFrame) -> _Encoded:
        rows = np.arange(values.height)
        if terms.max_variants > 1:
            places, forms = scheme.short_forms(values, schema)
            values, rows = pl.concat([values, forms]), np.append(rows, places.to_numpy())
        order = np.argsort(rows, kind="stable")
        return _Encoded(encoder.encode(values)[order], rows[order])

    compare: Callable[[_Encoded], _Pairs]
    if layout := terms.match_keys:
        compare = partial(_join, _tags(encode(file), layout, owner=0), layout)
    else:
        compare = partial(_nearest, encode(file), terms)

    def search(copies: pl.DataFrame) -> Best:
        pairs = compare(encode(copies))
        order = np.lexsort((-pairs.score, pairs.copy))
        order = order[np.diff(pairs.copy[order], prepend=-1) != 0]
        order = order[scheme.has_enough(copies, schema).to_numpy()[pairs.copy[order]]]
        best = Best(np.full(copies.height, -1), np.zeros(copies.height), np.zeros(copies.height, np.int64))
        for own, of_pairs in zip(best, pairs[1:], strict=True):
            own[pairs.copy[order]] = of_pairs[order]
        return best

    return search


def _nearest(file: _Encoded, terms: Terms, copies: _Encoded) -> _Pairs:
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
    return _Pairs(copies.rows.repeat(kept), file.rows[nearest].ravel(), scores.ravel(), np.zeros(scores.size, np.int64))


def _tags(side: _Encoded, layout: Layout, owner: int) -> NDArray[np.uint32]:
    """[slot, person]: what an owner would send, dummies and all."""
    people = int(side.rows[-1]) + 1
    refs = np.random.default_rng(owner).integers(256, size=(people, REF_BYTES), dtype=np.uint8)
    vectors = Vectors(side.encodings, side.rows, refs, layout, (_KEY, bytes([owner + 1]) * 32))
    return np.ascontiguousarray(vectors.of(np.arange(people)).view("<u4").T)


def _join(ours: NDArray[np.uint32], layout: Layout, copies: _Encoded) -> _Pairs:
    """The pairs that share a tag."""
    theirs, people, hits = _tags(copies, layout, owner=1), ours.shape[1], []
    for slot in range(SLOTS):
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
    return _Pairs(pairs // people, pairs % people, scores, agreement.groups_of(likeness, layout).astype(np.int64))
