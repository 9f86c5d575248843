"""From filters to links (`pipeline.py`) or to person keys (`clusters`). Arrays in, arrays out: no HTTP, no storage."""

from linkage_unit.matching.candidates import Runner, Task
from linkage_unit.matching.clusters import Clustering, Holding, cluster
from linkage_unit.matching.kernels.compiling import CompileError
from linkage_unit.matching.pipeline import Links, link
from linkage_unit.matching.warming import warm_up
from linkage_unit.matching.work import Checkpoints, TooManyPairsError

__all__ = [
    "Checkpoints",
    "Clustering",
    "CompileError",
    "Holding",
    "Links",
    "Runner",
    "Task",
    "TooManyPairsError",
    "cluster",
    "link",
    "warm_up",
]
