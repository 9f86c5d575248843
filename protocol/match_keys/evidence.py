"""What a pattern says about a pair, before anything is learnt from the decoys: Fellegi and Sunter's sum of log(m / u).

m is the share of the true pairs that have a field's digit, and u that of the strangers. Strangers are seen only if they
share a tag, and the gate lets common values make none. So u hardly depends on the field or its entropy, and it is the
number of shared slots that tells a rare agreement from a common one. The constants are a logistic regression's, over
the pairs of twenty public and generated tasks, in nats.
"""

import numpy as np
from numpy.typing import NDArray

from protocol.match_keys.layout import Layout
from protocol.match_keys.patterns import BLANK, EQUAL, Patterns

Floats = NDArray[np.float64]

UNLIKE = 1  # the digit of two values that have nothing in common

_BY_DIGIT = np.array([0, 0.8, 2.0, 2.5, 3.0, 3.5, 3.9, 4.2, 4.4, 0.2])  # -log u
_BY_SLOTS = np.array([6.1, 6.6, 7.4, 8.3, 9.0, 10.7, 12.4, 13.3, 13.6])
_CHANCE = np.array([0.26, 0.13, 0, 0, 0, 0, 0, 0, 0])  # in few slots, so much of each tenth of likeness is chance
# The more telling fields there are, the fewer of the slots does any one agreement bring. That was measured up to six.
_BY_FIELD, _MOST_FIELDS = 1.25, 6
# These hold where one pair of strangers in 5,000 shares a tag. In a small file the gate lets commoner values through.
_USUAL_RATE = 1 / 5000

# m in a usual pair of registers, for a field with MinHashes and for one that is only equal or not.
_USUAL = np.array([5, 1, 1, 1.5, 2, 2.5, 3, 3.5, 4, 76.5]) / 100
_USUAL_EXACT = np.array([8, 3, 0, 0, 0, 0, 0, 0, 0, 89]) / 100
_USUAL_PAIRS = 50  # it counts as much as so many true pairs of the files at hand


def field_digits(patterns: Patterns, layout: Layout) -> Patterns:
    """[pair, field]. Where a field has no MinHashes, any likeness short of equal is chance."""
    digits, is_exact = patterns[:, :-1], np.array([not field.minhash_entropy for field in layout.fields])
    return np.where(is_exact & (digits != BLANK) & (digits != EQUAL), np.uint8(UNLIKE), digits)


def evidence(patterns: Patterns, layout: Layout, true_pairs: Floats | None = None, rate: float = _USUAL_RATE) -> Floats:
    """For each pattern, the log of how much likelier it is in a true pair than in a pair of any two people.

    `true_pairs` has how many of those are believed to have each pattern, from which m is estimated. `rate` is the
    share of the pairs of strangers that share a tag.
    """
    digits, slots = field_digits(patterns, layout), patterns[:, -1]
    total = _BY_SLOTS[slots] - _CHANCE[slots] * ((digits.clip(min=2) - 2) * (digits != EQUAL)).sum(axis=1)
    total += _BY_FIELD * min(sum(field.is_telling for field in layout.fields), _MOST_FIELDS)
    usual = np.array([_USUAL if field.minhash_entropy else _USUAL_EXACT for field in layout.fields])
    seen = np.zeros_like(usual)
    if true_pairs is not None:
        seen = np.array([np.bincount(own, true_pairs, EQUAL + 1) for own in digits.T], np.float64)
    itself = 0 if true_pairs is None else true_pairs.clip(max=1)  # a pair is no evidence for its own pattern
    for counts, own in zip(seen + _USUAL_PAIRS * usual, digits.T, strict=True):
        # A blank is as likely in a stranger, so it counts for nothing either way.
        total += _BY_DIGIT[own] + np.log(np.where(own == BLANK, 1, (counts[own] - itself) / counts.sum()))
    return np.asarray(total + np.log(_USUAL_RATE / rate))


def agreeing(patterns: Patterns, layout: Layout) -> NDArray[np.bool_]:
    """[pair, field]: whether the two values are equal, or as alike as a typing error leaves them."""
    digits = field_digits(patterns, layout)
    least = np.array([min(UNLIKE + field.alike // 10, EQUAL - 1) for field in layout.fields])
    return np.asarray(digits >= least)


def has_required(patterns: Patterns, layout: Layout) -> NDArray[np.bool_]:
    """Whether each pair agrees in all the required fields."""
    return np.asarray(agreeing(patterns, layout)[:, [field.required for field in layout.fields]].all(axis=1))
