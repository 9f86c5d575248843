"""What the owners are told of their links: the estimated share of false ones, its caveats, and each link's grade."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.non_matches import Repeats
from linkage_unit.matching.people import People, best_of_each, variant_pairs
from linkage_unit.matching.scoring import Floats, Scorer, compare
from linkage_unit.matching.threshold import Choice
from linkage_unit.search.kernels.bits import Rows, popcounts
from protocol.messages import Caveat
from protocol.scores import Scale
from protocol.terms import Pairing, Terms

# Links between records that are equal by coincidence: placeholders, or different people with too few values.
#
# The decoys cannot show these, because they take equal records for one person. But one person's rows and coincidences
# fall differently. A value that many people share is as common in the other file, while a person with many rows is in
# the other file only as often as anyone is.

Flags = NDArray[np.bool_]

_THIN_RECORD = 0.7  # a record is thin if it has less than this share of what the file's usual record has
_AS_COMMON = 0.5  # equal pairs are coincidences if they are at least this common across the files, against within
_OUTLYING = 8  # a group this large is a placeholder, in a file where
_RARELY_REPEATED = 0.05  # less than this share of the groups have more than one record


@dataclass(frozen=True)
class Coincidences:
    """The number of false links that are expected among equal records, and the links that may be among them."""

    false_links: float
    suspect: Flags


def find_coincidences(
    sides: tuple[Repeats, Repeats],
    links: tuple[Rows, Rows],
    is_equal: Flags,
    pairing: Pairing,
    scale: Scale,
    *,
    few_fields: bool,
    screened: bool,
) -> Coincidences:
    """`is_equal` marks the links whose filters are the same.

    With `few_fields`, close non-matches are everywhere, so any equal records may be different people. Otherwise only
    thin ones may and, unless the owners have `screened` their files for placeholders, outlying groups.
    """
    leaders = [side.leaders[people] for side, people in zip(sides, links, strict=True)]
    sizes = [side.sizes[leader] for side, leader in zip(sides, leaders, strict=True)]
    is_alike = is_equal | (np.minimum(*sizes) >= _OUTLYING)
    false_links, suspect = 0.0, np.zeros(len(is_equal), np.bool_)
    for kind in zip(*(_kinds(side, scale, few_fields, screened) for side in sides), strict=True):
        among = is_alike & kind[0][leaders[0]] & kind[1][leaders[1]]
        pairs = np.unique(leaders[0][among].astype(np.int64) << 32 | leaders[1][among])
        linked = sides[0].sizes[pairs >> 32], sides[1].sizes[pairs & 0xFFFFFFFF]
        groups = sides[0].sizes[kind[0]], sides[1].sizes[kind[1]]
        if len(pairs) and _are_coincidences(groups, linked, [len(side.leaders) for side in sides]):
            false_links += min(_false_links(groups, linked, pairing), int(among.sum()))
            suspect |= among & (np.maximum(*sizes) > 1)
    return Coincidences(false_links, suspect)


def _kinds(side: Repeats, scale: Scale, few_fields: bool, screened: bool) -> tuple[Flags, Flags]:
    """Two sets of leaders that are judged apart: the thin, and the others that may be coincidences."""
    shares = scale.share(popcounts(side.people.words)[side.people.starts[:-1]])
    is_thin = (side.sizes > 0) & (shares < _THIN_RECORD * np.median(shares[side.distinct]))
    has_placeholders = not screened and side.repeated_share < _RARELY_REPEATED
    return is_thin, ~is_thin & ((side.sizes >= 1) & few_fields | (side.sizes >= _OUTLYING) & has_placeholders)


def _are_coincidences(
    groups: tuple[NDArray[np.intp], ...], linked: tuple[NDArray[np.intp], ...], totals: list[int]
) -> bool:
    """Whether two records are as often equal across the files as within one."""
    within = min(
        np.dot(sizes, sizes - 1.0) / max(1, total * (total - 1)) for sizes, total in zip(groups, totals, strict=True)
    )
    across = np.dot(linked[0], linked[1].astype(float)) / totals[0] / totals[1]
    return bool(0 < _AS_COMMON * within <= across)


def _false_links(groups: tuple[NDArray[np.intp], ...], linked: tuple[NDArray[np.intp], ...], pairing: Pairing) -> float:
    """If every record of a group is another person. `linked` has the sizes of each pair of groups that is linked."""
    is_single = (linked[0] == 1) & (linked[1] == 1)
    singles = int(is_single.sum())
    # Two people who share a value fall one in each file twice as often as both in one.
    doubles = [int(np.sum(sizes == 2) - np.sum(own == 2)) for sizes, own in zip(groups, linked, strict=True)]
    false_singles = min(singles, 2 * sqrt(max(0, doubles[0]) * max(0, doubles[1])))
    # The single records show how many people have a partner at all.
    partnered = (singles - false_singles) / max(1, min(int(np.sum(sizes == 1)) for sizes in groups))
    fewer, more = np.minimum(*linked)[~is_single].astype(float), np.maximum(*linked)[~is_single]
    links = fewer if pairing is Pairing.ONE_TO_ONE else fewer * more
    return float(false_singles + np.dot(links, 1 - partnered / more))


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
