"""Two files of match keys, from their shared slots to links and to what the owners are told of those."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log2, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.judging import FEWEST_LINKS
from linkage_unit.matching.solving import greedy_places
from linkage_unit.search.candidates import JOIN, Runner
from linkage_unit.search.join import patterns_of
from linkage_unit.search.kernels.bits import Packed, Rows, Words
from linkage_unit.search.work import Work
from protocol.match_keys.agreement import (
    ALIKE,
    EQUAL,
    NONE,
    SOME,
    Groups,
    Likeness,
    Patterns,
    Scores,
    compare_fields,
    groups_of,
    levels,
    lowest_score,
    score,
    total_weight,
)
from protocol.match_keys.layout import GROUPS, LEVELS, TAG_BYTES, Histogram, Layout
from protocol.match_keys.recipes import recipes_of
from protocol.messages import Caveat

# The thresholds and the expected false links, from what strangers score in the owners' own files.
#
# Let r(s) be the share of pairs of strangers that reach the level s. Links are made from the top. At each level, the
# people who are still free on the two sides form free_left * free_right pairs, of which r(s) - r(s + 1) are expected to
# score there by chance. The threshold is the level at which links - 2 * false links is greatest.
#
# Each group of pairs has its own. A spouse scores as much as a person who has moved, but only in the latter do the
# personal fields agree. With one threshold, a file's households would keep its movers from being linked.

# The best few strangers are too few to count on, and the other file may have a better one. So from the best `_TAIL`
# up, at least a power law is assumed. Its exponent is at the cautious end of those of the public and generated tasks.
_TAIL = 10
_EXPONENT = 2.0
_DOUBT = 2.0  # standard deviations of the false links, so that files with nobody in common give no links by luck
_NEGLIGIBLE = 0.05  # pairs of strangers in the whole files. A threshold is never above the level that so few reach
_SURE = 0.01  # a link is clear of strangers if at most this share of the links at its level and near it are false
_NEAR = 8  # levels, which is a doubling of the score

_Floats = NDArray[np.float64]


class Cut(NamedTuple):
    """The lowest `level` that is linked, the `false_links` expected from there up, and the lowest that is `clear`."""

    level: int
    false_links: float
    clear: int


NO_LINKS = Cut(LEVELS - 1, 0, LEVELS - 1)


def choose_cuts(
    link_levels: Scores, groups: Groups, sizes: tuple[int, int], histograms: Sequence[Histogram], layout: Layout
) -> list[Cut]:
    """A cut for each group. `link_levels` and `groups` are of the one-to-one links with no threshold."""
    single = levels(np.array([recipe.weight for recipe in recipes_of(layout)]))
    weakest = int(single.min())
    rates = -np.diff(_rates(histograms, sizes[0] * sizes[1], weakest), append=0)
    rates[NONE] += np.bincount(single, minlength=LEVELS) / 256**TAG_BYTES  # tags that are equal by chance

    made = np.bincount(link_levels * GROUPS + groups, minlength=LEVELS * GROUPS).reshape(LEVELS, GROUPS).T
    made, rates = made[:, weakest:][:, ::-1], rates[:, weakest:][:, ::-1]  # from here on, the highest level is first
    before = np.cumsum(made.sum(axis=0)) - made.sum(axis=0) / 2
    return list(map(_cut, made, rates * (sizes[0] - before) * (sizes[1] - before), rates * sizes[0] * sizes[1]))


def _cut(made: NDArray[np.intp], expected: _Floats, among_all: _Floats) -> Cut:
    """For each level: the links `made`, the false ones `expected`, and the strangers `among_all` pairs."""
    false = np.cumsum(expected)
    gain = np.cumsum(made) - 2 * false - _DOUBT * np.sqrt(false)
    # A second record of a linked person is no one-to-one link, and may score below them all.
    best = int(np.argmax(gain)) if gain.max() > 0 else 0
    best = max(best, int(np.count_nonzero(np.cumsum(among_all) <= _NEGLIGIBLE)) - 1)
    near_made, near_false = (np.convolve(each, np.ones(_NEAR))[: best + 1] for each in (made, expected))
    clear = np.flatnonzero((near_false <= _SURE * near_made) & (near_made > 0))
    return Cut(LEVELS - 1 - best, float(false[best]), LEVELS - 1 - int(clear.max(initial=0)))


def _rates(histograms: Sequence[Histogram], pairs_across: int, weakest: int) -> _Floats:
    """[group, level]: the share of the pairs of strangers that are in the group and reach the level."""
    counts = np.zeros((GROUPS, LEVELS))
    for histogram in histograms:
        for group, own in enumerate(histogram.counts):
            counts[group, : len(own)] += own
    reaching = np.cumsum(counts[:, ::-1], axis=1)[:, ::-1]
    unseen = _tail(reaching.sum(axis=0), weakest, most=1)  # any group may have one of the best strangers of all
    bounded = [np.maximum.reduce([own, _tail(own, weakest, most=_TAIL), unseen]) for own in reaching]
    return np.divide(bounded, sum(histogram.pairs for histogram in histograms) or pairs_across)


def _tail(reaching: _Floats, weakest: int, most: int) -> _Floats:
    """The least that is assumed to reach each level: up to `most` where the best strangers begin, and fewer above."""
    start = max(int(np.count_nonzero(reaching >= _TAIL)) - 1, weakest)
    scores = lowest_score(np.arange(LEVELS))
    return np.asarray(np.clip(reaching[start], 1, most) * np.minimum(scores[start] / scores, 1) ** _EXPONENT)


# Relatives, who share a surname and an address and differ in the personal fields.
#
# Spouses who are each in one file only are in neither owner's histogram. But errors strike a person's fields one by
# one.
# So if more links fail in all their personal fields than the fields' own rates explain, those are of relatives.

_FEWEST_SLOTS = 3  # with fewer, no two fields are seen to agree, whoever the two are
_MANY_SLOTS = 6  # more than strangers share. A pair with fewer is looked at only if two of its fields agree
_DOUBT_OF_RELATIVES = 3.0  # standard deviations, before an excess is believed
_IN_USE = 0.05  # a field that agrees in fewer of the links than this is taken to be absent from one file

_Marks = NDArray[np.bool_]


class Relatives(NamedTuple):
    """The `suspects` among the links fail in all their personal fields, and a `share` of them are of relatives.

    They are `left_out` if that is most of them. One personal field is not enough for that, since a nickname fails too.
    """

    suspects: _Marks
    share: float = 0
    left_out: bool = False


def find_relatives(patterns: Patterns, likeness: Likeness, layout: Layout) -> Relatives:
    """`patterns` and `likeness` are of the one-to-one links with no threshold."""
    is_personal = np.array([field.personal for field in layout.fields])
    slots, agrees = np.bitwise_count(patterns).sum(axis=0, dtype=np.uint16), likeness >= ALIKE
    is_telling = (slots >= _MANY_SLOTS) | ((slots >= _FEWEST_SLOTS) & (agrees.sum(axis=0, dtype=np.uint8) >= 2))
    is_vouched = agrees[is_personal].any(axis=0)
    suspects = is_telling & ~is_vouched & is_personal.any()
    if not (found := int(np.count_nonzero(suspects))):
        return Relatives(suspects)
    vouched = agrees.compress(is_telling & is_vouched, axis=1)
    if vouched.shape[1] <= _IN_USE * found:  # too few to give any rates
        return Relatives(suspects, 1, left_out=bool(is_personal.sum() >= 2))

    rates = vouched.mean(axis=1)
    personal, others = vouched[is_personal & (rates >= _IN_USE)], rates[~is_personal & (rates >= _IN_USE)]
    # A lone personal field has no other to vouch for it. It is allowed to fail as often as the worst of the rest.
    all_fail = _all_fail(personal) if len(personal) >= 2 else 1 - others.min(initial=1) + 1 / (vouched.shape[1] + 1)
    expected = vouched.shape[1] * all_fail / max(1 - all_fail, 1e-9)
    if found - expected < _DOUBT_OF_RELATIVES * sqrt(expected):
        return Relatives(suspects)
    share = 1 - expected / found
    return Relatives(suspects, share, left_out=len(personal) >= 2 and share >= 0.5)


def _all_fail(personal: _Marks) -> float:
    """The share of true links in which all these fields fail. Each one's rate is taken where another agrees."""
    counts, share = personal.sum(axis=0, dtype=np.uint8), 1.0
    for own in personal:
        others_agree = own[counts > own]
        share *= 1 - np.count_nonzero(others_agree) / (len(others_agree) + 1)
    return share


def look_like_one_person(likeness: Likeness, layout: Layout) -> _Marks:
    """Whether each pair is equal in its required fields, and agrees in the personal ones that both files have."""
    personal = likeness[[field.personal for field in layout.fields]] >= ALIKE
    in_use = personal[personal.sum(axis=1) >= _IN_USE * likeness.shape[1]]
    required = likeness[[field.required for field in layout.fields]] == EQUAL
    return np.asarray(in_use.all(axis=0) & required.all(axis=0) & (len(in_use) > 0 or not len(personal)))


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
