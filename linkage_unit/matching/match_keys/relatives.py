"""Relatives, who share a surname and an address and differ in the personal fields.

Spouses who are each in one file only are in neither owner's histogram. But errors strike a person's fields one by one.
So if many more links fail in all their personal fields than the fields' own rates explain, those are of relatives.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from protocol.match_keys.agreement import Patterns, Scores, agreeing_fields
from protocol.match_keys.layout import Layout

_FEWEST_SLOTS = 3  # with fewer, no two fields are seen to agree, whoever the two are
_MANY_SLOTS = 6  # more than strangers share. A pair with fewer is looked at only if two of its fields agree
_DOUBT = 3.0  # standard deviations, before an excess is believed
_IN_USE = 0.05  # a field that agrees in fewer of the links than this is taken to be absent from one file


class Relatives(NamedTuple):
    """The places of the `pairs` that are not to be linked or, where most such pairs are true, the links `left_in`."""

    pairs: NDArray[np.intp]
    left_in: float = 0


def find_relatives(patterns: Patterns, scores: Scores, links: NDArray[np.int64], layout: Layout) -> Relatives:
    """`links` are the places of the one-to-one links with no threshold. It takes two personal fields to tell."""
    nobody = Relatives(np.zeros(0, np.intp))
    places = [place for place, field in enumerate(layout.fields) if field.personal]
    if len(places) < 2:
        return nobody
    slots = sum(np.bitwise_count(band).astype(np.uint16) for band in patterns)
    close = np.flatnonzero((slots >= _FEWEST_SLOTS) & (scores > 0))
    agrees = agreeing_fields(patterns.take(close, axis=1), layout)
    is_telling = (slots[close] >= _MANY_SLOTS) | (agrees.sum(axis=0) >= 2)
    close, agrees = close[is_telling], agrees[places][:, is_telling]
    linked = agrees[:, np.isin(close, links, kind="table")]
    counts = linked.sum(axis=0)

    all_fail = 1.0
    for own in linked:  # each field's rate is taken where another field shows that the two are no relatives
        vouched = own[counts > own]
        all_fail *= 1 - vouched.sum() / (len(vouched) + 1)
    found, expected = int(np.count_nonzero(counts == 0)), np.count_nonzero(counts) * all_fail / max(1 - all_fail, 1e-9)
    if not counts.any() or found - expected < _DOUBT * sqrt(expected + 1):
        return nobody
    if found < 2 * expected:
        return nobody._replace(left_in=float(found - expected))
    return Relatives(close[~agrees.any(axis=0)])


def agree_personally(agrees: NDArray[np.bool_], layout: Layout) -> NDArray[np.bool_]:
    """For each pair, whether all its personal fields agree, but for any that one file lacks."""
    personal = agrees[[field.personal for field in layout.fields]]
    in_use = personal[personal.sum(axis=1) >= _IN_USE * agrees.shape[1]]
    return np.asarray(in_use.all(axis=0) & (len(in_use) > 0 or not len(personal)))
