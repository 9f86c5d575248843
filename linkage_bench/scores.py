"""How well found pairs agree with the true ones."""

from collections.abc import Set
from dataclasses import dataclass


@dataclass(frozen=True)
class Score:
    """The share of found pairs that are true, the share of true pairs that are found, and their harmonic mean."""

    precision: float
    recall: float
    f1: float

    @classmethod
    def from_counts(cls, correct: int, found: int, true: int) -> "Score":
        """Finding nothing makes no wrong link, and where there is nothing to find none is missed."""
        return cls(
            precision=correct / found if found else 1.0,
            recall=correct / true if true else 1.0,
            f1=2 * correct / (found + true) if found + true else 1.0,
        )


def score_pairs(found: Set[tuple[str, str]], truth: Set[tuple[str, str]]) -> Score:
    """Score pairs of a left and a right ID against the true ones."""
    return Score.from_counts(len(found & truth), len(found), len(truth))
