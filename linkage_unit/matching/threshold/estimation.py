"""Choosing the threshold from the encodings alone. docs/quality.md gives the method and how well it does.

A sample of the smaller file finds its nearest records in the larger. Decoys, which are records looked up in their own
file, show how many of those are non-matches. The threshold is where one more link is as likely false as true.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from linkage_unit.matching.indexes.neighbours import Neighbours
from linkage_unit.matching.kernels.bits import Words, popcounts, sample
from linkage_unit.matching.threshold.non_matches import (
    TOP,
    Floats,
    Levels,
    NonMatches,
    at_or_above,
    closeness,
    from_top,
    to_levels,
)
from protocol.terms import Pairing

# "By trial" here means on the generated and public tasks of docs/quality.md. No theory gives those values.

# Where nothing can be estimated. A link at or above the cautious threshold is called close, and one below it loose.
_CAUTIOUS_DICE = 0.8  # above the best threshold of most of those tasks, so it errs towards missing a link
_CAUTIOUS_CLOSENESS = 0.72  # the same for fuller filters: with 29% of the bits set, 0.29 + 0.72 × 0.71 is 0.8
_FEWEST_RECORDS = 100  # in the larger file; fewer show too few close non-matches to learn from. By trial

# The sizes of the samples, which trade the estimate's precision against its share of the job's time.
_NEIGHBOURS = 16  # kept for each sampled record; a record with more copies than that shows no non-match
_FREE_PAIRS = 1_000_000_000  # of a sampled record and another, which take a fraction of a second in all
_SAMPLED_SHARE = 0.2  # of the smaller file; at two or three times the search's cost a pair, it adds about a half
_USUAL_SAMPLE = 4000  # of which 1,600 are queries, so that an overlap of 1% still shows 16 partners
_LARGEST_SAMPLE = 40_000  # so that the cost grows only with the larger file, and not with the product of the two

# How the forecast is weighed. All were found by trial.
_DOUBT = 0.4  # decoys can understate chance matches by this share, where the files differ in quality
_LEAST_IDLE_SHARE = 0.01  # of the queries count as unlinked, so that even at full overlap a lower threshold has a price
_UNSEEN_LINKS = 5  # assumed to be spread evenly below the true links that a sample happens to show
_MOST_NON_MATCHES_A_RECORD = 3  # at a lower threshold, the search drowns in pairs that cannot be told apart
_FEW_LINKS = 15  # with fewer net true links in the whole files, the threshold stays at least the cautious one
_NEGLIGIBLE_LINKS = 0.1  # with no sign of an overlap, the threshold rises until only this many false links are expected
_FEW_CLOSE = 0.25  # links look like relatives if less than this share of the true ones are close,
_CLEAR_OF_NON_MATCHES = 0.05  # and more than this share of all are expected to be false


@dataclass(frozen=True)
class Estimate:
    """A Dice threshold, and the number of false links expected at it: None if there were too few records to tell."""

    dice: float
    false_links: float | None

    def false_link_share(self, links: int) -> float | None:
        """The false share of that many links, rounded so that an owner cannot work back to the other file's size."""
        if self.false_links is None:
            return None
        share = min(1, self.false_links / links) if links else 0
        return round(float(f"{share:.2g}"), 3)


@dataclass(frozen=True)
class _Forecast:
    """For each level as the threshold: the sampled queries' true and false links, and their matches by chance.

    A chance match is no false link if a better link has taken its record.
    """

    queries: int
    true: Floats
    false: Floats
    by_chance: Floats


def estimate_threshold(
    left_words: Words, right_words: Words, floor_dice: float, threads: int, pairs: Pairing = Pairing.ONE_TO_ONE
) -> Estimate:
    """A Dice threshold of three decimals, at or above the floor. The same filters always give the same one."""
    small, large = sorted((left_words, right_words), key=len)
    query_count, decoy_count = _sample_sizes(len(small), len(large))
    queries, decoys = sample(small, query_count, seed=1), sample(large, decoy_count, seed=2)
    span = _span(decoys)
    floor = ceil(round(floor_dice * TOP, 6))
    cautious = max(floor, round(_CAUTIOUS_DICE * TOP), int(TOP - (1 - _CAUTIOUS_CLOSENESS) * span))
    if not len(small) or len(large) < _FEWEST_RECORDS:
        return Estimate(cautious / TOP, None)

    [in_small] = _nearest_levels(small, [queries[:decoy_count]], threads)
    across, in_large = _nearest_levels(large, [queries, decoys], threads)
    size_ratio = len(small) / len(large)
    within = np.concatenate([in_large, _as_if_larger(in_small, size_ratio)])
    non_matches = NonMatches.among(within, across, span)
    if non_matches.informative_records < _FEWEST_RECORDS / 2:
        return Estimate(cautious / TOP, None)

    if pairs is Pairing.ALL:
        forecast = _forecast_all(across, non_matches)
    else:
        repeated = _repeated_share(in_small, cautious)
        forecast = _forecast_one_to_one(across[:, 0], non_matches, repeated, size_ratio)

    lowest = max(floor, int(np.count_nonzero(non_matches.mean_count() > _MOST_NON_MATCHES_A_RECORD)))
    scale = len(small) / len(queries)
    level = _best_level(forecast, lowest, cautious, span, scale)
    return Estimate(level / TOP, float(forecast.false[level] * scale))


def _nearest_levels(words: Words, samples: list[Words], threads: int) -> list[Levels]:
    neighbours = Neighbours(words, threads)
    return [to_levels(neighbours.nearest(queries, _NEIGHBOURS)[1]) for queries in samples]


def _best_level(forecast: _Forecast, lowest: int, cautious: int, span: float, scale: float) -> int:
    """`scale` is the number of records that each sampled query stands for."""
    # Net true links, less what a bias in the decoys or one standard error of luck could account for.
    luck = np.sqrt(forecast.by_chance)
    gain = forecast.true - forecast.false - _DOUBT * forecast.by_chance - luck
    if gain[lowest:].max() * scale < _FEW_LINKS:  # then a loose one is likelier a non-match than one of them
        lowest = max(lowest, cautious)
    gain[:lowest] = -np.inf

    # Close links show an overlap if a few stand three standard errors clear. Loose ones alone must be many.
    certain = gain - 2 * luck
    if certain[cautious:].max() >= 2 or certain.max() >= 2 + forecast.queries / 100:
        level = int(np.argmax(gain - _UNSEEN_LINKS * (1 - 1 / scale) * closeness(span)))
        if not _look_like_relatives(forecast, level, cautious):
            return level
    beyond_non_matches = int(np.count_nonzero(forecast.false * scale > _NEGLIGIBLE_LINKS))
    return min(TOP, max(cautious, beyond_non_matches))


def _look_like_relatives(forecast: _Forecast, level: int, cautious: int) -> bool:
    """Relatives who are in different files, such as mothers and children, outscore the decoys as partners do.

    But few of them are close, and the rest shade into the non-matches. Partners are either close, or, if a file
    lacks a field, loose but clear of the non-matches.
    """
    true, false = forecast.true[level], forecast.false[level]
    return bool(forecast.true[cautious] < _FEW_CLOSE * true and false > _CLEAR_OF_NON_MATCHES * (true + false))


def _sample_sizes(small: int, large: int) -> tuple[int, int]:
    """Queries, and decoys from each file. Their neighbours cost two or three times as much a pair as the search."""
    affordable = max(int(_SAMPLED_SHARE * small), min(_USUAL_SAMPLE, 200 + 4 * small), _FREE_PAIRS // max(1, large))
    records = min(affordable, _LARGEST_SAMPLE)
    queries = min(small, records * 2 // 5)
    return queries, (records - queries) * large // max(1, small + large)


def _span(words: Words) -> float:
    """The levels between equal filters and random ones, whose Dice coefficient is the share of bits that are set."""
    fill = popcounts(words).sum() / max(1, words.size * 64)
    return TOP * max(0.1, 1 - float(fill))


def _as_if_larger(levels: Levels, size_ratio: float) -> Levels:
    """In a file n times as large, a record has as many non-matches nearby as n records have here."""
    others = np.where(levels == TOP, 0, levels)
    groups = np.array_split(others, count) if (count := int(len(levels) * size_ratio)) else []
    pooled = [np.sort(group, axis=None)[::-1][:_NEIGHBOURS] for group in groups]
    return np.array(pooled, np.intp).reshape(-1, _NEIGHBOURS)


def _repeated_share(levels: Levels, same_person: int) -> float:
    """The share of records that repeat an earlier one. Of n records of one person, n - 1 do."""
    copies = np.count_nonzero(levels >= same_person, axis=1)
    return float(np.mean(1 - 1 / np.maximum(1, copies)))


def _forecast_all(across: Levels, non_matches: NonMatches) -> _Forecast:
    false = len(across) * non_matches.mean_count()
    return _Forecast(len(across), at_or_above(across) - false, false, false)


def _forecast_one_to_one(best: Levels, non_matches: NonMatches, repeated: float, size_ratio: float) -> _Forecast:
    """Links are made from the top down, and a false one needs two records that no better link has taken."""
    queries, chance = len(best), non_matches.best()
    # Solves: found = partnered + (queries - partnered) * chance.
    partnered = np.clip((at_or_above(best) - queries * chance) / np.maximum(1 - chance, 0.1), 0, queries)
    true = partnered * (1 - max(repeated, _LEAST_IDLE_SHARE))
    reaching = non_matches.best(available=1 - true / queries * size_ratio)
    false = from_top((queries - true) * -np.diff(reaching, append=0))
    return _Forecast(queries, true, false, (queries - partnered) * chance)
