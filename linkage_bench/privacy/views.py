"""What a linkage unit can make of filters, in the forms that the attacks take."""

from functools import cached_property

from linkage_bench.privacy.embeddings import Embedding
from linkage_bench.privacy.frequency import Groups, equal_filters, shared_patterns
from linkage_bench.privacy.graphs import Graph
from linkage_unit.search.kernels.bits import Packed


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
