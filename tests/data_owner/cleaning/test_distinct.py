"""What spares the encoders repeated work gives what doing the work again would."""

import numpy as np
import polars as pl
import pytest

from data_owner.cleaning.distinct import RowCache, by_length, factorise
from data_owner.encoding.tokens import texts


def some_values(count):
    numbers = np.random.default_rng(count).zipf(1.3, count) % 5000
    return pl.Series(["é" * (number % 7) + str(number) * (number % 3) for number in numbers.tolist()], dtype=pl.String)


@pytest.mark.parametrize("count", [0, 1, 2, 3, 50, 20_000])
def test_every_value_is_found_in_its_place(count):
    values = some_values(count)
    fewer, places = factorise(values)
    assert fewer.gather(places).equals(values)
    assert len(fewer) <= values.n_unique() + count // 2


@pytest.mark.parametrize("count", [0, 1, 50, 40_000])
def test_every_value_with_characters_is_in_one_matrix(count):
    values = some_values(count)
    found = [pair for rows, text in by_length(values) for pair in zip(rows.tolist(), texts(text), strict=True)]
    assert sorted(found) == [(row, value) for row, value in enumerate(values) if value]


@pytest.mark.parametrize("size", [1, 10, 1000])
def test_a_cache_of_any_size_gives_what_would_be_computed(size):
    def rows_of(keys):
        return np.stack([keys + 1, ~keys], axis=-1)

    draw, cache = np.random.default_rng(size), RowCache(rows_of, size)
    known = np.append(draw.integers(2**64, size=2000, dtype=np.uint64), np.zeros(100, np.uint64))
    for _ in range(200):
        keys = draw.choice(known, (3, draw.integers(1, 30)))
        table, places = cache.look_up(keys)
        assert np.array_equal(table[places], rows_of(keys))


def test_a_key_is_computed_once():
    computed = []
    cache = RowCache(lambda keys: computed.extend(keys[keys > 0].tolist()) or keys[:, None], 1000)
    for keys in ([5, 7, 5], [7, 9], [9, 5]):
        cache.look_up(np.array(keys, np.uint64))
    assert computed == [5, 7, 9]
