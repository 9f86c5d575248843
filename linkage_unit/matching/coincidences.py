"""Links between filters that are equal by coincidence: placeholders, or different people with too few values.

The decoys cannot show these, because they take equal records for one person. But one person's rows and coincidences
fall differently. A value that many people share is as common in the other file, while a person with many rows is in
the other file only as often as anyone is.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.comparison import Floats
from linkage_unit.matching.duplicates import Duplicates
from linkage_unit.search.kernels.bits import Rows, popcounts
from protocol.scores import Scale
from protocol.terms import Pairing

Flags = NDArray[np.bool_]

# A record is thin if it has less than this share of what the file's usual record has. If thin ones were not looked at,
# the estimate for `john-doe` in encoding 1 would be 2.4 points too good.
_THIN_RECORD = 0.7
# Equal pairs are coincidences if they are at least this common across the files, against within. Without that test, a
# few people with 30 rows each make the estimate 33 points too bad.
_AS_COMMON = 0.5
# A group of 8 is a placeholder, in a file where less than 5% of the groups have more than one record. The two owners'
# placeholders may differ. If these were not looked at, 250 of them among 600 links would all be sure.
_OUTLYING, _RARELY_DUPLICATED = 8, 0.05


@dataclass(frozen=True)
class Coincidences:
    """Each link's `risk` of being false by coincidence, and the links that are `suspect` as members of a group."""

    risk: Floats
    suspect: Flags

    @property
    def false_links(self) -> float:
        """How many are expected."""
        return float(self.risk.sum())


def find_coincidences(
    sides: tuple[Duplicates, Duplicates],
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
    risk, suspect, in_group = np.zeros(len(is_equal)), np.zeros(len(is_equal), np.bool_), np.maximum(*sizes) > 1
    for kind in zip(*(_kinds(side, scale, few_fields, screened) for side in sides), strict=True):
        among = is_alike & kind[0][leaders[0]] & kind[1][leaders[1]]
        pairs = np.unique(leaders[0][among].astype(np.int64) << 32 | leaders[1][among])
        linked = sides[0].sizes[pairs >> 32], sides[1].sizes[pairs & 0xFFFFFFFF]
        groups = sides[0].sizes[kind[0]], sides[1].sizes[kind[1]]
        if len(pairs) and _are_coincidences(groups, linked, [len(side.leaders) for side in sides]):
            for some, false in zip((~in_group, in_group), _false_links(groups, linked, pairing), strict=True):
                risk[among & some] = min(1, false / max(1, int((among & some).sum())))
            suspect |= among & in_group
    return Coincidences(risk, suspect)


def _kinds(side: Duplicates, scale: Scale, few_fields: bool, screened: bool) -> tuple[Flags, Flags]:
    """Two sets of leaders that are judged apart: the thin, and the others that may be coincidences."""
    shares = scale.share(popcounts(side.people.words)[side.people.starts[:-1]])
    is_thin = (side.sizes > 0) & (shares < _THIN_RECORD * np.median(shares[side.distinct]))
    has_placeholders = not screened and side.duplicated_share < _RARELY_DUPLICATED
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


def _false_links(
    groups: tuple[NDArray[np.intp], ...], linked: tuple[NDArray[np.intp], ...], pairing: Pairing
) -> tuple[float, float]:
    """Those between single records, and the others, if every record of a group is another person.

    `linked` has the sizes of each pair of groups that is linked.
    """
    is_single = (linked[0] == 1) & (linked[1] == 1)
    singles = int(is_single.sum())
    # Two people who share a value fall one in each file twice as often as both in one. Without those, the estimate
    # for "names only, no overlap" in encoding 1 would be 79 points too good in place of 34.
    doubles = [int(np.sum(sizes == 2) - np.sum(own == 2)) for sizes, own in zip(groups, linked, strict=True)]
    false_singles = min(singles, 2 * sqrt(max(0, doubles[0]) * max(0, doubles[1])))
    # The single records show how many people have a partner at all.
    partnered = (singles - false_singles) / max(1, min(int(np.sum(sizes == 1)) for sizes in groups))
    fewer, more = np.minimum(*linked)[~is_single].astype(float), np.maximum(*linked)[~is_single]
    links = fewer if pairing is Pairing.ONE_TO_ONE else fewer * more
    return false_singles, float(np.dot(links, 1 - partnered / more))
