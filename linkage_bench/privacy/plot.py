"""People named against link quality, as one panel for each set of fields."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from linkage_bench.privacy.study import FIELD_SETS, Finding


def write_plot(findings: list[Finding], path: Path) -> None:
    """Draw the findings, and save the figure at `path`."""
    figure = Figure(figsize=(10, 3.8), dpi=90, layout="constrained")
    for place, fields in enumerate(FIELD_SETS, 1):
        axes = figure.add_subplot(1, len(FIELD_SETS), place, title=fields, xlabel="F1 of the linkage")
        ours = [finding for finding in findings if finding.fields == fields]
        for finding, marker, colour in zip(ours, "osD^v", ("C0", "C1", "C2", "C3", "C4"), strict=True):
            axes.scatter(finding.f1, finding.named, s=60, marker=marker, color=colour, label=finding.encoding)
            axes.scatter(finding.f1, finding.grouped, s=60, marker=marker, facecolor="none", edgecolor=colour)
        axes.axhline(ours[0].named_blindly, color="grey", linestyle=":", label="blind guess")
        axes.set_ylim(0, 1.15 * max(max(finding.named, finding.grouped) for finding in findings))
        axes.margins(x=0.15)
        axes.locator_params("x", nbins=4)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.grid(alpha=0.25)
    figure.supylabel("people named (full), and grouped (hollow)", fontsize="medium")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(path, format="png")
