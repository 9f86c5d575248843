"""Generated tasks that each strain the encoding or the choice of threshold in one way."""

from pathlib import Path
from typing import Any

from linkage_bench.people import write_task

_USUAL: dict[str, Any] = {"left": 8000, "right": 6000, "overlap": 0.6, "error_rate": 0.2, "seed": 2016}
_THREE = {"fields": ("given_name", "surname", "birth_date")}
_TWO = {"fields": ("given_name", "surname")}

# Each is a departure from the usual task.
HARDER: dict[str, dict[str, Any]] = {
    "usual": {},
    "no overlap": {"overlap": 0},
    "10% overlap": {"overlap": 0.1},
    "100% overlap": {"overlap": 1},
    "1% overlap, 50,000 × 50,000": {"overlap": 0.01, "left": 50_000, "right": 50_000},
    "three fields": _THREE,
    "three fields, no overlap": _THREE | {"overlap": 0},
    "three fields, 10% overlap": _THREE | {"overlap": 0.1},
    "three fields, 100% overlap": _THREE | {"overlap": 1},
    "three fields, 50,000 × 500": _THREE | {"left": 50_000, "right": 500},
    "three fields, 500 × 50,000": _THREE | {"left": 500, "right": 50_000},
    "three fields, 200 × 200": _THREE | {"left": 200, "right": 200},
    "three fields, 40 × 40": _THREE | {"left": 40, "right": 40},
    "common names": {"common_names": True},
    "common names, three fields": _THREE | {"common_names": True},
    "a tenth missing": {"missing": 0.1},
    "a tenth missing, three fields": _THREE | {"missing": 0.1},
    "20% duplicates": {"duplicates": 0.2},
    "20% duplicates, no overlap": {"duplicates": 0.2, "overlap": 0},
    "20% duplicates, 10% overlap": {"duplicates": 0.2, "overlap": 0.1},
    "households": {"households": 0.5},
    "households, no overlap": {"households": 0.5, "overlap": 0},
    "households, 10% overlap": {"households": 0.5, "overlap": 0.1},
    "households, 5% duplicates": {"households": 0.5, "duplicates": 0.05},
    "households, 5% duplicates, 10% overlap": {"households": 0.5, "duplicates": 0.05, "overlap": 0.1},
    "common names, three fields, 10% overlap": _THREE | {"common_names": True, "overlap": 0.1},
    "names only": _TWO,
    "names only, no overlap": _TWO | {"overlap": 0},
}


def write_harder(folder: Path, name: str) -> None:
    """Writes the task of that name."""
    write_task(folder, **_USUAL | HARDER[name])
