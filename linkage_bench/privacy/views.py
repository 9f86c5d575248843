"""What a linkage unit can make of an encoding, in the forms that the attacks take."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from data_owner.encoding.match_keys import layout_of
from linkage_bench.privacy.embeddings import Embedding
from linkage_bench.privacy.frequency import Groups, equal_filters, shared_patterns
from linkage_bench.privacy.graphs import Graph
from linkage_bench.privacy.patterns import (
    Patterns,
    Tags,
    rebuild_filters,
)
from linkage_unit.search.kernels.bits import Packed
from protocol.match_keys.version1.recipes import recipes_of
from protocol.schema import Schema


class FilterView:
    """One upload of filters, which shows all that the attacks use."""

    def __init__(self, filters: Packed, threads: int) -> None:
        self._filters, self._threads = filters, threads

    @cached_property
    def groups(self) -> list[Groups]:
        """The groups that each way of searching finds."""
        return [equal_filters(self._filters), shared_patterns(self._filters)]

    @cached_property
    def graph(self) -> Graph:
        """Each record's nearest neighbours."""
        return Graph.of_filters(self._filters, self._threads)

    @cached_property
    def embedding(self) -> Embedding:
        """The graph of all similarities, embedded."""
        return Embedding.of(self._filters)


class MatchKeyView(FilterView):
    """The first of two uploads of match keys, as far as the slots that they share give it away."""

    def __init__(self, tags: Tags, others: Tags, schema: Schema, threads: int) -> None:
        self._tags, self._others, self._layout = tags, others, layout_of(schema, 1)
        self._by_field = rebuild_filters(tags, others, self._layout)
        super().__init__(self._by_field.reshape(len(tags), -1), threads)

    @cached_property
    def groups(self) -> list[Groups]:
        """The recipes say which field a part is from, so the given name and the surname are searched one by one."""
        fields = self._layout.swappable or range(len(self._layout.fields))
        searches = equal_filters, shared_patterns
        return [_among_those_with_bits(search, self._by_field[:, field]) for field in fields for search in searches]

    @cached_property
    def patterns(self) -> Patterns:
        """Which slots each record is seen to have kept, and which to have lost."""
        return Patterns.of(self._tags, self._others, recipes_of(self._layout))


def _among_those_with_bits(search: Callable[[Packed], Groups], filters: Packed) -> Groups:
    """Dummies leave most filters empty, and those are no group."""
    rows = np.flatnonzero(filters.any(axis=1))
    if not len(rows):
        return Groups([], np.empty(0))
    found = search(filters[rows])
    return Groups([rows[members] for members in found.members], found.bits)
