"""An attack on match keys, from the pattern of slots in which each person's two records agree.

A tag that is in both uploads is real, so its value was unique. If a slot does not agree although other slots show
that all its parts do, then no typing error is to blame: somebody else has the same value. Such *cancelled* slots are
many for a person with a common name, a namesake or a large household. The attacker works out, under keys of its own,
how likely each listed person is to have each slot cancelled, and weighs every listed person by Bayes' rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, logit

from data_owner.encoding.match_keys import MatchKeys1, layout_of
from data_owner.encoding.minhashes import FIELD_BYTES
from data_owner.encoding.runs import find_runs
from data_owner.encoding.version1.tags import Tagger
from linkage_bench.privacy.frequency import Names
from linkage_bench.privacy.vectors import Matches, Vectors
from linkage_unit.search.kernels.bits import Packed
from protocol.match_keys.layout import Layout
from protocol.match_keys.version1.recipes import MINHASHES, Recipe, recipes_of
from protocol.schema import Schema

# From two uploads of match keys back to filters, so that the attacks on filters can read the graph of shared slots.
#
# Two records with an equal tag are equal in each part of that slot's recipe. A part is in several recipes, so chains of
# shared slots sort the records into classes that are equal in it. A bit for each of a record's classes makes a filter
# much like a Bloom filter of its values, and relatives are near each other in it. Dummies break the chains.

Tags = NDArray[np.uint32]  # [record, slot]

_BITS = 256  # for each field


def rebuild_filters(tags: Tags, others: Tags, layout: Layout) -> Packed:
    """[record, field, byte] for the first upload, with a bit for each part that a record is seen to share within it."""
    recipes = recipes_of(layout)
    # A mirrored slot also agrees if the names are swapped, so it does not show that either agrees.
    slots = [slot for slot, recipe in enumerate(recipes) if not recipe.mirrored]
    edges = {slot: _equal_pairs(np.concatenate([tags[:, slot], others[:, slot]])) for slot in slots}
    filters, total = np.zeros((len(tags), len(layout.fields), _BITS // 8), np.uint8), len(tags) + len(others)
    rng = np.random.default_rng(0)
    for part in sorted({part for slot in slots for part in recipes[slot].parts}):
        ends = np.hstack([edges[slot] for slot in slots if part in recipes[slot].parts])
        graph = coo_array((np.ones(ends.shape[1], np.bool_), tuple(ends)), (total, total))
        classes = connected_components(graph, directed=False)[1][: len(tags)]
        rows = np.flatnonzero(np.bincount(classes)[classes] > 1)
        bits = rng.integers(_BITS, size=total)[classes[rows]]
        filters[rows, part[0], bits >> 3] |= (1 << (bits & 7)).astype(np.uint8)
    return filters


def _equal_pairs(slot: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """[end, edge]: each record is joined to the next that has its tag."""
    keys = np.sort(slot.astype(np.uint64) << 32 | np.arange(len(slot), dtype=np.uint64))
    places = np.flatnonzero(keys[1:] >> 32 == keys[:-1] >> 32)
    return np.stack([keys[places], keys[places + 1]]).astype(np.uint32)


Flags = NDArray[np.bool_]  # [record, slot]

_LEAST_CHANCE = 0.002  # the second owner's errors can cancel any slot, or spare it
_TEMPERING = 0.7  # slots share parts, so their evidence is not independent
_COMPONENTS = 12  # of the chances; 6 name as many people, and 32 slightly fewer
_RECORDS_AT_ONCE = 256


@dataclass(frozen=True)
class Patterns:
    """For each record of an upload, the slots that are known to be `real`, and those known to be `cancelled`."""

    real: Flags
    cancelled: Flags

    @classmethod
    def of(cls, tags: Tags, others: Tags, recipes: Sequence[Recipe]) -> Self:
        """Read from two uploads. A tag that a stranger or a relative has in the other one is real too."""
        slots = zip(tags.T, others.T, strict=True)
        real = np.column_stack([pl.Series(ours).is_in(pl.Series(theirs).implode()) for ours, theirs in slots])
        parts = sorted({part for recipe in recipes for part in recipe.parts})
        uses = np.array([[part in recipe.parts for part in parts] for recipe in recipes], np.float32)
        # A mirrored slot also agrees if the names are swapped, so it does not show that either agrees.
        is_unshown = (real & ~np.array([recipe.mirrored for recipe in recipes])) @ uses == 0
        # A slot in which nobody agrees has been closed by an owner, and says nothing of anyone.
        return cls(real, ~real & (is_unshown @ uses.T == 0) & real.any(axis=0))


def chances_of_cancelling(people: pl.DataFrame, schema: Schema, overlap: float, keys: Sequence[bytes]) -> Vectors:
    """[person, slot]: the chance, over these keys, that somebody else in the attacked file has this person's value."""
    # Each other listed holder of the value is in the file with the chance `overlap`, and stands for unlisted ones.
    spared_by_one = (1 - overlap) * np.exp(overlap - 1)
    layout = layout_of(schema, 1)
    taggers = [Tagger(layout, key) for key in keys]
    chances = np.zeros((len(taggers[0].recipes), len(people)), np.float32)
    for key, tagger in zip(keys, taggers, strict=True):
        columns = np.ascontiguousarray(MatchKeys1(schema).encoder(key).encode(people).T)
        for slot, own in enumerate(chances):
            rows, goes_on = find_runs(tagger.values(slot, columns), tagger.is_complete(slot, columns))
            runs = np.cumsum(np.append(False, ~goes_on))[: len(rows)]
            own[rows] += (1 - spared_by_one ** (np.bincount(runs)[runs] - 1)) / len(keys)
    # A few keys give rough chances. Slots with the same fields go together, so the leading components are smoother.
    means = chances.mean(axis=1, keepdims=True)
    chances -= means
    axes = np.linalg.eigh(chances @ chances.T)[1][:, -_COMPONENTS:]
    return np.asarray(np.maximum(means + axes @ (axes.T @ chances), means / 5), np.float32).T


def log_odds(chances: Vectors, seen: Patterns) -> Vectors:
    """The chances as log odds, shifted so that each slot is cancelled as often as it is under the owners' key."""
    rates = (seen.cancelled.sum(axis=0) + 1) / ((seen.cancelled | seen.real).sum(axis=0) + 2)
    odds = logit(chances.clip(_LEAST_CHANCE, 0.98))
    for _ in range(5):
        odds += logit(rates) - logit(expit(odds).mean(axis=0))
    return np.asarray(odds, np.float32)


def match_patterns(seen: Patterns, odds: Vectors, listed_names: Names) -> tuple[Matches, Names]:
    """For each record, the likeliest listed person, and the name whose bearers together are the likeliest."""
    telling = seen.cancelled.any(axis=0)
    evidence = np.hstack([seen.real[:, telling], seen.cancelled[:, telling]]).astype(np.float32)
    log_chances = -_TEMPERING * np.logaddexp(0, np.hstack([odds[:, telling], -odds[:, telling]]))
    people = np.repeat(np.arange(len(odds)), listed_names.shape[1])
    bearers = csr_array((np.ones(len(people), np.float32), (listed_names.ravel(), people)))
    matches, guesses = np.empty((2, len(evidence)), np.intp)
    for start in range(0, len(evidence), _RECORDS_AT_ONCE):
        block = slice(start, start + _RECORDS_AT_ONCE)
        fit = evidence[block] @ log_chances.T
        matches[block] = fit.argmax(axis=1)
        fit -= fit.max(axis=1, keepdims=True)
        np.exp(np.maximum(fit, -40, out=fit), out=fit)  # smaller numbers would be slow, and count for nothing
        guesses[block] = (fit @ bearers.T).argmax(axis=1)
    return matches, guesses


# What people who are known already teach the pattern attack about the owners' key.
#
# The key decides which of a value's tokens each MinHash takes. Where that token is a common one, the slots with that
# MinHash are more often cancelled. Other keys show how this commonness can vary, and which values vary together. A
# logistic regression on the known people finds the mixture of those keys that acts most like the owners'.

_STEPS = 25  # of the regression


class KeyModel:
    """How the odds that each listed person loses each slot depend on the key, as seen under `keys`."""

    def __init__(self, people: pl.DataFrame, schema: Schema, keys: Sequence[bytes]) -> None:
        layout = layout_of(schema, 1)
        # [field, MinHash, slot]: whether the slot's recipe has that part.
        self._uses = np.zeros((len(layout.fields), MINHASHES + 1, len(recipes_of(layout))), np.float32)
        for slot, recipe in enumerate(recipes_of(layout)):
            for field, number in recipe.parts:
                self._uses[field, number, slot] = 1
        self._uses = self._uses[:, :MINHASHES]
        # [field, person, sample]: the log of how many people have this person's MinHash, less its mean over samples.
        samples = np.empty((len(layout.fields), len(keys) * MINHASHES, len(people)), np.float32)
        for place, key in enumerate(keys):
            columns = MatchKeys1(schema).encoder(key).encode(people).T
            for field, number in np.ndindex(len(layout.fields), MINHASHES):
                column = columns[FIELD_BYTES * field + number].astype(np.intp)
                samples[field, MINHASHES * place + number] = np.log(np.bincount(column).clip(1))[column]
        samples -= samples.mean(axis=1, keepdims=True)
        samples /= samples.shape[1] ** 0.5
        self._samples = samples.transpose(0, 2, 1)

    def learn(self, odds: Vectors, seen: Patterns, records: Matches, listed: Matches) -> Vectors:
        """Better odds, for an attacker who knows that these `records` are these `listed` people."""
        samples, prior = np.ascontiguousarray(self._samples[:, listed]), odds[listed]
        cancelled = seen.cancelled[records]
        is_shown = cancelled | seen.real[records]
        shape = len(samples), samples.shape[2], MINHASHES

        def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            fitted = prior + self._effects(samples, flat.reshape(shape))
            surprises = is_shown * expit(fitted) - cancelled
            slope = samples.transpose(0, 2, 1) @ (surprises @ self._uses.transpose(0, 2, 1))
            misfit = (is_shown * np.logaddexp(0, fitted) - cancelled * fitted).sum(dtype=np.float64)
            return misfit + flat @ flat / 2, slope.ravel() + flat

        best = minimize(loss, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options={"maxiter": _STEPS})
        return odds + self._effects(self._samples, best.x.reshape(shape))

    def _effects(self, samples: Vectors, mixture: NDArray[np.float64]) -> Vectors:
        """[person, slot]: what the slot's MinHashes together add to the log odds. `mixture` has a column for each."""
        return np.asarray(np.hstack(list(samples @ mixture.astype(np.float32))) @ np.vstack(list(self._uses)))
