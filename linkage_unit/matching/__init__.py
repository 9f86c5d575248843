"""Arrays in, arrays out: indexes, kernels, the choice of threshold and one-to-one solving. No HTTP, no storage."""

from linkage_unit.matching.candidates import Runner, Task
from linkage_unit.matching.pipeline import Links, link, warm_up
from linkage_unit.matching.work import Checkpoints, TooManyPairsError

__all__ = ["Checkpoints", "Links", "Runner", "Task", "TooManyPairsError", "link", "warm_up"]
