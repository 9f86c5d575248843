"""A slot's tag and atoms, from the row's value in the slot's recipe. `protocol/match_keys/patterns.py` reads the atoms.

An atom is the top two bits of `a * x + b` modulo 256, where x has seven bits, and a and b come from the slot's secret.
That is Dietzfelbinger's strongly universal hash (1996): the atoms of two different x are independent and uniform, so
two equal tags show whether their bytes are equal, and nothing else. Three can show a ratio of keyed bytes too.
Under different tags they show nothing.
"""

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding.minhashes import FIELD_BYTES, MINHASHES, PRESENT, WHOLE, BlockFunction, Columns
from data_owner.encoding.runs import Numbers, Values
from data_owner.encoding.slots.ladder import RECIPES, Recipe, ladder_of
from protocol.match_keys.layout import RECORD_SLOTS, Layout
from protocol.match_keys.patterns import LANES

Inputs = NDArray[np.uint8]  # [row, byte]: the bytes that atoms are made of

_ATOMS = 16  # of a field
_AT_ONCE = 2400  # slots, whose working stays in the processor's cache


class Sealer:
    """Holds the owners' common keys, and this owner's own for dummies and blanks."""

    def __init__(self, layout: Layout, master: bytes, ref_key: bytes) -> None:
        self._layout = layout
        self._real, self._dummy = BlockFunction(master, "2/tag"), BlockFunction(ref_key, "2/dummy")
        self._atoms, self._blanks = BlockFunction(master, "2/atoms"), BlockFunction(ref_key, "2/blank")
        # Each recipe has its own secret choice and order of MinHashes. Otherwise those in which two values agree would
        # be the same in every pair with these values, and the linkage unit could count the pairs of Jon and John.
        words = BlockFunction(master, "2/lanes").streams(np.arange(RECIPES, dtype=np.uint64), MINHASHES // 4)
        lanes = words.view("<u4").argsort(axis=1, kind="stable")[:, :LANES]
        others = np.tile([WHOLE, WHOLE + 1, WHOLE + 2, PRESENT, PRESENT], (RECIPES, 1))
        self._bytes = np.hstack([lanes, others]).astype(np.uint8)
        # [recipe, field]: where the field's inputs begin. A mirrored recipe has the same for both names.
        self._sources = np.tile(FIELD_BYTES * np.arange(len(layout.fields)), (RECIPES, 1))
        mirrored = [recipe.number for recipe in ladder_of(layout) if recipe.mirrored]
        self._sources[np.ix_(mirrored, layout.swappable or ())] = FIELD_BYTES * len(layout.fields)
        self._counters = np.empty((_AT_ONCE, 2 * len(layout.fields), 2), "<u8")
        self._counters[:, :, 1] = np.arange(2 * len(layout.fields))

    def inputs(self, columns: Columns, seeds: Values) -> Inputs:
        """The rows' signatures as atoms take them. `seeds` are the first eight bytes of each row's ref.

        A blank gets bytes that no other owner can have. A further field has the lesser bytes of the two names.
        """
        fields = columns.T.copy().reshape(len(seeds), -1, FIELD_BYTES)
        is_blank = fields[:, :, PRESENT] == 0
        fields[:, :, PRESENT] = 0
        for field, rows in enumerate(map(np.flatnonzero, is_blank.T)):
            fields[rows, field] = self._blanks.streams(seeds[rows], 2, first=2 * field)
            fields[rows, field, PRESENT] = 127
        fields &= 127
        either = fields[:, self._layout.swappable or (0,)].min(axis=1, keepdims=True)
        return np.hstack([fields, either]).reshape(len(seeds), -1)

    def chosen(self, recipe: Recipe, inputs: Inputs) -> Inputs:
        """[row, 16 * field + atom]: the bytes of the recipe's atoms."""
        chosen = inputs.take((self._sources[recipe.number, :, None] + self._bytes[recipe.number]).ravel(), axis=1)
        # The last two are 0 for a value. A blank's are made from its first two, so that they differ from recipe to
        # recipe. Two blanks that happened to have equal ones would otherwise pass for different values in every slot.
        in_twos = chosen.view(np.uint16).reshape(-1, _ATOMS // 2)
        in_twos[:, -1] &= in_twos[:, 0] | 0x0101
        return np.asarray(chosen)

    def secrets(self, values: Values, recipe: Recipe, *, are_real: bool) -> Values:
        """The secret of each value in the recipe. Its low six bytes are the tag."""
        blocks = np.empty((len(values), 2), "<u8")
        blocks[:, 0], blocks[:, 1] = values, recipe.number
        return (self._real if are_real else self._dummy)(blocks)[:, 0]

    def atoms(self, secrets: Values, chosen: Inputs) -> NDArray[np.uint32]:
        """[slot, field]: the words of atoms."""
        fields = chosen.shape[1] // _ATOMS
        atoms = np.empty((len(secrets), 4 * fields), np.uint8)
        for start in range(0, len(secrets), _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            hashes = self._atoms.streams(secrets[part], fields)
            hashes *= chosen[part]
            hashes += self._atoms.streams(secrets[part], fields, first=fields)
            # The product gathers the top two bits of a word's four bytes in its own top byte.
            atoms[part] = (hashes.view("<u4") >> 6 & 0x03030303) * np.uint32(0x01041040) >> 24
        return atoms.view("<u4")

    def fill(
        self,
        records: NDArray[np.uint8],
        slots: int,
        blocks: tuple[Values, Values],
        names: NDArray[np.uint32],
        owners: Numbers,
        inputs: Inputs,
    ) -> None:
        """All of the above in kernels, for the `records` of some people who have so many `slots` each.

        The `blocks` of their tags and of their dummies, and the `names` of both, are as from `list_slots`. `owners` has
        each row's person among them.
        """
        from data_owner.encoding import kernels

        secrets = self._real(blocks[0])
        if len(blocks[1]):
            secrets = np.concatenate([secrets, self._dummy(blocks[1])])
        nearly = np.empty((len(secrets) // slots, slots), np.uint32)
        kernels.deal(secrets, names, owners, np.arange(0, nearly.size, slots), nearly.ravel())
        nearly.sort(axis=1)  # three times as fast as with all 48 bits

        size, tags, words = len(self._counters) // slots, records.view(np.uint16), records.view(np.uint32)
        for start in range(0, len(nearly), size):
            own, first = nearly[start : start + size], start * slots // RECORD_SLOTS
            kernels.put_in_order(own, secrets, self._counters, tags[first:])
            keys = self._atoms(self._counters[: own.size]).view(np.uint8)
            kernels.seal(own.ravel(), secrets, inputs, self._bytes, self._sources, keys, words[first:])
