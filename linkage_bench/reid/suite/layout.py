"""A suite on disk. `tasks/` is all that a solver needs; `truth/` stays with whoever grades."""

from enum import StrEnum
from pathlib import Path
from typing import Literal

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from protocol.errors import InputError

TASKS, TRUTH, MANIFEST = "tasks", "truth", "suite.json"
PAIR_HEADERS = ("left", "right")

Pair = tuple[str, str]


class Problem(StrEnum):
    """The kinds of task in a suite, by what a solver has to match."""

    RECORDS = "records"
    DISJOINT = "disjoint"
    VARIABLES = "variables"
    DECOMPOSITION = "decomposition"
    SCHEMAS = "schemas"


class Task(BaseModel):
    """`series` names the generator, and `level` is its setting. A series is listed from easy to hard."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(pattern=r"^[a-z0-9][a-z0-9._-]*$")
    problem: Problem
    series: str
    level: float


class Manifest(BaseModel):
    """It holds no seed, from which the truth could be made again."""

    version: Literal[1] = 1
    sources: dict[str, str]
    tasks: list[Task]


def read_manifest(suite: Path) -> Manifest:
    """The suite's list of tasks, or an error if the folder is no suite that this release can read."""
    try:
        return Manifest.model_validate_json((suite / TASKS / MANIFEST).read_bytes())
    except (OSError, ValidationError):
        raise InputError(
            f"{suite} is not a suite that this release can read: {TASKS}/{MANIFEST} is absent, damaged or newer. "
            "Name the folder that `linkage-bench reid suite` wrote."
        ) from None


def read_sides(task: Path, *, as_text: bool = False) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A task's left and right tables. With `as_text`, numbers stay as they are written."""
    left, right = (
        pl.read_csv(task / name, infer_schema=not as_text, infer_schema_length=None, glob=False)
        for name in ("left.csv", "right.csv")
    )
    return left, right


def words_of(row_id: str, citation: str) -> dict[str, str]:
    """What a decomposition assigns to columns: L7:3 is the third word of the citation L7."""
    return {f"{row_id}:{place}": word for place, word in enumerate(citation.split(), 1)}
