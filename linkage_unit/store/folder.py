"""The data folder, version 1.

    pivotlink.json                                   the version, and the database that the folder belongs to
    projects/ID/work/SUBMISSION/NUMBER.chunk         a chunk's refs, then its filters
    projects/ID/work/SUBMISSION/NUMBER.withdrawals   a list of refs to withdraw or to drop
    projects/ID/work/SUBMISSION/NUMBER.claims        refs, each followed by the key that is claimed for it
    projects/ID/work/SUBMISSION/NUMBER.note          bytes that only the party can read
    projects/ID/work/SUBMISSION/0.undo-key           a file, since a database's log would outlast the run
    projects/ID/work/checkpoints-run-NUMBER-RELEASE/ a run's finished batches, as `archives.py` describes
    projects/ID/RESULT-LEASE.pairs                   a party's result: sorted pairs, in the packed form
    projects/ID/run-NUMBER-LEASE/                    what a study's run has left, as `generations.py` describes

SUBMISSION is `party-POSITION-submission-NUMBER`, and RESULT is `party-POSITION-run-NUMBER`. But the first of each is
just `inviter` for position 0 and `joiner` for position 1, which is where release 1 has them. No path holds a party's
own name. `work` is removed when the project closes, and with it any checkpoints that another release left there.

The checksums of those parts and of results are in the database. A read raises `DamagedError` if a file does not fit.
"""

import hashlib
import io
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from linkage_unit.settings import RELEASE
from linkage_unit.store import archives
from linkage_unit.store.archives import Sums, damaged, expecting, make_folder, require_room
from linkage_unit.store.models import Part, Party, Run, StoredChunk, StoredList, Submission
from plumbing.files import atomic_file, durable_file, new_draft, publish, sync_folder
from protocol.pairs import PAIR_BYTES
from protocol.wire import REF_BYTES, Chunk, is_first_variant

PROJECT_ID = re.compile(r"[0-9a-f]{32}")

Content = bytes | memoryview

_FIRST_NAMES = ("inviter", "joiner")
_UPLOAD, _RESULT = "An upload", "Your result"
_PAIRS_PER_CHECK = 2**19


def new_project_id() -> str:
    """128 random bits as hex, so that no project's ID can be guessed from another's."""
    return secrets.token_hex(16)


def chunk_content(chunk: Chunk) -> memoryview:
    """The bytes of a chunk's file. They are the same whether the chunk came packed or as JSON."""
    content = np.empty(chunk.refs.size + chunk.filters.size, np.uint8)
    for own, rows in zip(np.split(content, [chunk.refs.size]), (chunk.refs, chunk.filters), strict=True):
        own.reshape(rows.shape)[:] = rows  # which copies once, where `concatenate` would flatten them first
    return content.data


def digest_of(content: Content) -> bytes:
    """The checksum of a chunk or a list. It guards against accidents, and is much faster than SHA-256."""
    return xxhash.xxh3_128_digest(content)


def has_digest(content: Content, digest: bytes) -> bool:
    """Whether the content fits a stored digest. Those of release 1 are SHA-256, and twice as long."""
    return digest == (hashlib.sha256(content).digest() if len(digest) == 32 else digest_of(content))


class DataFolder:
    """The files of every project. A write is whole and on disk when it returns, or leaves nothing under its name."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._projects = root / "projects"

    def scratch(self, size: int = 0) -> IO[bytes]:
        """A file with no name, which vanishes with the process however that ends. There is room for `size` bytes."""
        if size:
            require_room(self.root, size)
        return tempfile.TemporaryFile(dir=self.root)

    def project_ids(self) -> list[str]:
        """The projects that have a folder, whether or not the database still knows them."""
        return [path.name for path in self._projects.glob("*") if PROJECT_ID.fullmatch(path.name)]

    @contextmanager
    def draft(self, project_id: str, position: int, serial: int, content: Content) -> Iterator[Path]:
        """A file with a chunk's bytes, if it can be had. It is written with no lock, so that nobody waits."""
        draft = new_draft(self._submission(project_id, position, serial))
        try:
            try:
                if os.name == "posix":  # elsewhere an open file would keep its project from being erased
                    require_room(self.root, len(content))
                    with durable_file(draft) as file:
                        file.write(content)
            except OSError:  # the first chunk has no folder yet. `write_chunk` meets any other cause again
                draft.unlink(missing_ok=True)
            yield draft
        finally:
            draft.unlink(missing_ok=True)

    def write_chunk(self, chunk: Part, content: Content, draft: Path | None = None) -> None:
        """Stores a part's bytes, as from `chunk_content`. The caller holds the lock, and then adds the row.

        Only a submission that has records, and so has its folders on disk, may give a `draft`.
        """
        if draft and draft.exists():
            publish(draft, self.path_of(chunk))
            return
        require_room(self.root, len(content))
        path = self.path_of(chunk)
        for folder in reversed(path.parents[:4]):
            make_folder(folder)
        with atomic_file(path, concurrent=True) as file:
            file.write(content)

    def read_refs(self, chunk: StoredChunk) -> NDArray[np.uint8]:
        """A chunk's distinct refs, one a row."""
        refs = self.read_all_refs(chunk)
        return refs[is_first_variant(refs)]

    def read_all_refs(self, chunk: StoredChunk) -> NDArray[np.uint8]:
        """The ref of each of a chunk's records, once the whole file has passed its checksum."""
        return self.read_part(chunk)[: chunk.records * REF_BYTES].reshape(-1, REF_BYTES)

    def peek_refs(self, chunk: StoredChunk) -> NDArray[np.uint8]:
        """The same without the checksum, so nothing may be made of them before `require_refs`."""
        chunk.require_sound()
        with expecting(_UPLOAD, path := self.path_of(chunk)), path.open("rb") as file:
            content = file.read(chunk.records * REF_BYTES)
        if len(content) < chunk.records * REF_BYTES:
            raise damaged(_UPLOAD, path)
        return np.frombuffer(content, np.uint8).reshape(-1, REF_BYTES)

    def require_refs(self, chunk: StoredChunk, refs: NDArray[np.uint8]) -> None:
        """Raises unless the chunk's file is sound, and has these refs."""
        if not np.array_equal(self.read_all_refs(chunk), refs):
            raise damaged(_UPLOAD, self.path_of(chunk))

    def map_filters(self, chunk: StoredChunk, width: int) -> NDArray[np.uint8]:
        """The filters of a chunk that has just passed its checksum."""
        return archives.mapped(_UPLOAD, self.path_of(chunk), chunk.records * REF_BYTES, (chunk.records, width))

    def read_list(self, withdrawals: StoredList) -> NDArray[np.uint8]:
        """The refs of a withdrawal list, one a row."""
        return self.read_part(withdrawals).reshape(-1, REF_BYTES)

    def read_part(self, part: Part) -> NDArray[np.uint8]:
        """The bytes of a part's file."""
        part.require_sound()
        with expecting(_UPLOAD, path := self.path_of(part)):
            content = path.read_bytes()
        if not has_digest(content, part.digest):
            raise damaged(_UPLOAD, path)
        return np.frombuffer(content, np.uint8)

    def prune_chunks(self, submission: Submission, keep: Collection[Part]) -> None:
        """Removes every file of a submission but those of the parts to `keep`."""
        for path in set(self.folder_of(submission).glob("*")) - {self.path_of(chunk) for chunk in keep}:
            path.unlink(missing_ok=True)  # a draft's writer holds no lock

    def make_checkpoint_folder(self, run: Run) -> None:
        """Call it under the run's lease. Nothing else makes the folder, so a job that has lost it cannot."""
        make_folder(self._work(run.project_id))
        make_folder(self.checkpoint_folder(run))

    def load_checkpoint(self, run: Run, name: str) -> NDArray[Any] | None:
        """What this release saved for the run under that name, if anything."""
        path = self._checkpoint(run, name)
        return archives.read("A checkpoint", path)["batch"] if path.exists() else None

    def checkpoints(self, run: Run) -> list[Path]:
        """The files of the run's checkpoints."""
        return sorted(self.checkpoint_folder(run).glob("*.npz"))

    def save_checkpoint(self, run: Run, name: str, array: NDArray[Any]) -> bool:
        """Keeps a finished batch for the run's later attempts. Returns whether the checkpoint is a new one."""
        path = self._checkpoint(run, name)
        new = not path.exists()
        archives.write(path, {"batch": array}, concurrent=True)
        return new

    def write_pairs(self, run: Run, position: int, lease: int, blocks: Iterable[NDArray[np.uint8]]) -> Sums:
        """Stores a party's result. The name holds the lease, so that a server that has lost it overwrites nothing."""
        sums = Sums()
        with atomic_file(self.pairs_file(run, position, lease)) as file:
            for block in blocks:
                require_room(self.root, block.nbytes)
                file.write(content := block.ravel().data)
                sums.add(content)
        return sums

    def read_pairs(
        self, run: Run, party: Party, offset: int, limit: int, width: int = PAIR_BYTES
    ) -> tuple[bytes, bool]:
        """A page of a party's result from a run that is done, and whether more pairs of `width` bytes follow."""
        sums = party.result_sums
        with expecting(_RESULT, path := self.pairs_file(run, party.position)), path.open("rb") as file:
            size = file.seek(0, io.SEEK_END)
            start, stop = (min(pairs * width, size) for pairs in (offset, offset + limit))
            if sums:
                page = sums.read(file, start, stop) if size == sums.length else None
            else:  # Release 1 kept no sums. But the two results of a run are equally long.
                partners = self.pairs_file(run, 1 - party.position)
                is_cut = size % width or (partners.exists() and size < partners.stat().st_size)
                file.seek(start)
                page = None if is_cut else file.read(stop - start)
        if page is None:
            raise damaged(_RESULT, path)
        return page, stop < size

    def check_pairs(self, run: Run, party: Party, width: int) -> None:
        """Reads the whole of a party's result, and keeps none of it."""
        offset = 0
        while self.read_pairs(run, party, offset, _PAIRS_PER_CHECK, width)[1]:
            offset += _PAIRS_PER_CHECK

    def remove_work(self, project_id: str) -> None:
        """Removes a project's chunks and checkpoints, and leaves its results."""
        self._remove(self._work(project_id))

    def remove_project(self, project_id: str) -> None:
        """Removes all of a project's files."""
        self._remove(self.project_folder(project_id))

    def keep_only(self, project_id: str, paths: Collection[Path], require_lock: Callable[[], object]) -> None:
        """Removes all that a project has on disk but these files and folders. The caller holds the project's lock.

        A server that was frozen may have lost that lock, and must not take its heir's files for leftovers. So
        `require_lock` is called between the listing and the removal, and raises if it is gone.
        """
        if not (root := self.project_folder(project_id)).exists():
            return
        leftovers = list(_all_but(root, set(paths), {parent for path in paths for parent in path.parents}))
        require_lock()
        for path in leftovers:
            if path.is_dir():
                # The move cuts off a job that is still writing. What a crash leaves there is removed next time.
                shutil.rmtree(path.rename(path.with_name(secrets.token_hex(8))))
            else:
                path.unlink(missing_ok=True)
        for folder in {path.parent for path in leftovers}:
            sync_folder(folder)

    def bytes_used(self, project_id: str) -> int:
        """The size of all the project's files. Servers may be removing some meanwhile."""
        total = 0
        for folder, _, names in os.walk(self._projects / project_id):
            for name in names:
                with suppress(FileNotFoundError):
                    total += Path(folder, name).stat().st_size
        return total

    def project_folder(self, project_id: str) -> Path:
        """Where all of a project's files lie."""
        return self._projects / project_id

    def folder_of(self, submission: Submission) -> Path:
        """Where a submission's files lie."""
        return self._submission(submission.project_id, submission.position, submission.number)

    def path_of(self, part: Part) -> Path:
        """The file of a part."""
        return self._submission(part.project_id, part.position, part.submission) / f"{part.number}.{part.kind}"

    def checkpoint_folder(self, run: Run) -> Path:
        """Another release may cut its batches differently, so it has another folder, and starts the run afresh."""
        return self._work(run.project_id) / f"checkpoints-run-{run.number}-{RELEASE}"

    def pairs_file(self, run: Run, position: int, lease: int | None = None) -> Path:
        """The file that the holder of `lease` writes a party's result to or, without one, the file that counts."""
        name = f"{_name(position, 'run', run.number)}-{lease or run.result_lease}.pairs"
        return self._projects / run.project_id / name

    def _remove(self, folder: Path) -> None:
        # The move cuts off a job that is still writing. After a crash, the sweep finds a project that has no row.
        doomed = self._projects / new_project_id()
        with suppress(FileNotFoundError):
            folder.rename(doomed)
            with ThreadPoolExecutor(4) as pool:  # gigabytes take seconds to free, and the owners are waiting
                pool.map(Path.unlink, doomed.rglob("*.chunk"))
            shutil.rmtree(doomed)
            sync_folder(folder.parent)

    def _work(self, project_id: str) -> Path:
        return self._projects / project_id / "work"

    def _submission(self, project_id: str, position: int, number: int) -> Path:
        return self._work(project_id) / _name(position, "submission", number)

    def _checkpoint(self, run: Run, name: str) -> Path:
        return self.checkpoint_folder(run) / f"{name}.npz"


def _all_but(folder: Path, kept: set[Path], above_kept: set[Path]) -> Iterator[Path]:
    for path in set(folder.iterdir()) - kept:
        yield from _all_but(path, kept, above_kept) if path in above_kept else [path]


def _name(position: int, kind: str, number: int) -> str:
    if number == 1 and position < len(_FIRST_NAMES):
        return _FIRST_NAMES[position]
    return f"party-{position}-{kind}-{number}"
