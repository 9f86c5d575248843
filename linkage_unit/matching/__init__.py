"""Arrays in, arrays out: indexes, kernels, the choice of threshold and one-to-one solving. No HTTP, no storage."""

from linkage_unit.matching.hits import MAX_PAIRS, TooManyPairsError
from linkage_unit.matching.linking import Links, link, warm_up
from linkage_unit.matching.tasks import Runner, Task
from linkage_unit.matching.work import Checkpoints

__all__ = ["MAX_PAIRS", "Checkpoints", "Links", "Runner", "Task", "TooManyPairsError", "link", "warm_up"]
