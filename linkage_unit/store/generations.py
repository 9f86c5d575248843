"""Each attempt at a study's run writes a folder of its own, a *generation*, which counts once the database says so.

    run-NUMBER-LEASE/party-POSITION.keys.npz     a row of the result for each of the party's people, in blocks
    run-NUMBER-LEASE/party-POSITION.people.npz   their refs and filters, if the run changed them
    run-NUMBER-LEASE/party-POSITION.undo.npz     beside those, the records of its undo log, as `undo.py` describes
    run-NUMBER-LEASE/memory.npz                  what the matcher needs at the next run
    run-NUMBER-LEASE/party-POSITION.memory.npz   beside that, the earlier memory of the party's undo log

Only a standing study has any but the first. An unchanged party's people stay in the folder of the run that last changed
them. Every file is an archive with checksums, as `archives.py` describes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from linkage_unit.rows import Records
from linkage_unit.store import archives
from linkage_unit.store.archives import Sums, make_folder
from linkage_unit.store.folder import DataFolder
from linkage_unit.store.models import Party, Run
from linkage_unit.store.undo import EarlierMemory, EarlierRecords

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

    def undo_log_file(self, position: int) -> Path:
        """Where the records of a party's undo log lie."""
        return self.path / f"party-{position}.undo.npz"

    def earlier_memory_file(self, position: int) -> Path:
        """Where the memory of a party's undo log lies."""
        return self.path / f"party-{position}.memory.npz"

    def create(self) -> None:
        """Call it under the lease. No write makes the folder, so a job that has lost its lease cannot bring it back."""
        make_folder(self.path)

    def write_people(self, position: int, people: Records) -> Records:
        """Stores all of a party's records, sorted by ref. They are quicker to read from there, so it returns those."""
        archives.write(path := self.people_file(position), {"refs": people.refs, "filters": people.filters})
        return Records(people.refs, archives.stored_rows(_KEPT, path, "filters"))

    def read_people(self, position: int) -> Records:
        """What `write_people` stored."""
        archives.check(_KEPT, path := self.people_file(position))
        return Records(self.read_refs(position), archives.stored_rows(_KEPT, path, "filters"))

    def read_refs(self, position: int) -> NDArray[np.uint8]:
        """The refs of `read_people` alone."""
        return archives.read(_KEPT, self.people_file(position), ["refs"])["refs"]

    def write_memory(self, memory: Mapping[str, NDArray[Any]]) -> None:
        """Stores the matcher's arrays."""
        archives.write(self.memory_file, {_MEMORY + name: array for name, array in memory.items()})

    def read_memory(self) -> archives.Arrays:
        """What `write_memory` stored."""
        return {name.removeprefix(_MEMORY): array for name, array in archives.read(_KEPT, self.memory_file).items()}

    def write_undo_log(self, position: int, log: EarlierRecords) -> None:
        """Stores what the party's last file replaced."""
        archives.write(self.undo_log_file(position), log.to_arrays())

    def read_undo_log(self, position: int) -> EarlierRecords:
        """What `write_undo_log` stored."""
        return EarlierRecords.from_arrays(archives.read(_KEPT, self.undo_log_file(position)))

    def write_earlier_memory(self, position: int, memory: EarlierMemory) -> None:
        """Stores what the matcher knew before the party's last file."""
        archives.write(self.earlier_memory_file(position), memory.to_arrays())

    def read_earlier_memory(self, position: int) -> EarlierMemory:
        """What `write_earlier_memory` stored."""
        return EarlierMemory.from_arrays(archives.read(_KEPT, self.earlier_memory_file(position)))

    def write_keys(self, position: int, *columns: NDArray[np.uint8]) -> Sums:
        """Stores a party's result: its refs, their keys, and any certainties."""
        rows, sums = np.hstack(columns), Sums()
        blocks = np.split(rows, range(_PEOPLE_PER_BLOCK, len(rows), _PEOPLE_PER_BLOCK))
        archives.write(self.keys_file(position), {str(number): block for number, block in enumerate(blocks)})
        sums.add(rows.ravel().data)
        return sums

    def read_keys(self, position: int, start: int, stop: int) -> bytes:
        """The row of each person from `start` up to `stop`, which must not pass the party's last."""
        if start >= stop:
            return b""
        first, skipped = divmod(start, _PEOPLE_PER_BLOCK)
        names = map(str, range(first, (stop - 1) // _PEOPLE_PER_BLOCK + 1))
        blocks = archives.read(_KEYS, self.keys_file(position), names)
        return np.concatenate(list(blocks.values()))[skipped : skipped + stop - start].tobytes()
