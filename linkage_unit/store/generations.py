"""What a study's run leaves on disk. Each attempt writes a folder of its own, which counts once the database says so.

    run-NUMBER-LEASE/party-POSITION.keys.npz     a ref and a key for each of the party's people, in blocks
    run-NUMBER-LEASE/party-POSITION.people.npz   their refs and filters, if the run changed them
    run-NUMBER-LEASE/memory.npz                  what the matcher needs at the next run

Only a standing study has the last two. An unchanged party's people stay in the folder of the run that last changed
them. Every file is an archive with checksums, as `archives.py` describes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from linkage_unit.store import archives
from linkage_unit.store.disk import make_folder
from linkage_unit.store.folder import DataFolder
from linkage_unit.store.models import Party, Run
from linkage_unit.store.sums import Sums
from protocol.wire import Chunk

_PEOPLE_PER_BLOCK = 2**15  # a page of keys reads and checks whole blocks, and this many make one of 1 MiB
_MEMORY = "memory-"  # before each of the matcher's names, so that none can be `format` or `names`
_KEPT, _KEYS = "A file that the study keeps", "The file of your keys"


@dataclass(frozen=True)
class Generation:
    """The folder of one attempt at a run. A read raises `DamagedError` if a file is not as it was written."""

    path: Path

    @classmethod
    def of(cls, folder: DataFolder, run: Run, lease: int | None = None) -> Self:
        """The folder that the holder of `lease` writes to or, without one, the folder that has the run's result."""
        return cls(folder.project_folder(run.project_id) / f"run-{run.number}-{lease or run.result_lease}")

    @classmethod
    def holding(cls, folder: DataFolder, party: Party) -> Self | None:
        """The folder that has the party's people, if a run has kept any."""
        return cls(folder.project_folder(party.project_id) / party.generation) if party.generation else None

    @property
    def name(self) -> str:
        """What `Party.generation` stores."""
        return self.path.name

    @property
    def memory_file(self) -> Path:
        """Where the matcher's memory lies."""
        return self.path / "memory.npz"

    def keys_file(self, position: int) -> Path:
        """Where a party's keys lie."""
        return self.path / f"party-{position}.keys.npz"

    def people_file(self, position: int) -> Path:
        """Where a party's refs and filters lie."""
        return self.path / f"party-{position}.people.npz"

    def create(self) -> None:
        """Call it under the lease. No write makes the folder, so a job that has lost its lease cannot bring it back."""
        make_folder(self.path)

    def write_people(self, position: int, people: Chunk) -> None:
        """Stores all of a party's records, sorted by ref."""
        archives.write(self.people_file(position), {"refs": people.refs, "filters": people.filters})

    def read_people(self, position: int) -> Chunk:
        """What `write_people` stored."""
        return Chunk(**archives.read(_KEPT, self.people_file(position), ["refs", "filters"]))

    def read_refs(self, position: int) -> NDArray[np.uint8]:
        """The refs of `read_people` alone."""
        return archives.read(_KEPT, self.people_file(position), ["refs"])["refs"]

    def write_memory(self, memory: Mapping[str, NDArray[Any]]) -> None:
        """Stores the matcher's arrays."""
        archives.write(self.memory_file, {_MEMORY + name: array for name, array in memory.items()})

    def read_memory(self) -> archives.Arrays:
        """What `write_memory` stored."""
        return {name.removeprefix(_MEMORY): array for name, array in archives.read(_KEPT, self.memory_file).items()}

    def write_keys(self, position: int, refs: NDArray[np.uint8], keys: NDArray[np.uint8]) -> Sums:
        """Stores a party's result."""
        rows, sums = np.hstack([refs, keys]), Sums()
        blocks = np.split(rows, range(_PEOPLE_PER_BLOCK, len(refs), _PEOPLE_PER_BLOCK))
        archives.write(self.keys_file(position), {str(number): block for number, block in enumerate(blocks)})
        sums.add(rows.ravel().data)
        return sums

    def read_keys(self, position: int, start: int, stop: int) -> bytes:
        """The ref and the key of each person from `start` up to `stop`, which must not pass the party's last."""
        if start >= stop:
            return b""
        first, skipped = divmod(start, _PEOPLE_PER_BLOCK)
        names = map(str, range(first, (stop - 1) // _PEOPLE_PER_BLOCK + 1))
        blocks = archives.read(_KEYS, self.keys_file(position), names)
        return np.concatenate(list(blocks.values()))[skipped : skipped + stop - start].tobytes()
