"""An owner's filters as people. A person has one filter, or one for each name and address that they have had."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from linkage_unit.rows import StoredRows
from linkage_unit.search.kernels.bits import NO_ROW, Packed, Rows, Words, frozen, take, to_words
from linkage_unit.search.pairs import Groups
from linkage_unit.search.threads import spans, unlocked_property

Numbers = NDArray[np.integer]

_PAIRS_AT_ONCE = 2**14  # of people; with 16 variants each, their pairs of filters take some hundred megabytes


@dataclass(frozen=True)
class People:
    """Person p has the `rows[starts[p]:starts[p + 1]]`: a filter for each variant, or records of match keys."""

    rows: StoredRows
    starts: NDArray[np.int64]

    @classmethod
    def of(cls, filters: Packed | Words | StoredRows, owners: Numbers | None = None) -> Self:
        """`owners` gives each filter's person, counting up from 0. Without it, each filter is a person."""
        rows = StoredRows.of(filters)
        if owners is None or not len(owners) or owners[-1] == len(owners) - 1:
            return cls(rows, np.arange(len(rows) + 1))
        return cls(rows, np.searchsorted(owners, np.arange(int(owners[-1]) + 2, dtype=owners.dtype)))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def have_variants(self) -> bool:
        """Whether anyone has more than one filter. If not, a filter's row is its person."""
        return len(self.rows) > len(self)

    @unlocked_property
    def words(self) -> Words:
        """All the filters at once, which the join of match keys never asks for."""
        return to_words(self.rows.whole())

    @unlocked_property
    def owners(self) -> Rows:
        """Each filter's person."""
        return np.repeat(np.arange(len(self), dtype=np.uint32), np.diff(self.starts))

    @unlocked_property
    def equals(self) -> Groups:
        """The groups of people who have the very same filters."""
        filters = Groups.of_identical(self.words)
        if not self.have_variants:
            return filters
        # A person's filters, each named by the first that equals it, make one row that is compared as a filter is.
        names = np.full((len(self), 2 * -(-int(np.diff(self.starts).max()) // 2)), NO_ROW, np.uint32)
        names[self.owners, np.arange(len(self.words)) - self.starts[self.owners]] = filters.first_of_each
        return Groups.of_identical(frozen(np.sort(names, axis=1).view(np.uint64)))

    def variants(self, people: Numbers) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The rows of these people's filters, and for each row the place of its person in `people`."""
        starts = self.starts[people]
        counts = self.starts[1:][people] - starts
        places = np.repeat(np.arange(len(people)), counts)
        return np.arange(len(places)) + (starts - (np.cumsum(counts) - counts))[places], places

    def words_of(self, rows: Numbers) -> Words:
        """The filters in these rows, which are in order and distinct. All of them are given without a copy."""
        return self.words if len(rows) == len(self.words) else take(self.words, rows)


def variant_pairs(
    left: People, lefts: Numbers, right: People, rights: Numbers
) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]]:
    """Every pair of filters of these pairs of people, in blocks: the pair's place, the left row and the right row."""
    for block in spans(len(lefts), _PAIRS_AT_ONCE):
        left_rows, places = left.variants(lefts[block])
        right_rows, again = right.variants(rights[block][places])
        yield block.start + places[again], left_rows[again], right_rows


def best_of_each(keys: Numbers, scores: NDArray[np.floating] | Numbers) -> NDArray[np.int64]:
    """For each distinct key in rising order, the place of its highest score."""
    order = np.lexsort((scores, keys))
    ordered = keys[order]
    return order[np.append(ordered[1:] != ordered[:-1], True)] if len(keys) else order
