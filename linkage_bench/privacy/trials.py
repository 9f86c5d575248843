"""The generated people of one trial: two owners' files and the attacker's lists, and the score of an attack."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.cleaning import survey_file
from data_owner.reading import ReadOptions
from linkage_bench.people import DEFAULT_FIELDS, KINDS, ErrorKind
from linkage_bench.people.corruption import corrupt_columns
from linkage_bench.people.drawing import Population, column_of
from linkage_bench.privacy.vectors import Matches, Names, is_named
from protocol.schema import Schema

_ERROR_RATE = 0.15  # of the values in the second owner's file


@dataclass(frozen=True)
class PopulationList:
    """What the attacker knows: people in plaintext and in random order.

    `identities` gives each one's number in the trial. It serves only to score an attack.
    """

    people: pl.DataFrame
    names: Names
    identities: Matches


class Trial:
    """The attacked file has `count` people with no errors, numbered from 0. Another `strangers` are not in it."""

    def __init__(self, count: int, *, strangers: int, households: float, seed: int) -> None:
        self.count, self._seed = count, seed
        # Not shuffled, so that the attacked file has its households whole.
        population = Population(count + strangers, seed=seed, households=households, shuffled=False)
        everybody = np.arange(count + strangers)
        self._raw = pl.DataFrame(  # a field at a time: as Python objects, values take ten times the room
            pl.Series(field, population.columns(everybody, [field])[field].tolist()) for field in DEFAULT_FIELDS
        )
        self._people = cleaned(self._raw)
        self._names = names_of(self._people)
        self.attacked = self._people[:count]

    @cached_property
    def with_errors(self) -> pl.DataFrame:
        """Everybody as the second owner has them."""
        return with_errors(self._raw, np.random.default_rng([self._seed, 1]))

    def population_list(self, overlap: float) -> PopulationList:
        """A list as long as the attacked file, with that share of its people, and strangers for the rest."""
        missing = round(self.count * (1 - overlap))
        identities = missing + np.random.default_rng(self._seed).permutation(self.count)
        return PopulationList(self._people[identities], self._names[identities], identities)

    def key(self, whose: str) -> bytes:
        """A key that is this holder's alone."""
        return hashlib.sha256(f"{whose} {self._seed}".encode()).digest()

    def share_named(self, guesses: Names) -> float:
        """The share of the attacked people whose one guess is their given name or their surname."""
        return float(is_named(self._names[: self.count], guesses).mean())

    def share_identified(self, listed: PopulationList, matches: Matches) -> float:
        """The share of the attacked people who are matched to their own entry in the list."""
        return float((listed.identities[matches] == np.arange(self.count)).mean())


def schema_of(fields: tuple[str, ...], profile: str, **hardenings: object) -> Schema:
    """A schema for these of the generated people's fields, with these settings under `[encoding]`."""
    encoding = {"profile": profile} | hardenings
    return Schema.model_validate({"encoding": encoding, "fields": {field: KINDS[field] for field in fields}})


def with_errors(raw: pl.DataFrame, rng: np.random.Generator, rows: NDArray[np.bool_] | bool = True) -> pl.DataFrame:
    """The people, cleaned after errors were made in these rows."""
    columns = {cells.name: column_of(cells) for cells in raw}
    corrupt_columns(columns, np.where(rows, _ERROR_RATE, 0), [*ErrorKind], rng)
    return cleaned(pl.DataFrame({field: column.tolist() for field, column in columns.items()}))


def cleaned(raw: pl.DataFrame) -> pl.DataFrame:
    """The people as an owner would encode them."""
    return survey_file([raw], schema_of(tuple(raw.columns), "filters"), ReadOptions()).clean(raw).values


def names_of(people: pl.DataFrame) -> Names:
    """Each person's given name and surname, as numbers."""
    names = pl.concat([people["given_name"], people["surname"]]).fill_null("").rank("dense")
    return names.to_numpy().reshape(2, -1).T.astype(np.intp)
