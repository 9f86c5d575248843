"""The generator of people, held against the reference that makes a record at a time."""

from collections import Counter
from random import Random

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from linkage_bench.people import KINDS, ErrorKind
from linkage_bench.people.corruption import corrupt_columns
from linkage_bench.people.drawing import Population
from linkage_bench.search.workload import write_workload
from tests.linkage_bench import people_reference as reference

COUNT = 10_000


def assert_same_distribution(*samples):
    """By a chi-squared test, with the rare values pooled."""
    counts = [Counter(sample) for sample in samples]
    common = [value for value, count in sum(counts, Counter()).items() if count >= 20]
    table = [[count[value] for value in common] for count in counts]
    table = [[*row, 1 + count.total() - sum(row)] for row, count in zip(table, counts, strict=True)]
    assert common
    assert chi2_contingency(table).pvalue > 1e-4


def test_people_have_the_same_values_and_households():
    population = reference.Population(Random(1), common_names=False, households=0.4)
    plain = {field: [] for field in KINDS}
    for person in population.draw(COUNT):
        for field, value in person.items():
            plain[field].append(value)
    bulk = Population(COUNT, seed=1, households=0.4).columns(np.arange(COUNT), list(KINDS))

    def traits(columns):
        homes = Counter(zip(*(columns[field] for field in ("surname", "street", "town", "postcode")), strict=True))
        births = Counter(zip(columns["street"], columns["birth_date"], strict=True))
        yield from (zip(columns["given_name"], columns["sex"], strict=True), homes.values(), births.values())
        yield from ([birth[part] for _, birth in births] for part in (slice(4), slice(4, None)))
        yield from ([home[part] for home in homes] for part in (0, 2))
        yield from ([street.split()[word] for _, street, *_ in homes] for word in (0, 1, -1))

    for samples in zip(traits(plain), traits(bulk), strict=True):
        assert_same_distribution(*samples)


@pytest.mark.parametrize(
    "person",
    [
        {"given_name": "Zoë", "surname": "O'Nnell"},
        {"given_name": "J", "surname": "J"},
        {"birth_date": "1988-03-11"},
        {"birth_date": "1999-12-29"},
        {"sex": "F", "postcode": "01155"},
        {"street": "7 Éphson Way"},
    ],
    ids=str,
)
def test_a_record_gets_the_same_errors_as_often(person):
    rng, kinds = Random(1), list(ErrorKind)
    plain = [reference.corrupt(person, 0.8, kinds, rng) for _ in range(COUNT)]
    columns = {field: np.full(COUNT, value, object) for field, value in person.items()}
    corrupt_columns(columns, np.full(COUNT, 0.8), kinds, np.random.default_rng(1))
    for field, column in columns.items():
        assert_same_distribution([record[field] for record in plain], column)


def test_the_papers_workload_has_a_filter_of_1000_bits_for_each_row(tmp_path):
    write_workload(tmp_path, left=400, right=100, overlap=1, seed=1)
    left, right = (np.unpackbits(np.load(tmp_path / f"{side}.npy"), axis=1) for side in ("left", "right"))
    assert (left.shape, right.shape) == ((400, 1000), (100, 1000))
    truth = [line[1:].split(",R") for line in (tmp_path / "truth.csv").read_text().splitlines()[1:]]
    a, b = (side[rows] for side, rows in zip((left, right), np.array(truth, int).T, strict=True))
    assert 0.8 < (a & b).sum() / (a | b).sum() < 0.95
