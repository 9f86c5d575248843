"""How alike two values are as text, for many pairs at once."""

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.duplicates.nicknames import nickname_pairs

Indices = NDArray[np.integer]
Mask = NDArray[np.bool_]

WIDTH = 32  # the bits of the word that holds a column of the distance table; longer values are compared by their start


class Lexicon:
    """A file's distinct values in alphabetical order. A value's code is its place, and code 0 is the missing value."""

    def __init__(self, values: pl.DataFrame) -> None:
        distinct = pl.concat([pl.Series([""]), *(column.drop_nulls().unique() for column in values)])
        self.texts = distinct.unique().sort()
        self.letters = np.zeros((len(self.texts), WIDTH), np.uint8)
        self._letter_sets = np.zeros(len(self.texts), np.uint64)
        joined = self.texts.str.replace_all(" ", "", literal=True).cast(pl.Binary)
        self.lengths = joined.bin.size().clip(upper_bound=WIDTH).cast(pl.Int16).to_numpy()
        for place in range(self.lengths.max()):
            self.letters[:, place] = letters = joined.bin.get(place, null_on_oob=True).fill_null(0).to_numpy()
            self._letter_sets |= (letters > 0).astype(np.uint64) << (letters % 64)

    def codes(self, values: pl.Series) -> NDArray[np.uint32]:
        """The code of each value, or 0 for one that the file does not have."""
        known = self.texts.to_frame("text").with_row_index("code")
        found = values.to_frame("text").join(known, on="text", how="left", maintain_order="left")
        return found["code"].fill_null(0).to_numpy()

    def distances(self, left: Indices, right: Indices, limit: Indices | int) -> NDArray[np.int16]:
        """The edit distance of each pair, spaces aside, or `WIDTH` where it is above the limit.

        An edit changes the length by one at most, and brings in one new letter at most. That rules out most pairs.
        """
        ours, theirs = self._letter_sets[left], self._letter_sets[right]
        least = np.maximum(np.bitwise_count(ours & ~theirs), np.bitwise_count(theirs & ~ours))
        near = np.flatnonzero(np.maximum(least, np.abs(self.lengths[left] - self.lengths[right])) <= limit)
        found = np.full(len(left), WIDTH, np.int16)
        found[near] = self._edit_distances(left[near], right[near])
        found[found > limit] = WIDTH
        return found

    def is_short_form(self, left: Indices, right: Indices) -> Mask:
        """Whether one value's words are all among the other's, or one is the start of the other."""
        ours, theirs = self._letter_sets[left], self._letter_sets[right]
        near = np.flatnonzero(((ours & theirs) == ours) | ((ours & theirs) == theirs))
        pairs = pl.DataFrame({"a": self.texts.gather(left[near]), "b": self.texts.gather(right[near])})
        tests = []
        for whole, part in (pl.col("a"), pl.col("b")), (pl.col("b"), pl.col("a")):
            tests.append(part.str.split(" ").list.set_difference(whole.str.split(" ")).list.len() == 0)
            tests.append(whole.str.starts_with(part))
        found = np.zeros(len(left), np.bool_)
        found[near] = pairs.select(pl.any_horizontal(tests)).to_series().to_numpy()
        return found

    def is_nickname(self, left: Indices, right: Indices) -> Mask:
        """Whether the two are well-known forms of one given name."""
        return np.isin(left.astype(np.int64) << 32 | right, self._nicknames)

    @cached_property
    def _nicknames(self) -> NDArray[np.int64]:
        left, right = (self.codes(pl.Series(names)) for names in zip(*nickname_pairs(), strict=True))
        return (left.astype(np.int64) << 32 | right)[(left > 0) & (right > 0)]

    def _edit_distances(self, left: Indices, right: Indices) -> NDArray[np.int16]:
        """Insertions, deletions, changes and swaps of neighbours, by Myers's bit vectors with Hyyrö's term for swaps.

        `up` and `down` mark where a column of the distance table rises and falls, so its last cell is their balance.
        """
        pattern, text, text_lengths = self.letters[left], self.letters[right], self.lengths[right]
        used = ((1 << self.lengths[left].astype(np.int64)) - 1).astype(np.uint32)
        up = np.full(len(left), 0xFFFF_FFFF, np.uint32)
        down = diagonal = matched_before = np.zeros(len(left), np.uint32)
        found = self.lengths[left].copy()
        for place in range(text_lengths.max(initial=0)):
            matched = np.packbits(pattern == text[:, place, None], bitorder="little").view("<u4")
            swapped = ((~diagonal & matched) << 1) & matched_before
            diagonal = (((matched & up) + up) ^ up) | matched | down | swapped
            rises, falls = (down | ~(diagonal | up)) << 1 | 1, (diagonal & up) << 1
            up, down, matched_before = falls | ~(diagonal | rises), rises & diagonal, matched
            ends = np.flatnonzero(text_lengths == place + 1)
            found[ends] = place + 1 + np.bitwise_count((up & used)[ends]) - np.bitwise_count((down & used)[ends])
        return found
