"""From two owners' filters to their links. Arrays in, arrays out: no HTTP, and no storage. Start at `pipeline.py`."""

from linkage_unit.matching.candidates import Runner, Task
from linkage_unit.matching.pipeline import Links, link, warm_up
from linkage_unit.matching.work import Checkpoints, TooManyPairsError

__all__ = ["Checkpoints", "Links", "Runner", "Task", "TooManyPairsError", "link", "warm_up"]
