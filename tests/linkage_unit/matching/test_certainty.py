"""Whether probabilities and certainties mean what they say."""

from collections import Counter
from random import Random

import numpy as np
import polars as pl
import pytest

from data_owner.encoding import encoding_of
from data_owner.encoding.files import encode_file
from data_owner.reading import ReadOptions, as_input
from linkage_bench.in_process import upload_of
from linkage_bench.people import DEFAULT_FIELDS, KINDS
from linkage_unit.matching.certainty import certainties
from linkage_unit.matching.clusters import cluster
from linkage_unit.matching.comparison import Likely
from linkage_unit.matching.memory import Dataset
from protocol.schema import Schema
from protocol.terms import Terms
from tests.linkage_unit.matching.cohorts import population, rows


def test_a_certainty_falls_with_the_pairs_that_hold_a_cluster_and_with_those_that_leave_it():
    pairs = {(0, 1): 1, (1, 2): 0.6, (0, 2): 0.9, (0, 3): 0.9, (4, 5): 0.98}
    likely = Likely(*np.array(list(pairs), np.uint32).T, np.array(list(pairs.values())))
    assert certainties(np.array([0, 0, 0, 1, 2, 2, 3], np.uint32), likely).tolist() == [0.65, 0.7, 1, 1]


def test_the_certainties_of_three_owners_count_their_wrong_keys():
    schema, names = Schema(fields={name: KINDS[name] for name in DEFAULT_FIELDS}), ["a", "b", "c"]
    terms = Terms(**encoding_of(schema).terms(), result="keys", parties=names, probabilities=True)
    datasets, truth = [], []
    for at, name in enumerate(names):
        frame = pl.DataFrame(rows(Random(at).sample(population(0.3), 2000), 0.2, seed=at))
        file = encode_file(as_input(frame.with_columns(id="person")), schema, bytes(32), ReadOptions())
        people = file.ids.gather(np.unique(file.row_people, return_index=True)[1]).to_list()
        refs = np.arange(len(people)).repeat(2).astype(">u8").view(np.uint8).reshape(-1, 16)
        sent = upload_of(file.filters, file.people, encoding_of(schema, terms, at), bytes(32), name)
        datasets.append(Dataset(name, refs, *sent))
        truth += people
    found = cluster(datasets, terms, None, threads=1)
    keys = [key.tobytes() for name in names for key in found.keys[name]]
    both = list(zip(keys, truth, strict=True))
    counts = Counter([*keys, *truth, *both])
    is_wrong = np.array([not counts[key] == counts[person] == counts[key, person] for key, person in both])
    certainty = np.concatenate([found.certainty[name] for name in names])
    assert np.sum(1 - certainty) == pytest.approx(is_wrong.sum(), rel=0.5)
    assert is_wrong[certainty == 1].mean() < 0.01 < 0.2 < is_wrong[certainty < 0.8].mean()
