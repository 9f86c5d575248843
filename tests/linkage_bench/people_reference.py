"""The plain reference of `linkage_bench.people`: one person, and one error, at a time.

It draws from the same distributions. Tests that want a few people as dictionaries use it too.
"""

from collections.abc import Callable, Sequence
from datetime import date
from random import Random
from string import ascii_lowercase, digits

from linkage_bench.people import KINDS, ErrorKind
from linkage_bench.people.corruption import FREQUENCY, LOOK_ALIKE, SOUND_ALIKE
from linkage_bench.people.drawing import BORN, MEAN_HOUSE_NUMBER, TWIN_SHARE, Country, Urn
from protocol.schema import Kind

Person = dict[str, str]


class Population(Country):
    """An endless supply of people. `households` is the chance that one is a relative of the one before."""

    def __init__(self, rng: Random, *, common_names: bool, households: float) -> None:
        super().__init__(rng, common_names=common_names)
        self._rng, self.households = rng, households

    def _pick(self, urn: Urn) -> str:
        return self._rng.choices(urn.values, cum_weights=urn.cumulative)[0]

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
            "given_name": self._pick(self.given[sex]),
            "surname": self._pick(self.surnames),
            "sex": sex,
            "birth_date": date.fromordinal(rng.randint(*map(date.toordinal, BORN))).isoformat(),
            "street": f"{house_number} {self._pick(self.place_names)} {self._pick(self.street_types)}",
            "town": town,
            "postcode": postcode,
        }

    def _relative(self, person: Person) -> Person:
        shared = ["surname", "street", "town", "postcode"]
        if self._rng.random() < TWIN_SHARE:
            shared.append("birth_date")
        return self._unrelated() | {field: person[field] for field in shared}


def _mistype(value: str, kind: Kind, rng: Random) -> str:
    if kind is Kind.CATEGORY:
        return "F" if value == "M" else "M"
    at = rng.choice([at for at, character in enumerate(value) if character.isalnum()])
    head, character, tail = value[:at], value[at], value[at + 1 :]
    other = rng.choice((digits if character.isdigit() else ascii_lowercase).replace(character.lower(), ""))
    edits = [head + other + tail]
    if tail[:1].isalnum() and tail[0] != character:
        edits.append(head + tail[0] + character + tail[1:])
    if kind is not Kind.DATE:
        edits.append(head + other + character + tail)
        if sum(map(str.isalnum, value)) > 1:
            edits.append(head + tail)
    return rng.choice(edits)


def _confuse(value: str, confusions: list[tuple[str, str]], rng: Random) -> str:
    possible = [(old, new) for old, new in confusions if old in value]
    return value.replace(*rng.choice(possible), 1) if possible else value


def _swap(person: Person, field: str) -> Person:
    if KINDS[field] is Kind.DATE:
        year, month, day = person[field].split("-")
        return {field: f"{year}-{day}-{month}"} if int(day) <= 12 else {}
    if KINDS[field] is Kind.NAME and {"given_name", "surname"} <= person.keys():
        return {"given_name": person["surname"], "surname": person["given_name"]}
    return {}


_CHANGES: dict[ErrorKind, Callable[[Person, str, Random], Person]] = {
    ErrorKind.TYPING: lambda person, field, rng: {field: _mistype(person[field], KINDS[field], rng)},
    ErrorKind.OCR: lambda person, field, rng: {field: _confuse(person[field], LOOK_ALIKE, rng)},
    ErrorKind.PHONETIC: lambda person, field, rng: {field: _confuse(person[field], SOUND_ALIKE, rng)},
    ErrorKind.SWAP: lambda person, field, _: _swap(person, field),
    ErrorKind.MISSING: lambda _, field, __: {field: ""},
}


def corrupt(person: Person, rate: float, kinds: Sequence[ErrorKind], rng: Random) -> Person:
    """A copy in which each field has, with the chance `rate`, one error of a kind that can happen to it."""
    for field in person:
        if not person[field] or rng.random() >= rate:
            continue
        # Sorting by exponential waiting times is a weighted shuffle.
        for kind in sorted(kinds, key=lambda kind: rng.expovariate(FREQUENCY[kind])):
            changed = person | _CHANGES[kind](person, field, rng)
            if changed != person:
                person = changed
                break
    return person
