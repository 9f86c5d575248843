"""Invented people, drawn from Faker's name lists with their frequencies.

A person is held as a few small numbers that stand for values, in about 20 bytes, and becomes text only when asked for.
The order of the draws decides whom a seed gives, and the documented benchmarks stand on their seeds.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from importlib import import_module
from itertools import accumulate
from random import Random

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.object_]  # of text, which is empty for a blank
_Codes = NDArray[np.uint16]

BORN = (date(1925, 1, 1), date(2020, 12, 31))
TWIN_SHARE = 0.05  # of those who join a household
MEAN_HOUSE_NUMBER = 40

_RARE_LOCALES = ("en_IE", "en_GB", "de_DE", "es_ES", "fr_FR", "it_IT", "nl_NL", "pl_PL", "sv_SE")
_COMMON_NAMES = 50
_POSTCODES, _TOWNS = 2000, 200
_STREET_TYPES = {"Street": 35, "Road": 30, "Avenue": 15, "Lane": 8, "Drive": 6, "Close": 4, "Way": 2}
_TOWN_ENDINGS = ("ton", "ville", "bury", "field", "ford", "port")


class Urn:
    """Values that are drawn with their weights."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        self.values = list(weights)
        self.cumulative = list(accumulate(weights.values()))

    def codes(self, count: int, rng: np.random.Generator) -> _Codes:
        """That many draws, each as its place in `values`."""
        weights = np.diff(self.cumulative, prepend=0)
        return rng.choice(len(weights), count, p=weights / weights.sum()).astype(np.uint16)


class Country:
    """The names and the places that people are drawn from. A place is a town and one of its postcodes."""

    def __init__(self, rng: Random, *, common_names: bool) -> None:
        self.given = {
            "F": _names("first_names_female", 0.2, common_names),
            "M": _names("first_names_male", 0.15, common_names),
        }
        self.surnames = _names("last_names", 0.5, common_names)
        self.place_names = _names("last_names", 0.2, common_only=False)
        self.street_types = Urn(_STREET_TYPES)
        towns = [
            rng.choices(self.place_names.values, cum_weights=self.place_names.cumulative)[0] + rng.choice(_TOWN_ENDINGS)
            for _ in range(_TOWNS)
        ]
        self.places = [(rng.choice(towns), f"{code:05}") for code in rng.sample(range(1000, 100_000), _POSTCODES)]


class Population:
    """`count` people, numbered from 0. Whatever else is drawn for the same seed comes from `rng`.

    `households` is the chance that a person joins the household of the one drawn before, and so shares the surname and
    the address. Unless the people are `shuffled`, the members of a household have consecutive numbers.
    """

    def __init__(
        self, count: int, *, seed: int, households: float = 0, common_names: bool = False, shuffled: bool = True
    ) -> None:
        seeded = Random(seed)
        country = Country(seeded, common_names=common_names)
        self.rng = rng = np.random.default_rng(seeded.getrandbits(128))

        def uniform(values: int) -> _Codes:
            return rng.integers(values, size=count, dtype=np.uint16)

        women, men = country.given["F"], country.given["M"]
        days = np.arange(np.datetime64(BORN[0]), np.datetime64(BORN[1]) + 1)
        sex, house = uniform(2), (1 + rng.exponential(MEAN_HOUSE_NUMBER, count)).astype(np.uint16)
        given = np.where(sex, men.codes(count, rng) + len(women.values), women.codes(count, rng))

        # Each value is that of the last person who drew their own: a relative's address, or a twin's birth date.
        # If persons 1, 2 and 4 of five join a household, the heads of their households are 0, 0, 0, 3 and 3.
        relatives = rng.random(count) < households
        twins = relatives & (rng.random(count) < TWIN_SHARE)
        everybody = np.arange(count, dtype=np.int32)
        order = rng.permutation(count).astype(np.int32) if shuffled else everybody
        head, first_twin = (np.maximum.accumulate(everybody * ~follows)[order] for follows in (relatives, twins))

        def of_household(urn: Urn) -> _Codes:
            return urn.codes(count, rng)[head]

        place = uniform(len(country.places))[head]
        # A field's text is joined from one or more parts, each a list of values and every person's place in it.
        self._parts = {
            "given_name": [(column_of(women.values + men.values), given[order])],
            "surname": [(column_of(country.surnames.values), of_household(country.surnames))],
            "sex": [(column_of("FM"), sex[order])],
            "birth_date": [(column_of(map(str, days)), uniform(len(days))[first_twin])],
            "street": [
                (column_of(f"{number} " for number in range(house.max() + 1)), house[head]),
                (column_of(f"{name} " for name in country.place_names.values), of_household(country.place_names)),
                (column_of(country.street_types.values), of_household(country.street_types)),
            ],
            "town": [(column_of(town for town, _ in country.places), place)],
            "postcode": [(column_of(code for _, code in country.places), place)],
        }

    def columns(self, members: NDArray[np.integer], fields: Sequence[str]) -> dict[str, Column]:
        """These people's values, as text."""
        return {
            field: np.add.reduce([values[codes[members]] for values, codes in self._parts[field]]) for field in fields
        }


def column_of(values: Iterable[str]) -> Column:
    """The values as a column in which any can be replaced by a longer one."""
    return np.array(list(values), dtype=object)


def _names(attribute: str, rare_share: float, common_only: bool) -> Urn:
    """Faker weights only the commonest American names, so other countries' lists supply the long tail."""
    common = _faker_names("en_US", attribute)
    assert isinstance(common, Mapping)
    if common_only:
        return Urn({name: common[name] for name in sorted(common, key=common.__getitem__)[-_COMMON_NAMES:]})
    rare = sorted({name for locale in _RARE_LOCALES for name in _faker_names(locale, attribute)} - set(common))
    weight = sum(common.values()) * rare_share / (1 - rare_share) / len(rare)
    return Urn({**common, **dict.fromkeys(rare, weight)})


def _faker_names(locale: str, attribute: str) -> Iterable[str]:
    names: Iterable[str] = getattr(import_module(f"faker.providers.person.{locale}").Provider, attribute)
    return names
