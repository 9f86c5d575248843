"""Only for tests that have yet to import tests/linkage_bench/people_reference.py."""  # ALIAS: delete the file

from collections.abc import Callable, Sequence
from random import Random
from string import ascii_lowercase, digits

from linkage_bench.people.fields import ErrorKind
from linkage_bench.people.population import KINDS, Person
from protocol.schema import Kind

# How often each kind occurs, among those that are allowed and can happen to the value.
FREQUENCY = {ErrorKind.TYPING: 9, ErrorKind.OCR: 3, ErrorKind.PHONETIC: 4, ErrorKind.SWAP: 2, ErrorKind.MISSING: 2}


def _both_ways(pairs: str) -> list[tuple[str, str]]:
    halves = [pair.split("/") for pair in pairs.split()]
    return [(a, b) for a, b in halves] + [(b, a) for a, b in halves]


LOOK_ALIKE = _both_ways("m/rn d/cl l/i e/c u/v h/b g/q n/ri o/a w/vv 1/7 3/8 5/6 0/8 4/9")
SOUND_ALIKE = _both_ways("ph/f ck/k c/k s/z y/i ee/ea ie/y ou/ow th/t ll/l tt/t nn/n ss/s son/sen ai/ay er/ar")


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
