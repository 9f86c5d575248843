"""What an owner uploads with match keys: each person's slots, and the patterns of the file's decoys."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding.interface import Filters, Roles, Seat
from data_owner.encoding.minhashes import BlockFunction
from data_owner.encoding.runs import ROW_BITS, Numbers, Values, is_large, rows_of
from data_owner.encoding.slots.decoys import summarise
from data_owner.encoding.slots.file import File, Flags
from data_owner.encoding.slots.gate import admit
from data_owner.encoding.slots.ladder import recipes_for, records_for
from data_owner.encoding.slots.sealing import Sealer
from protocol.match_keys.layout import RECORD_SLOTS, TAG_BYTES, Decoys, Layout
from protocol.match_keys.patterns import Patterns, patterns_of, tally
from protocol.wire import ranks_of

_SLOTS_AT_ONCE = 2**19  # whose working takes about 100 MB with five fields


class Slots:
    """The slots of a whole file. Making this finds which tags may be sent, and `of` then gives any people's records.

    `people` has the person of each of the `signatures` and never decreases, and `refs[p]` is the ref of person p.
    `keys` are the owners' master key and this owner's ref key. Without `roles`, everybody is sent with tags.
    """

    def __init__(
        self,
        signatures: Filters,
        people: NDArray[np.integer],
        refs: NDArray[np.uint8],
        layout: Layout,
        keys: tuple[bytes, bytes],
        seat: Seat,
        *,
        roles: Roles | None = None,
        with_decoys: bool = True,
        records: int | None = None,
        on_progress: Callable[[float], None] = lambda share: None,
    ) -> None:
        refs = np.ascontiguousarray(refs)
        self._seeds = refs.view("<u8")[:, 0]
        self._file = file = File(signatures, people.astype(np.int64), ranks_of(refs), layout, keys[0])
        self.records = records or records_for(layout, len(refs))  # of each person
        self._sealer, self._recipes = Sealer(layout, *keys), recipes_for(layout, len(refs), seat.partners, self.records)
        self.slots = RECORD_SLOTS * self.records
        draw = BlockFunction(keys[1], "2/draw")(np.zeros(2, np.uint64))[0, 0] | 1
        roles = roles or Roles(*np.ones((2, len(refs)), np.bool_))
        self._tags, self.real_tags, self._decoys = admit(
            file, self._recipes, self.slots, seat, roles, draw, on_progress, with_decoys=with_decoys
        )

        self._variants = np.bincount(file.people)
        self._starts = np.empty(len(refs), np.int64)
        starts = np.flatnonzero(np.diff(file.people, prepend=-1))
        self._starts[file.people[starts]] = starts
        self.duplicates = len(refs) - file.holder_count
        # Those who send only dummies make no pairs with other files, so the decoys need not stand for them.
        self._apart = min(file.holder_count + int(np.count_nonzero(~roles.has_tags)), len(refs))

    @property
    def is_large(self) -> bool:
        """Whether the records are made in kernels."""
        return is_large(len(self._file.people))

    def of(self, people: NDArray[np.integer]) -> Filters:
        """The records of these people, who are among those sent: `self.records` for each, one after another."""
        records = np.empty((len(people) * self.records, self._file.layout.record_bytes), np.uint8)
        size = _SLOTS_AT_ONCE // self.slots
        for start in range(0, len(people), size):
            part, own = people[start : start + size], records[start * self.records :][: size * self.records]
            if self.is_large:
                self._fill(part, own)
            else:
                own[:] = self._records(part)
        return records

    def _fill(self, people: NDArray[np.integer], records: Filters) -> None:
        """As `_records`, in kernels."""
        from data_owner.encoding.kernels import NAME_BITS, SLOT_BITS, list_slots

        file, variants = self._file, self._variants[people]
        rows, owners = rows_of(self._starts[people], variants), np.arange(len(people)).repeat(variants)
        columns, seeds = file.columns.take(rows, axis=1), self._seeds[people][owners]
        inputs, firsts = self._sealer.inputs(file.compared(columns), seeds), np.append(0, np.cumsum(variants))
        listing, size = partial(list_slots, self._listed, self._tags, columns, rows), 2**SLOT_BITS // self.slots
        blocks, names = np.empty((2**SLOT_BITS, 2), np.uint64), np.empty(2**SLOT_BITS + 1, np.uint32)
        for start in range(0, len(people), size):
            lacking, own = self.slots - self.real_tags[people[start : start + size]], firsts[start : start + size + 1]
            real, count = listing(np.arange(own[0], own[-1]), lacking[:0], blocks, names), len(lacking) * self.slots
            if real < count:
                listing(own[:-1][lacking > 0], lacking[lacking > 0], blocks[real:], names[real:])
                blocks[real:count, 0] += seeds.take(names[real:count] & 2**NAME_BITS - 1)
            filled = records[start * self.records :][: len(lacking) * self.records]
            self._sealer.fill(filled, self.slots, (blocks[:real], blocks[real:count]), names, owners - start, inputs)

    @cached_property
    def _listed(self) -> tuple[Numbers, Numbers, Values]:
        """The recipes as `list_slots` takes them."""
        terms, factors = map(np.concatenate, zip(*map(self._file.terms, self._recipes), strict=True))
        spans = pairwise(accumulate((len(recipe.pieces) for recipe in self._recipes), initial=0))
        listed = [(recipe.number, *span, recipe.mirrored) for recipe, span in zip(self._recipes, spans, strict=True)]
        return np.array(listed, np.int64), terms, factors

    def _records(self, people: NDArray[np.integer]) -> Filters:
        counts = self._variants[people]
        firsts = np.cumsum(counts) - counts
        rows = rows_of(self._starts[people], counts)
        is_real = self._tags.take(rows >> 3, axis=1) & (0x80 >> (rows & 7)).astype(np.uint8) != 0
        # The slots that are left get dummies, from the first recipes in which a person's first row has no tag.
        lacking = self.slots - self.real_tags[people]
        is_dummy, short = np.zeros_like(is_real), np.flatnonzero(lacking)
        is_free = ~is_real[:, firsts[short]]
        is_dummy[:, firsts[short]] = is_free & (is_free.cumsum(axis=0, dtype=np.int16) <= lacking[short])

        own_rows, secrets, atoms = map(np.concatenate, zip(*self._sealed(rows, is_real, is_dummy), strict=True))
        owners = np.arange(len(people), dtype=np.uint16).repeat(counts).take(own_rows)
        order = np.argsort(owners, kind="stable").reshape(len(people), self.slots)
        tags = (secrets & 2 ** (8 * TAG_BYTES) - 1).take(order) << 16 | np.arange(self.slots, dtype=np.uint64)
        tags.sort(axis=1)
        by_tag = np.take_along_axis(order, (tags & 0xFFFF).view(np.int64), axis=1).ravel()
        records = len(people) * self.records
        packed_tags = tags.astype("<u8", copy=False).view("<u2").reshape(-1, 4)[:, 1:].reshape(records, -1)
        return np.hstack([packed_tags.view(np.uint8), atoms.take(by_tag, axis=0).view(np.uint8).reshape(records, -1)])

    def _sealed(
        self, rows: Numbers, is_real: Flags, is_dummy: Flags
    ) -> list[tuple[Numbers, Values, NDArray[np.uint32]]]:
        """For each recipe: the places of the rows that have a slot of it, and those slots' secrets and atoms."""
        file, sealer = self._file, self._sealer
        columns, seeds = file.columns.take(rows, axis=1), self._seeds[file.people[rows]]
        inputs, sealed = sealer.inputs(file.compared(columns), seeds), []
        for recipe, real, dummy in zip(self._recipes, is_real, is_dummy, strict=True):
            real, dummy = np.flatnonzero(real), np.flatnonzero(dummy)
            if not len(own := np.concatenate([real, dummy])):
                continue
            values = file.values(recipe, columns)
            secrets = np.concatenate(
                [
                    sealer.secrets(values.take(real), recipe, are_real=True),
                    sealer.secrets(values.take(dummy) + seeds.take(dummy), recipe, are_real=False),
                ]
            )
            sealed.append((own, secrets, sealer.atoms(secrets, sealer.chosen(recipe, inputs.take(own, axis=0)))))
        return sealed

    def decoys(self) -> Decoys:
        """What goes with the seal."""
        return summarise(self.decoy_patterns(), len(self._variants), self._apart, self._file.layout)

    def decoy_patterns(self) -> Patterns:
        """What the linkage unit would see of each pair of holders in the decoys, if they were in different files."""
        file, sealer = self._file, self._sealer
        keys = [file.holders[ones] << ROW_BITS | file.holders[others] for ones, others in self._decoys]
        pairs, slots = np.unique(np.concatenate(keys), return_counts=True)
        tallies = np.zeros((len(pairs), len(file.layout.fields), 3), np.uint16)
        for recipe, rows, own in zip(self._recipes, self._decoys, keys, strict=True):
            if len(own):
                columns = file.columns.take(rows.ravel(), axis=1)
                secrets = sealer.secrets(file.values(recipe, columns), recipe, are_real=True)
                inputs = sealer.inputs(file.compared(columns), self._seeds[file.people[rows.ravel()]])
                atoms = sealer.atoms(secrets, sealer.chosen(recipe, inputs))
                np.add.at(tallies, np.searchsorted(pairs, own), tally(*np.split(atoms, 2)))
        return patterns_of(tallies, slots)
