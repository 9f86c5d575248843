"""Generated people, dealt out to owners who encode and submit them. The attacker runs the same with keys of its own."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.encoding.interface import Filters, Roles, Seat
from data_owner.encoding.match_keys import MatchKeys
from data_owner.encoding.minhashes import FIELD_BYTES
from data_owner.encoding.runs import Numbers
from linkage_bench.people import DEFAULT_FIELDS
from linkage_bench.people.drawing import Population
from linkage_bench.privacy.slots.builds import weakened
from linkage_bench.privacy.trials import cleaned, names_of, schema_of, with_errors
from linkage_bench.privacy.vectors import Names
from protocol.match_keys.layout import Decoys
from protocol.wire import REF_BYTES

_AT_FIRST = 0.25  # of a file that is topped up
_CORRECTED = 0.01  # of an owner's earlier people, who are sent again with each top-up
_HOME = "surname", "street", "postcode"
_PLACE_AT_HOME = pl.int_range(pl.len()).over(_HOME)


class SetUp(NamedTuple):
    """`overlap` is the share of each file's people who are in one other file too. Every second owner has errors.

    `households` is the share of the people who live with the one before. With the `deal` "heads", the first of two
    owners has one of each household and the second the rest. With "couples", no household has more than two people, and
    each owner has one of them. So neither file shows that there are households.

    `blanks` is the share of the values that are missing, and `variants` that of the people with a former record.
    `listed` is the share of the people who are on the attacker's list, and `weaknesses` are those of `builds`.
    """

    fields: tuple[str, ...] = DEFAULT_FIELDS
    owners: int = 2
    overlap: float = 0
    households: float = 0
    deal: Literal["at random", "heads", "couples"] = "at random"
    blanks: float = 0
    variants: float = 0
    top_ups: int = 0
    listed: float = 1
    weaknesses: tuple[str, ...] = ()

    def seat(self, owner: int) -> Seat:
        """Owners who send top-ups are in a standing study."""
        return Seat(owner, self.owners - 1, is_standing=self.top_ups > 0)


class Submission(NamedTuple):
    """What the linkage unit is sent at one time. `refs` has a number for each person's ref, and `records` theirs."""

    owner: int
    refs: Numbers
    records: Filters
    decoys: Decoys


@dataclass(frozen=True)
class People:
    """People in plaintext: as they were drawn, their cleaned `values`, and their `names`."""

    raw: pl.DataFrame
    values: pl.DataFrame
    names: Names

    @classmethod
    def of(cls, raw: pl.DataFrame) -> Self:
        """From some of the generated fields, with both names among them."""
        values = cleaned(raw)
        return cls(raw, values, names_of(values))

    def __len__(self) -> int:
        return len(self.raw)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.raw[rows], self.values[rows], self.names[rows])

    @cached_property
    def encoding(self) -> MatchKeys:
        """That of a project on all their fields."""
        return MatchKeys(schema_of(tuple(self.raw.columns), "match-keys"))


def generate(set_up: SetUp, records: int, seed: int) -> tuple[People, People]:
    """As many people as give the owners so many records, and a list as long, which begins with the last of them."""
    count = round(records * (1 - set_up.overlap / 2))
    wanted = 2 * count - round(set_up.listed * count)
    everybody = np.arange(2 * wanted)
    population = Population(len(everybody), seed=seed, households=set_up.households, shuffled=False)
    raw = pl.DataFrame({field: cells.tolist() for field, cells in population.columns(everybody, set_up.fields).items()})
    people = People.of((raw.filter(_PLACE_AT_HOME < 2) if set_up.deal == "couples" else raw)[:wanted])
    return people[:count], people[-count:]


def submit(people: People, set_up: SetUp, seed: int) -> tuple[list[Submission], Numbers]:
    """All the submissions, and who each of their people is. The seed decides the keys, the deal and the errors."""
    rng = np.random.default_rng(seed)
    master, order = rng.bytes(32), rng.permutation(len(people))
    owners = np.arange(len(people)) % set_up.owners
    if set_up.deal != "at random":
        head = pl.col("owner").first().over(_HOME) if set_up.deal == "couples" else pl.lit(0)
        dealt = people.raw[order].with_columns(owner=owners)
        owners = dealt.select(head ^ (_PLACE_AT_HOME > 0).cast(int)).to_series().to_numpy()
    twice = round(len(people) * set_up.overlap / (2 - set_up.overlap))
    members = np.concatenate([order, order[:twice]])
    owners = np.concatenate([owners, (owners[:twice] + rng.integers(1, set_up.owners, twice)) % set_up.owners])

    def signatures(raw: pl.DataFrame, has_errors: NDArray[np.bool_]) -> Filters:
        return with_blanks(people.encoding.encoder(master).encode(with_errors(raw, rng, has_errors)), set_up, rng)

    raw, is_odd = people.raw[members], owners % 2 == 1
    now = signatures(raw, is_odd)
    former = signatures(_formerly(raw, rng), is_odd) if set_up.variants else now
    corrected = signatures(raw, np.ones_like(is_odd)) if set_up.top_ups else now
    submissions, identities = [], []
    for owner in range(set_up.owners):
        own = rng.permutation(np.flatnonzero(owners == owner))
        rows = np.stack([now[own], former[own]], axis=1)
        has_row = rng.random((len(own), 1)) < [1, set_up.variants]
        keys, encoding = (master, rng.bytes(32)), replace(people.encoding, seat=set_up.seat(owner))
        refs = np.frombuffer(hashlib.shake_128(keys[1]).digest(len(own) * REF_BYTES), np.uint8).reshape(len(own), -1)
        for is_sent, again in _submissions(len(own), set_up.top_ups, rng):
            rows[again, 0], so_far = corrected[own[again]], slice(len(is_sent))
            held, whose = rows[so_far][has_row[so_far]], np.nonzero(has_row[so_far])[0].astype(np.uint32)
            roles = Roles(is_sent, has_tags=np.ones_like(is_sent)) if set_up.top_ups else None
            with weakened(set_up.weaknesses):
                upload = encoding.upload(held, whose, refs[so_far], keys, roles=roles)
            sent = np.flatnonzero(is_sent)
            submissions.append(Submission(owner, sent, upload.records(sent), cast(Decoys, upload.decoys)))
            identities.append(members[own[sent]])
    return submissions, np.concatenate(identities)


def with_blanks(signatures: Filters, set_up: SetUp, rng: np.random.Generator) -> Filters:
    """The signatures, less the set-up's share of their values."""
    is_kept = rng.random((len(signatures), len(set_up.fields))) >= set_up.blanks
    return np.asarray(signatures * is_kept.repeat(FIELD_BYTES, axis=1))


def _submissions(count: int, top_ups: int, rng: np.random.Generator) -> Iterator[tuple[NDArray[np.bool_], Numbers]]:
    """For each submission, which of the people so far are in it, and those of them who are corrected."""
    before = 0
    for size in np.linspace(count, _AT_FIRST * count, top_ups + 1).astype(int)[::-1]:
        again = np.flatnonzero(rng.random(before) < _CORRECTED)
        is_sent = np.arange(size) >= before
        is_sent[again], before = True, size
        yield is_sent, again


def _formerly(raw: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """A woman had another surname, and a man another address. So a conflict between variants tells the sex."""
    others, is_woman = raw[rng.permutation(len(raw))], raw["sex"] == "F"
    changes = {"surname": is_woman, "street": ~is_woman, "postcode": ~is_woman}
    return raw.with_columns(others[field].zip_with(changed, raw[field]) for field, changed in changes.items())
