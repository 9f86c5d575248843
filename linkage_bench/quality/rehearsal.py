"""The owner's rehearsal, held against a real linkage of a task whose truth is known."""

from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

import polars as pl

from data_owner.checks import examine
from data_owner.encoding import encoding_of
from data_owner.encoding.files import Preparation
from data_owner.reading import ReadOptions
from data_owner.reports.rehearsal import USUAL_MIX, Mix, rehearse
from linkage_bench.quality.assessment import assess, read_truth, schema_of
from protocol.errors import InputError
from protocol.schema import Profile, Schema
from protocol.terms import Terms

HEADER = (
    "| task | values that differ | real recall | rehearsal | with the task's own kinds of error |\n| --- |"
    + " ---: |" * 4
)

_ALIKE = 0.6  # difflib's ratio, from which two values count as one with a typing error


class Comparison(NamedTuple):
    """A task's error rate, and its recall: real, as a rehearsal gives it at that rate, and with its own mix."""

    error_rate: float
    real: float
    rehearsed: float
    with_own_mix: float


def errors_of(task: Path, schema: Schema) -> tuple[float, Mix]:
    """Among the true pairs, the share of the left file's cleaned values that the right file lacks or has otherwise."""
    truth, sides = read_truth(task / "truth.csv"), []
    for side in ("left", "right"):
        batches = Preparation(task / f"{side}.csv", schema, ReadOptions()).screened()
        values = pl.concat(values.with_columns(rows["id"].alias(f"{side}_id")) for _, values, rows in batches)
        sides.append(truth.join(values, on=f"{side}_id", how="left", maintain_order="left"))
    pairs = [pair for name in schema.fields for pair in zip(sides[0][name], sides[1][name], strict=True) if pair[0]]
    errors = [(one, other) for one, other in pairs if one != other]
    blank = sum(other is None for _, other in errors)
    replaced = sum(other is not None and SequenceMatcher(None, one, other).ratio() < _ALIKE for one, other in errors)
    return len(errors) / len(pairs), Mix(blank / max(len(errors), 1), replaced / max(len(errors), 1), 0)


def compare(task: Path, profile: Profile | None = None) -> Comparison:
    """Link the task, and rehearse its left file."""
    real, schema = assess(task, 0, profile).score.recall, schema_of(task, profile)
    (error_rate, own_mix), terms = errors_of(task, schema), Terms.model_validate(encoding_of(schema).terms())
    found, recalls = examine(task / "left.csv", schema, ReadOptions()), []
    for mix in (USUAL_MIX, own_mix):
        if not (rehearsal := rehearse(found, terms, {}, error_rates=[error_rate], mix=mix)):
            raise InputError(f"{task} has too few people for a rehearsal.")
        recalls.append(rehearsal.usual.recall)
    return Comparison(error_rate, real, *recalls)
