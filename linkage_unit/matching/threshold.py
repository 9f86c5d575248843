"""Choosing the threshold from the encodings alone."""

from dataclasses import dataclass

from linkage_unit.matching.bits import Words

CAUTIOUS_DICE = 0.8


@dataclass(frozen=True)
class Cut:
    dice: float
    false_link_share: float | None


def choose_cut(left_words: Words, right_words: Words, floor_dice: float, threads: int) -> Cut:
    return Cut(max(CAUTIOUS_DICE, floor_dice), None)
