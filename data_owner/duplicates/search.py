"""The search for duplicates among cleaned records: block, compare, weigh and cluster."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from data_owner.duplicates.blocking import candidate_pairs
from data_owner.duplicates.clustering import Evidence, cluster
from data_owner.duplicates.levels import Levels, compare
from data_owner.duplicates.model import NAMESAKES, TWINS, Model
from data_owner.duplicates.rarity import Rarity
from data_owner.duplicates.spelling import Indices
from data_owner.duplicates.variants import FieldRole, Variants
from data_owner.reporting import Caution
from protocol.schema import Schema

_PAIRS_AT_ONCE = 100_000  # a few tens of megabytes of working arrays
_UNRELATED = 0.99  # a pair that the priors give this chance of being unrelated is forgotten at once


class Found(NamedTuple):
    """`groups[p]` is the lowest person in p's group. The counts are those of `Duplicates`, which describes them."""

    groups: Indices
    wrong: float
    undecided: int
    relatives: int
    notes: list[str]


def find_duplicates(values: pl.DataFrame, holders: pl.Series, people: int, schema: Schema) -> Found:
    """`values` are cleaned rows, and `holders` says whose each is, among so many `people` numbered from 0."""
    variants = Variants(values, holders, schema)
    model, rarity = Model(variants), Rarity(variants)
    left, right, levels = (
        np.concatenate(part, axis=-1) for part in zip(*_related(variants, model, rarity), strict=True)
    )
    # Each further holder of a variant is compared with the first, since equal rows may yet be too thin to merge.
    is_further = variants.held_by != variants.holders[variants.held]
    shared = variants.held[is_further]
    ours = variants.holders[np.concatenate([left, shared])]
    theirs = np.concatenate([variants.holders[right], variants.held_by[is_further]])
    left, right = np.concatenate([left, shared]), np.concatenate([right, shared])
    levels = np.concatenate([levels, compare(variants, shared, shared)], axis=1)

    # Frequencies must count people and not rows, so a first pass finds the people.
    evidence = Evidence(ours, theirs, levels, rarity.chances(left, right, levels))
    rarity = Rarity(variants, cluster(evidence, people, variants, model).groups)
    evidence = Evidence(ours, theirs, levels, rarity.chances(left, right, levels))
    model.fit(left, right, levels, evidence.chances)
    groups, wrong, undecided = cluster(evidence, people, variants, model)
    return Found(groups, wrong, undecided, _count_relatives(evidence, groups, model), list(_cautions(variants)))


def _related(variants: Variants, model: Model, rarity: Rarity) -> Iterator[tuple[Indices, Indices, Levels]]:
    """The candidate pairs that may be one person or relatives, with their levels, a batch at a time."""
    lefts, rights = candidate_pairs(variants)
    for start in range(0, len(lefts) + 1, _PAIRS_AT_ONCE):
        left, right = lefts[start : start + _PAIRS_AT_ONCE], rights[start : start + _PAIRS_AT_ONCE]
        is_open = variants.holders[left] != variants.holders[right]
        left, right = left[is_open], right[is_open]
        levels = compare(variants, left, right)
        is_kept = model.judge(levels, rarity.chances(left, right, levels)).chances[-1] < _UNRELATED
        yield left[is_kept], right[is_kept], levels[:, is_kept]


def _count_relatives(evidence: Evidence, groups: Indices, model: Model) -> int:
    apart = evidence.where(groups[evidence.left] != groups[evidence.right])
    alike = apart.where(model.judge(apart.levels, apart.chances).chances[[TWINS, NAMESAKES]].sum(axis=0) > 0.5)
    return int(np.unique(np.sort([groups[alike.left], groups[alike.right]], axis=0), axis=1).shape[1])


def _cautions(variants: Variants) -> Iterator[Caution]:
    roles = {field.role for field in variants.fields if field.codes.any()}
    if FieldRole.IDENTIFIER in roles:
        return
    if FieldRole.BIRTH not in roles:
        yield Caution(
            "Without a birth date or a personal number, two people of one name at one address are merged, and one "
            "person at two addresses is not. The estimate cannot see either. Add such a field if you can.",
            code="no-birth-date",
        )
    if not roles & {FieldRole.GIVEN_NAME, FieldRole.FULL_NAME}:
        yield Caution(
            "Without a given name or a personal number, twins are merged, and the estimate cannot see that. "
            "Add such a field if you can.",
            code="no-given-name",
        )
