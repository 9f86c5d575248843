"""Two files of match keys, from their shared slots to links and to what the owners are told of those."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log2

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.candidates import JOIN, Runner
from linkage_unit.matching.join import patterns_of
from linkage_unit.matching.judging import FEWEST_LINKS
from linkage_unit.matching.kernels.bits import Packed, Rows, Words
from linkage_unit.matching.match_keys.cutting import choose_cut
from linkage_unit.matching.match_keys.relatives import agree_personally, find_relatives
from linkage_unit.matching.solving import greedy_places
from linkage_unit.matching.work import Work
from protocol.match_keys.agreement import agreeing_fields, levels, lowest_score, score, total_weight
from protocol.match_keys.layout import Histogram, Layout
from protocol.messages import Caveat

_ENOUGH_BITS = 5  # beyond the size of the larger file; with fewer, over 3% of its people have a stranger who is equal
_STEPS = 20  # field agreement is told in twentieths


@dataclass(frozen=True)
class Matches:
    """The pairs of people that reach the threshold, by left and then by right. Scores are shares of the highest.

    `is_link` marks those that the one-to-one rule keeps, and `false_links` of them are expected to be false.
    `agreeing` has, for each field, the number of those links in which it agrees.
    """

    left: Rows
    right: Rows
    scores: NDArray[np.float64]
    threshold: float
    is_link: NDArray[np.bool_]
    is_sure: NDArray[np.bool_]
    agreeing: NDArray[np.int64]
    false_links: float
    caveats: tuple[Caveat, ...]


def match(
    left: Words, right: Packed, layout: Layout, histograms: Sequence[Histogram | None], work: Work, runner: Runner
) -> Matches:
    """Join two files, and choose their threshold."""
    if len(strangers := [histogram for histogram in histograms if histogram]) != 2:
        raise ValueError("Match keys cannot be linked without both owners' histograms.")
    ours, theirs, patterns = patterns_of(runner(JOIN, left, right, work.scope("join", stop=0.9)).hits)
    scores = score(patterns, layout)
    relatives = find_relatives(patterns, scores, greedy_places(ours, theirs, scores), layout)
    scores[relatives.pairs] = 0
    kept = np.flatnonzero(scores)
    ours, theirs, scores, level = ours[kept], theirs[kept], scores[kept], levels(scores[kept])
    is_link = np.zeros(len(kept), np.bool_)
    is_link[greedy_places(ours, theirs, scores)] = True

    cut = choose_cut(level[is_link], (len(left), len(right)), strangers, layout)
    above = np.flatnonzero(level >= cut.level)
    agrees, total = agreeing_fields(patterns.take(kept[above], axis=1), layout), total_weight(layout)
    is_few = sum(field.entropy for field in layout.fields) / 10 < log2(max(len(left), len(right))) + _ENOUGH_BITS
    doubts = {Caveat.FEW_FIELDS: is_few, Caveat.RELATIVES: relatives.left_in or len(relatives.pairs)}
    work.report(1)
    return Matches(
        left=ours[above],
        right=theirs[above],
        scores=scores[above] / total,
        threshold=min(1.0, float(lowest_score(np.array(cut.level))) / total),
        is_link=is_link[above],
        is_sure=(level[above] >= cut.clear) & agree_personally(agrees, layout) & (not is_few),
        agreeing=agrees[:, is_link[above]].sum(axis=1),
        false_links=min(cut.false_links + relatives.left_in, float(is_link[above].sum())),
        caveats=tuple(caveat for caveat, applies in doubts.items() if applies and len(above)),
    )


def field_agreement(agreeing: NDArray[np.integer], links: int) -> tuple[float, ...] | None:
    """The share of the links in which each field agrees: coarse, and of many links, so that it shows no one link's."""
    return tuple((np.round(_STEPS * agreeing / links) / _STEPS).tolist()) if links >= FEWEST_LINKS else None
