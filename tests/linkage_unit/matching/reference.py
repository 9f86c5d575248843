"""Plain versions of the search and the solver, and filters that are awkward for the fast ones."""

from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from linkage_unit.search.similarity import Threshold
from protocol.terms import Measure


def brute_force(left, right, threshold):
    """{(left row, right row): similarity}, from the definitions of the measures and in exact arithmetic."""
    a, b = (np.unpackbits(side, axis=1).astype(np.float32) for side in (left, right))
    common = (a @ b.T).astype(int)
    total = a.sum(axis=1).astype(int)[:, None] + b.sum(axis=1).astype(int)
    top, bottom = (2 * common, total) if threshold.measure is Measure.DICE else (common, total - common)
    least = Fraction(str(threshold.value))
    near = np.argwhere((common > 0) & (top >= (threshold.value - 1e-6) * bottom)).tolist()
    scores = {(i, j): Fraction(int(top[i, j]), int(bottom[i, j])) for i, j in near}
    return {pair: score for pair, score in scores.items() if score >= least}


def greedy(scores):
    links, lefts, rights = [], set(), set()
    for left, right in sorted(scores, key=lambda pair: (-scores[pair], pair)):
        if left not in lefts and right not in rights:
            links.append((left, right))
            lefts.add(left)
            rights.add(right)
    return sorted(links)


class Saved(dict):
    """A store of checkpoints in memory."""

    load = dict.get

    def save(self, name, array):
        assert name not in self, "a finished step was run again"
        self[name] = array


def pairs_of(hits):
    return sorted(zip(hits["left"].tolist(), hits["right"].tolist(), strict=True))


def families(seed, bits, counts, ancestors, noise, fills=(0.0, 0.05, 0.2, 0.35, 0.35, 0.6, 1.0)):
    """Sets of filters that descend from shared ancestors: all-zero, all-one and identical ones among them."""
    rng = np.random.default_rng(seed)
    stock = rng.random((ancestors, bits)) < rng.choice(fills, (ancestors, 1))

    def draw(count):
        flips = rng.random((count, bits)) < rng.choice([0, noise / 4, noise], (count, 1))
        return np.packbits(stock[rng.integers(ancestors, size=count)] ^ flips, axis=1)

    return tuple(draw(count) for count in counts)


filter_sets = st.builds(
    families,
    seed=st.integers(0, 2**16),
    bits=st.sampled_from([8, 13, 63, 64, 65, 200, 512, 1000, 1024, 2100]),
    counts=st.tuples(st.one_of(st.integers(1, 40), st.sampled_from([256, 513, 1400])), st.integers(1, 30)),
    ancestors=st.sampled_from([2, 10, 100]),
    noise=st.sampled_from([0.01, 0.08, 0.25]),
)
thresholds = st.builds(
    Threshold,
    st.sampled_from(Measure),
    st.one_of(st.sampled_from([0.5, 0.6, 2 / 3, 0.7, 0.75, 0.8, 0.9, 1.0]), st.floats(0.05, 1)),
)
