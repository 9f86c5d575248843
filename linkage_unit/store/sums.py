"""The length and the checksums of a party's result, which the database keeps apart from the result's file."""

import zlib
from typing import IO

from pydantic import BaseModel

from protocol.messages import ResultSum

BLOCK_BYTES = 2**20  # a page is checked in whole blocks


class Sums(BaseModel):
    """`crcs[i]` is the CRC-32 of everything up to the end of block i. So the last is that of the whole result."""

    length: int = 0
    crcs: list[int] = []

    def add(self, content: memoryview) -> None:
        """Takes in the next bytes of the result."""
        while content:
            if not self.length % BLOCK_BYTES:
                self.crcs.append(self._before(len(self.crcs)))
            piece = content[: BLOCK_BYTES - self.length % BLOCK_BYTES]
            self.crcs[-1] = zlib.crc32(piece, self.crcs[-1])
            self.length += len(piece)
            content = content[len(piece) :]

    def read(self, file: IO[bytes], start: int, stop: int) -> bytes | None:
        """That range of the result, or None unless the blocks that it lies in are as they were written."""
        if start >= stop:
            return b""
        first, last = start // BLOCK_BYTES, (stop - 1) // BLOCK_BYTES
        skipped = file.seek(first * BLOCK_BYTES)
        blocks = file.read((last + 1 - first) * BLOCK_BYTES)
        is_sound = zlib.crc32(blocks, self._before(first)) == self.crcs[last]
        return blocks[start - skipped : stop - skipped] if is_sound else None

    def shown(self, width: int) -> ResultSum:
        """What the party is told, if a pair or a person's key takes `width` bytes."""
        return ResultSum(count=self.length // width, crc32=self._before(len(self.crcs)))

    def _before(self, block: int) -> int:
        return self.crcs[block - 1] if block else 0
