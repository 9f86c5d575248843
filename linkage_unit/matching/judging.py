"""What the owners are told of their links: the estimated share of false ones, its caveats, and each link's grade."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.evidence import Floats, Scorer, compare
from linkage_unit.matching.kernels.bits import Rows
from linkage_unit.matching.people import People, best_of_each, variant_pairs
from linkage_unit.matching.threshold import Choice
from linkage_unit.matching.threshold.coincidences import find_coincidences
from protocol.messages import Caveat
from protocol.terms import Terms

FEWEST_LINKS = 100  # with fewer, a figure about the links would tell a party about single people

# A link is doubtful if it differs in this part of what twins differ in. Unrelated names share some of their tokens, so
# twins differ in about 0.85 of it, and a typing error costs about 0.35.
_WHOLE_VALUE = 0.62
_ENOUGH = 0.65  # or if it agrees in less than this part of a usual record: two names are 0.62 of three fields
_THIN = 0.5  # of a usual record. Two names among five fields are less, and two names and a birth date are more
_USUAL_PERSONAL_SHARE = 0.2  # where the terms do not say: a given name among five fields
_MATTERS = 0.01  # a caveat is given if it concerns this share of the links, and
_SOME_LINKS = 3  # at least so many


@dataclass(frozen=True)
class Judgement:
    """`false_link_share` is None where nothing was estimated or linked, and `sure` is None unless the terms grade."""

    false_link_share: float | None
    caveats: tuple[Caveat, ...]
    sure: NDArray[np.bool_] | None


def judge(
    left: People, right: People, links: tuple[Rows, Rows], choice: Choice, scorer: Scorer, terms: Terms
) -> Judgement:
    """Judge the links, which are pairs of people."""
    count, estimate = len(links[0]), choice.estimate
    if not count or not (estimate or terms.grades):
        return Judgement(None, (), np.zeros(0, np.bool_) if terms.grades else None)
    rows = _best_variants(left, right, links)
    pairs = compare(left.words, rows[0], right.words, rows[1])
    agreement, conflict = scorer.scale.weigh(pairs)
    coincidences = find_coincidences(
        choice.repeats,
        links,
        pairs.dice == 1,
        terms.pairs,
        scorer.scale,
        few_fields=bool(estimate and estimate.few_fields),
        screened=terms.calibration is not None,
    )

    # Thin is judged against the files' usual records, since one of them may lack a field throughout.
    usual = min(float(np.median(scorer.scale.share(sizes))) for sizes in (pairs.left, pairs.right))
    both_are_thin = scorer.scale.share(np.maximum(pairs.left, pairs.right)) < _THIN * usual
    applies = {
        Caveat.FEW_FIELDS if estimate and estimate.few_fields else Caveat.EQUAL_RECORDS: coincidences.false_links,
        Caveat.THIN_RECORDS: np.count_nonzero(both_are_thin),
        Caveat.RELATIVES: estimate.relatives if estimate else 0,
    }
    caveats = tuple(caveat for caveat, concerned in applies.items() if concerned >= max(_SOME_LINKS, _MATTERS * count))

    sure = None
    if terms.grades:
        personal_share = terms.calibration.personal_share if terms.calibration else _USUAL_PERSONAL_SHARE
        sure = (conflict < _WHOLE_VALUE * personal_share) & (agreement >= _ENOUGH * usual) & ~coincidences.suspect
        if estimate:
            sure &= scorer(left, rows[0], right, rows[1]) >= estimate.clear_of_non_matches
    if not estimate or estimate.false_links is None:
        return Judgement(None, caveats if estimate else (), sure)
    return Judgement(rounded_share(estimate.false_links + coincidences.false_links, count), caveats, sure)


def rounded_share(false_links: float, links: int) -> float:
    """Two digits and no finer than a thousandth, so that an owner cannot work back to the other file's size."""
    return round(float(f"{min(1, false_links / links):.2g}"), 3)


def _best_variants(left: People, right: People, links: tuple[Rows, Rows]) -> tuple[Rows, Rows]:
    """The rows of the most similar pair of filters of each link."""
    if not (left.have_variants or right.have_variants):
        return links
    rows = np.empty((2, len(links[0])), np.uint32)
    for places, ours, theirs in variant_pairs(left, links[0], right, links[1]):
        dice: Floats = compare(left.words, ours, right.words, theirs).dice
        best = best_of_each(places, dice)
        rows[:, places[best]] = ours[best], theirs[best]
    return rows[0], rows[1]
