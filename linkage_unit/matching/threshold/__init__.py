"""Step 3, deciding which pairs are matches: the threshold, given in the terms or estimated from the filters."""

from linkage_unit.matching.threshold.deciding import Choice, decide

__all__ = ["Choice", "decide"]
