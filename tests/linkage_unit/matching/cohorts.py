"""Invented people as frames, linked by the real encoder and matcher, and scored by the column `person`."""

from dataclasses import dataclass
from functools import cache
from random import Random

import numpy as np
import polars as pl

from data_owner.encoding import encoding_of
from data_owner.encoding.files import encode_file
from data_owner.reading import ReadOptions, as_input
from linkage_bench.people import DEFAULT_FIELDS, KINDS, ErrorKind
from linkage_bench.quality.assessment import ids_of
from linkage_unit.matching.pipeline import link
from protocol.messages import Outcome
from protocol.schema import Schema
from protocol.terms import Terms
from tests.linkage_bench.people_reference import Population, corrupt


@cache
def population(households=0.0):
    people = Population(Random(11), common_names=False, households=households).draw(4000)
    Random(12).shuffle(people)
    return [person | {"person": number} for number, person in enumerate(people)]


def rows(people, error_rate=0.0, copies=lambda _: 1, seed=0):
    rng = Random(seed)
    return [
        corrupt({field: person[field] for field in KINDS}, error_rate, tuple(ErrorKind), rng)
        | {"person": person["person"]}
        for person in people
        for _ in range(copies(person))
    ]


@dataclass
class Linked:
    """`left` and `right` are the true people of each link."""

    left: np.ndarray
    right: np.ndarray
    outcome: Outcome
    sure: np.ndarray | None

    @property
    def is_true(self):
        return self.left == self.right

    @property
    def false_share(self):
        return 1 - self.is_true.mean()


def encoded(left, right, fields=DEFAULT_FIELDS, version=2):
    schema = Schema(
        version=version,
        encoding={"profile": "filters"},
        fields=fields if isinstance(fields, dict) else {name: KINDS[name] for name in fields},
    )
    frames = [pl.DataFrame(side).with_row_index("id") for side in (left, right)]
    files = [encode_file(as_input(frame), schema, bytes(32), ReadOptions()) for frame in frames]
    return schema, frames, files


def linked(left, right, fields=DEFAULT_FIELDS, version=2, **terms):
    return link_encoded(*encoded(left, right, fields, version), **terms)


def link_encoded(schema, frames, files, max_pairs=10**7, **terms):
    links = link(
        *(file.filters for file in files),
        Terms.model_validate(encoding_of(schema).terms() | terms),
        threads=2,
        people=[file.people for file in files],
        max_pairs=max_pairs,
    )
    truth = (
        frame["person"].gather(ids_of(file, people).cast(int)).to_numpy()
        for frame, file, people in zip(frames, files, (links.left, links.right), strict=True)
    )
    return Linked(*truth, links.outcome, links.sure)
