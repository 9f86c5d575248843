"""Which parts of a record go into each slot. docs/spec/match-keys-1.md specifies the draw, which never changes.

A slot is of use in a file if its parts say a little more than is needed to pick one person out of it. The size of the
files is not known beforehand, so the slots form a ladder, from recipes for a thousand people up to ten million.
"""

import hashlib
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from protocol.match_keys.layout import SLOTS_1, Layout

MINHASHES = 28  # of each field. With fewer, the chance of which tokens they fall on costs links
WHOLE = MINHASHES  # the number of the part that is a field's whole value
WHOLE_BYTES = 3  # a MinHash takes one
BLOCK_BYTES = 16  # a recipe's parts fill at most one block of AES

# These gave the best links in a search over public and generated tasks. Entropies are in tenths of a bit.
_LOWEST, _HIGHEST = 120, 280  # the ladder's ends. Most rungs are low, since small files can use the high ones too
_WHOLE_PERCENT = 5  # of the parts; more link more namesakes
# How often a field gets a second part before the next field's first, by the number of fields. Such recipes need fewer
# fields, and so outlast blanks. But with three fields in all, two of them are often a stranger's.
_AGAIN_PERCENT = (15, 15, 15, 15, 40, 50, 55)
_MIRRORED_PERCENT = 10
_TELLING = 80  # a field with this entropy makes a slot half as strong again, and sex or an initial in proportion
_CHOICES = 4  # of a MinHash, of which the least used is taken, so that all count about equally
_ATTEMPTS = 8  # at a recipe that no earlier slot has; a schema of a few categories has no 256 different ones
_ROUNDS = 4  # through the fields

Part = tuple[int, int]  # a field's place in the layout, and the number of one of its MinHashes or `WHOLE`


class Recipe(NamedTuple):
    """One slot: its `parts`, their assumed `entropy`, and the `weight` that its agreement adds to a pair's score.

    A `mirrored` recipe has the same parts of both swappable fields, and does not mind which field each came from.
    """

    parts: tuple[Part, ...]
    mirrored: bool
    entropy: int
    weight: int


@lru_cache(16)
def recipes_of(layout: Layout) -> tuple[Recipe, ...]:
    """A recipe for each slot, the weakest first."""
    recipes: list[Recipe] = []
    uses = Counter[Part]()
    for slot in range(SLOTS_1):
        target = _LOWEST + (_HIGHEST - _LOWEST) * slot**2 * (slot + SLOTS_1) // (2 * SLOTS_1**3)
        for attempt in range(_ATTEMPTS):
            if (recipe := _draw(layout, target, _dice(slot, attempt), uses)) not in recipes:
                break
        recipes.append(recipe)
        uses.update(recipe.parts)
    return tuple(recipes)


def _dice(slot: int, attempt: int) -> Callable[[int], int]:
    """A function that gives the next number below its argument."""
    stream = iter(hashlib.shake_128(b"pivotlink/match-keys/1/recipe" + bytes([slot, attempt])).digest(8192))
    return lambda sides: (next(stream) << 8 | next(stream)) % sides


def _draw(layout: Layout, target: int, roll: Callable[[int], int], uses: Counter[Part]) -> Recipe:
    fields = layout.fields
    order = sorted(range(len(fields)), key=[roll(2**16) for _ in fields].__getitem__)
    if roll(2):  # so that a required field is in enough slots to be judged
        order.sort(key=lambda field: not fields[field].required)
    names = layout.swappable if roll(100) < _MIRRORED_PERCENT else None
    if names:  # the two take their parts together, at the turn of the earlier one
        order.remove(max(names, key=order.index))
    parts: dict[int, list[int]] = {}

    for _, field in product(range(_ROUNDS), order):
        for _ in range(1 + (roll(100) < _AGAIN_PERCENT[min(len(fields), 6)])):
            is_whole = roll(100) < _WHOLE_PERCENT or not fields[field].minhash_entropy
            _, number = min((uses[field, drawn], drawn) for drawn in [roll(MINHASHES) for _ in range(_CHOICES)])
            had = parts.get(field, [])
            if _entropy(layout, parts) < target and WHOLE not in had:
                own = [WHOLE] if is_whole else sorted({*had, number})
                grown = parts | dict.fromkeys(names if names and field in names else [field], own)
                if sum(WHOLE_BYTES if each == [WHOLE] else len(each) for each in grown.values()) <= BLOCK_BYTES:
                    parts = grown

    weight = 64
    for used in (fields[place] for place in sorted(parts)):
        weight += weight * used.weight * min(used.entropy, _TELLING) // (20 * _TELLING)
    listed = tuple((field, number) for field in sorted(parts) for number in parts[field])
    return Recipe(listed, bool(names and names[0] in parts), _entropy(layout, parts), min(weight, 2**20))


def _entropy(layout: Layout, parts: dict[int, list[int]]) -> int:
    """Each MinHash of a field tells the same share of what the earlier ones have left untold."""
    total = 0
    for place, numbers in parts.items():
        field = layout.fields[place]
        untold = field.entropy
        for number in numbers:
            untold = 0 if number == WHOLE else untold * max(field.entropy - field.minhash_entropy, 0) // field.entropy
        total += field.entropy - untold
    return total
