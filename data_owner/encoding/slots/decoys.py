"""The message that tells the linkage unit what different people in a file look like, in a bounded number of bytes."""

import numpy as np

from protocol.match_keys.evidence import evidence, has_required
from protocol.match_keys.layout import MOST_DECOY_BYTES, Decoys, Layout
from protocol.match_keys.patterns import Patterns, as_text, distinct

_ENTRY_BYTES = 12  # of a pattern in JSON, beside its digits


def summarise(patterns: Patterns, people: int, holders: int, layout: Layout) -> Decoys:
    """The decoys of a file, from the pattern of each pair of its holders.

    The linkage unit takes them for pairs of people, and is not told the number of holders. Where there are several
    people to a holder, that would make strangers seem rare, so the counts are scaled by the nearest power of two.
    """
    patterns, places = distinct(patterns[has_required(patterns, layout)])
    counts = np.bincount(places, minlength=len(patterns)) << ((people**2 // holders**2).bit_length() // 2)
    if len(patterns) > (room := MOST_DECOY_BYTES // (patterns.shape[1] + _ENTRY_BYTES)):
        # The patterns that are most like links stay as they are. Each of a systematic sample stands for the others.
        order = np.argsort(-evidence(patterns, layout), kind="stable")
        exact, others = np.split(order, [room // 2])
        reached = np.cumsum(counts[others])
        step = -(-int(reached[-1]) // (room - len(exact)))
        counts[others] = np.diff(reached // step, prepend=0) * step
    kept = np.flatnonzero(counts)
    return Decoys(people=people, patterns=dict(zip(as_text(patterns[kept]), counts[kept].tolist(), strict=True)))
