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
from linkage_unit.matching.match_keys.cutting import NO_LINKS, Cut, choose_cuts
from linkage_unit.matching.match_keys.relatives import Relatives, find_relatives, look_like_one_person
from linkage_unit.matching.solving import greedy_places
from linkage_unit.matching.work import Work
from protocol.match_keys.agreement import (
    NONE,
    SOME,
    Groups,
    Scores,
    compare_fields,
    groups_of,
    levels,
    lowest_score,
    score,
    total_weight,
)
from protocol.match_keys.layout import Histogram, Layout
from protocol.messages import Caveat

_ENOUGH_BITS = 5  # beyond the size of the larger file; with fewer, over 3% of its people have a stranger who is equal
_MATTERS = 0.01  # the owners are warned of relatives who come to this share of the links, and
_FEWEST_RELATIVES = 3  # to at least so many
_LIKE_BY_CHANCE = 0.025  # the share of relatives whose given names or birth dates happen to be alike
_STEPS = 20  # field agreement is told in twentieths


@dataclass(frozen=True)
class Matches:
    """The pairs of people that reach their group's threshold, by left and then by right.

    Scores and thresholds are shares of the highest score.
    `is_link` marks those that the one-to-one rule keeps, and `false_links` of them are expected to be false.
    `agreeing` has, for each field, the number of those links in which it agrees.
    """

    left: Rows
    right: Rows
    scores: NDArray[np.float64]
    groups: Groups
    thresholds: NDArray[np.float64]
    is_link: NDArray[np.bool_]
    is_sure: NDArray[np.bool_]
    agreeing: NDArray[np.int64]
    false_links: float
    caveats: tuple[Caveat, ...]


def match(
    left: Words, right: Packed, layout: Layout, histograms: Sequence[Histogram | None], work: Work, runner: Runner
) -> Matches:
    """Join two files, and choose their thresholds."""
    if len(strangers := [histogram for histogram in histograms if histogram]) != 2:
        raise ValueError("Match keys cannot be linked without both owners' histograms.")
    ours, theirs, patterns = patterns_of(runner(JOIN, left, right, work.scope("join", stop=0.9)).hits)
    likeness = compare_fields(patterns, layout)
    scores = score(patterns, likeness, layout)
    level, groups = levels(scores), groups_of(likeness, layout)
    first = np.sort(greedy_places(ours, theirs, scores))
    first = first[scores[first] > 0]
    cuts = choose_cuts(level[first], groups[first], (len(left), len(right)), strangers, layout)
    relatives = find_relatives(patterns.take(first, axis=1), likeness.take(first, axis=1), layout)
    cuts[NONE], concerned = _less_relatives(cuts[NONE], relatives, level[first], groups[first])
    cuts[SOME] = _less_like_relatives(cuts[SOME], relatives, level[first][groups[first] == SOME])

    lowest, clear = np.array([cut.level for cut in cuts]), np.array([cut.clear for cut in cuts])
    above = np.flatnonzero((level >= lowest[groups]) & (scores > 0))
    ours, theirs, scores, groups = ours[above], theirs[above], scores[above], groups[above]
    likeness, is_link = likeness.take(above, axis=1), np.zeros(len(above), np.bool_)
    is_link[greedy_places(ours, theirs, scores)] = True
    links, total = int(is_link.sum()), total_weight(layout)
    is_few = sum(field.entropy for field in layout.fields) / 10 < log2(max(len(left), len(right))) + _ENOUGH_BITS
    has_relatives = concerned >= max(_FEWEST_RELATIVES, _MATTERS * links)
    doubts = {Caveat.FEW_FIELDS: is_few and links, Caveat.RELATIVES: has_relatives}
    work.report(1)
    return Matches(
        left=ours,
        right=theirs,
        scores=scores / total,
        groups=groups,
        thresholds=np.minimum(lowest_score(lowest) / total, 1),
        is_link=is_link,
        is_sure=(level[above] >= clear[groups]) & look_like_one_person(likeness, layout) & (not is_few),
        agreeing=np.count_nonzero(likeness.compress(is_link, axis=1), axis=1),
        false_links=min(sum(cut.false_links for cut in cuts), float(links)),
        caveats=tuple(caveat for caveat, applies in doubts.items() if applies),
    )


def _less_relatives(cut: Cut, relatives: Relatives, level: Scores, groups: Groups) -> tuple[Cut, float]:
    """The cut for pairs in which no personal field agrees, and the number of links that the owners are warned of.

    An equal identifier keeps a suspect linked. It counts as a relative all the same: the code may be a household's.
    """
    spared = int(np.count_nonzero(relatives.suspects & (groups != NONE)))
    at_stake = int(np.count_nonzero(relatives.suspects & (groups == NONE) & (level >= cut.level)))
    if relatives.left_out:
        return NO_LINKS._replace(false_links=relatives.share * spared), spared + at_stake
    false_links = max(cut.false_links, relatives.share * at_stake) + relatives.share * spared
    return cut._replace(false_links=false_links), relatives.share * (spared + at_stake)


def _less_like_relatives(cut: Cut, relatives: Relatives, level: Scores) -> Cut:
    """The cut for pairs in which some personal field agrees, as one does by chance in a few of the relatives."""
    expected = _LIKE_BY_CHANCE * relatives.share * int(np.count_nonzero(relatives.suspects))
    if expected and 2 * expected >= np.count_nonzero(level >= cut.level):
        return NO_LINKS
    return cut._replace(false_links=max(cut.false_links, expected))


def field_agreement(agreeing: NDArray[np.integer], links: int) -> tuple[float, ...] | None:
    """The share of the links in which each field agrees: coarse, and of many links, so that it shows no one link's."""
    return tuple((np.round(_STEPS * agreeing / links) / _STEPS).tolist()) if links >= FEWEST_LINKS else None
