"""The thresholds of match keys and their expected false links, from what strangers score in the owners' own files.

Strangers are two different people. Let r(s) be the share of pairs of strangers that reach the level s. Links are made
from the top. At each level, the people who are still free on the two sides form free_left * free_right pairs, of which
r(s) - r(s + 1) are expected to score there by chance. The cut is the level at which links - 2 * false links is
greatest.

Each group of pairs has its own cut. A spouse scores as much as a person who has moved, but only in the latter do the
personal fields agree. With one cut, a file's households would keep its movers from being linked.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from protocol.match_keys.layout import GROUPS, LEVELS, TAG_BYTES_1, Histogram, Layout
from protocol.match_keys.version1.agreement import NONE, Groups, Scores, levels, lowest_score
from protocol.match_keys.version1.recipes import recipes_of

# The best few strangers are too few to count on, and the other file may have a better one. So from the best `_TAIL`
# up, at least a power law is assumed. Its exponent is at the cautious end of those of the public and generated tasks.
# Without it, `names-only` and `july-first` of docs/spec/scoring.md have more false links.
_TAIL = 10
_EXPONENT = 2.0
# The gain is reduced by this many standard deviations of the false links, so that chance alone gives no links. Without
# that, `stray-quote` has 6 false links in place of none.
_DOUBT = 2.0
# A cut is never above the level that only so many pairs of strangers reach in the whole files. Otherwise `--pairs all`
# would miss a second record that agrees in fewer fields than any link.
_NEGLIGIBLE = 0.05
# A link is clear of strangers if at most this share of the links at its level and near it are false. If others could
# be sure, "a tenth missing, three fields" would have 16 sure false links in place of none.
_SURE = 0.01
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
    rates[NONE] += np.bincount(single, minlength=LEVELS) / 256**TAG_BYTES_1  # tags that are equal by chance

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
