"""What people who are known already teach the pattern attack about the owners' key.

The key decides which of a value's tokens each MinHash takes. Where that token is a common one, the slots with that
MinHash are more often cancelled. Other keys show how this commonness can vary, and which values vary together. A
logistic regression on the known people finds the mixture of those keys that acts most like the owners'.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from data_owner.records.schemes import scheme_of
from data_owner.records.schemes.match_keys.layout import layout_of
from data_owner.records.schemes.match_keys.sketches import FIELD_BYTES
from linkage_bench.privacy.patterns import Patterns
from linkage_bench.privacy.vectors import Matches, Vectors
from protocol.match_keys.recipes import MINHASHES, recipes_of
from protocol.schema import Schema

_STEPS = 25  # of the regression


class KeyModel:
    """How the odds that each listed person loses each slot depend on the key, as seen under `keys`."""

    def __init__(self, people: pl.DataFrame, schema: Schema, keys: Sequence[bytes]) -> None:
        layout = layout_of(schema)
        # [field, MinHash, slot]: whether the slot's recipe has that part.
        self._uses = np.zeros((len(layout.fields), MINHASHES + 1, len(recipes_of(layout))), np.float32)
        for slot, recipe in enumerate(recipes_of(layout)):
            for field, number in recipe.parts:
                self._uses[field, number, slot] = 1
        self._uses = self._uses[:, :MINHASHES]
        # [field, person, sample]: the log of how many people have this person's MinHash, less its mean over samples.
        samples = np.empty((len(layout.fields), len(keys) * MINHASHES, len(people)), np.float32)
        for place, key in enumerate(keys):
            columns = scheme_of(schema).encoder(schema, key).encode(people).T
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
