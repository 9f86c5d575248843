"""The one way from two files to their matches, which every encoding gives, and which links and clusters both take.

    comparison = encoding_of(terms).load()(left, right, terms, work, runner)

A *match* is a pair of people whose score reaches its threshold. A *link* is a match that the terms' pairing keeps.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.memory import Difference, Edges
from linkage_unit.matching.people import People
from linkage_unit.matching.solving import greedy_places
from linkage_unit.search.candidates import Runner
from linkage_unit.search.kernels.bits import Hits, Rows, join
from linkage_unit.search.threads import unlocked_property
from linkage_unit.search.work import Work
from protocol.match_keys.layout import Strangers
from protocol.messages import Caveat
from protocol.terms import Pairing, Terms

Floats = NDArray[np.float64]
Pairs = tuple[Rows, Rows]  # the left people and the right people, sorted by the left and then by the right
Basis = Literal["terms", "estimated", "cautious"]  # where a threshold came from, as `Outcome.basis` tells the owners

FEWEST_LINKS = 100  # with fewer, a figure about the links would tell a party about single people
_STEPS = 20  # field agreement is told in twentieths
_MATTERS, _SOME_LINKS = 0.01, 3  # a caveat is given if it concerns this share of the links, and at least so many


@dataclass(frozen=True, repr=False)
class Side:
    """One file as a comparison takes it. With match keys, its owner says what its `strangers` look like."""

    people: People
    strangers: Strangers | None = None


@dataclass(frozen=True, repr=False)
class Study:
    """A study's files, how each differs from the last run's, and that run's edges by the places of their two files."""

    sides: Sequence[Side]
    differences: Sequence[Difference]
    earlier: Mapping[tuple[int, int], Edges]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The places of every two files."""
        return list(combinations(range(len(self.sides)), 2))

    def scope(self, places: Sequence[int]) -> str:
        """A name for checkpoints, which are of the very people that these files have."""
        digests = (self.differences[place].digests.tobytes() for place in places)
        return f"{places} {hashlib.sha256(b''.join(digests)).hexdigest()}"


@dataclass(frozen=True, repr=False)
class Matches:
    """The matches of two files, sorted by the left person and then by the right.

    The solver goes by the `scores`, and the clusters by the `strengths`, which say how far each score lies above its
    threshold. Each encoding has its own scales for both. `left_out` says that crowds were left out, to keep within the
    limit on pairs. A study stores `threshold` and `kept`, and hands them to the next run's `Comparison.updated`.
    `apart` has pairs that are alike but surely two people, whom no third record may bring into one cluster.
    """

    left: Rows
    right: Rows
    scores: NDArray[np.float64] | NDArray[np.int64]
    strengths: NDArray[np.float64]
    threshold: float
    left_out: bool = False
    kept: Hits = field(default_factory=lambda: join([]))
    apart: Pairs = (np.empty(0, np.uint32), np.empty(0, np.uint32))

    @unlocked_property
    def is_one_to_one(self) -> NDArray[np.bool_]:
        """Which of them the greedy rule links."""
        is_link = np.zeros(len(self.left), np.bool_)
        is_link[greedy_places(self.left, self.right, self.scores)] = True
        return is_link

    def places_of(self, links: Pairs) -> NDArray[np.intp]:
        """Where each of the links, which are some of these matches, stands among them."""
        among, wanted = (left.astype(np.uint64) << 32 | right for left, right in ((self.left, self.right), links))
        return np.searchsorted(among, wanted)

    def paired(self, pairing: Pairing) -> Pairs:
        """The links under this pairing."""
        if pairing is Pairing.ALL:
            return self.left, self.right
        return self.left[self.is_one_to_one], self.right[self.is_one_to_one]


class Likely(NamedTuple):
    """The pairs that may be one person, whether they are matches or near misses, and the chance of each."""

    left: Rows
    right: Rows
    chances: Floats


@dataclass(frozen=True, repr=False)
class Linked:
    """The people of the links. The other fields say how complete the search was, as in `Candidates`."""

    people: Pairs
    recall: float | None = None
    exact_search: bool = False
    left_out: bool = False


@dataclass(frozen=True, repr=False)
class Judgement:
    """How far links can be trusted: of so many `links`, `false_links` are expected to be false, if that can be told.

    `sure` has each link's grade, if the terms ask for grades. `agreeing` counts for each field the links in which it
    agrees, if the encoding shows fields, and `present` those in which both people have it.

    If the terms ask for probabilities, the rest has what the encoding can give: the `chances` that each link is true,
    a bit for each field in which it `differs`, and the fields' `weights` as in `Outcome.field_weights`.
    """

    threshold: float
    basis: Basis
    links: int
    false_links: float | None = None
    caveats: tuple[Caveat, ...] = ()
    sure: NDArray[np.bool_] | None = None
    agreeing: tuple[int, ...] = ()
    present: tuple[int, ...] = ()
    chances: Floats | None = None
    differs: NDArray[np.uint64] | None = None
    weights: Floats | None = None


class Comparison(ABC):
    """Two files under one encoding, which finds their candidate pairs, scores them and chooses their threshold."""

    def __init__(self, left: Side, right: Side, terms: Terms, work: Work, runner: Runner) -> None:
        self._left, self._right, self._terms, self._work, self._runner = left, right, terms, work, runner

    @classmethod
    def among(cls, study: Study, terms: Terms, work: Work, runner: Runner) -> Iterator[Self]:
        """The comparisons of a study's `pairs`. An encoding may search all the files at once."""
        for done, places in enumerate(study.pairs):
            # Every pair has an equal share of the progress, which so shows no size.
            part = work.scope(study.scope(places), done / len(study.pairs), (done + 1) / len(study.pairs))
            yield cls(study.sides[places[0]], study.sides[places[1]], terms, part, runner)
            part.report(1)

    @abstractmethod
    def matches(self) -> Matches:
        """All the matches of the two files."""

    @abstractmethod
    def judge(self, links: Pairs) -> Judgement:
        """Estimate and grade these links, which are some of the matches."""

    @abstractmethod
    def are_same_people(self, links: Pairs) -> NDArray[np.bool_]:
        """Which links between two extracts of one file are sure, and cannot be of twins with names a little alike.

        The terms must ask for grades.
        """

    def links(self) -> Linked:
        """The links under the terms. An encoding may have a quicker way to the same ones."""
        matches = self.matches()
        return Linked(matches.paired(self._terms.pairs), left_out=matches.left_out)

    def likely(self) -> Likely | None:
        """What a study's certainties come from. An encoding that `explains` its links gives it."""
        return None

    def updated(self, earlier: Edges, left: Difference, right: Difference) -> Matches | None:
        """The matches at the earlier threshold, from a search for only the people who have changed since.

        An encoding that decides afresh at every run gives None.
        """
        return None


def matters(concerned: float, links: int) -> bool:
    """Whether a doubt about so many of the links is worth a caveat."""
    return bool(concerned >= max(_SOME_LINKS, _MATTERS * links))


def rounded_share(false_links: float, links: int) -> float:
    """Two digits and no finer than a thousandth, so that an owner cannot work back to the other file's size."""
    return round(float(f"{min(1, false_links / links):.2g}"), 3)


def field_agreement(agreeing: Sequence[int], links: int) -> tuple[float, ...] | None:
    """The share of the links in which each field agrees: coarse, and of many links, so that it shows no one link's."""
    if not agreeing or links < FEWEST_LINKS:
        return None
    return tuple(round(_STEPS * count / links) / _STEPS for count in agreeing)


def field_weights(weights: Floats | None, links: int) -> tuple[tuple[float, float], ...] | None:
    """The weights as the owners are told them."""
    if weights is None or links < FEWEST_LINKS or not weights.any():
        return None
    return tuple((equal, differing) for equal, differing in weights.round(1).tolist())
