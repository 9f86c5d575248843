"""A task folder linked with default settings and no labels, then scored against its truth."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl

from data_owner.encoding import encoding_of
from data_owner.encoding.files import EncodedFile, encode_file
from data_owner.reading import ReadOptions, load_schema
from linkage_bench.in_process import Upload, link_uploads, upload_of
from linkage_bench.scores import Score
from linkage_unit.matching.match_keys import decide
from linkage_unit.matching.people import People
from linkage_unit.matching.scoring import Floats, Scorer, score
from linkage_unit.matching.solving import solve
from linkage_unit.search.candidates import find_candidates
from linkage_unit.search.join import Slots, shared_tags
from linkage_unit.search.kernels.bits import Rows, to_words
from linkage_unit.search.pairs import Groups
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.work import Work
from plumbing.cores import usable_cores
from protocol.errors import InputError
from protocol.match_keys.layout import Decoys, Layout
from protocol.messages import Outcome
from protocol.schema import Profile, Schema
from protocol.terms import Measure, Pairing, Terms

_FILES = ("left.csv", "right.csv", "truth.csv", "schema.toml")
_THREADS = usable_cores()
_BEST_WITHIN = 0.15  # below the chosen one; a search at the floor can find more pairs than fit in memory

# The Markdown table in which `row` gives a task's assessments.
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
    "false links",
    "sum of 1 − probability",
)

HEADER = f"| {' | '.join(_COLUMNS)} |\n|{' --- |' * len(_COLUMNS)}"


@dataclass(frozen=True)
class Assessment:
    """`best_threshold` is the threshold that the truth would have chosen.

    `expected_false_links` is the sum of 1 - probability, if the links have one.
    """

    outcome: Outcome
    links: int
    true_pairs: int
    score: Score
    best_threshold: float
    best_f1: float
    false_links: int
    expected_false_links: float | None


def assess(folder: Path, key_number: int, profile: Profile | None = None) -> Assessment:
    """A real run's key is random and moves the scores a little, so each `key_number` stands for another."""
    if absent := [name for name in _FILES if not (folder / name).is_file()]:
        raise InputError(f"{folder} is not a task folder: it lacks {', '.join(absent)}.")
    truth = read_truth(folder / "truth.csv")
    schema = schema_of(folder, profile)
    master = hashlib.sha256(f"benchmark key {key_number}".encode()).digest()
    left, right = (encode_file(folder / name, schema, master, ReadOptions()) for name in _FILES[:2])
    terms = Terms.model_validate(encoding_of(schema).terms() | {"grades": True, "probabilities": True})

    sent = (
        upload_of(left.filters, left.people, encoding_of(schema, terms, 0), master, "left"),
        upload_of(right.filters, right.people, encoding_of(schema, terms, 1), master, "right"),
    )
    chosen = link_uploads(*sent, terms, _THREADS)
    true_pairs = _most_one_to_one(truth)
    judged = _judge(chosen.left, chosen.right, left, right, truth)
    found = Score.from_counts(int(judged["correct"].sum()), len(judged), true_pairs)

    if terms.match_keys:
        ours, theirs, scores = _joined_links(*sent, terms.match_keys)
    else:
        lower = max(terms.floor, round(chosen.outcome.threshold - _BEST_WITHIN, 3))
        ours, theirs, scores = _scored_links(left, right, terms, lower)
    judged_wider = _judge(ours, theirs, left, right, truth).with_columns(dice=scores)
    best, false = _best_threshold(judged_wider, true_pairs), int((~judged["correct"]).sum())
    expected = None if chosen.chances is None else float(np.sum(1 - chosen.chances))
    return Assessment(chosen.outcome, len(judged), true_pairs, found, *best, false, expected)


def schema_of(folder: Path, profile: Profile | None) -> Schema:
    """A task's schema, with this profile in place of its own."""
    schema = load_schema(folder / "schema.toml")
    if profile:  # validated afresh, since the paper's profile implies version 1
        return Schema.model_validate(schema.model_dump(exclude={"version"}) | {"encoding": {"profile": profile}})
    return schema


def _scored_links(left: EncodedFile, right: EncodedFile, terms: Terms, lowest: float) -> tuple[Rows, Rows, Floats]:
    """The links from this Dice coefficient up, and their scores. Those of a higher threshold are the best of them."""
    ours, theirs = (People.of(to_words(side.filters), side.people) for side in (left, right))
    found = find_candidates(ours.words, right.filters, Threshold(Measure.DICE, lowest), terms, Work(_THREADS)).pairs
    scored = score(found, ours, theirs, Scorer(ours, theirs, terms, _THREADS))
    links = solve(scored, Groups.of_one(len(ours)), terms.pairs)
    pairs = pl.DataFrame({"left": scored.hits["left"], "right": scored.hits["right"], "score": scored.dice})
    linked = pl.DataFrame({"left": links[0], "right": links[1]}).join(pairs, ["left", "right"], maintain_order="left")
    return *links, linked["score"].to_numpy()


def _joined_links(left: Upload, right: Upload, layout: Layout) -> tuple[Rows, Rows, Floats]:
    """The links of match keys with no threshold, and their chances."""
    ours, theirs = (People.of(side.records, side.people) for side in (left, right))
    decoys = [side.strangers for side in (left, right) if isinstance(side.strangers, Decoys)]
    shared = shared_tags([Slots(people.rows, people.starts) for people in (ours, theirs)], Work(_THREADS))[0, 1]
    matches, chances, *_ = decide(shared, decoys, (len(ours), len(theirs)), layout, threshold=0)
    return *matches.paired(Pairing.ONE_TO_ONE), chances[matches.is_one_to_one]


def read_truth(path: Path) -> pl.DataFrame:
    try:
        return pl.read_csv(path, infer_schema=False, glob=False).select("left_id", "right_id").unique()
    except pl.exceptions.PolarsError:
        raise InputError(f"{path} must be a CSV file with the columns left_id and right_id.") from None


def _most_one_to_one(truth: pl.DataFrame) -> int:
    """A person with two records here and three there has six true pairs, of which two can be linked."""
    people = truth.group_by(pl.col("left_id").min().over("right_id").alias("person"))
    linkable = people.agg(count=pl.min_horizontal(pl.col("left_id").n_unique(), pl.col("right_id").n_unique()))
    return int(linkable["count"].sum())


def _judge(ours: Rows, theirs: Rows, left: EncodedFile, right: EncodedFile, truth: pl.DataFrame) -> pl.DataFrame:
    pairs = pl.DataFrame({"left_id": ids_of(left, ours), "right_id": ids_of(right, theirs)})
    judged = pairs.join(truth.with_columns(correct=True), ["left_id", "right_id"], "left", maintain_order="left")
    return judged.select(pl.col("correct").fill_null(False))


def ids_of(file: EncodedFile, people: Rows) -> pl.Series:
    """The IDs of these people, in a file that has one row for each."""
    return file.ids.gather(np.argsort(file.row_people)[people])


def _best_threshold(judged: pl.DataFrame, true_pairs: int) -> tuple[float, float]:
    levels = judged.group_by("dice").agg(pl.col("correct").sum(), found=pl.len()).sort("dice", descending=True)
    choices = levels.select("dice", pl.col("correct", "found").cum_sum()).rows() or [(1.0, 0, 0)]
    f1, best = max((Score.from_counts(correct, found, true_pairs).f1, dice) for dice, correct, found in choices)
    return best, f1


def row(name: str, folder: Path, keys: int, profile: Profile | None = None) -> str:
    """Means over the keys. Without true pairs, only the numbers of links say anything."""
    runs = [assess(folder, key_number, profile) for key_number in range(keys)]
    shares = [run.outcome.false_link_share for run in runs if run.outcome.false_link_share is not None]
    cells = {"task": name, "links": f"{fmean(run.links for run in runs):,.0f}"}
    cells["threshold"] = f"{fmean(run.outcome.threshold for run in runs):.3f}"
    expected = [run.expected_false_links for run in runs if run.expected_false_links is not None]
    cells["false links"] = f"{fmean(run.false_links for run in runs):,.1f}"
    cells["sum of 1 − probability"] = f"{fmean(expected):,.1f}" if expected else "too few"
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
