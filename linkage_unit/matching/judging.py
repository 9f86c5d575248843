"""How far links between filters can be trusted: the number of false ones, its caveats, and each link's grade."""

from dataclasses import replace

import numpy as np

from linkage_unit.matching.coincidences import find_coincidences
from linkage_unit.matching.comparison import Judgement, Pairs, matters, rounded_share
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


def judge(matcher: Matcher, choice: Choice, links: Pairs) -> Judgement:
    """Judge the links, which are pairs of people."""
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

    sure = None
    if terms.grades:
        personal_share = terms.calibration.personal_share if terms.calibration else _USUAL_PERSONAL_SHARE
        sure = (conflict < _WHOLE_VALUE * personal_share) & (agreement >= _ENOUGH * usual) & ~coincidences.suspect
        if estimate:
            sure &= scorer(left, rows[0], right, rows[1]) >= estimate.clear_of_non_matches
    false_links = None
    if estimate and estimate.false_links is not None:  # rounded as the owners are told it, also where a study stores it
        false_links = rounded_share(estimate.false_links + coincidences.false_links, count) * count
    return replace(judgement, false_links=false_links, caveats=caveats, sure=sure)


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
