"""Choosing the threshold from the encodings alone. docs/spec/scoring.md gives the method.

A sample of the smaller file finds its nearest records in the larger. Decoys, which are records looked up in their own
file, show how many of those are non-matches. The threshold is where one more link is as likely false as true.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from linkage_unit.matching.duplicates import Duplicates, PeopleIndex
from linkage_unit.matching.non_matches import TOP, Floats, Levels, NonMatches, at_or_above, closeness, from_top, span_of
from linkage_unit.matching.samples import GLANCE, NEIGHBOURS, Nearest, Neighbourhood, sample_people, sample_sizes
from linkage_unit.matching.scoring import Scorer
from linkage_unit.search.similarity import Threshold
from protocol.terms import Pairing, Terms

# No theory gives the values below; they were found by trial. Beside each rule stands what happens without it, on a task
# that "The worth of each rule" in docs/spec/scoring.md describes.

# Where nothing can be estimated. A link at or above the cautious threshold is called close, and one below it loose.
CAUTIOUS_DICE = 0.8  # above the best threshold of most tasks, so it errs towards missing a link
_CAUTIOUS_CLOSENESS = 0.72  # the same for fuller filters: with 29% of the bits set, 0.29 + 0.72 × 0.71 is 0.8
_FEWEST_RECORDS = 100  # in the larger file. Fewer show too few close non-matches: at 20 × 20, F1 falls from 1 to 0.95
_MANY_CLOSE = 0.05  # the fields are few if a record has so many close non-matches

# The forecast. Under all pairs, a false link merges two histories, and a missed one often has a sibling. At a price of
# 1, households with four rows a person get half as many false links again.
_PRICE_AMONG_ALL = 2
# So many of the queries count as unlinked, so that a lower threshold has a price even at full overlap. Without them,
# `worn` has 280 false links in place of 258.
_LEAST_IDLE_SHARE = 0.01

# The weights of decoys that lack partners together. Without them, `january-first` has 41 false links in place of 2.
_LOOKED_UP = 500  # decoys with the closest neighbours, for which it is looked up whether they have partners
_SOME_FREE = 0.1  # is added to each one's 0 or 1, so that a few without partners in a file of partners weigh little
_SMOOTHED_OVER = 20  # levels, as the standard deviation of a bell
_AS_USUAL = 3  # decoys are imagined at every level that lack partners as often as usual
_NOISE = 1.3  # by this factor the weights vary where nothing is unusual, so only what lies beyond it counts

# The best level is the middle of those whose gain is within min(0.5 × (standard error + 2), a tenth) of the highest.
# Taking the highest gives `stray-quote` 14 false links in place of none, and so does leaving out the 2 or `_BIAS`.
_FLAT, _LEAST_ERROR = 0.5, 2
_MOST_SLACK = 0.1  # without this limit, one of three obvious links is given up
_BIAS = 0.1  # decoys understate chance matches by about this share, where the files differ in quality
# So many true links are assumed to lie evenly below those that a sample happens to show. Without them, F1 falls from
# 0.993 to 0.991 at 1% overlap of 50,000 × 50,000.
_UNSEEN_LINKS = 5

# Where there is little or no overlap.
_COMMON_CHANCE = 0.05  # of the queries without a partner; see `_lowest_reliable`
# With fewer net true links in the whole files, the threshold stays at least the cautious one. Without that,
# `year-month` at 150 × 150 and 3% overlap has 8 false links beside its 4 true ones.
_FEW_LINKS = 15
# With no sign of an overlap, the threshold rises until only this many false links are expected. At the cautious one,
# "households, no overlap" has 100 links.
_NEGLIGIBLE_LINKS = 0.1
# Links look like relatives if less than a quarter of the true ones are close, and more than 5% of all are expected to
# be false. Without that, files of 300 with nobody in common and a relative for every tenth person have 20 links.
_FEW_CLOSE, _CLEAR_OF_NON_MATCHES = 0.25, 0.05

# Relatives who are in different files. Without this rule, `spouses` has 60 false links in place of 1.
_RELATIVES_SPREAD = 50  # levels, to either side of what a household shares, over which their scores spread
_RELATIVES_EXCESS = 1.5  # they show as this many times more links there than in as many levels above
_ALIKE_BY_CHANCE = 0.1  # unrelated names and dates have this share of their tokens in common

# A level is clear of non-matches if they are less than 2% of the links in the 50 levels above it. If links below it
# could be sure, "names only" would have 129 sure false links in place of 77.
_CLEAR, _JUST_ABOVE = 0.02, 50


@dataclass(frozen=True)
class Estimate:
    """A threshold, and the number of false links expected at it: None if there were too few records to tell.

    Links from `clear_of_non_matches` up are seldom false. `relatives` is the number of pairs that were left out because
    they score as relatives do, and `few_fields` says that most records have close non-matches. `false_at` spreads the
    false links over the levels, from the threshold up.
    """

    dice: float
    false_links: float | None
    clear_of_non_matches: float = 0
    relatives: float = 0
    few_fields: bool = False
    false_at: Sequence[float] = ()


@dataclass(frozen=True)
class _Forecast:
    """For each level as the threshold: the sampled queries' true and false links, and their matches by chance.

    A chance match is no false link if a better link has taken its record. A false link cancels `price` true ones.
    """

    queries: int
    true: Floats
    false: Floats
    by_chance: Floats
    price: float = 1


def estimate_threshold(
    sides: tuple[Duplicates, Duplicates], indexes: Sequence[PeopleIndex], scorer: Scorer, terms: Terms
) -> Estimate:
    """A threshold of three decimals on Dice's scale, at or above the floor. The same filters always give the same."""
    (small, of_small), (large, of_large) = sorted(zip(sides, indexes, strict=True), key=lambda s: len(s[0].distinct))
    sizes = len(small.distinct), len(large.distinct)
    span = span_of(large.people.words)
    floor = ceil(Threshold(terms.measure, terms.floor).dice * TOP)
    cautious = max(floor, round(CAUTIOUS_DICE * TOP), int(TOP - (1 - _CAUTIOUS_CLOSENESS) * span))
    if not sizes[0]:
        return Estimate(cautious / TOP, None)

    around_small, around_large = Neighbourhood(small, of_small, scorer), Neighbourhood(large, of_large, scorer)
    query_count, decoy_count = sample_sizes(
        *sizes, lambda: around_large.reach(small.people, sample_people(small, GLANCE, seed=3), cautious).mean()
    )
    queries, decoys = sample_people(small, query_count, seed=1), sample_people(large, decoy_count, seed=2)
    in_small = around_small.nearest(small.people, queries[:decoy_count])
    across, in_large = around_large.nearest(small.people, queries).levels, around_large.nearest(large.people, decoys)
    size_ratio = sizes[0] / sizes[1]
    # Both files give decoys. With only the larger's, `year-month` has 257 false links in place of none.
    within = np.concatenate([in_large.levels, _as_if_larger(in_small.levels, size_ratio)])
    non_matches = NonMatches.among(within, across, span, max(side.duplicated_share for side in sides))
    if sizes[1] < _FEWEST_RECORDS or non_matches.informative_records < _FEWEST_RECORDS / 2:
        return Estimate(cautious / TOP, None)

    if terms.pairs is Pairing.ALL:
        forecast = _forecast_all(across, non_matches)
    else:
        surplus = _surplus_share(in_small.levels, cautious)
        # A false link has a person from each file, so it takes the mean of what the two show.
        shown = (
            _unpartnered(small, in_small, around_large, cautious),
            _unpartnered(large, in_large, around_small, cautious),
        )
        weights = np.maximum(1, np.sqrt(shown[0] * shown[1]) / _NOISE)
        forecast = _forecast_one_to_one(across[:, 0], non_matches, surplus, size_ratio, weights)

    scale = sizes[0] / len(queries)
    level = _best_level(forecast, floor, cautious, span, scale)
    relatives = 0.0
    if terms.calibration and scorer.adjusted:
        household = round(
            TOP * float(scorer.scale.dice(1 - (1 - _ALIKE_BY_CHANCE) * (1 - terms.calibration.household_share)))
        )
        level, relatives = _above_relatives(forecast, level, household, cautious)
    false = forecast.false[level:] * scale * _links_a_pair(sides, terms.pairs)
    return Estimate(
        level / TOP,
        float(false[0]),
        _clear_level(forecast, level) / TOP,
        relatives * scale,
        few_fields=bool(non_matches.mean_count()[cautious] > _MANY_CLOSE),
        false_at=(-np.diff(false, append=0)).tolist(),
    )


def _unpartnered(side: Duplicates, decoys: Nearest, other_file: Neighbourhood, close: int) -> Floats:
    """For each level, how much likelier than usual a decoy with a neighbour there is to lack a partner, and both are.

    A false link needs two people without partners. Those who look alike are often without them together, as are the
    members of a household, or of a community that the two owners serve different parts of.
    """
    closest = np.argsort(-decoys.levels[:, 1], kind="stable")[:_LOOKED_UP]
    usual, own, neighbours = (
        _SOME_FREE + ~other_file.reach(side.people, people, close)
        for people in (decoys.people[:_LOOKED_UP, 0], decoys.people[closest, 0], decoys.people[closest, 1])
    )
    nearby = np.exp(-0.5 * ((np.arange(TOP + 1)[:, None] - decoys.levels[closest, 1]) / _SMOOTHED_OVER) ** 2)
    weights = np.array([own / usual.mean(), own * neighbours / usual.mean() ** 2])
    return np.asarray((weights @ nearby.T + _AS_USUAL) / (nearby.sum(axis=1) + _AS_USUAL))


def _above_relatives(forecast: _Forecast, level: int, household: int, cautious: int) -> tuple[int, float]:
    """The level, raised if it would link relatives, and how many of the sampled queries have one.

    Where each file has one member of a household, the decoys show no relatives. But they all score about what a
    household shares, while partners with errors grow fewer the lower they score.
    """
    low, high = max(household - _RELATIVES_SPREAD, 0), household + _RELATIVES_SPREAD
    if not level < high <= cautious:  # further up, a household shares so much that partners score the same
        return level, 0
    there = forecast.true[max(low, level)] - forecast.true[high]
    above = max(0, forecast.true[high] - forecast.true[min(2 * high - low, TOP)])
    if there <= _RELATIVES_EXCESS * above + 3 * np.sqrt(above + 1):
        return level, 0
    return high, float(there - above)


def _clear_level(forecast: _Forecast, level: int) -> int:
    """The lowest level, from the threshold up, that is clear of non-matches."""
    ahead = np.minimum(np.arange(TOP + 1) + _JUST_ABOVE, TOP)
    false, true = forecast.false - forecast.false[ahead], forecast.true - forecast.true[ahead]
    return level + int(np.argmax((false <= _CLEAR * np.maximum(true + false, 1))[level:]))


def _links_a_pair(sides: tuple[Duplicates, Duplicates], pairing: Pairing) -> float:
    """How many links one false pair of groups of duplicates makes, on average.

    Counting it once makes the estimate too good, by up to half a point for households with four rows a person.
    """
    left, right = (side.sizes[side.distinct] for side in sides)
    if pairing is Pairing.ALL:
        return float(left.mean() * right.mean())
    at_least = [
        from_top(np.bincount(sizes) / len(sizes))[1 : min(left.max(), right.max()) + 1] for sizes in (left, right)
    ]
    return float(np.dot(*at_least))  # the mean of the lesser size


def _best_level(forecast: _Forecast, floor: int, cautious: int, span: float, scale: float) -> int:
    """The level of the highest gain, which is true links - price × false links - one standard error.

    `scale` is the number of records that each sampled query stands for.
    """
    error = np.sqrt(forecast.by_chance)  # chance matches are a Poisson count
    gain = forecast.true - forecast.price * forecast.false - error
    lowest = max(floor, _lowest_reliable(forecast, gain))
    if gain[lowest:].max() * scale < _FEW_LINKS:  # then a loose one is likelier a non-match than one of them
        lowest = max(lowest, cautious)
    gain[:lowest] = -np.inf

    # Close links show an overlap if a few stand three standard errors clear. Loose ones alone must be many. Without
    # this test, "names only" at 700 × 700 and no overlap gets a link, with a low estimate.
    certain = gain - 2 * error
    if certain[cautious:].max() >= 2 or certain.max() >= 2 + forecast.queries / 100:
        # The gain is flat around its top, so the top of its noise would lie anywhere there. Take the middle.
        gain -= _BIAS * forecast.by_chance + _UNSEEN_LINKS * (1 - 1 / scale) * closeness(span)
        slack = min(_FLAT * (error[gain.argmax()] + _LEAST_ERROR), _MOST_SLACK * max(0, gain.max()))
        level = int(np.median(np.flatnonzero(gain >= gain.max() - slack)))
        if not _look_like_relatives(forecast, level, cautious):
            return level
    beyond_non_matches = int(np.count_nonzero(forecast.false * scale > _NEGLIGIBLE_LINKS))
    return min(TOP, max(cautious, beyond_non_matches))


def _lowest_reliable(forecast: _Forecast, gain: Floats) -> int:
    """Where chance matches are common, a small error in the decoys looks like thousands of partners.

    So once they are common, and the gain has fallen clearly below its best so far, nothing lower counts. Without
    that, F1 falls from 0.995 to 0.877 on `year-month` at 700 × 700 and 15% overlap.
    """
    best_so_far = np.maximum.accumulate(gain[::-1])[::-1]
    has_fallen = best_so_far - gain > 3 * np.sqrt(forecast.by_chance + 1)
    are_common = forecast.by_chance > _COMMON_CHANCE * (forecast.queries - forecast.true.clip(0)) + 10
    return int(np.flatnonzero(has_fallen & are_common).max(initial=0))


def _look_like_relatives(forecast: _Forecast, level: int, cautious: int) -> bool:
    """Relatives who are in different files, such as mothers and children, outscore the decoys as partners do.

    But few of them are close, and the rest shade into the non-matches. Partners are either close, or, if a file
    lacks a field, loose but clear of the non-matches.
    """
    true, false = forecast.true[level], forecast.false[level]
    return bool(forecast.true[cautious] < _FEW_CLOSE * true and false > _CLEAR_OF_NON_MATCHES * (true + false))


def _as_if_larger(levels: Levels, size_ratio: float) -> Levels:
    """In a file n times as large, a record has as many non-matches nearby as n records have here."""
    others = np.where(levels == TOP, 0, levels)
    count = int(len(levels) * size_ratio)
    if not count:
        return np.empty((0, NEIGHBOURS), np.intp)
    each, larger = divmod(len(others), count)  # the first groups have one record more
    split = larger * (each + 1)
    groups = others[:split].reshape(larger, (each + 1) * NEIGHBOURS), others[split:].reshape(-1, each * NEIGHBOURS)
    return np.concatenate([np.sort(some, axis=1)[:, ::-1][:, :NEIGHBOURS] for some in groups])


def _surplus_share(levels: Levels, same_person: int) -> float:
    """The share of records that a one-to-one link cannot serve: of n records of one person, n - 1.

    They stay free for false links. Without them, files in which some rows lack the address get 6 in place of 1.
    """
    copies = np.count_nonzero(levels >= same_person, axis=1)
    return float(np.mean(1 - 1 / np.maximum(1, copies)))


def _forecast_all(across: Levels, non_matches: NonMatches) -> _Forecast:
    false = len(across) * non_matches.mean_count()
    return _Forecast(len(across), at_or_above(across) - false, false, false, _PRICE_AMONG_ALL)


def _forecast_one_to_one(
    best: Levels, non_matches: NonMatches, surplus: float, size_ratio: float, weights: Floats
) -> _Forecast:
    """Links are made from the top down, and a false one needs two records that no better link has taken."""
    queries, chance = len(best), non_matches.best(weights=weights[0])
    # Solves: found = partnered + (queries - partnered) * chance.
    partnered = np.clip((at_or_above(best) - queries * chance) / np.maximum(1 - chance, 0.1), 0, queries)
    true = partnered * (1 - max(surplus, _LEAST_IDLE_SHARE))
    reaching = non_matches.best(available=1 - true / queries * size_ratio, weights=weights[1])
    false = from_top((queries - true) * -np.diff(reaching, append=0))
    return _Forecast(queries, true, false, (queries - partnered) * chance)
