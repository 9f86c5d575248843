"""The histogram of what strangers score in an owner's own file, from which the linkage unit chooses the threshold."""

import numpy as np

from data_owner.records.schemes.match_keys.runs import Numbers, sorted_keys
from protocol.match_keys.agreement import BAND, BANDS, compare_fields, groups_of, levels, score, total_weight
from protocol.match_keys.layout import GROUPS, SLOTS, Histogram, Layout

SAMPLED_HOLDERS = 100_000  # whose strangers are counted. At a million people, a count then stands for about 3 links

# A duplicate with so many errors that it was not found would pass for a close stranger, and raise the threshold. So
# for every few that were found in spite of an error, the closest pair is left out, if it is closer than is usual.
_FOUND_PER_MISSED = 4
_CLOSE = 24  # the highest score divided by this is about the highest usual threshold


def histogram_of(strangers: list[Numbers], holders: int, mistyped: int, layout: Layout) -> Histogram:
    """`strangers` has, for each slot, the pairs of holders who alone have some value."""
    pairs = sorted_keys(np.concatenate(strangers))
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    patterns = np.zeros((BANDS, len(pairs)), np.uint16)
    for slot in range(SLOTS):
        patterns[slot // BAND, np.searchsorted(pairs, strangers[slot])] |= 1 << slot % BAND
    likeness = compare_fields(patterns, layout)
    keys = sorted_keys(GROUPS * score(patterns, likeness, layout) + groups_of(likeness, layout))

    sampled = min(holders, SAMPLED_HOLDERS)
    looked_at = sampled * holders - sampled * (sampled + 1) // 2
    missed = mistyped * looked_at // max(holders * (holders - 1) // 2, 1) // _FOUND_PER_MISSED
    close = int(np.count_nonzero(_CLOSE * (keys // GROUPS) >= total_weight(layout)))
    scores, groups = np.divmod(keys[: len(keys) - min(missed, close)], GROUPS)
    none, some, every = (np.bincount(levels(scores[(scores > 0) & (groups == group)])) for group in range(GROUPS))
    return Histogram(pairs=looked_at, counts=(tuple(none.tolist()), tuple(some.tolist()), tuple(every.tolist())))
