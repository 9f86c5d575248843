"""Which of a file's tags may be sent: those that are rare, and that nobody else in the file has.

A person takes the first such tags in the order of the recipes, up to the number of slots. So someone with a blank or a
common name goes further along the recipes, and sends as many tags as anybody.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.encoding.interface import Roles
from data_owner.encoding.runs import ROW_BITS, Numbers, find_runs
from data_owner.encoding.slots.file import File, Flags
from data_owner.encoding.slots.ladder import Recipe, gate, is_allowed

_AT_ONCE = 16  # recipes, so that Ctrl-C need not wait for all
_FEW_ROWS = 20_000  # for which threads cost more than they save


class Admitted(NamedTuple):
    """`tags` has a bit for each recipe and row, packed along the rows, and `counts` the number of each person's tags.

    `decoys[r]` has the pairs of rows of two holders who alone have a value in recipe r, as [2, pair].
    """

    tags: NDArray[np.uint8]
    counts: Numbers
    decoys: list[Numbers]


def admit(
    file: File,
    recipes: Sequence[Recipe],
    slots: int,
    partners: int,
    roles: Roles,
    draw: np.uint64,
    on_progress: Callable[[float], None],
) -> Admitted:
    """`draw` is an odd number that only this owner knows.

    People who are not sent take their turns too, so that the decoys are those of the whole file.
    """
    roles = Roles(*(flags[file.people] for flags in roles))  # of each row
    starts = np.flatnonzero(np.diff(file.people, prepend=-1))
    variants = np.diff(starts, append=len(file.people))
    taken = np.zeros(len(file.people), np.int16)  # by each row's person
    several = np.flatnonzero(variants.repeat(variants) > 1)
    sizes = variants[variants > 1]
    firsts = np.cumsum(sizes) - sizes
    tags = np.zeros((len(recipes), -(-len(taken) // 8)), np.uint8)
    decoys = [np.empty((2, 0), np.int64)] * len(recipes)
    allowed = [place for place, recipe in enumerate(recipes) if is_allowed(recipe, file.layout, partners)]

    def examine(place: int) -> tuple[Flags, Numbers]:
        return _examine(file, recipes[place], gate(place), partners, roles, draw)

    with ThreadPoolExecutor(min(pl.thread_pool_size(), 4)) as pool:  # each takes about 60 bytes a row
        for first in range(0, len(allowed), _AT_ONCE):
            places = allowed[first : first + _AT_ONCE]
            examined = (pool.map if len(taken) > _FEW_ROWS else map)(examine, places)
            for place, (is_usable, pairs) in zip(places, examined, strict=True):
                has_room = taken < slots
                is_usable &= has_room
                if len(several):  # who may have a tag for each variant, and room for only some
                    own = is_usable[several]
                    so_far = np.cumsum(own, dtype=np.int64)
                    so_far -= (so_far - own)[firsts].repeat(sizes)
                    is_usable[several] = own = own & (taken[several] + so_far <= slots)
                    taken[several] += np.add.reduceat(own, firsts, dtype=np.int16).repeat(sizes) - own
                taken += is_usable
                tags[place], decoys[place] = np.packbits(is_usable), pairs[:, has_room[pairs].all(axis=0)]
            on_progress(first / len(allowed))
            if taken.min() == slots:
                break
    on_progress(1)
    counts = np.empty(len(starts), np.int64)
    counts[file.people[starts]] = taken[starts]
    return Admitted(tags, counts, decoys)


def _examine(
    file: File, recipe: Recipe, most: float, partners: int, roles: Roles, draw: np.uint64
) -> tuple[Flags, Numbers]:
    """The rows that may send the recipe's tag, and its decoys. `most` is the recipe's gate."""
    # The strangers who are expected to have each row's value, if every other owner's file is like this one.
    for_tags = for_decoys = np.array(float(partners * file.holder_count))
    for frequencies in (file.frequencies(*piece) for piece in recipe.pieces):
        for_tags = for_tags * frequencies.tags.take(frequencies.places)
        for_decoys = for_decoys * frequencies.decoys.take(frequencies.places)
    is_usable, may_be_decoy = (for_tags < most) & roles.has_tags, for_decoys < most

    values = file.values(recipe, file.columns)
    # Rows with one value are equally rare, unless they have the two names in each other's places.
    may_repeat = file.is_complete(recipe) if recipe.mirrored else may_be_decoy
    rows, goes_on = find_runs(values >> np.uint64(ROW_BITS), may_repeat & roles.has_tags)
    if not len(rows):
        return is_usable, np.empty((2, 0), np.int64)
    starts = np.append(0, np.flatnonzero(~goes_on) + 1)
    lengths = np.diff(starts, append=len(rows))
    holders = file.holders.take(rows)
    changes = np.add.reduceat(np.append(goes_on & (holders[1:] != holders[:-1]), False), starts, dtype=np.int64)

    # One holder's variants and duplicates send their common value once, unless one of them has been sent before.
    own = np.flatnonzero(changes == 0)
    drawn = rows[starts[own] + (values[rows[starts[own]]] * draw >> 32).astype(np.int64) % lengths[own]]
    is_free = np.logical_and.reduceat(roles.is_sent[rows], starts)[own] | ~roles.is_sent[drawn]
    drawn = drawn[is_usable[drawn] & is_free]
    is_usable[rows] = False
    is_usable[drawn] = True

    two = np.flatnonzero(changes == 1)
    pairs = np.stack([rows[starts[two]], rows[starts[two] + lengths[two] - 1]])
    return is_usable, pairs[:, (values[pairs[0]] == values[pairs[1]]) & may_be_decoy[pairs].all(axis=0)]
