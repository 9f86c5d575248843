"""What a linkage unit can make of an encoding, in the forms that the attacks take."""

from functools import cached_property

import polars as pl

from data_owner.records.schemes import scheme_of
from linkage_bench.privacy.embedding import Embedding
from linkage_bench.privacy.groups import Groups, equal_filters, shared_patterns
from linkage_bench.privacy.neighbourhoods import Graph
from protocol.schema import Schema


class FilterView:
    """One upload of filters, which shows all that the attacks use."""

    def __init__(self, people: pl.DataFrame, schema: Schema, key: bytes, threads: int) -> None:
        self._filters, self._threads = scheme_of(schema).encoder(schema, key).encode(people), threads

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
