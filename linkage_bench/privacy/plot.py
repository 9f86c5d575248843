"""People named by the best attack on each encoding, as one panel for each kind of file."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from linkage_bench import PLOT_METADATA
from linkage_bench.privacy.study import OVERLAPS, Finding


def write_plot(findings: list[Finding], path: Path) -> None:
    """Draw the findings, and save the figure at `path`."""
    figure = Figure(figsize=(11, 3.8), dpi=90, layout="constrained")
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
    figure.savefig(path, format="png", metadata=PLOT_METADATA)
