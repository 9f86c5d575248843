"""What it means that two rows are the same person, and that they are plainly different people.

Both turn on the *personal* fields: the given name, the birth date and a personal number. A surname or an address
changes, and a household shares it.

- Rows that nothing else joins are **the same person** if something personal is alike, and something besides their
  names, and if that explains them at least twice as well as any other relation. `dedupe` asks this.
- Rows that the owner has joined, by a person value or an ID, are **plainly different** if nothing personal is alike and
  two fields are wholly different. Grouping, top-ups, exports and the search for a person column ask this.

Between the two, the owner's word stands. The first question takes the values of a whole file (comparison.py and
model.py). The second must also be answered years later, from the sketches that a home has kept (sketches.py).
"""

from collections.abc import Sequence
from enum import Enum, auto
from math import log
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.people.sketches import SKETCHES, day_for_month, have_one_year, overlap

Mask = NDArray[np.bool_]


class FieldRole(Enum):
    """The part that a field plays in telling people apart."""

    GIVEN_NAME = auto()
    FULL_NAME = auto()
    MIDDLE_NAME = auto()
    SURNAME = auto()
    BIRTH = auto()
    SEX = auto()
    PLACE = auto()  # it changes when a household moves
    IDENTIFIER = auto()  # a personal number
    CATEGORY = auto()
    TRAIT = auto()  # all else


OWN_NAME = frozenset({FieldRole.GIVEN_NAME, FieldRole.FULL_NAME})
PERSONAL = OWN_NAME | {FieldRole.BIRTH, FieldRole.IDENTIFIER}
_BESIDES_NAMES = frozenset({FieldRole.BIRTH, FieldRole.IDENTIFIER, FieldRole.PLACE, FieldRole.TRAIT})

# Odds of one person against all other relations, as logarithms.
SAME_PERSON = log(2)  # a wrong merge is taken to do twice the harm of a missed one
SURELY_SAME_PERSON = log(9)  # what a study asks, since it merges unasked
PERHAPS_SAME_PERSON = log(1 / 20)  # pairs below this are never merged, whatever else is known of their groups

# The personal sketches, each with the overlap that one typing error leaves: in a name of four letters, in six digits of
# a date, and in a number of ten digits. Two unrelated people reach one of these about three times in a hundred.
# A standing study groups its stored rows again at each top-up, so other figures here could change its people.
_ALIKE = {"given": 0.6, "birth": 0.8, "number": 0.75}
_WHOLLY_DIFFERENT = 0.5  # below this overlap, two values have no more in common than chance gives


def may_be_same_person(roles: Sequence[FieldRole], is_alike: Mask) -> Mask:
    """Whatever the odds, a merge needs something that relatives do not share, and something besides names.

    `is_alike` has a row for each field, whose role is in `roles`, and a column for each pair.
    """
    personal, besides = (is_alike[[role in wanted for role in roles]] for wanted in (PERSONAL, _BESIDES_NAMES))
    return np.logical_and(personal.any(axis=0), besides.any(axis=0))


class Judgement(NamedTuple):
    """What the sketches say of each pair of rows. Rows with little in them are none of these."""

    alike: Mask  # in something personal
    unlike: Mask  # something personal could be compared, and nothing personal is alike
    plainly_different: Mask  # only ever true of unlike rows
    one_differs: Mask  # something personal is wholly different, as twins' given names are


def judge_sketches(rows: pl.DataFrame, others: pl.DataFrame) -> Judgement:
    """Compare each of the rows with the other at its place. Both frames have the columns `SKETCHES`."""
    ours, theirs = ({name: frame[name].to_numpy() for name in SKETCHES} for frame in (rows, others))
    shared = {name: overlap(ours[name], theirs[name]) for name in SKETCHES}
    is_alike = np.any([shared[name] >= least for name, least in _ALIKE.items()], axis=0)
    is_alike |= overlap(ours["birth"], day_for_month(theirs["birth"])) >= _ALIKE["birth"]
    swapped_names = (overlap(ours["given"], theirs["surname"]) + overlap(ours["surname"], theirs["given"])) / 2
    is_alike |= swapped_names >= _ALIKE["given"]

    personal = np.array([shared[name] for name in _ALIKE])
    compared = np.isfinite(personal).sum(axis=0)
    is_unlike = (compared >= 1) & ~is_alike
    two_personal_differ = (compared >= 2) & (np.nansum(personal, axis=0) < _WHOLLY_DIFFERENT * compared)
    two_differ = two_personal_differ | (shared["surname"] < _WHOLLY_DIFFERENT)
    # With one surname and one year of birth, a nickname and a wrong birthday are likelier than a relative.
    is_unclear = have_one_year(ours["birth"], theirs["birth"]) & (shared["surname"] >= _ALIKE["given"])
    return Judgement(
        alike=is_alike,
        unlike=is_unlike,
        plainly_different=is_unlike & two_differ & ~is_unclear,
        one_differs=np.asarray((personal < _WHOLLY_DIFFERENT).any(axis=0)),
    )
