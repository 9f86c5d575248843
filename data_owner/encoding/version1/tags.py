"""From signatures to each slot's keyed value, whose first four bytes are the tag, and to the dummy in its place."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding.minhashes import FIELD_BYTES, PRESENT, BlockFunction, Columns
from data_owner.encoding.runs import Values
from protocol.match_keys.layout import SLOTS_1, Layout
from protocol.match_keys.version1.recipes import BLOCK_BYTES, WHOLE, WHOLE_BYTES, recipes_of

_AT_ONCE = 2**13  # rows, whose blocks stay in the processor's cache


class Tagger:
    """The owners' common keys, one for each slot, so that tags of different slots are unrelated."""

    def __init__(self, layout: Layout, master: bytes) -> None:
        self.layout, self.recipes = layout, recipes_of(layout)
        self._functions = [BlockFunction(master, f"1/slot/{slot}") for slot in range(len(self.recipes))]
        self._bytes = [
            [
                FIELD_BYTES * field + number + more
                for field, number in recipe.parts
                for more in range(WHOLE_BYTES if number == WHOLE else 1)
            ]
            for recipe in self.recipes
        ]

    def is_complete(self, slot: int, columns: Columns) -> NDArray[np.bool_]:
        """Whether each row has all the fields of the slot's recipe."""
        fields = {field for field, _ in self.recipes[slot].parts}
        present = (columns[FIELD_BYTES * field + PRESENT] for field in fields)
        return np.asarray(reduce(np.bitwise_and, present), np.bool_)

    def values(self, slot: int, columns: Columns) -> Values:
        """The first eight bytes of the slot's function of each row's parts."""
        values = np.empty(columns.shape[1], "<u8")
        blocks = np.zeros((min(len(values), _AT_ONCE), BLOCK_BYTES), np.uint8)
        for start in range(0, len(values), _AT_ONCE):
            part = columns[:, start : start + _AT_ONCE]
            own = blocks[: part.shape[1]]
            for place, byte in enumerate(self._parts(slot, part)):
                own[:, place] = byte
            values[start : start + _AT_ONCE] = self._functions[slot](own)[:, 0]
        return values

    def short_inputs(self, slot: int, columns: Columns) -> NDArray[np.uint32] | None:
        """Each row's parts as one number, if they fit. Rows with one number have one value."""
        if len(self._bytes[slot]) > 4:
            return None
        inputs = np.zeros(columns.shape[1], np.uint32)
        for byte in self._parts(slot, columns):
            inputs <<= 8
            inputs |= byte
        return inputs

    def _parts(self, slot: int, columns: Columns) -> Iterator[NDArray[np.uint8]]:
        """Each byte of the slot's parts, for all rows."""
        mirror = self.layout.swappable if self.recipes[slot].mirrored else None
        for byte in self._bytes[slot]:
            field, number = divmod(byte, FIELD_BYTES)
            if mirror and field in mirror:
                both = (columns[FIELD_BYTES * name + number] for name in mirror)
                yield np.minimum(*both) if field == mirror[0] else np.maximum(*both)
            else:
                yield columns[byte]


class Dummies:
    """What stands in a slot in place of its tag, under a key that only this owner has.

    A dummy depends on the person's ref and on the value that it hides. So it is the same in a repeated upload, and
    changes with a correction exactly when a tag would. A closed slot hides nothing, and has dummies of its own: when it
    closes or opens between two submissions everybody's value changes, so the change does not show who had a tag.
    """

    def __init__(self, ref_key: bytes) -> None:
        self._function, self._for_closed = BlockFunction(ref_key, "1/dummy"), BlockFunction(ref_key, "1/closed")

    def closed(self, refs: NDArray[np.uint8]) -> NDArray[np.uint32]:
        """[person, slot]: each person's vector if every slot were closed."""
        blocks = np.empty((len(refs), SLOTS_1 // 4, 2), "<u8")
        blocks[:, :, 0], blocks[:, :, 1] = refs.view("<u8")[:, :1], np.arange(SLOTS_1 // 4)
        return self._for_closed(blocks).view("<u4").reshape(len(refs), SLOTS_1)

    def __call__(self, refs: NDArray[np.uint8], values: Values) -> Values:
        """Eight bytes for each ref and value. The first four are the dummy, and the others may decide a draw."""
        blocks = np.empty((len(values), 2), "<u8")
        blocks[:, 0], blocks[:, 1] = refs.view("<u8")[:, 0], values
        return self._function(blocks)[:, 0]
