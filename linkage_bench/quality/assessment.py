"""A task folder linked with default settings and no labels, then scored against its truth."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from data_owner.records.preparation import EncodedFile, encode_file
from data_owner.records.reading import ReadOptions, load_schema
from data_owner.records.schemes import scheme_of
from linkage_bench.score import Score
from linkage_unit.matching import Links, link
from plumbing.cores import usable_cores
from protocol.errors import InputError
from protocol.messages import Outcome
from protocol.terms import Terms

_FILES = ("left.csv", "right.csv", "truth.csv", "schema.toml")
_THREADS = usable_cores()
_BEST_WITHIN = 0.15  # below the chosen one; a search at the floor can find more pairs than fit in memory


@dataclass(frozen=True)
class Assessment:
    """`best_threshold` is the threshold that the truth would have chosen."""

    outcome: Outcome
    links: int
    true_pairs: int
    score: Score
    best_threshold: float
    best_f1: float


def assess(folder: Path, key_number: int) -> Assessment:
    """A real run's key is random and moves the scores a little, so each `key_number` stands for another."""
    if absent := [name for name in _FILES if not (folder / name).is_file()]:
        raise InputError(f"{folder} is not a task folder: it lacks {', '.join(absent)}.")
    truth = _read_truth(folder / "truth.csv")
    schema = load_schema(folder / "schema.toml")
    master = hashlib.sha256(f"benchmark key {key_number}".encode()).digest()
    left, right = (encode_file(folder / name, schema, master, ReadOptions(), max_variants=1) for name in _FILES[:2])
    least, most = scheme_of(schema).set_bit_bounds(schema)
    terms = Terms(filter_bits=schema.filter_bits, min_set_bits=least, max_set_bits=most)

    chosen = link(left.filters, right.filters, terms, threads=_THREADS)
    true_pairs = _most_one_to_one(truth)
    judged = _judge(chosen, left, right, truth)
    score = Score.from_counts(int(judged["correct"].sum()), len(judged), true_pairs)

    # Links are made from the top down, so those of any higher threshold are the first of these.
    lower = max(terms.floor, round(chosen.outcome.threshold - _BEST_WITHIN, 3))
    wider = link(left.filters, right.filters, terms.model_copy(update={"threshold": lower}), threads=_THREADS)
    best_threshold, best_f1 = _best_threshold(_judge(wider, left, right, truth), true_pairs)
    return Assessment(chosen.outcome, len(judged), true_pairs, score, best_threshold, best_f1)


def _read_truth(path: Path) -> pl.DataFrame:
    try:
        return pl.read_csv(path, infer_schema=False, glob=False).select("left_id", "right_id").unique()
    except pl.exceptions.PolarsError:
        raise InputError(f"{path} must be a CSV file with the columns left_id and right_id.") from None


def _most_one_to_one(truth: pl.DataFrame) -> int:
    """A person with two records here and three there has six true pairs, of which two can be linked."""
    people = truth.group_by(pl.col("left_id").min().over("right_id").alias("person"))
    linkable = people.agg(count=pl.min_horizontal(pl.col("left_id").n_unique(), pl.col("right_id").n_unique()))
    return int(linkable["count"].sum())


def _judge(links: Links, left: EncodedFile, right: EncodedFile, truth: pl.DataFrame) -> pl.DataFrame:
    ours, theirs = left.filters[links.left], right.filters[links.right]
    common, total = (np.bitwise_count(bits).sum(axis=1) for bits in (ours & theirs, np.hstack([ours, theirs])))
    pairs = pl.DataFrame(
        {"left_id": left.ids.gather(links.left), "right_id": right.ids.gather(links.right), "dice": 2 * common / total}
    )
    judged = pairs.join(truth.with_columns(correct=True), on=["left_id", "right_id"], how="left")
    return judged.select("dice", pl.col("correct").fill_null(False))


def _best_threshold(judged: pl.DataFrame, true_pairs: int) -> tuple[float, float]:
    levels = judged.group_by("dice").agg(pl.col("correct").sum(), found=pl.len()).sort("dice", descending=True)
    choices = levels.select("dice", pl.col("correct", "found").cum_sum()).rows() or [(1.0, 0, 0)]
    f1, best = max((Score.from_counts(correct, found, true_pairs).f1, dice) for dice, correct, found in choices)
    return best, f1
