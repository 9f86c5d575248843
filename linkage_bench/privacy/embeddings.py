"""Graph matching by embeddings, after Schäfer, Armknecht and Heng (ACSAC 2024).

The similarities among encoded records hardly depend on the key. So if each similarity graph is embedded, which means
that every record becomes a point and similar records lie close, then the attacked file and the attacker's list form
the same cloud of points, but for a rotation. The attack finds that rotation with no known pairs:

1. Embed each complete graph by its leading eigenvectors. (The paper uses random walks.)
2. Find each graph's hubs, the dense knots of people who share a value, and match the two small graphs of hubs.
3. From there, alternate between matching points and fitting the rotation to the matches (Wasserstein Procrustes).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from linkage_bench.privacy.vectors import Matches, Vectors, confidence, most_alike, unit_rows
from linkage_unit.search.kernels.bits import Packed

# These settings were chosen on generated files of 2,000 to 30,000 people, with three and five fields.
_DIMENSIONS = 384  # with 128, rare names blur; more cost time and name nobody else
_RECORDS_A_DIMENSION = 12  # with fewer, a rotation can be fitted to wrong matches too
_HUB_SEEDS = 600
_HUB_ROUNDS = 12
_HUBS = 150  # smaller ones are seldom found in both graphs
_HUB_ROUNDS_TO_MATCH = 60
_ROUNDS = 20  # an attack that takes hold does so within about twelve
_SAMPLE = 3000  # records that are matched in a round. A new sample each time shakes the rotation out of a poor fit


@dataclass(frozen=True)
class Embedding:
    """A point for each record, and for each hub its centre and its number of members."""

    points: Vectors
    hubs: Vectors
    hub_sizes: NDArray[np.intp]

    @classmethod
    def of(cls, bits: Packed) -> Self:
        """Embed the graph in which two records are as similar as their bits are correlated.

        That graph's matrix is the product of the centred bits with themselves, so it is never written out.
        """
        centred = np.unpackbits(bits, axis=1).astype(np.float32)
        centred -= centred.mean(axis=0)
        variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
        kept = slice(-min(_DIMENSIONS, len(bits) // _RECORDS_A_DIMENSION), None)
        # Half-way whitening, so that the few commonest tokens do not drown the rest.
        points = centred @ (axes[:, kept] / np.maximum(variances[kept], 1e-6) ** 0.25)
        members = _hub_members(unit_rows(points))
        sizes = members.sum(axis=1)
        return cls(unit_rows(points), np.asarray(members @ points / sizes[:, None], np.float32), sizes)


def match_embeddings(attacked: Embedding, listed: Embedding) -> Matches:
    """For each attacked record, the listed person who lies nearest once the two embeddings are aligned."""
    rng = np.random.default_rng(0)
    by_hubs = unit_rows(attacked.hubs).T @ _match_hubs(attacked, listed) @ unit_rows(listed.hubs)
    rotation, by_matches = by_hubs, np.zeros_like(by_hubs)
    for done in range(1, _ROUNDS + 1):
        sample = rng.permutation(attacked.points)[:_SAMPLE]
        matches, scores = most_alike(unit_rows(sample @ rotation), listed.points)
        by_matches = by_matches / 2 + (sample.T * confidence(matches, scores)) @ listed.points[matches]
        ours, _, theirs = np.linalg.svd(_scaled(by_matches) + _scaled(by_hubs) / 2)
        sure = len(ours) * (done + 3) // _ROUNDS  # the directions with most evidence first
        rotation = ours[:, :sure] @ theirs[:sure]
    return most_alike(attacked.points @ rotation, listed.points)[0]


def _scaled(matrix: Vectors) -> Vectors:
    return unit_rows(matrix.reshape(1, -1)).reshape(matrix.shape)


def _hub_members(points: Vectors) -> NDArray[np.bool_]:
    """[hub, record], largest hub first. Each search starts at a record, and moves to the centre of those near it."""
    centres = np.random.default_rng(0).permutation(points)[:_HUB_SEEDS]
    for done in range(_HUB_ROUNDS):
        nearness, core = _nearness(centres, points)
        # Two deviations let in the faint members of a folded filter's hub. The cap keeps one record from leading.
        weights = np.clip(nearness - np.maximum(2, 0.5 * core), 0, 2) ** 2
        centres = unit_rows(weights @ points)
        if done % 4 == 3:  # many searches end at the same hub
            centres = _distinct(centres[np.argsort(-weights.sum(axis=1))])
    nearness, core = _nearness(centres[:_HUBS], points)
    return np.asarray(nearness >= np.minimum(core, np.maximum(3.7, 0.6 * core)))  # chance reaches 3.7 once in 10,000


def _nearness(centres: Vectors, points: Vectors) -> tuple[Vectors, Vectors]:
    """Each record's nearness to each centre in standard deviations, and that of the centre's fifth nearest."""
    nearness = centres @ points.T
    nearness /= np.maximum(nearness.std(axis=1, keepdims=True), 1e-6)
    return nearness, np.partition(nearness, -5, axis=1)[:, -5, None]


def _distinct(centres: Vectors) -> Vectors:
    cosines = centres @ centres.T
    kept: list[int] = []
    for centre in range(len(centres)):
        if not (cosines[centre, kept] > 0.8).any():
            kept.append(centre)
    return centres[kept]


def _match_hubs(attacked: Embedding, listed: Embedding) -> Vectors:
    """The chance that each hub is each of the list's, by graduated assignment.

    Sizes and strengths give a first guess. Then ever more weight goes to the edges: Christine is near Christopher
    under any key.
    """
    sizes, other_sizes = np.sqrt(attacked.hub_sizes), np.sqrt(listed.hub_sizes)
    strengths, other_strengths = (np.log(np.square(side.hubs).sum(axis=1) + 1e-9) for side in (attacked, listed))
    # Squared standard errors. A hub's strength varies by about 15% between keys.
    errors = (sizes[:, None] - other_sizes) ** 2 / 2 + ((strengths[:, None] - other_strengths) / 0.15) ** 2
    ours, theirs = _hub_edges(attacked), _hub_edges(listed)
    chances = np.zeros_like(errors)
    for weight in np.linspace(0.02, 0.5, _HUB_ROUNDS_TO_MATCH):
        unmet = (ours**2 @ chances.sum(axis=1))[:, None] + theirs**2 @ chances.sum(axis=0)
        fit = weight * (ours @ chances @ theirs - unmet / 4) - 2 * np.log1p(errors)
        fresh = np.exp(fit - fit.max(axis=1, keepdims=True)) + 1e-30
        for _ in range(20):  # Sinkhorn's scaling: each hub has one counterpart
            fresh /= fresh.sum(axis=0)
            fresh /= fresh.sum(axis=1, keepdims=True)
        chances = (chances + fresh) / 2
    return np.asarray(chances, np.float32)


def _hub_edges(embedding: Embedding) -> Vectors:
    cosines = unit_rows(embedding.hubs) @ unit_rows(embedding.hubs).T
    np.fill_diagonal(cosines, 0)
    return np.asarray(cosines / max(cosines.std(), 1e-6))
