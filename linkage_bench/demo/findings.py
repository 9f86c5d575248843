"""What the owners found, held against the truth, which only a demo has."""

import csv
from pathlib import Path

from linkage_bench.score import score_pairs

_EXAMPLES = 4  # linked pairs that differ: enough to show the kinds of error, within one screen
_FILES = ("left.csv", "right.csv")


def findings(task: Path, left_matches: Path, right_matches: Path, seconds: float) -> str:
    """A few of the links, side by side, and the precision and recall of all of them, as text."""
    right_ids = {row["ref"]: row["id"] for row in _rows(right_matches)}
    found = {(row["id"], right_ids[row["partner_ref"]]) for row in _rows(left_matches)}
    truth = {(row["left_id"], row["right_id"]) for row in _rows(task / "truth.csv")}
    score = score_pairs(found, truth)

    left, right = ({row.pop("id"): ", ".join(row.values()) for row in _rows(task / name)} for name in _FILES)
    unequal = [(left_id, right_id) for left_id, right_id in sorted(found) if left[left_id] != right[right_id]]
    examples = "\n\n".join(
        f"  {left_id:<7}{left[left_id]}\n  {right_id:<7}{right[right_id]}" for left_id, right_id in unequal[:_EXAMPLES]
    )
    return (
        f"Some links between records that differ. Only the demo can set them side by side:\n\n{examples}\n\n"
        f"Found {len(found):,} links; {len(truth):,} people are in both files.\n"
        f"Precision {score.precision:.3f}, recall {score.recall:.3f}, F1 {score.f1:.3f}.\n"
        f"Time from invitation to results: {seconds:.1f} s."
    )


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
