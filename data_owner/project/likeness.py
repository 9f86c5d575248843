"""Whether a row is the same person as an earlier one, judged by the little that a home keeps of people who have left.

| Column | Holds |
| --- | --- |
| `digest` | 64 bits that are equal for equal encodings. It is null for a row that could not be encoded |
| the `SKETCHES` | As in `people/sketches.py`, with 0 for a missing one |
| `sample` | Up to 64 bytes of the encoding, and half at most. It stands in where there are no sketches |

Homes store these, so a change to one needs a new version of their tables.
"""

import hashlib
from enum import IntEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.people.judgement import Mask
from data_owner.people.sketches import SKETCHES, day_for_month, overlap

EVIDENCE = pl.Schema({"digest": pl.UInt64(), **dict.fromkeys(SKETCHES, pl.UInt64()), "sample": pl.Binary()})
HAS_SKETCHES = pl.sum_horizontal(pl.col(SKETCHES) > 0) >= 2

_SAMPLE_BYTES = 64
# For each sketch: the overlap that one typing error leaves, and then the logarithm of the odds for one person against
# two strangers if the values are equal, alike, or neither. One birthday in 25,000 is a stranger's too, and e^8 is less.
_WEIGHTS = {"given": (0.6, 4, 3, -3), "surname": (0.6, 4, 3, -3), "birth": (0.8, 8, 5, -4), "number": (0.75, 9, 6, -4)}
_LIKELY_WEIGHT = 8
_WHOLLY_DIFFERENT = 0.5  # an overlap that two typing errors do not explain
# The correlation of two samples' bits. Strangers have about 0.1, and a person who marries and moves keeps about 0.5.
_UNRELATED, _RELATED, _CLOSE = 0.28, 0.35, 0.7


class Likeness(IntEnum):
    """How much speaks for two rows being one person."""

    STRANGER = 0  # nothing is alike
    OTHER = 1  # more speaks against it than for it, as with a relative
    POSSIBLE = 2  # the owner's word stands, if it gives them one ID or person value
    LIKELY = 3  # it stands even in a file whose IDs are in disorder
    SURE = 4  # only a namesake with the same birthday could be somebody else. A twin is never sure
    CERTAIN = 5  # the personal number agrees too
    EQUAL = 6


def evidence_of(filters: NDArray[np.uint8]) -> tuple[NDArray[np.uint64], NDArray[np.uint8]]:
    """The digest and the sample of each encoding. A digest is the sum of the bytes, each times a fixed random word."""
    width = filters.shape[1]
    words = np.frombuffer(hashlib.shake_128(b"pivotlink/digest/1").digest(8 * width), "<u8")
    taken = min(_SAMPLE_BYTES, width // 2)
    samples = filters.take(np.arange(taken) * width // taken, axis=1)
    return np.einsum("ij,j->i", filters, words), np.pad(samples, [(0, 0), (0, _SAMPLE_BYTES - taken)])


def compare(rows: pl.DataFrame, others: pl.DataFrame) -> pl.Series:
    """The `Likeness` of each of the rows and the other at its place. Both frames have the columns `EVIDENCE`."""
    ours, theirs = ({name: frame[name].to_numpy() for name in SKETCHES} for frame in (rows, others))
    shared = {name: overlap(ours[name], theirs[name]) for name in SKETCHES}
    shared["birth"] = np.fmax(shared["birth"], overlap(ours["birth"], day_for_month(theirs["birth"])))
    swapped = np.minimum(overlap(ours["given"], theirs["surname"]), overlap(ours["surname"], theirs["given"]))
    shared |= {name: np.fmax(shared[name], swapped) for name in ("given", "surname")}
    equal = {name: (ours[name] == theirs[name]) & (ours[name] > 0) for name in SKETCHES}
    alike = {name: shared[name] >= weights[0] for name, weights in _WEIGHTS.items()}
    unlike = {name: shared[name] < weights[0] for name, weights in _WEIGHTS.items()}
    weight = np.sum([np.select([equal[n], alike[n], unlike[n]], _WEIGHTS[n][1:]) for n in SKETCHES], axis=0)
    agreeing, differing = (np.sum(list(masks.values()), axis=0) for masks in (alike, unlike))

    by_name = equal["given"] & alike["surname"] & equal["birth"] & ~unlike["number"]
    by_number = equal["number"] & alike["given"] & alike["birth"]
    is_twin = unlike["given"] & (shared["number"] < _WHOLLY_DIFFERENT)
    by_sketches = {
        Likeness.CERTAIN: by_name & alike["number"] | by_number,
        Likeness.SURE: by_name,
        Likeness.STRANGER: (differing >= 2) & (agreeing == 0),
        Likeness.OTHER: (differing >= 2) & (weight <= 0) | is_twin,
        Likeness.LIKELY: alike["given"] & (weight >= _LIKELY_WEIGHT),
    }
    correlation = _correlation(rows["sample"], others["sample"], agreeing + differing < 2)
    by_samples = {
        Likeness.STRANGER: correlation < _UNRELATED,
        Likeness.OTHER: correlation < _RELATED,
        Likeness.LIKELY: correlation >= _CLOSE,
    }
    is_equal = (rows["digest"] == others["digest"]).fill_null(False).to_numpy()
    verdicts = [Likeness.EQUAL, *by_sketches, *by_samples]
    found = np.select([is_equal, *by_sketches.values(), *by_samples.values()], verdicts, Likeness.POSSIBLE)
    return pl.Series("likeness", found, pl.Int8)


def _correlation(ours: pl.Series, theirs: pl.Series, is_wanted: Mask) -> NDArray[np.float64]:
    """That of the bits of two samples, or NaN. Empty bytes do not count, since a missing field leaves such."""
    found = np.full(len(ours), np.nan)
    is_wanted = is_wanted & (ours.is_not_null() & theirs.is_not_null()).to_numpy()
    if is_wanted.any():
        kind = pl.Array(pl.UInt8, _SAMPLE_BYTES)
        one, other = (samples.filter(is_wanted).bin.reinterpret(dtype=kind).to_numpy() for samples in (ours, theirs))
        counts = (one > 0) & (other > 0)
        with np.errstate(invalid="ignore", divide="ignore"):
            a, b, both = (
                np.bitwise_count(bits).sum(axis=1, where=counts) / (8 * counts.sum(axis=1))
                for bits in (one, other, one & other)
            )
            found[is_wanted] = (both - a * b) / np.sqrt(a * (1 - a) * b * (1 - b))
    return found
