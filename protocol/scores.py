"""What two filters say about their records beyond the Dice coefficient. See docs/spec/scoring.md.

Dice cannot tell a value that differs from one that is missing, and it counts a common name as much as a rare one. Both
can be seen in the filters alone: a missing value leaves a filter emptier, and a record of common values is close to
many others. The linkage unit links by this score, and an owner rehearses with it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Counts = NDArray[np.int32]

# "By trial" means on the public and generated tasks of docs/measurements/quality.md. Each lies on a wide plateau.
COMMONNESS_RANKS = slice(1, 6)  # the neighbours that show a record's commonness. The nearest may be its partner
_CONFLICT = 0.6  # what a share of the record costs if it differs, where it earns 1 if it agrees. By trial
_COMMONNESS = 0.5  # the part of the two records' mean commonness that is taken off their score. By trial
# A score may exceed its Dice coefficient only by so much, since the search must reach that far below the threshold.
# Complete files need little, and each tenth of their values that is missing adds 0.05. By trial
_LEAST_GAIN, _MOST_GAIN, _GAIN_FOR_BLANKS = 0.025, 0.1, 0.5
_SAME_BLANKS = 0.5  # how far two records' blanks are taken to be in the same fields, between independent and nested


@dataclass(frozen=True)
class Comparison:
    """Pairs of filters, as the bits that each sets and the bits that both do."""

    left: Counts
    right: Counts
    common: Counts

    @property
    def dice(self) -> Floats:
        """Each pair's Dice coefficient, which is 0 for two empty filters."""
        return np.asarray(2 * self.common / np.maximum(self.left + self.right, 1))


@dataclass(frozen=True)
class Scale:
    """Reads set bits as shares of a complete record, which sets `complete_bits` of the `filter_bits`."""

    filter_bits: int
    complete_bits: int

    def share(self, set_bits: Counts) -> Floats:
        """How much of a complete record it takes to set so many bits: n draws set m(1 - e^(-n/m)) of m bits."""
        return np.asarray(self._draws(set_bits) / self._draws(np.int32(self.complete_bits)))

    def weigh(self, pairs: Comparison) -> tuple[Floats, Floats]:
        """The share of a complete record in which each pair agrees, and the share that both have but that differs.

        The union of two filters shows how much they hold between them, so chance collisions drop out. Which values
        are missing cannot be seen, and a field that is often blank is blank in both, so a middle course is taken.
        """
        ours, theirs = self.share(pairs.left), self.share(pairs.right)
        agreement = ours + theirs - self.share(pairs.left + pairs.right - pairs.common)
        nested = np.minimum(ours, theirs)
        independent = np.minimum(nested, np.minimum(ours, 1) * np.minimum(theirs, 1))
        in_both = independent + _SAME_BLANKS * (nested - independent)
        return agreement, np.maximum(in_both - agreement, 0)

    def dice(self, agreement: Floats | float) -> Floats:
        """The Dice coefficient of two complete records that agree in this share, and differ in the rest."""
        union = -self.filter_bits * np.expm1(-(2 - agreement) * self._draws(np.int32(self.complete_bits)))
        return np.asarray(2 - union / self.complete_bits)

    def most_gain(self, set_bits: Counts) -> float:
        """How far a score may exceed its Dice coefficient, in files whose filters set so many bits."""
        missing = max(0, 1 - float(self.share(set_bits).mean()))
        return round(min(_LEAST_GAIN + _GAIN_FOR_BLANKS * missing, _MOST_GAIN), 3)

    def score(self, pairs: Comparison, commonness: Floats, most_gain: float) -> Floats:
        """Each pair's adjusted score. Two complete records whose mean `commonness` is 0 score their Dice."""
        agreement, conflict = self.weigh(pairs)
        as_if_complete = (agreement + _CONFLICT * (1 - conflict)) / (1 + _CONFLICT)
        scores = self.dice(as_if_complete) - _COMMONNESS * commonness
        return np.clip(scores, 0, np.minimum(pairs.dice + most_gain, 1))

    def _draws(self, set_bits: Counts | np.int32) -> Floats:
        return np.asarray(-np.log1p(-np.minimum(set_bits, self.filter_bits - 0.5) / self.filter_bits))
