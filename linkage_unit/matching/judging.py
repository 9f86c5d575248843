"""How far links between filters can be trusted: the number of false ones, its caveats, and each link's chance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from linkage_unit.matching.coincidences import find_coincidences
from linkage_unit.matching.comparison import Judgement, Pairs, matters, rounded_share
from linkage_unit.matching.non_matches import TOP, Levels, to_levels
from linkage_unit.matching.people import People, best_of_each, variant_pairs
from linkage_unit.matching.scoring import Floats, compare
from linkage_unit.matching.threshold import Choice, Matcher
from protocol.messages import Caveat

# A link is doubtful if it differs in this part of what twins differ in. Unrelated names share some of their tokens, so
# twins differ in about 0.85 of it, and a typing error costs about 0.35. Without it, nearly all linked twins are sure.
_WHOLE_VALUE = 0.62
# It is also doubtful if it agrees in less than this part of a usual record. Two names are 0.62 of three fields, and
# without this rule, namesakes who have nothing but their names are sure.
_ENOUGH = 0.65
_THIN = 0.5  # of a usual record. Two names among five fields are less, and two names and a birth date are more
_USUAL_PERSONAL_SHARE = 0.2  # where the terms do not say: a given name among five fields
_NEARBY = 10  # levels, as the standard deviation of a bell: a false link that is expected at one falls on links so near


def judge(matcher: Matcher, choice: Choice, links: Pairs, most_conflict: float = _WHOLE_VALUE) -> Judgement:
    """Judge the links, which are pairs of people. A sure one differs in less than `most_conflict` of what twins do."""
    left, right, scorer, terms = matcher.left, matcher.right, matcher.scorer, matcher.terms
    count, estimate = len(links[0]), choice.estimate
    judgement = Judgement(choice.threshold.value, choice.basis, count)
    if not count or not (estimate or terms.grades):
        return replace(judgement, sure=np.zeros(0, np.bool_) if terms.grades else None)
    rows = _best_variants(left, right, links)
    pairs = compare(left.words, rows[0], right.words, rows[1])
    agreement, conflict = scorer.scale.weigh(pairs)
    coincidences = find_coincidences(
        choice.duplicates,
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
        Caveat.THIN_RECORDS: int(both_are_thin.sum()),
        Caveat.RELATIVES: estimate.relatives if estimate else 0,
    }
    caveats = tuple(caveat for caveat, concerned in applies.items() if estimate and matters(concerned, count))

    sure = chances = None
    if terms.grades:
        personal_share = terms.calibration.personal_share if terms.calibration else _USUAL_PERSONAL_SHARE
        sure = (conflict < most_conflict * personal_share) & (agreement >= _ENOUGH * usual) & ~coincidences.suspect
        if estimate:
            scores = scorer(left, rows[0], right, rows[1])
            sure &= scores >= estimate.clear_of_non_matches
            if terms.probabilities and estimate.false_links is not None:
                chances = (1 - _risks(to_levels(scores), estimate.false_at)) * (1 - coincidences.risk)
    false_links = None
    if estimate and estimate.false_links is not None:  # rounded as the owners are told it, also where a study stores it
        false_links = rounded_share(estimate.false_links + coincidences.false_links, count) * count
    return replace(judgement, false_links=false_links, caveats=caveats, sure=sure, chances=chances)


def _risks(levels: Levels, false_at: Sequence[float]) -> Floats:
    """For the links at these levels, the local share of false ones, which never rises with the level.

    `false_at` has the false links that are expected at each level up to the top. The links near a level share its
    false ones, so the risks add up to the estimate, but for what is expected where no link is near.
    """
    expected_at = np.arange(TOP + 1 - len(false_at), TOP + 1)
    found, places, counts = np.unique(levels.clip(expected_at[0], TOP), return_inverse=True, return_counts=True)
    near = counts[:, None] * np.exp(-0.5 * ((found[:, None] - expected_at) / _NEARBY) ** 2)
    false = near @ (false_at / near.sum(axis=0).clip(min=1))
    # Isotonic regression, by pooling adjacent violators. A pool is its false links, its links, and its levels.
    pools: list[Floats] = []
    for pool in np.column_stack([false, counts, np.ones(len(found))]):
        pools.append(pool)
        while len(pools) > 1 and pools[-1][0] / pools[-1][1] > pools[-2][0] / pools[-2][1]:
            pools.append(pools.pop() + pools.pop())
    false, links, widths = np.transpose(pools)
    return np.asarray((false / links).clip(0, 1).repeat(widths.astype(np.intp))[places])


def _best_variants(left: People, right: People, links: Pairs) -> Pairs:
    """The rows of the most similar pair of filters of each link."""
    if not (left.have_variants or right.have_variants):
        return links
    rows = np.empty((2, len(links[0])), np.uint32)
    for places, ours, theirs in variant_pairs(left, links[0], right, links[1]):
        dice: Floats = compare(left.words, ours, right.words, theirs).dice
        best = best_of_each(places, dice)
        rows[:, places[best]] = ours[best], theirs[best]
    return rows[0], rows[1]
