"""People named by the attacks: a panel for filters on each kind of file, and two for match keys."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import PercentFormatter

from linkage_bench import PLOT_METADATA
from linkage_bench.privacy.slots.matrix import LIMITS, TOGETHER, Outcome
from linkage_bench.privacy.study import OVERLAPS, Finding


def write_plot(findings: list[Finding], outcomes: Mapping[str, Outcome], path: Path) -> None:
    """Draw the findings on filters and the outcomes on match keys, and save the figure at `path`."""
    heights = [3.8] * bool(findings) + [1 + 0.22 * len(outcomes)] * bool(outcomes)
    figure = Figure(figsize=(11, sum(heights)), dpi=90, layout="constrained")
    parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    if findings:
        _draw_filters(parts[0], findings)
    if outcomes:
        _draw_match_keys(parts[-1], outcomes)
    figure.savefig(path, format="png", metadata=PLOT_METADATA)


def _draw_filters(figure: SubFigure, findings: list[Finding]) -> None:
    kinds = list(dict.fromkeys(finding.files for finding in findings))
    for files, axes in zip(kinds, figure.subplots(1, len(kinds), sharey=True, squeeze=False)[0], strict=True):
        for overlap, shift in zip(OVERLAPS, (-0.2, 0.2), strict=True):
            shown = [finding for finding in findings if (finding.files, finding.overlap) == (files, overlap)]
            named = [max(finding.named.values()) for finding in shown]
            bars = axes.bar(
                np.arange(len(shown)) + shift, named, 0.4, label=f"the list has {overlap:.0%} of the people"
            )
            axes.bar_label(bars, fmt="{:.0%}", fontsize="x-small")
        axes.axhline(shown[0].named_blindly, color="black", linestyle=":", label="blind guess")
        axes.set_xticks(range(len(shown)), [finding.encoding for finding in shown], fontsize="small")
        axes.set(title=files, ylim=(0, 1.08))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.supylabel("people named by the best attack", fontsize="medium")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)


def _draw_match_keys(figure: SubFigure, outcomes: Mapping[str, Outcome]) -> None:
    for (attack, limit), axes in zip(LIMITS.items(), figure.subplots(1, 2, sharey=True), strict=True):
        points, errors = 100 * np.array([outcome.gains[attack] for outcome in outcomes.values()]).T
        axes.barh(list(outcomes), points, xerr=errors)
        axes.axvline(100 * limit, color="black", linestyle=":", label="limit")
        axes.set_xscale("symlog", linthresh=100 * limit, linscale=1.5)  # so that a weakened build fits
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set(title="nobody known" if attack == TOGETHER else attack, ylim=(len(outcomes), -1))
    axes.legend(frameon=False)
    figure.supxlabel("people in a hundred whom propagation names beyond a blind guess", fontsize="medium")
