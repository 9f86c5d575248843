"""One-to-one linking in stages, from a high threshold down to the chosen one.

The greedy rule takes the best pairs first, so the links above any threshold depend on no pair below it. They are final,
and their people can leave both files before the costly search at the low threshold.
"""

from linkage_unit.matching.stages.linking import link_in_stages

__all__ = ["link_in_stages"]
