"""The files of a home: its saved state, its tables and its lock.

Each file has a stamp near its end with its own length and CRC-32, so that one atomic write replaces both. It is written
with zeros there, which the sum covers and then replaces. A file without a stamp passes, since release 1 stored none:
whatever takes the stamp from another also breaks the end of the file, without which it cannot be parsed.
"""

import errno
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout
from pydantic import ValidationError

from data_owner.output.destinations import FIRST_TABLES, TABLE_FILE, replacing
from data_owner.project.passphrase import Envelope, HomeKey
from data_owner.project.state import Saved
from plumbing.files import draft_of, sync_folder
from protocol.errors import InputError

if TYPE_CHECKING:
    import polars as pl

_MARK = b"pivotlink-crc32-1:"
_ZEROS = b"0" * 24  # 16 hex digits of length, and 8 of CRC-32
_TAIL_BYTES = 2**16
BLANK = (_MARK + _ZEROS).decode()

LOCK_SECONDS = 2.0  # enough to outlast a `status`
_LOST = (errno.ENOENT, errno.EIO)  # other refusals, as by a virus scanner or a share, say nothing of the content


class HomeBusyError(InputError):
    """Another command holds the home's lock."""


class Home:
    """The folder that holds one project's keys and progress, and its tables by name, as Parquet.

    `passphrase` opens a home that has one, and is passed over by any other. `protect` gives a home one.
    """

    def __init__(self, folder: Path, passphrase: str | None = None) -> None:
        self.folder = folder
        self._saved = folder / "pivotlink.json"
        self._lock = folder / "pivotlink.lock"
        self._passphrase = passphrase
        self._key: HomeKey | None = None

    @property
    def state_file(self) -> Path:
        """Where the keys and the progress are saved."""
        return self._saved

    @property
    def in_use(self) -> bool:
        """Whether the folder holds a project, or what is left of one."""
        return self._saved.exists() or bool(self._table_files())

    @property
    def is_damaged(self) -> bool:
        """Whether the project's saved state is lost, cut short, or fails its checksum."""
        try:
            json.loads(self._state())
        except InputError as error:
            return error.code == "home-damaged"
        except ValueError:
            return True
        return False

    @property
    def is_protected(self) -> bool:
        """Whether the folder holds a project under a passphrase."""
        return self.in_use and _envelope(self._state()) is not None

    def create(self) -> None:
        """Make the folder, and keep others out of it unless it has the user's own files."""
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot make the folder {self.folder}: {error.strerror}.", code="home-not-made", home=self.folder
            ) from None
        if not any(self.folder.iterdir()):
            with suppress(PermissionError):  # a mounted folder may belong to someone else; the files are private
                self.folder.chmod(0o700)

    @contextmanager
    def locked(self, wait: float = LOCK_SECONDS) -> Iterator[None]:
        """The operating system frees the lock when its holder dies, however it dies."""
        lock = FileLock(self._lock, mode=0o600)
        try:
            lock.acquire(timeout=wait)
        except Timeout:
            raise HomeBusyError(
                f"Another data-owner command is using {self.folder}. Let it finish or stop it, then try again.",
                code="home-busy",
                home=self.folder,
            ) from None
        try:
            yield
        finally:
            lock.release()

    def load(self) -> Saved:
        """What was last saved."""
        try:
            return Saved.model_validate_json(self._opened(self._state()))
        except ValidationError:
            raise InputError(
                f"{self._saved} is damaged, or was written by a later release. "
                "Upgrade Pivotlink, restore the whole home from a backup, or start a new project in another home.",
                code="home-unreadable",
                path=self._saved,
            ) from None

    def save(self, saved: Saved) -> None:
        """Replace the saved state. It is on the disk when this returns."""
        if self._key:
            state = self._key.encrypt(saved.model_dump_json().encode(), self._saved.name)
            envelope = Envelope(version="encrypted-1", salt=self._key.salt, state=state, checksum=BLANK)
            text = envelope.model_dump_json()
        else:
            text = json.dumps(saved.model_dump(mode="json") | {"checksum": BLANK}, indent=2, ensure_ascii=False)
        content = bytearray(f"{text}\n".encode())
        fill_in(memoryview(content))
        with replacing(self._saved) as file:
            file.write(content)

    def has_table(self, name: str) -> bool:
        """Whether the table was written, and not removed since."""
        return self._path(name, self._current_key()).exists()

    def write_table(self, name: str, table: "pl.DataFrame") -> None:
        """Replace a table, whole or not at all. Its name is of letters, digits and hyphens."""
        packed = io.BytesIO()  # writing straight to a full disk, polars would report a malformed file
        table.write_parquet(packed, compression="lz4", metadata={"checksum": BLANK})
        with packed.getbuffer() as content:
            fill_in(content)
        self._write(name, packed.getvalue(), self._current_key())

    def read_table(self, name: str) -> "pl.DataFrame":
        """A table that `write_table` wrote."""
        import polars as pl  # the table library, which `status` and `delete` can do without

        try:
            return pl.read_parquet(self._read(name))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            raise _damaged(self._path(name, self._key)) from None

    def remove_table(self, name: str) -> None:
        """Erase a table, if the home has it."""
        _erase(self._path(name, self._current_key()))

    def protect(self, passphrase: str) -> None:
        """Put the home, or the project that is about to be saved in it, under this passphrase, in place of any other.

        The caller holds the lock. The change takes effect at one moment, when the state is saved.
        """
        saved = self.load() if self.in_use else None
        key = HomeKey(passphrase)
        for name in {name for name in self._table_files().values() if saved and self.has_table(name)}:
            self._write(name, self._read(name), key)
        self._passphrase, self._key = passphrase, key
        if saved:
            self.save(saved)
            self.erase_strays()

    def erase_strays(self) -> None:
        """Erase the tables that a change of passphrase has left behind. The caller holds the lock."""
        key = self._current_key()
        if strays := [path for path, name in self._table_files().items() if path != self._path(name, key)]:
            for path in strays:
                path.unlink()
            sync_folder(self.folder)

    def clear(self) -> None:
        """Forget the project. The caller holds the lock."""
        # The saved state goes last, so that an interrupted `delete` can be run again.
        for path in (*self._table_files(), self._saved):
            _erase(path)

    def remove(self) -> None:
        """Remove a cleared home's folder, unless the user keeps other files there."""
        with suppress(OSError):
            self._lock.unlink(missing_ok=True)
            self.folder.rmdir()

    def _state(self) -> bytes:
        """The content of the state's file. Tables without it are the remains of a project, since it is erased last."""
        try:
            content = self._saved.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            if self.in_use:
                raise _damaged(self._saved) from None
            raise InputError(f"There is no project in {self.folder}.", code="no-project", home=self.folder) from None
        if not is_sound(content):
            raise _damaged(self._saved)
        return content

    def _opened(self, content: bytes) -> bytes:
        """The saved state, decrypted if need be. The key is derived once, however often the state is loaded."""
        if not (envelope := _envelope(content)):
            self._key = None
            return content
        if not self._passphrase:
            raise InputError(
                f"{self.folder} has a passphrase, and none was given.", code="no-passphrase", home=self.folder
            )
        if not (self._key and self._key.salt == envelope.salt):
            self._key = HomeKey(self._passphrase, envelope.salt)
        if (state := self._key.decrypt(envelope.state, self._saved.name)) is None:
            raise InputError(
                f"That is not the passphrase of {self.folder}. Nothing was changed.",
                code="wrong-passphrase",
                home=self.folder,
            )
        return state

    def _current_key(self) -> HomeKey | None:
        """Only the saved state says whether the tables are encrypted, and under which key."""
        if self._saved.exists():
            self._opened(self._state())
        return self._key

    def _path(self, table: str, key: HomeKey | None) -> Path:
        """An encrypted table's name has the start of its key's salt, so that a change of passphrase can write every
        table afresh before it gives up the old ones.
        """
        stem = table if table in FIRST_TABLES else f"table-{table}"
        path = self.folder / f"pivotlink-{stem}.{f'{key.salt[:8]}.encrypted' if key else 'parquet'}"
        assert TABLE_FILE.fullmatch(path.name)  # or `clear` would miss it
        return path

    def _table_files(self) -> dict[Path, str]:
        """Every file of a table, under any key and finished or not, with the table's name."""
        found = map(TABLE_FILE.fullmatch, (path.name for path in self.folder.glob("*pivotlink-*")))
        return {self.folder / match[0]: match[1].removeprefix("table-") for match in found if match}

    def _write(self, table: str, content: bytes, key: HomeKey | None) -> None:
        with replacing(self._path(table, key)) as file:
            file.write(key.encrypt(content, table) if key else content)

    def _read(self, table: str) -> bytes:
        key = self._current_key()
        path = self._path(table, key)
        try:
            content = key.decrypt(path.read_bytes(), table) if key else path.read_bytes()
        except OSError as error:
            if error.errno in _LOST:
                raise _damaged(path) from None
            raise InputError(
                f"{path} cannot be read: {error.strerror}.", code="unreadable-file", path=path, home=self.folder
            ) from None
        if not (content and is_sound(content)):
            raise _damaged(path)
        return content


def _envelope(content: bytes) -> Envelope | None:
    try:
        return Envelope.model_validate_json(content)
    except ValidationError:
        return None


def _erase(path: Path) -> None:
    draft_of(path).unlink(missing_ok=True)
    path.unlink(missing_ok=True)


def _damaged(path: Path) -> InputError:
    return InputError(
        f"{path} is missing or damaged. Restore the whole home from a backup, or start a new project in another home.",
        code="home-damaged",
        path=path,
    )


def fill_in(content: memoryview) -> None:
    """Stamps the content, in place."""
    place = _place(content)
    assert place
    content[place] = _stamp(content, place)


def is_sound(content: bytes) -> bool:
    """False if the content has a stamp, and has changed since it got that."""
    view = memoryview(content)
    place = _place(view)
    return place is None or content[place] == _stamp(view, place)


def _place(content: memoryview) -> slice | None:
    tail = bytes(content[-_TAIL_BYTES:])
    if (found := tail.rfind(_MARK)) < 0:
        return None
    start = len(content) - len(tail) + found + len(_MARK)
    return slice(start, start + len(_ZEROS))


def _stamp(content: memoryview, place: slice) -> bytes:
    crc = 0
    for piece in (content[: place.start], _ZEROS, content[place.stop :]):
        crc = zlib.crc32(piece, crc)
    return b"%016x%08x" % (len(content), crc)
