"""Anybody's answers against the truth. Every answer, to any kind of problem, is a set of pairs."""

from collections import Counter
from collections.abc import Collection, Set
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import polars as pl

from data_owner.reading import ReadOptions, read_options
from linkage_bench.reid.suite.layout import (
    PAIR_HEADERS,
    TASKS,
    TRUTH,
    Pair,
    Problem,
    Task,
    read_manifest,
    read_sides,
    words_of,
)
from linkage_bench.reid.tables import AS_FOUND, read_sheet
from linkage_bench.scores import score_pairs
from protocol.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Grade:
    """`score` is F1 corrected for chance: 1 for the truth, 0 for answering everything or nothing."""

    task: str
    problem: str
    series: str
    level: float
    answered: bool
    precision: float
    recall: float
    f1: float
    score: float


def grade(suite: str | PathLike[str], answers: str | PathLike[str], *, quotes: str | None = None) -> list[Grade]:
    """Grade a folder that holds TASK.csv for each task.

    A kind of problem may be left out whole. Within one that is attempted, a task with no answer scores 0.
    """
    suite, answers = Path(suite), Path(answers)
    tasks = read_manifest(suite).tasks
    if not (suite / TRUTH).is_dir():
        raise InputError(f"{suite} has no folder {TRUTH}. Only whoever wrote the suite can grade answers to it.")
    files = {path.stem: path for path in answers.glob("*.[cC][sS][vV]") if not path.name.startswith(".")}
    if not files:
        raise InputError(f"There are no answers in {answers}. Name a folder with files like {tasks[0].name}.csv.")
    if strays := sorted(files.keys() - {task.name for task in tasks}):
        raise InputError(f"{files[strays[0]]} is not named after a task of this suite. Rename or remove it.")
    attempted = {task.problem for task in tasks if task.name in files}
    options = read_options(quotes=quotes)
    return [_grade(suite, task, files.get(task.name), options) for task in tasks if task.problem in attempted]


def above_chance(found: Set[Pair], truth: Set[Pair], left_items: int) -> float:
    """Cohen's kappa on F1. Chance is the same answer with its left items shuffled, so no blind rule beats it."""
    true_counts = Counter(right for _, right in truth)
    by_chance = sum(true_counts[right] for _, right in found) / left_items
    attainable = (len(found) + len(truth)) / 2 - by_chance
    return (len(found & truth) - by_chance) / attainable if attainable else 0.0


def _grade(suite: Path, task: Task, answer: Path | None, options: ReadOptions) -> Grade:
    items = _items(task.problem, *read_sides(suite / TASKS / task.name, as_text=True))
    truth = _read_pairs(suite / TRUTH / f"{task.name}.csv", items)
    found = _read_pairs(answer, items, options) if answer else set()
    plain = score_pairs(found, truth)
    return Grade(
        task=task.name,
        problem=task.problem.value,
        series=task.series,
        level=task.level,
        answered=answer is not None,
        precision=plain.precision if answer else 0.0,  # or skipping a task would raise a solver's mean precision
        recall=plain.recall,
        f1=plain.f1,
        score=above_chance(found, truth, len(items[0])),
    )


def _items(problem: Problem, left: pl.DataFrame, right: pl.DataFrame) -> tuple[list[str], list[str]]:
    """What each side of a pair may name."""
    match problem:
        case Problem.RECORDS | Problem.DISJOINT:
            return left["id"].to_list(), right["id"].to_list()
        case Problem.VARIABLES | Problem.SCHEMAS:
            return left.columns, right.columns
        case Problem.DECOMPOSITION:
            return [word for row in left.iter_rows() for word in words_of(*row)], right.columns


def _read_pairs(
    path: Path, items: tuple[Collection[str], Collection[str]], options: ReadOptions = AS_FOUND
) -> set[Pair]:
    table = read_sheet(path, options, expected=PAIR_HEADERS, may_be_empty=True)
    sides = []
    for header, known in zip(PAIR_HEADERS, items, strict=True):
        if len(positions := table.headed(header)) != 1:
            raise InputError(f"{path} needs the header {','.join(PAIR_HEADERS)}, and a row for each pair below it.")
        cells = table.columns[positions[0]]
        if (is_unknown := ~cells.is_in(known).fill_null(False)).any():
            raise InputError(
                f"In row {table.first_row(is_unknown)} of {path}, `{header}` names nothing in the task's "
                f"{header}.csv. It should be like {next(iter(known))}."
            )
        sides.append(cells)
    return set(zip(*sides, strict=True))
