"""Other tools on the same task. `with_anonlink.py` and `with_splink.py` are scripts for a Python that has them.

Each script takes the task's folder, its settings as JSON, and the CSV file to write: `left_id`, `right_id` and `score`
for each link, with at most one link a record.
"""

from enum import StrEnum


class Tool(StrEnum):
    """`anonlink` compares every pair, and `blocklib` is anonlink within that library's blocks."""

    PIVOTLINK = "pivotlink"
    ANONLINK = "anonlink"
    BLOCKLIB = "blocklib"
    SPLINK = "splink"
