"""Millions of people, held as small numbers that stand for their values."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from linkage_bench.people.population import BORN, MEAN_HOUSE_NUMBER, TWIN_SHARE, Population, Urn

Column = NDArray[np.object_]
_Codes = NDArray[np.uint16]

_DAY_OF_1970 = 719_163  # numpy counts days from this ordinal


class Crowd:
    """`count` people of the population, in random order, in about 20 bytes each."""

    def __init__(self, population: Population, count: int, rng: np.random.Generator) -> None:
        def draw(urn: Urn) -> _Codes:
            weights = np.diff(urn.cumulative, prepend=0)
            return rng.choice(len(weights), count, p=weights / weights.sum()).astype(np.uint16)

        def uniform(values: int) -> _Codes:
            return rng.integers(values, size=count, dtype=np.uint16)

        women, men = population.given["F"], population.given["M"]
        days = (np.arange(BORN[0], BORN[1] + 1) - _DAY_OF_1970).astype("datetime64[D]")
        sex, house = uniform(2), (1 + rng.exponential(MEAN_HOUSE_NUMBER, count)).astype(np.uint16)
        given = np.where(sex, draw(men) + len(women.values), draw(women))

        # Each value is that of the last person who drew their own: a relative's address, or a twin's birth date.
        relatives = rng.random(count) < population.households
        twins = relatives & (rng.random(count) < TWIN_SHARE)
        order, everybody = rng.permutation(count).astype(np.int32), np.arange(count, dtype=np.int32)
        head, first_twin = (np.maximum.accumulate(everybody * ~follows)[order] for follows in (relatives, twins))
        place = uniform(len(population.places))[head]
        self._parts = {
            "given_name": [(_column(women.values + men.values), given[order])],
            "surname": [(_column(population.surnames.values), draw(population.surnames)[head])],
            "sex": [(_column("FM"), sex[order])],
            "birth_date": [(_column(map(str, days)), uniform(len(days))[first_twin])],
            "street": [
                (_column(f"{number} " for number in range(house.max() + 1)), house[head]),
                (_column(f"{name} " for name in population.place_names.values), draw(population.place_names)[head]),
                (_column(population.street_types.values), draw(population.street_types)[head]),
            ],
            "town": [(_column(town for town, _ in population.places), place)],
            "postcode": [(_column(code for _, code in population.places), place)],
        }

    def columns(self, members: NDArray[np.int32], fields: Sequence[str]) -> dict[str, Column]:
        """These people's values, as text."""
        return {
            field: np.add.reduce([values[codes[members]] for values, codes in self._parts[field]]) for field in fields
        }


def _column(values: Iterable[str]) -> Column:
    return np.array(list(values), dtype=object)
