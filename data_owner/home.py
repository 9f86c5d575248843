"""An owner's home: the folder that holds one project's keys and progress, so that any command can be run again."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from data_owner.client.address import Address
from data_owner.invitation import AgreementText, Invitation
from data_owner.private_files import replacing
from plumbing.files import draft_of
from protocol.errors import InputError
from protocol.messages import Hex128, Hex256, Outcome, Role, Token

LOCK_SECONDS = 2.0  # enough to outlast a `status`


class HomeBusyError(InputError):
    """Another command holds the home's lock."""


class Sent(BaseModel):
    """What this owner has begun to upload."""

    source_digest: Hex256 = Field(description="Of the file and the options that it was read with.")
    content_digest: Hex256 = Field(description="Of the chunks.")
    records: int
    set_aside: int


class Saved(BaseModel):
    """Each secret is dropped as soon as the step that needs it is behind."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    version: Literal[1] = 1
    role: Role
    address: Address
    project_id: Hex128
    token: Token = Field(repr=False)
    agreement: AgreementText

    # Until the key is agreed.
    invitation: Invitation | None
    private_key: Hex256 | None = Field(repr=False)
    # Until the upload is sealed.
    master: Hex256 | None = Field(None, repr=False)
    ref_key: Hex256 | None = Field(repr=False)

    invitation_expires_at: AwareDatetime | None = Field(None, description="Known to the inviter.")
    introduced: bool = Field(False, description="The linkage unit knows this owner's token and key share.")
    fingerprint: str | None = None
    sent: Sent | None = None
    sealed: bool = False
    outcome: Outcome | None = Field(None, description="Set once the matches are in the home.")


class Home:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # The names are our own, because the folder may hold the user's files too.
        self._saved = folder / "pivotlink.json"
        self._lock = folder / "pivotlink.lock"
        self.refs = folder / "pivotlink-refs.parquet"
        self.matches = folder / "pivotlink-matches.parquet"

    @property
    def files(self) -> tuple[Path, ...]:
        return self.refs, self.matches, self._saved, self._lock

    @property
    def in_use(self) -> bool:
        return self._saved.exists()

    def create(self) -> None:
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {self.folder}: {error.strerror}. Give another --home.") from None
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
                f"Another data-owner command is using {self.folder}. Let it finish or stop it, then try again."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def load(self) -> Saved:
        try:
            return Saved.model_validate_json(self._saved.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(
                f"There is no project in {self.folder}. Give the --home that you gave to `data-owner invite` or "
                "`data-owner join`, or run one of them first."
            ) from None
        except ValidationError:
            raise InputError(
                f"{self._saved} is damaged, or was written by a later release. "
                "Upgrade Pivotlink, restore the file, or start a new project in another home."
            ) from None

    def save(self, saved: Saved) -> None:
        with replacing(self._saved) as file:
            file.write(saved.model_dump_json(indent=2).encode() + b"\n")

    def clear(self) -> None:
        """Forget the project. The caller holds the lock."""
        # The saved state goes last, so that an interrupted `delete` can be run again.
        for path in (self.refs, self.matches, self._saved):
            draft_of(path).unlink(missing_ok=True)
            path.unlink(missing_ok=True)

    def remove(self) -> None:
        """Remove a cleared home's folder, unless the user keeps other files there."""
        with suppress(OSError):
            self._lock.unlink(missing_ok=True)
            self.folder.rmdir()
