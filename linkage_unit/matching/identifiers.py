"""Two wholly different personal numbers are two people, however much else agrees. No sum of weights may outvote them.

A layout only says that a field is some code. So the files must show that it is such a number: strangers hardly ever
share it, unlike the code of a doctor or a town, and it stays with a person, unlike each owner's own chart number.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.comparison import matters
from protocol.match_keys.evidence import Floats, agreeing
from protocol.match_keys.layout import Layout
from protocol.match_keys.patterns import BLANK, EQUAL, Patterns
from protocol.messages import Caveat

_FEW_SLOTS_DIGIT, _SHARED = 1, 0.1  # decoys with one or two slots are strangers, of whom under a tenth share a number
_CLOSE_DIGIT = 4  # for more than 8 slots
# Namesakes with one birth date are rare. So if the number differs in a quarter of such pairs, and in three or more, it
# is the number that is at fault.
_MOST_DIFFERING, _SOME = 0.25, 3


class Vetoes(NamedTuple):
    """Which `pairs` are two people. The `caveats` tell of numbers that often differ where all else agrees."""

    pairs: NDArray[np.bool_]
    caveats: tuple[Caveat, ...]


def find_vetoes(patterns: Patterns, decoys: Patterns, counts: Floats, layout: Layout) -> Vetoes:
    """`counts` has the number of each of the `decoys`. A number with a typing error still agrees."""
    has, agrees = patterns[:, :-1] != BLANK, agreeing(patterns, layout)
    differs = has & ~agrees & (patterns[:, -1:] > _FEW_SLOTS_DIGIT)  # in one slot, a blank is misread one time in 16
    strangers = counts * (decoys[:, -1] <= _FEW_SLOTS_DIGIT)
    shared, held = (strangers @ own for own in (decoys[:, :-1] == EQUAL, decoys[:, :-1] != BLANK))
    is_number = np.array([field.identifying for field in layout.fields]) & (shared <= _SHARED * held + 1)

    is_personal = [field.personal for field in layout.fields]
    is_one = (patterns[:, -1] >= _CLOSE_DIGIT) & ~differs[:, is_personal].any(axis=1)
    differing, compared = differs[is_one].sum(axis=0), has[is_one].sum(axis=0)
    is_faulty = is_number & (differing >= np.maximum(_MOST_DIFFERING * compared, _SOME))
    # Of two numbers, one that is equal vouches for the pair, since a passport or an insurer can change.
    is_vouched = (patterns[:, :-1] == EQUAL)[:, is_number].any(axis=1) & is_one
    pairs = differs[:, is_number & ~is_faulty].any(axis=1) & ~is_vouched
    applies = {
        Caveat.UNLIKE_IDENTIFIERS: is_faulty.any(),
        Caveat.DIFFERENT_NUMBERS: matters(int((pairs & is_one).sum()), int(is_one.sum())),
    }
    return Vetoes(pairs, tuple(caveat for caveat in applies if applies[caveat]))
