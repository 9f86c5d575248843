"""The recipes of match keys: which pieces of a record make each tag. The draw follows from the layout alone.

A tag is of use if it says a little more than is needed to pick one person out of the files, and no owner knows the
others' sizes. So the *ladder* mixes recipes for a hundred people with those for ten million, in one order that all
owners follow. A file skips the recipes that are too weak for it, and a small file has more slots, so that it also
reaches those that a large one sends.
"""

import hashlib
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import combinations, islice
from typing import NamedTuple

from data_owner.encoding.minhashes import MINHASHES
from protocol.match_keys.layout import MOST_RECORDS, RECORD_SLOTS, Layout
from protocol.wire import REF_BYTES

RECIPES = 1024

# Entropies are in tenths of a bit. These found the most true pairs for each pair of strangers, in a search over public
# and generated tasks.
_LOWEST, _HIGHEST = 70, 280  # the aims of the weakest and the strongest recipes
_WHOLE_PERCENT = 15  # of the fields that a recipe takes
_AGAIN_PERCENT = 65  # how often a field gets another MinHash before the next field. Such recipes outlast blanks
_MIRRORED_PERCENT = 10
_MOST_LANES = 4  # of one field, after which the whole value says little more
_CHOICES = 4  # of a MinHash, of which the least used is taken, so that all count about equally
_ATTEMPTS = 4  # at a recipe that the ladder does not have yet; a schema of a few categories has few different ones
_MOST_WHOLE_RECIPES, _LEAST_WHOLE = 32, 30  # the ladder begins with whole values. Sex is too weak to vary those

# A file skips a recipe whose entropy is so far below log2 of the other owners' people. Whole values get twice the
# margin, since the rare ones are far rarer than the usual.
_MARGIN = 30
_SPARE = 3  # a file looks at so many recipes for each slot

_PERSONAL = 49  # so much keeps most relatives from sharing a tag: a day of birth, or two MinHashes of a name

_MOST_BYTES = 8000  # of a person in a small file
_FEWEST_RECORDS, _LARGE_BITS = 6, 20  # of a person in a file of 2**19 or more. Each halving of the file adds two

Pieces = dict[int, tuple[int, ...]]  # for each field's place, the lanes of its MinHashes, or none for its whole value


class Recipe(NamedTuple):
    """`number` is its place in the ladder, and `entropy` what its `pieces` are assumed to say.

    A `mirrored` recipe has the same lanes of both swappable fields, and does not mind which field each came from.
    """

    number: int
    pieces: tuple[tuple[int, tuple[int, ...]], ...]
    mirrored: bool
    entropy: int


def records_for(layout: Layout, people: int) -> int:
    """How many records each person of such a file has."""
    wanted = _FEWEST_RECORDS + 2 * max(_LARGE_BITS - people.bit_length(), 0)
    return max(min(wanted, MOST_RECORDS, _MOST_BYTES // (REF_BYTES + layout.record_bytes)), _FEWEST_RECORDS)


def recipes_for(layout: Layout, people: int, partners: int, records: int) -> list[Recipe]:
    """The recipes that such a file looks at, in order. Weak ones come last, if there are not enough others."""

    def is_weak(recipe: Recipe) -> bool:
        margin = _MARGIN if any(lanes for _, lanes in recipe.pieces) else 2 * _MARGIN
        return 1 << recipe.entropy + margin < (people * partners) ** 10

    return sorted(ladder_of(layout), key=is_weak)[: _SPARE * RECORD_SLOTS * records]


def is_personal(recipe: Recipe, layout: Layout) -> bool:
    """Whether the members of a household seldom have the same value in the recipe."""
    own = {place: () for place, field in enumerate(layout.fields) if field.personal or field.identifying}
    pieces = {place: lanes for place, lanes in recipe.pieces if place in own}
    has_middle_name = any(layout.fields[place].is_middle_name for place, _ in recipe.pieces)
    return has_middle_name or entropy_of(layout, pieces) >= min(_PERSONAL, entropy_of(layout, dict(own)))


def of_a_household(layout: Layout) -> Recipe:
    """The whole values that a household may share, such as a surname and an address. Its tag is never sent."""
    pieces: Pieces = {
        place: ()
        for place, field in enumerate(layout.fields)
        if field.is_telling and not (field.personal or field.identifying or field.is_date)
    }
    return Recipe(RECIPES, tuple(pieces.items()), mirrored=False, entropy=entropy_of(layout, pieces))


@lru_cache(16)
def ladder_of(layout: Layout) -> tuple[Recipe, ...]:
    """All the recipes."""
    drawn = list(islice(_of_whole_values(layout), _MOST_WHOLE_RECIPES))
    seen, uses = set(drawn), Counter[tuple[int, int]]()
    for number in range(len(drawn), RECIPES):
        # Multiples of the golden ratio spread evenly. Squared, most aims are low: small files can use high ones too.
        aim = _LOWEST + (_HIGHEST - _LOWEST) * (40503 * number % 2**16) ** 2 // 2**32
        roll = _dice(number)
        for _ in range(_ATTEMPTS):
            pieces, mirrored = _draw(layout, aim, roll, uses)
            if (recipe := (tuple(sorted(pieces.items())), mirrored)) not in seen:
                break
        drawn.append(recipe)
        seen.add(recipe)
        uses.update((field, lane) for field, lanes in pieces.items() for lane in lanes)
    return tuple(
        Recipe(number, pieces, mirrored, entropy_of(layout, dict(pieces)))
        for number, (pieces, mirrored) in enumerate(drawn)
    )


def _of_whole_values(layout: Layout) -> Iterator[tuple[tuple[tuple[int, tuple[int, ...]], ...], bool]]:
    """One, two or three whole fields, which find a pair whatever has happened to the others."""
    entropies = {place: field.entropy for place, field in enumerate(layout.fields) if field.entropy >= _LEAST_WHOLE}
    for size in (1, 2, 3):
        for fields in combinations(entropies, size):
            own = sorted(entropies[field] for field in fields)
            if sum(own) >= _LOWEST and sum(own[1:]) < _HIGHEST:
                yield (pieces := tuple((field, ()) for field in fields)), False
                if layout.swappable and set(layout.swappable) <= set(fields):
                    yield pieces, True


def _dice(number: int) -> Callable[[int], int]:
    """A function that gives the next number below its argument."""

    def words() -> Iterator[int]:
        for block in range(2**16):
            digest = hashlib.sha256(b"pivotlink/match-keys/2/recipe" + number.to_bytes(2) + block.to_bytes(2)).digest()
            yield from struct.unpack(">16H", digest)

    stream = words()
    return lambda sides: next(stream) % sides


def _draw(layout: Layout, aim: int, roll: Callable[[int], int], uses: Counter[tuple[int, int]]) -> tuple[Pieces, bool]:
    """Fields take turns, in a random order, until the recipe reaches its aim."""
    order = sorted(range(len(layout.fields)), key=[roll(2**16) for _ in layout.fields].__getitem__)
    names = layout.swappable or () if roll(100) < _MIRRORED_PERCENT else ()
    pieces: Pieces = {}
    for field in order * (_MOST_LANES + 1):
        while pieces.get(field) != ():
            if entropy_of(layout, pieces) >= aim:
                return pieces, bool(names and names[0] in pieces)
            had = pieces.get(field, ())
            if not layout.fields[field].minhash_entropy or len(had) == _MOST_LANES:
                lanes: tuple[int, ...] = ()
            elif not had and roll(100) < _WHOLE_PERCENT:
                lanes = ()
            else:
                free = [lane for lane in range(MINHASHES) if lane not in had]
                choices = [free[roll(len(free))] for _ in range(_CHOICES)]
                lanes = tuple(sorted((*had, min(choices, key=lambda lane: uses[field, lane]))))
            pieces |= dict.fromkeys(names if field in names else [field], lanes)
            if roll(100) >= _AGAIN_PERCENT:
                break
    return pieces, bool(names)


def entropy_of(layout: Layout, pieces: Pieces) -> int:
    """Each MinHash of a field tells the same share of what the earlier ones have left untold."""
    fields = layout.fields
    return sum(_told(fields[at].entropy, fields[at].minhash_entropy, len(lanes)) for at, lanes in pieces.items())


@cache
def _told(entropy: int, minhash_entropy: int, lanes: int) -> int:
    untold = entropy if lanes else 0
    for _ in range(lanes):
        untold = untold * max(entropy - minhash_entropy, 0) // entropy
    return entropy - untold
