"""The paper's two checks that its generators make problems of rising difficulty, with its own figures beside them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.spatial import KDTree
from scipy.special import expit

from linkage_bench.reid.arrays import Floats, correlations, generator, standardise
from linkage_bench.reid.column_masks import swap_ranks
from linkage_bench.reid.disjoint import hidden_layer
from linkage_bench.reid.microaggregation import fuzzy_c_means

_TABLE_I = (958, 953, 940, 921, 904, 899, 885, 894)  # the paper's, for swap ranges of 1 to 8%
# The paper's, for 1 to 13 hidden neurons.
_TABLE_II = (0.6930, 0.7278, 0.4372, 0.7579, 0.7995, 0.8599, 0.8633, 0.9376, 0.9437, 0.9460, 0.9553, 0.9766, 0.9811)
_BRIEF_EPOCHS = 10  # far too few to converge, which shows what the length of training does


@dataclass(frozen=True)
class Experiment:
    """Each of `runs` is an array of levels, from 1, by seeds."""

    title: str
    level: str
    measure: str
    digits: int
    published: Sequence[float]
    runs: dict[str, Floats]

    def as_markdown(self) -> str:
        """The paper's figures beside the mean and standard deviation of ours."""
        lines = [[self.level, "paper", *self.runs], ["---:"] * (2 + len(self.runs))]
        for at, by_seed in enumerate(zip(*self.runs.values(), strict=True)):
            ours = (f"{run.mean():,.{self.digits}f} ± {run.std():.{self.digits}f}" for run in by_seed)
            lines.append([str(at + 1), f"{self.published[at]:.{self.digits}f}", *ours])
        return f"{self.title}: {self.measure}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def reidentified(original: Floats, masked: Floats) -> int:
    """How many masked records have their own original as the nearest, on standardised values."""
    nearest = KDTree(standardise(original).scores).query(standardise(masked).scores)[1]
    return int((nearest == np.arange(len(original))).sum())


def membership_correlation(one: Floats, other: Floats, rng: np.random.Generator) -> float:
    """With two clusters, the sign says only which of them came first."""
    shares = np.column_stack([fuzzy_c_means(table, 2, rng)[:, 0] for table in (one, other)])
    return float(abs(correlations(shares)[0, 1]))


def _untrained_layer(values: Floats, size: int, rng: np.random.Generator) -> Floats:
    """A control: the hidden layer with weights drawn as scikit-learn draws them before it trains."""
    width = values.shape[1]
    weights = rng.uniform(-1, 1, (width + 1, size)) * np.sqrt(2 / (width + size))
    return np.asarray(expit(standardise(values).scores @ weights[1:] + weights[0]))


def validate(values: Floats, seeds: int) -> list[Experiment]:
    """Repeat the paper's Tables I and II on these values, each with so many seeds."""

    def repeat(levels: int, measure: Callable[[int, np.random.Generator], float]) -> Floats:
        return np.array(
            [[measure(n, generator(seed, f"validate {n}")) for seed in range(seeds)] for n in range(1, levels + 1)]
        )

    def autoencoded(clustered: Floats, layer: Callable[[Floats, int, np.random.Generator], Floats]) -> Floats:
        return repeat(
            min(len(_TABLE_II), values.shape[1]),
            lambda size, rng: membership_correlation(clustered, layer(values, size, rng), rng),
        )

    swapped = {"ours": repeat(len(_TABLE_I), lambda p, rng: reidentified(values, swap_ranks(values, p, rng)))}
    # The paper says neither how it scaled the data nor how long it trained, so each is varied on its own.
    scores = standardise(values).scores
    networks = {
        "ours": autoencoded(scores, hidden_layer),
        f"{_BRIEF_EPOCHS} epochs only": autoencoded(scores, partial(hidden_layer, epochs=_BRIEF_EPOCHS)),
        "original unscaled": autoencoded(values, hidden_layer),
        "untrained": autoencoded(scores, _untrained_layer),
    }
    return [
        Experiment("Table I", "swap range, %", f"records re-identified, of {len(values):,}", 0, _TABLE_I, swapped),
        Experiment("Table II", "hidden neurons", "correlation of memberships", 3, _TABLE_II, networks),
    ]


def plot(experiments: Sequence[Experiment], path: Path) -> None:
    """Means over the seeds, in a band from the least to the greatest."""
    figure = Figure(figsize=(10, 3.8), dpi=90, layout="constrained")
    for place, experiment in enumerate(experiments, 1):
        axes = figure.add_subplot(1, len(experiments), place)
        for name, run in experiment.runs.items():
            levels = np.arange(1, len(run) + 1)
            axes.plot(levels, run.mean(axis=1), marker="o", markersize=4, label=name)
            axes.fill_between(levels, run.min(axis=1), run.max(axis=1), alpha=0.15)
        axes.plot(levels, experiment.published[: len(levels)], "k--s", markersize=4, label="paper, on its own data")
        axes.set(title=experiment.title, xlabel=experiment.level, ylabel=experiment.measure)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.25)
        axes.legend(frameon=False)
    figure.savefig(path)
