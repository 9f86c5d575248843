"""Which of a file's tags may be sent: those that are rare, and that nobody else in the file has.

What a linkage unit can learn grows with the pairs of strangers that it sees, so the *gate* bounds how many strangers
may be expected to have a tag. A record with a blank needs commoner tags than a complete one, and its partner must have
sent them too. So each recipe has one owner whose *turn* it is. That owner's records, and everybody's records with a
blank, pass a wider gate. Two complete records never share a tag through it.

A person takes the first such tags in the order of the recipes, up to the number of slots. So someone with a blank or a
common name goes further along the recipes, and sends as many tags as anybody.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import sqrt
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.encoding.interface import Roles, Seat
from data_owner.encoding.minhashes import FIELD_BYTES, PRESENT
from data_owner.encoding.runs import Numbers, find_runs
from data_owner.encoding.slots.file import File, Flags
from data_owner.encoding.slots.frequencies import DECOY_NARROW, DECOY_WIDE, TAG_NARROW, TAG_WIDE
from data_owner.encoding.slots.ladder import Recipe, is_personal, of_a_household

# A tag may be expected in so many strangers. These are the widest gates under which the attacks of
# docs/measurements/privacy.md keep within their limits. A stranger who shares a whole value, or three MinHashes, tells
# the linkage unit far more.
_NARROW, _NARROW_FOR_WHOLE, _WIDE, _NEARLY_WHOLE = 0.17, 0.06, 0.2, 3
_HALVED_AT = 48  # the place among the recipes; later ones find fewer pairs that no earlier one has found
_SMALL = 2000  # people. With fewer, a list of them leaves an attacker few to choose from
_AMONG_SEVERAL = 0.75  # owners, who may each have a tag
_IN_STANDING = 0.55  # where an earlier holder keeps a tag that a later one would have cancelled

# Relatives in different files would share a household's tags, and whoever knew one would know the others' surname. So
# a recipe with nothing personal has no narrow gate, and only a blank personal field widens it. Some such recipes are
# nobody's turn, and have both gates in a file where under this share of the people have a housemate, times the other
# owners. With many owners, each of whom may have one member of a family, none is used at all.
_FEW_IN_HOUSEHOLDS, _MANY_PARTNERS = 0.05, 3
# A file that sends such tags may still have relatives in the other, as mothers have babies. So it shows fewer
# strangers, through whom a known relative would give more away. Its narrow gate is multiplied by this over its slots.
_WITH_HOUSEHOLD_TAGS = 72

_AT_ONCE = 16  # recipes, so that Ctrl-C need not wait for all
_FEW_ROWS = 20_000  # for which threads cost more than they save


class Admitted(NamedTuple):
    """`tags` has a bit for each recipe and row, packed along the rows, and `counts` the number of each person's tags.

    `decoys[r]` has the pairs of rows of two holders who alone have a value in recipe r, as [2, pair].
    """

    tags: NDArray[np.uint8]
    counts: Numbers
    decoys: list[Numbers]


class _Gate(NamedTuple):
    """One recipe's gate. `is_needy` marks the rows whose blanks widen it."""

    narrow: float
    wide: float
    is_needy: Flags
    is_turn: bool


class _Gates:
    def __init__(self, file: File, seat: Seat, slots: int) -> None:
        self._layout, self._seat = file.layout, seat
        fields, is_blank = file.layout.fields, file.columns[PRESENT::FIELD_BYTES] == 0
        self._lacks_any = is_blank[[field.is_telling and not field.identifying for field in fields]].any(axis=0)
        self._lacks_personal = is_blank[[field.personal for field in fields]].any(axis=0)
        self._has_households = seat.partners * _household_share(file) >= _FEW_IN_HOUSEHOLDS
        sends_household_tags = not self._has_households and seat.partners < _MANY_PARTNERS
        self._narrowing = _WITH_HOUSEHOLD_TAGS / slots if sends_household_tags else 1
        self._scale = min(sqrt(file.holder_count / _SMALL), 1)
        self._scale *= (_AMONG_SEVERAL if seat.partners > 1 else 1) * (_IN_STANDING if seat.is_standing else 1)

    def allow(self, recipe: Recipe) -> bool:
        return self._seat.partners < _MANY_PARTNERS or is_personal(recipe, self._layout)

    def of(self, recipe: Recipe, place: int) -> _Gate:
        scale, (position, partners, _) = self._scale * _HALVED_AT / (_HALVED_AT + place), self._seat
        turn = recipe.number % (partners + 1)
        if not is_personal(recipe, self._layout):
            turn = recipe.number % (partners + 2)
            if turn <= partners or self._has_households:
                return _Gate(0, _WIDE * scale, self._lacks_personal, turn == position)
        telling = (lanes for field, lanes in recipe.pieces if self._layout.fields[field].is_telling)
        narrow = _NARROW if all(0 < len(lanes) < _NEARLY_WHOLE for lanes in telling) else _NARROW_FOR_WHOLE
        return _Gate(narrow * self._narrowing * scale, _WIDE * scale, self._lacks_any, turn == position)


def admit(
    file: File,
    recipes: Sequence[Recipe],
    slots: int,
    seat: Seat,
    roles: Roles,
    draw: np.uint64,
    on_progress: Callable[[float], None],
    *,
    with_decoys: bool = True,
) -> Admitted:
    """`draw` is an odd number that only this owner knows.

    `with_decoys`, people who are not sent take their turns too, so that the decoys are those of the whole file.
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
    gates = _Gates(file, seat, slots)
    allowed = [place for place, recipe in enumerate(recipes) if gates.allow(recipe)]

    is_asked = roles.has_tags & (roles.is_sent | with_decoys)

    def examine(place: int) -> tuple[Flags, Numbers]:
        # `taken` grows meanwhile, so a thread may see too many rows as open. `has_room` below puts that right.
        gate, is_open = gates.of(recipes[place], place), is_asked & (taken < slots)
        return _examine(file, recipes[place], gate, seat.partners, roles, draw, is_open)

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
            if taken.min(initial=slots, where=is_asked) == slots:
                break
    on_progress(1)
    counts = np.empty(len(starts), np.int64)
    counts[file.people[starts]] = taken[starts]
    return Admitted(tags, counts, decoys)


def _household_share(file: File) -> float:
    """The share of the holders who have another's surname, address and the like. Without such fields, all do."""
    if not (recipe := of_a_household(file.layout)).pieces:
        return 1
    rows, goes_on = find_runs(file.values(recipe, file.columns), file.is_complete(recipe))
    ones, others = file.holders[rows[:-1][goes_on]], file.holders[rows[1:][goes_on]]
    return len(np.union1d(ones[ones != others], others[ones != others])) / file.holder_count


def _examine(
    file: File, recipe: Recipe, gate: _Gate, partners: int, roles: Roles, draw: np.uint64, is_open: Flags
) -> tuple[Flags, Numbers]:
    """Of the open rows, those that may send the recipe's tag, and its decoys."""
    is_complete = file.is_complete(recipe)
    passed = file.passes(recipe, partners, gate.narrow, gate.wide, is_open & is_complete)
    if not passed.any():
        return passed != 0, np.empty((2, 0), np.int64)
    is_usable = passed & (TAG_NARROW | TAG_WIDE * (gate.is_needy | gate.is_turn).view(np.uint8)) != 0

    values = file.values(recipe, file.columns)
    rows, goes_on = find_runs(values, is_complete & roles.has_tags, passed != 0)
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
    # In two files, only one of the two rows could have the turn.
    needed = np.where(gate.is_needy[pairs].sum(axis=0) + gate.is_turn >= 2, DECOY_WIDE, DECOY_NARROW)
    return is_usable, pairs[:, (values[pairs[0]] == values[pairs[1]]) & (passed[pairs] & needed).all(axis=0)]
