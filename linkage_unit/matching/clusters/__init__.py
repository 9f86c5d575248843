"""From many parties' people to a key for each, run after run. Start at `study.py`."""

from linkage_unit.matching.clusters.memory import Holding
from linkage_unit.matching.clusters.study import Clustering, cluster

__all__ = ["Clustering", "Holding", "cluster"]
