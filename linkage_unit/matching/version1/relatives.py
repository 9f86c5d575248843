"""Relatives among the links of match keys, who share a surname and an address and differ in the personal fields.

Spouses who are each in one file only are in neither owner's histogram. But errors strike a person's fields one by one.
So if more links fail in all their personal fields than the fields' own rates explain, those are of relatives. With
given names wrong in 10% of the links and birth dates in 5%, both should be wrong in only 0.5%.

Without this rule, `spouses` of docs/spec/scoring.md has 65 false links in place of 3.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.version1.cuts import NO_LINKS, Cut
from protocol.match_keys.layout import Layout
from protocol.match_keys.version1.agreement import ALIKE, EQUAL, NONE, Groups, Likeness, Patterns, Scores

# A link is looked at if it has more slots than strangers share, or if it has a few and two of its fields agree. With
# fewer than 3, no two fields are seen to agree. Without the second way, files with only spouses in common are linked.
_MANY_SLOTS, _FEWEST_SLOTS = 6, 3
_DOUBT_OF_RELATIVES = 3.0  # standard deviations, before an excess is believed
_IN_USE = 0.05  # a field that agrees in fewer of the links than this is taken to be absent from one file
# The share of relatives whose given names or birth dates happen to be alike. Without it, those are linked in files
# with only spouses in common.
_LIKE_BY_CHANCE = 0.025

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


def less_relatives(cut: Cut, relatives: Relatives, level: Scores, groups: Groups) -> tuple[Cut, float]:
    """The cut for pairs in which no personal field agrees, and the number of links that the owners are warned of.

    An equal identifier keeps a suspect linked. It counts as a relative all the same: the code may be a household's.
    """
    spared = int(np.count_nonzero(relatives.suspects & (groups != NONE)))
    at_stake = int(np.count_nonzero(relatives.suspects & (groups == NONE) & (level >= cut.level)))
    if relatives.left_out:
        return NO_LINKS._replace(false_links=relatives.share * spared), spared + at_stake
    false_links = max(cut.false_links, relatives.share * at_stake) + relatives.share * spared
    return cut._replace(false_links=false_links), relatives.share * (spared + at_stake)


def less_like_relatives(cut: Cut, relatives: Relatives, level: Scores) -> Cut:
    """The cut for pairs in which some personal field agrees, as one does by chance in a few of the relatives."""
    expected = _LIKE_BY_CHANCE * relatives.share * int(np.count_nonzero(relatives.suspects))
    if expected and 2 * expected >= np.count_nonzero(level >= cut.level):
        return NO_LINKS
    return cut._replace(false_links=max(cut.false_links, expected))
