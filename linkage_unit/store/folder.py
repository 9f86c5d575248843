"""The data folder, version 1.

    pivotlink.json                        the version, and the database that the folder belongs to
    projects/ID/work/ROLE/NUMBER.chunk    a chunk's refs, then its filters
    projects/ID/work/checkpoints-RELEASE/ a job's finished batches
    projects/ID/ROLE-LEASE.pairs          an owner's result: 32 bytes a pair, sorted

`work` is removed when the run ends.
"""

import hashlib
import io
import re
import secrets
import shutil
import tempfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from linkage_unit.settings import RELEASE
from linkage_unit.store.disk import make_folder, require_room
from linkage_unit.store.models import StoredChunk
from plumbing.files import atomic_file, sync_folder
from protocol.errors import PivotlinkError
from protocol.messages import Role
from protocol.wire import REF_BYTES, Chunk

PAIR_BYTES = 2 * REF_BYTES
PROJECT_ID = re.compile(r"[0-9a-f]{32}")


class DamagedUploadError(PivotlinkError):
    """A chunk's file is not what was acknowledged."""


def new_project_id() -> str:
    return secrets.token_hex(16)


def chunk_content(chunk: Chunk) -> bytes:
    return chunk.refs.tobytes() + chunk.filters.tobytes()


class DataFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._projects = root / "projects"

    def scratch(self) -> IO[bytes]:
        """A file with no name, which vanishes with the process however that ends."""
        return tempfile.TemporaryFile(dir=self.root)

    def project_ids(self) -> list[str]:
        return [path.name for path in self._projects.glob("*") if PROJECT_ID.fullmatch(path.name)]

    def write_chunk(self, chunk: StoredChunk, content: bytes) -> None:
        require_room(self.root, len(content))
        path = self._chunk(chunk)
        for folder in reversed(path.parents[:4]):
            make_folder(folder)
        with atomic_file(path, concurrent=True) as file:
            file.write(content)

    def read_refs(self, chunk: StoredChunk) -> NDArray[np.uint8]:
        return np.fromfile(self._chunk(chunk), np.uint8, chunk.records * REF_BYTES).reshape(-1, REF_BYTES)

    def read_chunk(self, chunk: StoredChunk) -> Chunk:
        content = self._chunk(chunk).read_bytes()
        if hashlib.sha256(content).digest() != chunk.digest:
            raise DamagedUploadError(
                "An upload was damaged on the linkage unit's disk. Tell its operator, and start a new project."
            )
        refs, filters = np.split(np.frombuffer(content, np.uint8), [chunk.records * REF_BYTES])
        return Chunk(refs.reshape(chunk.records, -1), filters.reshape(chunk.records, -1))

    def prune_chunks(self, project_id: str, role: Role, keep: Collection[StoredChunk]) -> None:
        for path in set((self._work(project_id) / role).glob("*")) - {self._chunk(chunk) for chunk in keep}:
            path.unlink()

    def load_checkpoint(self, project_id: str, name: str) -> NDArray[Any] | None:
        path = self._checkpoint(project_id, name)
        return np.load(path) if path.exists() else None

    def save_checkpoint(self, project_id: str, name: str, array: NDArray[Any]) -> bool:
        """Returns whether the checkpoint is a new one."""
        require_room(self.root, array.nbytes)
        path = self._checkpoint(project_id, name)
        new = not path.exists()
        make_folder(path.parent)
        content = io.BytesIO()  # given a real file, numpy reports a full disk without its error number
        np.save(content, array, allow_pickle=False)
        with atomic_file(path, concurrent=True) as file:
            file.write(content.getbuffer())
        return new

    def write_pairs(self, project_id: str, role: Role, lease: int, blocks: Iterable[NDArray[np.uint8]]) -> None:
        with atomic_file(self._pairs(project_id, role, lease)) as file:
            for block in blocks:
                require_room(self.root, block.nbytes)
                file.write(block.tobytes())

    def read_pairs(self, project_id: str, role: Role, lease: int, offset: int, limit: int) -> tuple[bytes, bool]:
        """A page of pairs, and whether more follow."""
        with self._pairs(project_id, role, lease).open("rb") as file:
            size = file.seek(0, io.SEEK_END)
            file.seek(min(offset * PAIR_BYTES, size))
            return file.read(limit * PAIR_BYTES), file.tell() < size

    def remove_work(self, project_id: str) -> None:
        self._remove(self._work(project_id))

    def remove_project(self, project_id: str) -> None:
        self._remove(self._projects / project_id)

    def _remove(self, folder: Path) -> None:
        # The move cuts off a job that is still writing. After a crash, the sweep finds a project that has no row.
        doomed = self._projects / new_project_id()
        with suppress(FileNotFoundError):
            folder.rename(doomed)
            shutil.rmtree(doomed)
            sync_folder(folder.parent)

    def _work(self, project_id: str) -> Path:
        return self._projects / project_id / "work"

    def _chunk(self, chunk: StoredChunk) -> Path:
        return self._work(chunk.project_id) / chunk.role / f"{chunk.number}.chunk"

    def _checkpoint(self, project_id: str, name: str) -> Path:
        # Another release may cut its batches differently, so it starts the job afresh.
        return self._work(project_id) / f"checkpoints-{RELEASE}" / f"{name}.npy"

    def _pairs(self, project_id: str, role: Role, lease: int) -> Path:
        return self._projects / project_id / f"{role}-{lease}.pairs"
