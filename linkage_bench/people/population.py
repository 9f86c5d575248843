"""Only for tests that have yet to import tests/linkage_bench/people_reference.py."""  # ALIAS: delete the file

from collections.abc import Iterable, Mapping
from datetime import date
from importlib import import_module
from itertools import accumulate
from random import Random

from protocol.schema import Kind

Person = dict[str, str]

KINDS = {
    "given_name": Kind.NAME,
    "surname": Kind.NAME,
    "sex": Kind.CATEGORY,
    "birth_date": Kind.DATE,
    "street": Kind.TEXT,
    "town": Kind.TEXT,
    "postcode": Kind.CODE,
}

BORN = (date(1925, 1, 1).toordinal(), date(2020, 12, 31).toordinal())
_RARE_LOCALES = ("en_IE", "en_GB", "de_DE", "es_ES", "fr_FR", "it_IT", "nl_NL", "pl_PL", "sv_SE")
_COMMON_NAMES = 50
TWIN_SHARE = 0.05
MEAN_HOUSE_NUMBER = 40
_POSTCODES = 2000
_STREET_TYPES = {"Street": 35, "Road": 30, "Avenue": 15, "Lane": 8, "Drive": 6, "Close": 4, "Way": 2}
_TOWN_ENDINGS = ("ton", "ville", "bury", "field", "ford", "port")


class Urn:
    """Values that are drawn with their weights."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        self.values = list(weights)
        self.cumulative = list(accumulate(weights.values()))

    def draw(self, rng: Random) -> str:
        return rng.choices(self.values, cum_weights=self.cumulative)[0]


def _faker_names(locale: str, attribute: str) -> Iterable[str]:
    names: Iterable[str] = getattr(import_module(f"faker.providers.person.{locale}").Provider, attribute)
    return names


def _names(attribute: str, rare_share: float, common_only: bool) -> Urn:
    """Faker weights only the commonest American names, so other countries' lists supply the long tail."""
    common = _faker_names("en_US", attribute)
    assert isinstance(common, Mapping)
    if common_only:
        return Urn({name: common[name] for name in sorted(common, key=common.__getitem__)[-_COMMON_NAMES:]})
    rare = sorted({name for locale in _RARE_LOCALES for name in _faker_names(locale, attribute)} - set(common))
    weight = sum(common.values()) * rare_share / (1 - rare_share) / len(rare)
    return Urn({**common, **dict.fromkeys(rare, weight)})


class Population:
    """An endless supply of people. `households` is the chance that one is a relative of the one before."""

    def __init__(self, rng: Random, *, common_names: bool, households: float) -> None:
        self._rng = rng
        self.households = households
        self.given = {
            "F": _names("first_names_female", 0.2, common_names),
            "M": _names("first_names_male", 0.15, common_names),
        }
        self.surnames = _names("last_names", 0.5, common_names)
        self.place_names = _names("last_names", 0.2, common_only=False)
        self.street_types = Urn(_STREET_TYPES)
        towns = [self.place_names.draw(rng) + rng.choice(_TOWN_ENDINGS) for _ in range(_POSTCODES // 10)]
        self.places = [(rng.choice(towns), f"{code:05}") for code in rng.sample(range(1000, 100_000), _POSTCODES)]

    def draw(self, count: int) -> list[Person]:
        people: list[Person] = []
        for _ in range(count):
            joins = people and self._rng.random() < self.households
            people.append(self._relative(people[-1]) if joins else self._unrelated())
        return people

    def _unrelated(self) -> Person:
        rng = self._rng
        sex = rng.choice("FM")
        town, postcode = rng.choice(self.places)
        house_number = 1 + int(rng.expovariate(1 / MEAN_HOUSE_NUMBER))
        return {
            "given_name": self.given[sex].draw(rng),
            "surname": self.surnames.draw(rng),
            "sex": sex,
            "birth_date": date.fromordinal(rng.randint(*BORN)).isoformat(),
            "street": f"{house_number} {self.place_names.draw(rng)} {self.street_types.draw(rng)}",
            "town": town,
            "postcode": postcode,
        }

    def _relative(self, person: Person) -> Person:
        shared = ["surname", "street", "town", "postcode"]
        if self._rng.random() < TWIN_SHARE:
            shared.append("birth_date")
        return self._unrelated() | {field: person[field] for field in shared}
