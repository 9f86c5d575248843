"""Time and F1 from CSV files to links. The peers get every core and their best threshold; Pivotlink gets no labels."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, NamedTuple

import polars as pl

from data_owner.reading import load_schema
from linkage_bench.peers import Tool
from linkage_bench.quality.encode_speed import clkhash_schema
from linkage_bench.scale import Stage, run_end_to_end
from linkage_bench.scores import Score
from plumbing.cores import usable_cores
from protocol.errors import PivotlinkError
from protocol.schema import Kind, Profile, Schema

_MOST_PAIRS_UNBLOCKED = 1e10  # 100,000 a side. Beyond that anonlink takes many minutes, and its users would block
_LOWEST_DICE = 0.6  # where the search for anonlink's best threshold begins
_BITS_PER_RECORD = 700  # which sets about half of 1,024 bits


class Result(NamedTuple):
    """One line of the comparison."""

    name: str
    threshold: str
    seconds: float
    score: Score


def compare(
    task: Path, python: Path, tools: Sequence[Tool] | None = None, profile: Profile | None = None
) -> Iterator[Result]:
    """Run the tools one after another. By default that is each of them, with anonlink blocked only on large files."""
    schema = load_schema(task / "schema.toml", profile)
    if not tools:
        left, right = (len(_read(task / f"{side}.csv")) for side in ("left", "right"))
        tools = [Tool.PIVOTLINK, Tool.BLOCKLIB if left * right > _MOST_PAIRS_UNBLOCKED else Tool.ANONLINK, Tool.SPLINK]
    for tool in tools:
        if tool is Tool.PIVOTLINK:
            yield _pivotlink(task, schema.encoding.profile)
        elif tool is Tool.SPLINK:
            yield from _splink(task, python, schema)
        else:
            yield _anonlink(task, python, schema, blocked=tool is Tool.BLOCKLIB)


def scores_by_threshold(links: pl.DataFrame, truth: pl.DataFrame) -> dict[float, Score]:
    """For each score that a link has, how good the links at or above it are."""
    marked = links.join(truth.with_columns(true=True), on=["left_id", "right_id"], how="left")
    counts = marked.group_by("score").agg(pl.col("true").sum(), pl.len()).sort("score", descending=True)
    rows = counts.select("score", pl.col("true", "len").cum_sum()).iter_rows()
    return {threshold: Score.from_counts(correct, found, len(truth)) for threshold, correct, found in rows}


def _pivotlink(task: Path, profile: Profile) -> Result:
    stages: list[Stage] = []
    with TemporaryDirectory(prefix="pivotlink-") as folder:
        _, score = run_end_to_end(task, Path(folder), ["--profile", profile], stages.append)
    return Result("Pivotlink", "its own choice", Stage.total(stages).seconds, score)


def _anonlink(task: Path, python: Path, schema: Schema, *, blocked: bool) -> Result:
    """A first run, which is not timed, finds the best threshold. A lower one would cost the timed run more pairs."""
    names = [name for name, field in schema.fields.items() if field.kind is Kind.NAME]
    others = [[name] for name, field in schema.fields.items() if field.kind not in (Kind.NAME, Kind.CATEGORY)]
    settings = {
        "schema": clkhash_schema(task / "left.csv", schema, _BITS_PER_RECORD // len(schema.fields)),
        "signatures": [fields for fields in (names, *others) if fields and blocked],
        "cores": usable_cores(),
    }
    _, scores = _run(python, "anonlink", task, settings | {"threshold": _LOWEST_DICE})
    best = _best(scores)
    seconds, scores = _run(python, "anonlink", task, settings | {"threshold": best})
    name = "clkhash, blocklib and anonlink" if blocked else "clkhash and anonlink"
    return Result(name, f"its best, Dice {best:.3f}", seconds, scores[min(scores)])


def _splink(task: Path, python: Path, schema: Schema) -> Iterator[Result]:
    """Its scores are match weights, so 0 is a probability of a half."""
    kinds = {name: field.kind.value for name, field in schema.fields.items()}
    seconds, scores = _run(python, "splink", task, {"kinds": kinds, "cores": usable_cores()})
    likely, best = min((weight for weight in scores if weight >= 0), default=max(scores)), _best(scores)
    yield Result("Splink on plaintext", "probability 0.5", seconds, scores[likely])
    yield Result("Splink on plaintext", f"its best, weight {best:.1f}", seconds, scores[best])


def _run(python: Path, peer: str, task: Path, settings: dict[str, Any]) -> tuple[float, dict[float, Score]]:
    with TemporaryDirectory(prefix="pivotlink-") as folder:
        script, out = Path(__file__).with_name(f"with_{peer}.py"), Path(folder, "links.csv")
        start = perf_counter()
        finished = subprocess.run(
            [python, "-I", script, task, json.dumps(settings), out], cwd=folder, capture_output=True, check=False
        )
        seconds = perf_counter() - start
        if finished.returncode:
            last_words = "\n".join(finished.stderr.decode(errors="replace").splitlines()[-5:])
            raise PivotlinkError(f"{peer} failed in {python}, which needs `pip install --group peers`.\n{last_words}")
        links = _read(out).cast({"score": pl.Float64})
    if links.is_empty():
        raise PivotlinkError(f"{peer} found no link. Compare on a task whose files overlap.")
    return seconds, scores_by_threshold(links, _read(task / "truth.csv"))


def _best(scores: dict[float, Score]) -> float:
    return max(scores, key=lambda threshold: scores[threshold].f1)


def _read(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, infer_schema=False, glob=False)
