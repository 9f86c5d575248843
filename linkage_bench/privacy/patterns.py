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
from scipy.sparse import csr_array
from scipy.special import expit, logit

from data_owner.records.schemes import scheme_of
from data_owner.records.schemes.match_keys.layout import layout_of
from data_owner.records.schemes.match_keys.runs import find_runs
from data_owner.records.schemes.match_keys.tags import Tagger
from linkage_bench.privacy.frequency import Names
from linkage_bench.privacy.slots import Tags
from linkage_bench.privacy.vectors import Matches, Vectors
from protocol.match_keys.recipes import Recipe
from protocol.schema import Schema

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
    layout = layout_of(schema)
    taggers = [Tagger(layout, key) for key in keys]
    chances = np.zeros((len(taggers[0].recipes), len(people)), np.float32)
    for key, tagger in zip(keys, taggers, strict=True):
        columns = np.ascontiguousarray(scheme_of(schema).encoder(schema, key).encode(people).T)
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
