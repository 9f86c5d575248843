"""The threshold and the expected false links, from what strangers score in the owners' own files.

Let r(s) be the share of pairs of strangers that reach the level s. Links are made from the top. At each level, the
people who are still free on the two sides form free_left * free_right pairs, of which r(s) - r(s + 1) are expected to
score there by chance. The threshold is the level at which links - 2 * false links is greatest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from protocol.match_keys.agreement import Scores, levels, lowest_score
from protocol.match_keys.layout import LEVELS, TAG_BYTES, Histogram, Layout
from protocol.match_keys.recipes import recipes_of

# The best few strangers are too few to count on, and the other file may have a better one. So from the best `_TAIL`
# up, at least a power law is assumed. Its exponent is at the cautious end of those of the public and generated tasks.
_TAIL = 10
_EXPONENT = 2.0
_DOUBT = 2.0  # standard deviations of the false links, so that files with nobody in common give no links by luck
_SURE = 0.01  # a link is clear of strangers if at most this share of the links at its level and near it are false
_NEAR = 8  # levels, which is a doubling of the score


class Cut(NamedTuple):
    """The lowest `level` that is linked, the `false_links` expected from there up, and the lowest that is `clear`."""

    level: int
    false_links: float
    clear: int


def choose_cut(link_levels: Scores, sizes: tuple[int, int], histograms: Sequence[Histogram], layout: Layout) -> Cut:
    """`link_levels` are of the one-to-one links with no threshold."""
    single = levels(np.array([recipe.weight for recipe in recipes_of(layout)]))
    weakest = int(single.min())
    made = np.bincount(link_levels, minlength=LEVELS)[::-1]  # from here on, the highest level is first
    links = np.cumsum(made)
    before = links - made / 2
    rates = np.diff(_rates(histograms, sizes[0] * sizes[1], weakest)[::-1], prepend=0)
    rates += np.bincount(single, minlength=LEVELS)[::-1] / 256**TAG_BYTES  # tags that are equal by chance
    expected = rates * (sizes[0] - before) * (sizes[1] - before)
    false = np.cumsum(expected)

    gain = (links - 2 * false - _DOUBT * np.sqrt(false))[: LEVELS - weakest]
    best = int(np.argmax(gain)) if gain.max() > 0 else 0
    near_made, near_false = (np.convolve(each, np.ones(_NEAR))[: best + 1] for each in (made, expected))
    clear = np.flatnonzero((near_false <= _SURE * near_made) & (near_made > 0))
    return Cut(LEVELS - 1 - best, float(false[best]), LEVELS - 1 - int(clear.max(initial=0)))


def _rates(histograms: Sequence[Histogram], pairs_across: int, weakest: int) -> NDArray[np.float64]:
    """The share of the pairs of strangers that reach each level."""
    counts = np.zeros(LEVELS)
    for histogram in histograms:
        counts[: len(histogram.counts)] += histogram.counts
    reaching = np.cumsum(counts[::-1])[::-1]
    start = max(int(np.count_nonzero(reaching >= _TAIL)) - 1, weakest)
    scores = lowest_score(np.arange(start, LEVELS))
    tail = max(min(reaching[start], _TAIL), 1) * (scores[0] / scores) ** _EXPONENT
    reaching[start:] = np.maximum(reaching[start:], tail)
    reaching[:start] = np.maximum(reaching[:start], reaching[start])
    return np.asarray(reaching / (sum(histogram.pairs for histogram in histograms) or pairs_across))
