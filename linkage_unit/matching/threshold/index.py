"""One index of a file's filters, for all the searches for neighbours that go into choosing a threshold."""

from collections.abc import Callable
from dataclasses import dataclass

from linkage_unit.matching.indexes.neighbours import Neighbours, Scores
from linkage_unit.matching.kernels.bits import Rows, Words
from linkage_unit.matching.people import Numbers, People
from linkage_unit.matching.threads import unlocked_property

_MOST = 0.9  # of the filters. For fewer, an index of their own saves more than it costs


@dataclass(frozen=True)
class PeopleIndex:
    """It is built when it is first searched, and takes as much memory as the filters."""

    people: People
    threads: int

    def among(self, rows: Numbers) -> Callable[[Words, int, float], tuple[Rows, Scores]]:
        """`Neighbours.nearest` among these rows, which are in order."""
        if len(rows) >= _MOST * len(self.people.words):
            return self._of_all.among(rows).nearest
        own = Neighbours(self.people.words_of(rows), self.threads)

        def nearest(queries: Words, k: int, above: float) -> tuple[Rows, Scores]:
            places, scores = own.nearest(queries, k, above)
            return rows[places].astype(places.dtype), scores

        return nearest

    @unlocked_property
    def _of_all(self) -> Neighbours:
        return Neighbours(self.people.words, self.threads)
