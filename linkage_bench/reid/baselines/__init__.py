"""A plain method or several for each kind of problem. None sees the truth, or knows a task's generator or level."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from linkage_bench.reid.baselines import records, structure, text, variables
from linkage_bench.reid.suite.layout import TASKS, Pair, Problem, read_manifest
from linkage_bench.reid.suite.puzzles import write_pairs
from linkage_bench.reid.tables import make_empty_folder

BASELINES: dict[Problem, dict[str, Callable[[Path], list[Pair]]]] = {
    Problem.RECORDS: {
        "distance": records.by_distance,
        "probabilistic": records.by_probability,
        "clustering": records.by_clusters,
        "pivotlink": records.by_encoding,
    },
    Problem.DISJOINT: {"structure": structure.by_structure},
    Problem.VARIABLES: {"distributions": variables.by_distributions},
    Problem.DECOMPOSITION: {"tagger": text.by_tagging},
    Problem.SCHEMAS: {"vocabulary": text.by_vocabulary},
}


def run_baselines(suite: str | PathLike[str], out: str | PathLike[str]) -> list[Path]:
    """Answer a suite with every baseline. Returns the folders of answers in `out`, one for each."""
    tasks = read_manifest(Path(suite)).tasks
    make_empty_folder(Path(out))
    folders = []
    for problem, baselines in BASELINES.items():
        for name, solve in baselines.items():
            folders.append(folder := Path(out, name))
            folder.mkdir()
            for task in tasks:
                if task.problem is problem:
                    write_pairs(folder / f"{task.name}.csv", solve(Path(suite, TASKS, task.name)))
    return folders
