"""The scored pairs of two files of a study with match keys. A join is quick, so every run makes it afresh."""

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.candidates import Runner
from linkage_unit.matching.clusters.memory import Edges, File, Rule
from linkage_unit.matching.kernels.hits import HIT
from linkage_unit.matching.match_keys.linking import match
from linkage_unit.matching.work import Work
from protocol.match_keys.layout import Layout

_WHOLE = 30_000  # an edge keeps its score as a fraction of this
# The clustering reckons in Dice coefficients. On that scale, half as many slots are worth this much less, which puts
# a usual threshold, a sixtieth of the slots, near the usual Dice 0.7.
_HALVING = 0.05


def joined_edges(left: File, right: File, layout: Layout, work: Work, runner: Runner) -> Edges:
    """All the edges of two different files, and the estimate of their one-to-one links."""
    vectors = right.people.words.view(np.uint8)
    found = match(left.people.words, vectors, layout, (left.histogram, right.histogram), work, runner)
    hits, lowest = np.empty(len(found.left), HIT), found.thresholds.min()
    scores = found.scores * lowest / found.thresholds[found.groups]  # an edge counts by its lead over its own threshold
    hits["left"], hits["right"] = found.left, found.right
    hits["common"], hits["total"] = _WHOLE * _as_dice(scores), 2 * _WHOLE
    threshold = float(_as_dice(np.asarray(lowest))) - 2 / _WHOLE  # so that the weakest edge has some strength
    links, agreeing = int(found.is_link.sum()), tuple(found.agreeing.tolist())
    return Edges(Rule(threshold, links, found.false_links, found.caveats, agreeing=agreeing), hits)


def _as_dice(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.maximum(1 + _HALVING * np.log2(shares), 0))
