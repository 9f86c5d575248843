"""The files of a home, and its lock."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from data_owner.home.state import Saved
from data_owner.output.private_files import replacing
from plumbing.files import draft_of
from protocol.errors import InputError

LOCK_SECONDS = 2.0  # enough to outlast a `status`


class HomeBusyError(InputError):
    """Another command holds the home's lock."""


class Home:
    """The folder that holds one project's keys and progress. `refs`, `set_aside` and `matches` are its tables."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # The names are our own, because the folder may hold the user's files too.
        self._saved = folder / "pivotlink.json"
        self._lock = folder / "pivotlink.lock"
        self.refs = folder / "pivotlink-refs.parquet"
        self.set_aside = folder / "pivotlink-set-aside.parquet"
        self.matches = folder / "pivotlink-matches.parquet"

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that a home can have."""
        return self.refs, self.set_aside, self.matches, self._saved, self._lock

    @property
    def in_use(self) -> bool:
        """Whether the folder holds a project."""
        return self._saved.exists()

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
            return Saved.model_validate_json(self._saved.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"There is no project in {self.folder}.", code="no-project", home=self.folder) from None
        except ValidationError:
            raise InputError(
                f"{self._saved} is damaged, or was written by a later release. "
                "Upgrade Pivotlink, restore the file, or start a new project in another home.",
                code="home-unreadable",
                path=self._saved,
            ) from None

    def save(self, saved: Saved) -> None:
        """Replace the saved state. It is on the disk when this returns."""
        with replacing(self._saved) as file:
            file.write(saved.model_dump_json(indent=2).encode() + b"\n")

    def clear(self) -> None:
        """Forget the project. The caller holds the lock."""
        # The saved state goes last, so that an interrupted `delete` can be run again.
        for path in (self.refs, self.set_aside, self.matches, self._saved):
            draft_of(path).unlink(missing_ok=True)
            path.unlink(missing_ok=True)

    def remove(self) -> None:
        """Remove a cleared home's folder, unless the user keeps other files there."""
        with suppress(OSError):
            self._lock.unlink(missing_ok=True)
            self.folder.rmdir()
