"""Assessments as the rows of a Markdown table."""

from pathlib import Path
from statistics import fmean

from linkage_bench.quality.assessment import assess
from protocol.schema import Profile

_COLUMNS = (
    "task",
    "links",
    "F1",
    "worst F1",
    "precision",
    "estimated",
    "recall",
    "threshold",
    "best threshold",
    "its F1",
)

HEADER = f"| {' | '.join(_COLUMNS)} |\n|{' --- |' * len(_COLUMNS)}"


def row(name: str, folder: Path, keys: int, profile: Profile | None = None) -> str:
    """Means over the keys. Without true pairs, only the number of links says anything."""
    runs = [assess(folder, key_number, profile) for key_number in range(keys)]
    shares = [run.outcome.false_link_share for run in runs if run.outcome.false_link_share is not None]
    cells = {"task": name, "links": f"{fmean(run.links for run in runs):,.0f}"}
    cells["threshold"] = f"{fmean(run.outcome.threshold for run in runs):.3f}"
    if runs[0].true_pairs:
        cells |= {
            "F1": f"{fmean(run.score.f1 for run in runs):.4f}",
            "worst F1": f"{min(run.score.f1 for run in runs):.4f}",
            "precision": f"{fmean(run.score.precision for run in runs):.3f}",
            "estimated": f"{1 - fmean(shares):.3f}" if shares else "too few",
            "recall": f"{fmean(run.score.recall for run in runs):.3f}",
            "best threshold": f"{fmean(run.best_threshold for run in runs):.3f}",
            "its F1": f"{fmean(run.best_f1 for run in runs):.4f}",
        }
    return f"| {' | '.join(cells.get(column, '') for column in _COLUMNS)} |"
