"""Choosing the threshold from the encodings alone. docs/spec/scoring.md gives the method.

A sample of the smaller file finds its nearest records in the larger. Decoys, which are records looked up in their own
file, show how many of those are non-matches. The threshold is where one more link is as likely false as true.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from linkage_unit.matching.non_matches import (
    NEIGHBOURS,
    TOP,
    Floats,
    Levels,
    Nearest,
    Neighbourhood,
    NonMatches,
    PeopleIndex,
    Repeats,
    at_or_above,
    closeness,
    from_top,
    sample_people,
    span_of,
)
from linkage_unit.matching.scoring import Scorer
from linkage_unit.search.similarity import Threshold
from protocol.terms import Pairing, Terms

# "By trial" here means on the generated and public tasks of docs/quality.md. No theory gives those values.

# Where nothing can be estimated. A link at or above the cautious threshold is called close, and one below it loose.
CAUTIOUS_DICE = 0.8  # above the best threshold of most of those tasks, so it errs towards missing a link
_CAUTIOUS_CLOSENESS = 0.72  # the same for fuller filters: with 29% of the bits set, 0.29 + 0.72 × 0.71 is 0.8
_FEWEST_RECORDS = 100  # in the larger file; fewer show too few close non-matches to learn from. By trial

# The sizes of the samples, which trade the estimate's precision against its share of the job's time.
_FREE_PAIRS = 1_000_000_000  # of a sampled record and another, which take a fraction of a second in all
_SAMPLED_SHARE = 0.2  # of the smaller file; at twice the search's cost a pair, it adds about a half
_USUAL_SAMPLE = 4000  # of which 1,600 are queries, so that an overlap of 1% still shows 16 partners
_LARGEST_SAMPLE = 40_000  # so that the cost grows only with the larger file, and not with the product of the two
# False links count in proportion to the true ones, so the more the files overlap, the less exactly they need be known.
_AMPLE_SAMPLE, _AMPLE_OVERLAP = 8000, 0.25  # at a million a side, a larger sample moves F1 by less than 0.0003
_GLANCE = 256  # queries that show the overlap

# How the forecast is weighed. All were found by trial.
_DOUBT = 0.4  # decoys can understate chance matches by this share, where the files differ in quality
_DOUBT_WITH_OVERLAP = 0.1  # what is left of that doubt once an overlap is certain
_FLAT = 0.5  # levels whose gain is within so many standard errors of the best are as good,
_LEAST_LUCK = 2  # and the error is taken to be so many links more, for where no chance match is expected
_MOST_SLACK = 0.1  # but no more than this share of the gain is given up, as one link of three would be
_PRICE_AMONG_ALL = 2  # under all pairs, a false one merges two histories, and a missed one often has a sibling
_COMMON_CHANCE = 0.05  # of the queries without a partner
_LEAST_IDLE_SHARE = 0.01  # of the queries count as unlinked, so that even at full overlap a lower threshold has a price
_UNSEEN_LINKS = 5  # assumed to be spread evenly below the true links that a sample happens to show
_MOST_NON_MATCHES_A_RECORD = 3  # at a lower threshold, the search drowns in pairs that cannot be told apart
_FEW_LINKS = 15  # with fewer net true links in the whole files, the threshold stays at least the cautious one
_NEGLIGIBLE_LINKS = 0.1  # with no sign of an overlap, the threshold rises until only this many false links are expected
_FEW_CLOSE = 0.25  # links look like relatives if less than this share of the true ones are close,
_CLEAR_OF_NON_MATCHES = 0.05  # and more than this share of all are expected to be false
_LOOKED_UP = 500  # decoys with the closest neighbours, for which it is looked up whether they have partners
_SOME_FREE = 0.1  # is added to each one's 0 or 1, so that a few without partners in a file of partners weigh little
_SMOOTHED_OVER = 20  # levels, as the standard deviation of a bell
_AS_USUAL = 3  # decoys are imagined at every level that lack partners as often as usual
_NOISE = 1.3  # by this factor the weights vary where nothing is unusual, so only what lies beyond it counts
_MANY_CLOSE = 0.05  # the fields are few if a record has so many close non-matches

# Relatives who are in different files. Their scores spread this far to either side of what a household shares,
_RELATIVES_SPREAD = 50
_RELATIVES_EXCESS = 1.5  # and they show as this many times more links there than in as many levels above
_ALIKE_BY_CHANCE = 0.1  # unrelated names and dates have this share of their tokens in common

_CLEAR = 0.02  # a level is clear of non-matches if they are less than this share of the links just above it
_JUST_ABOVE = 50  # levels


@dataclass(frozen=True)
class Estimate:
    """A threshold, and the number of false links expected at it: None if there were too few records to tell.

    Links from `clear_of_non_matches` up are seldom false. `relatives` is the number of pairs that were left out because
    they score as relatives do, and `few_fields` says that most records have close non-matches.
    """

    dice: float
    false_links: float | None
    clear_of_non_matches: float = 0
    relatives: float = 0
    few_fields: bool = False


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
    sides: tuple[Repeats, Repeats], indexes: Sequence[PeopleIndex], scorer: Scorer, terms: Terms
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
    query_count, decoy_count = _sample_sizes(
        *sizes, lambda: around_large.reach(small.people, sample_people(small, _GLANCE, seed=3), cautious).mean()
    )
    queries, decoys = sample_people(small, query_count, seed=1), sample_people(large, decoy_count, seed=2)
    in_small = around_small.nearest(small.people, queries[:decoy_count])
    across, in_large = around_large.nearest(small.people, queries).levels, around_large.nearest(large.people, decoys)
    size_ratio = sizes[0] / sizes[1]
    within = np.concatenate([in_large.levels, _as_if_larger(in_small.levels, size_ratio)])
    non_matches = NonMatches.among(within, across, span, max(side.repeated_share for side in sides))
    if sizes[1] < _FEWEST_RECORDS or non_matches.informative_records < _FEWEST_RECORDS / 2:
        return Estimate(cautious / TOP, None)

    if terms.pairs is Pairing.ALL:
        forecast = _forecast_all(across, non_matches)
    else:
        repeated = _repeated_share(in_small.levels, cautious)
        # A false link has a person from each file, so it takes the mean of what the two show.
        shown = (
            _unpartnered(small, in_small, around_large, cautious),
            _unpartnered(large, in_large, around_small, cautious),
        )
        weights = np.maximum(1, np.sqrt(shown[0] * shown[1]) / _NOISE)
        forecast = _forecast_one_to_one(across[:, 0], non_matches, repeated, size_ratio, weights)

    close_non_matches = non_matches.mean_count()
    lowest = max(floor, int(np.count_nonzero(close_non_matches > _MOST_NON_MATCHES_A_RECORD)))
    scale = sizes[0] / len(queries)
    level = _best_level(forecast, lowest, cautious, span, scale)
    relatives = 0.0
    if terms.calibration and scorer.adjusted:
        household = round(
            TOP * float(scorer.scale.dice(1 - (1 - _ALIKE_BY_CHANCE) * (1 - terms.calibration.household_share)))
        )
        level, relatives = _above_relatives(forecast, level, household, cautious)
    return Estimate(
        level / TOP,
        float(forecast.false[level] * scale * _links_a_pair(sides, terms.pairs)),
        _clear_level(forecast, level) / TOP,
        relatives * scale,
        few_fields=bool(close_non_matches[cautious] > _MANY_CLOSE),
    )


def _unpartnered(side: Repeats, decoys: Nearest, other_file: Neighbourhood, close: int) -> Floats:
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


def _links_a_pair(sides: tuple[Repeats, Repeats], pairing: Pairing) -> float:
    """How many links one false pair of groups of repeats makes, on average."""
    left, right = (side.sizes[side.distinct] for side in sides)
    if pairing is Pairing.ALL:
        return float(left.mean() * right.mean())
    at_least = [
        from_top(np.bincount(sizes) / len(sizes))[1 : min(left.max(), right.max()) + 1] for sizes in (left, right)
    ]
    return float(np.dot(*at_least))  # the mean of the lesser size


def _best_level(forecast: _Forecast, lowest: int, cautious: int, span: float, scale: float) -> int:
    """`scale` is the number of records that each sampled query stands for."""
    # Net true links, less what one standard error of luck could account for, and then what a bias in the decoys could.
    luck = np.sqrt(forecast.by_chance)
    gain = forecast.true - forecast.price * forecast.false - luck
    wary = gain - _DOUBT * forecast.by_chance
    lowest = max(lowest, _lowest_reliable(forecast, gain))
    if wary[lowest:].max() * scale < _FEW_LINKS:  # then a loose one is likelier a non-match than one of them
        lowest = max(lowest, cautious)
    gain[:lowest] = wary[:lowest] = -np.inf

    # Close links show an overlap if a few stand three standard errors clear. Loose ones alone must be many.
    certain = wary - 2 * luck
    if certain[cautious:].max() >= 2 or certain.max() >= 2 + forecast.queries / 100:
        # The gain is flat around its top, so the top of its noise would lie anywhere there. Take the middle.
        gain -= _DOUBT_WITH_OVERLAP * forecast.by_chance + _UNSEEN_LINKS * (1 - 1 / scale) * closeness(span)
        slack = min(_FLAT * (luck[gain.argmax()] + _LEAST_LUCK), _MOST_SLACK * max(0, gain.max()))
        level = int(np.median(np.flatnonzero(gain >= gain.max() - slack)))
        if not _look_like_relatives(forecast, level, cautious):
            return level
    beyond_non_matches = int(np.count_nonzero(forecast.false * scale > _NEGLIGIBLE_LINKS))
    return min(TOP, max(cautious, beyond_non_matches))


def _lowest_reliable(forecast: _Forecast, gain: Floats) -> int:
    """Where chance matches are common, a small error in the decoys looks like thousands of partners.

    So once they are common, and the gain has fallen clearly below its best so far, nothing lower counts.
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


def _sample_sizes(small: int, large: int, overlap: Callable[[], float]) -> tuple[int, int]:
    """Queries, and decoys from each file. Their neighbours cost about twice as much a pair as the search.

    `overlap` gives the share of the smaller file that has a close partner, and is called only if that can save time.
    """
    free = _FREE_PAIRS // max(1, large)
    records = min(max(int(_SAMPLED_SHARE * small), min(_USUAL_SAMPLE, 200 + 4 * small), free), _LARGEST_SAMPLE)
    if records > (enough := max(free, _AMPLE_SAMPLE)):
        records = min(records, max(enough, int(_AMPLE_SAMPLE * _AMPLE_OVERLAP / max(overlap(), 1 / _GLANCE))))
    queries = min(small, records * 2 // 5)
    return queries, (records - queries) * large // max(1, small + large)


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


def _repeated_share(levels: Levels, same_person: int) -> float:
    """The share of records that repeat an earlier one. Of n records of one person, n - 1 do."""
    copies = np.count_nonzero(levels >= same_person, axis=1)
    return float(np.mean(1 - 1 / np.maximum(1, copies)))


def _forecast_all(across: Levels, non_matches: NonMatches) -> _Forecast:
    false = len(across) * non_matches.mean_count()
    return _Forecast(len(across), at_or_above(across) - false, false, false, _PRICE_AMONG_ALL)


def _forecast_one_to_one(
    best: Levels, non_matches: NonMatches, repeated: float, size_ratio: float, weights: Floats
) -> _Forecast:
    """Links are made from the top down, and a false one needs two records that no better link has taken."""
    queries, chance = len(best), non_matches.best(weights=weights[0])
    # Solves: found = partnered + (queries - partnered) * chance.
    partnered = np.clip((at_or_above(best) - queries * chance) / np.maximum(1 - chance, 0.1), 0, queries)
    true = partnered * (1 - max(repeated, _LEAST_IDLE_SHARE))
    reaching = non_matches.best(available=1 - true / queries * size_ratio, weights=weights[1])
    false = from_top((queries - true) * -np.diff(reaching, append=0))
    return _Forecast(queries, true, false, (queries - partnered) * chance)
