"""Where a command's output goes. Every file that a user asks for is written here, so that none destroys another.

Like a home's files, each is private, and appears whole or not at all.
"""

import errno
import hashlib
import mmap
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from data_owner.messages.errors import Caution
from plumbing.files import atomic_file, is_private
from protocol.errors import InputError, PivotlinkError

# What Windows says of a file that Excel has open, and what Linux says of such a file on a Windows share.
_HELD = (errno.EACCES, errno.EBUSY)

# The names that a home's files have, in any home, and those of their drafts. Windows does not tell capitals apart.
FIRST_TABLES = ("refs", "set-aside", "matches")
TABLE_FILE = re.compile(
    rf"\.?pivotlink-({'|'.join(FIRST_TABLES)}|table-[\w-]+)(\.parquet|\.[0-9a-f]{{8}}\.encrypted)(\.partial)?"
)
_STATE_FILE = re.compile(r"\.?pivotlink\.(json|lock)(\.partial)?")

CELL = r'(?:"[^"]*+(?:""[^"]*+)*+"|[^,"\r\n]*+)'
_KEY = "[0-9a-f]{32}"
_CHANCE = r"(?:[01]\.[0-9]{1,4})?"
_REPORT = r'<!doctype html>.{,200}<meta name="generator" content="Pivotlink report \d+">.{,200}<title>'


@dataclass(frozen=True)
class Form:
    """A kind of output: what it is called, and a `pattern` for the whole of such a file, as every release wrote it.

    The header alone would not do. A study's result and the list of duplicates share theirs, a register may have the
    same, and a result to which its owner has added a column is the owner's work.
    """

    title: str
    pattern: str
    holds: Callable[[mmap.mmap], bool] = lambda _: True

    def fits(self, path: Path) -> bool:
        """Whether the file is an earlier output of this kind, or empty."""
        if not path.stat().st_size:
            return True
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return bool(re.fullmatch(self.pattern.encode(), content, re.DOTALL)) and self.holds(content)


def _csv(header: str, line: str) -> str:
    return rf"{header}\r?\n(?:{line}\r?\n)*+"


def _is_numbered(content: mmap.mmap) -> bool:
    """`dedupe` numbers people from 1 as they first appear, which a register's patient numbers are not."""
    labels = dict.fromkeys(re.findall(rb",P(\d+)\r?\n", content))
    return all(label == b"%d" % number for number, label in enumerate(labels, 1))


_PAIRS = _csv(
    "id,ref,partner_ref(?:,grade(?:,probability,differs)?)?",
    f"{CELL},{_KEY},{_KEY}(?:,(?:sure|doubtful)(?:,{_CHANCE},{CELL})?)?",
)
_KEYS = _csv("id,person(?:,certainty)?", f"{CELL},{_KEY}(?:,{_CHANCE})?")
RESULT = Form("a result", f"{_PAIRS}|{_KEYS}")
SET_ASIDE = Form("a list of rows that were set aside", _csv("row,reason", rf"\d+,{CELL}"))
CHANGES = Form("a list of changed keys", _csv("id,old_person,new_person,run", rf"{CELL},{_KEY},{_KEY},\d+"))
DUPLICATES = Form("a list of duplicates", _csv("id,person", rf"{CELL},P\d+"), _is_numbered)
CHECK_REPORT = Form("the report of a check", f"{_REPORT}Check of .*")
LINKS_REPORT = Form("a report on links", f"{_REPORT}Report on the links.*")
INVITATION = Form("an invitation", r"(?:pivotlink[0-9]+\.[a-z0-9.]+)?\s*")
RECEIPT = Form("a receipt", "Pivotlink receipt, .*")


def export_form(header: bytes, written: Collection[str | None], *, was_written_here: bool) -> Form:
    """An export has any columns, so its shape does not show what somebody has added to it or joined with it.

    It is known by its SHA-256, if that is among those that the home has `written`. One from another home is known by
    having this very `header`, unless the home knows that the file was its own, and so has been changed.
    """

    def holds(content: mmap.mmap) -> bool:
        is_alike = content[: len(header)] == header and not was_written_here
        return is_alike or hashlib.sha256(content).hexdigest() in written

    return Form("an export", _csv(f"person(?:,{CELL})++", f"{_KEY}(?:,{CELL})++"), holds)


@dataclass(frozen=True)
class Destination:
    """A file that a command may write. Get one from `claim`, before the work starts."""

    path: Path
    form: Form
    overwrite: bool = False

    @classmethod
    def claim(
        cls, path: str | os.PathLike[str], form: Form, *, overwrite: bool = False, sparing: Iterable[Path] = ()
    ) -> Self:
        """Find out now if the file could not be written. Not even `overwrite` replaces a home's file, or one of those
        that the command is `sparing`: its inputs, and its other outputs.
        """
        real = Path(os.path.realpath(path))
        if real.exists() and not real.is_file():
            raise InputError(f"{path} is not an ordinary file.", code="out-not-a-file", path=real)
        if not real.parent.is_dir():
            raise InputError(f"The folder {real.parent} does not exist.", code="out-folder-missing", path=real)
        if not os.access(real.parent, os.W_OK):
            raise InputError(f"You may not write in {real.parent}.", code="out-not-writable", path=real)
        if TABLE_FILE.fullmatch(name := real.name.lower()) or _STATE_FILE.fullmatch(name):
            cause = f"Writing to {path} would overwrite, or pass for, a file in which a home keeps its project."
            raise InputError(cause, code="out-would-overwrite", path=real)
        for kept in sparing:
            if kept.samefile(real) if kept.exists() and real.exists() else kept.resolve() == real:
                cause = f"This command reads or writes {kept} already, and would overwrite it."
                raise InputError(cause, code="out-would-overwrite", path=kept)
        claimed = cls(real, form, overwrite)
        claimed._refuse_anothers()
        return claimed

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        """The file's new content, which takes its place when the block ends."""
        self._refuse_anothers()  # days may have passed since the claim
        with replacing(self.path) as file:
            yield file

    def write(self, content: bytes) -> list[Caution]:
        """Write the file. Returns a warning if its drive cannot keep it private."""
        with self.writing() as file:
            file.write(content)
        return exposure(self.path)

    def remove(self) -> None:
        """Remove an earlier output that would now mislead. Any other file stays, whatever `overwrite` says."""
        if self.path.is_file() and self._is_ours():
            remove(self.path)

    def _refuse_anothers(self) -> None:
        if self.path.exists() and not self.overwrite and not self._is_ours():
            cause = f"{self.path} is there already, and is not {self.form.title} as Pivotlink wrote it."
            raise InputError(f"{cause} It is unchanged.", code="out-exists", path=self.path)

    def _is_ours(self) -> bool:
        try:
            return self.form.fits(self.path)
        except OSError as error:
            raise refusal(self.path, error, is_of_the_file=True) from None


def files_among(*inputs: object) -> list[Path]:
    """Those of a call's inputs that are files, and not a data frame, a list or the text of a schema."""
    paths = (one for one in inputs if isinstance(one, str | os.PathLike))
    return [Path(path) for path in paths if os.path.isfile(path)]  # noqa: PTH113 - which takes a text of any length


def claim_invitations(
    folder: Path, partners: Iterable[str], *, overwrite: bool, sparing: list[Path]
) -> dict[str, Destination]:
    """Make the folder, and find out now if an invitation could not be written there."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot put the invitations in {folder}: {error.strerror}.", code="cannot-write", path=folder
        ) from None
    return {
        partner: Destination.claim(invitation_path(folder, partner), INVITATION, overwrite=overwrite, sparing=sparing)
        for partner in partners
    }


def write_invitations(
    files: Mapping[str, Destination], invitations: Mapping[str, str], on_note: Callable[[str], None]
) -> None:
    """Write each invitation, given by its partner's name."""
    warnings = [one for partner, text in invitations.items() for one in files[partner].write(f"{text}\n".encode())]
    for warning in warnings[:1]:
        on_note(warning)


def invitation_path(folder: Path, partner: str) -> Path:
    """Where a partner's invitation goes. The terms allow only names that are fit for a file."""
    return folder / f"{partner}.txt"


class FileInUseError(PivotlinkError):
    """A file is as it was, because another program has it open."""


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """`atomic_file`, with the operating system's refusals put in words."""
    try:
        with atomic_file(path) as file:
            yield file
    except OSError as error:
        raise refusal(path, error, is_of_the_file=error.filename2 is not None) from None  # only a rename has two names


def remove(path: Path) -> None:
    """Remove a file, if it is there."""
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise refusal(path, error, is_of_the_file=True) from None


def exposure(path: Path) -> list[Caution]:
    """A warning if a file that `replacing` has written is not private after all, and otherwise nothing."""
    if is_private(path):
        return []
    return [
        Caution(
            f"Others may be able to read the files in {path.absolute().parent}, because that drive does not keep "
            "permissions. Move them to a drive of your own, or make sure that nobody else can reach this one.",
            code="not-private",
            path=path,
        )
    ]


def refusal(path: Path, error: OSError, *, is_of_the_file: bool) -> PivotlinkError:
    """The operating system's refusal in words. `is_of_the_file` is false for one that is of a draft or the folder."""
    if is_of_the_file and error.errno in _HELD:
        return FileInUseError(
            f"{path} is open in another program, such as Excel, or is read-only, and so has its old content.",
            code="file-in-use",
            path=path,
        )
    return PivotlinkError(
        f"Cannot write {path}: {error.strerror or error}.",
        code="cannot-write",
        path=path,
    )
