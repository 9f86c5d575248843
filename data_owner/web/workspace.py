"""All that one run of the page has open: the homes on this computer, and the files and invitations being looked at."""

import json
import re
import secrets
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Generic, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from data_owner.api.exporting import Export
from data_owner.api.practising import Example, start_example
from data_owner.messages.errors import Caution
from data_owner.output.destinations import replacing
from data_owner.project.home import Home
from data_owner.web import linking
from data_owner.web.drafts import Drafts
from data_owner.web.offers import Offer
from data_owner.web.operations import Operation
from data_owner.web.privacy import Privacy
from data_owner.web.problems import problem_of
from data_owner.web.project import OpenProject, key_of
from data_owner.web.protection import Protection
from data_owner.web.setups import Setup
from protocol.errors import InputError, PivotlinkError
from protocol.names import DEVICE

_MOST_HELD = 8  # a checked file takes some memory for each of its rows
_NAME_BYTES = 255  # of a folder
_LABEL_BYTES = 200  # more than a linkage unit's label has

_Thing = TypeVar("_Thing")


class _OtherHomes(BaseModel):
    """The content of `other-homes.json`: homes that the owner has added from other folders."""

    version: Literal[1] = 1
    homes: list[Path] = []


class Notice(NamedTuple):
    """What the next screen says of the last action."""

    text: str
    tone: str = "busy"


class Start(NamedTuple):
    """The `operation` that starts a project in this `home`."""

    home: Path
    operation: Operation


class Exported(NamedTuple):
    """An export that was saved as `out`, with the number of its `rows` in place of them."""

    done: Export
    rows: int
    out: Path
    notes: list[str]


class Held(Generic[_Thing]):
    """The last few things of a kind, each under a key for the page's addresses."""

    def __init__(self) -> None:
        self._things: dict[str, _Thing] = {}

    def add(self, thing: _Thing) -> str:
        key = secrets.token_hex(6)
        self._things = dict([*self._things.items(), (key, thing)][-_MOST_HELD:])
        return key

    def get(self, key: str) -> _Thing | None:
        return self._things.get(key)

    def newest_first(self) -> list[tuple[str, _Thing]]:
        return list(reversed(self._things.items()))

    def drop(self, key: str) -> None:
        self._things.pop(key, None)


class Workspace:
    """New homes go into `folder`. Those in the current folder, and those that the owner has added, are listed too."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.last_folder = folder, Path.cwd()
        self.setups, self.exports, self.drafts = Held[Setup](), Held[Exported](), Drafts()
        self.receipts = Held[tuple[str, Path]]()  # the last of each project that was deleted, with its title
        self.starts: dict[str, Start] = {}  # by the key of the setup
        self.offers: dict[str, Offer] = {}
        self.protection = Protection()
        self.starting = Lock()  # so that a form which is sent twice starts one project
        self.example: Example | None = None
        self.preparing_example: Operation | None = None
        self.is_example_due = False  # it was asked for, and has not been shown yet
        self.notices: list[Notice] = []
        self.unused_key = secrets.token_hex(6)  # for the `Privacy` of the next project that is begun
        self._others = folder / "other-homes.json"
        self._open: dict[str, OpenProject] = {}
        self._privacies: dict[str, Privacy] = {}
        self._lock = Lock()

    def projects(self) -> list[OpenProject]:
        """Every home that has a project, by name."""
        near = [path.parent for parent in (self.folder, Path.cwd()) for path in parent.glob("*/pivotlink.json")]
        near += [self.example.home] if self.example else []
        folders = {folder.resolve() for folder in (*near, Path.cwd(), *self._other_homes()) if is_home(folder)}
        return sorted(map(self.open, folders), key=lambda project: (project.title.casefold(), project.folder))

    def project(self, key: str) -> OpenProject | None:
        project = self._open.get(key) or next((one for one in self.projects() if one.key == key), None)
        return project if project and is_home(project.folder) else None

    @property
    def practice(self) -> OpenProject | None:
        """The example's project."""
        return self.open(self.example.home) if self.example else None

    def start_example(self) -> None:
        """There is one at a time."""

        def work(_: Operation) -> None:
            self.example = start_example()

        with self.starting:
            self.is_example_due = True
            if not (self.example or (self.preparing_example and self.preparing_example.is_running)):
                self.preparing_example = Operation("Setting up the example", work)

    def open(self, folder: Path) -> OpenProject:
        """The project in this home. When it is first seen, a link that was under way carries on."""
        folder = folder.resolve()
        with self._lock:
            if (key := key_of(folder)) not in self._open:
                self._open[key] = OpenProject(folder)
                with suppress(PivotlinkError, OSError):  # it is locked or damaged, which its own screen says
                    linking.resume(self._open[key])
            return self._open[key]

    def add(self, folder: Path) -> OpenProject:
        """List a home from now on, wherever it is."""
        homes = dict.fromkeys([*filter(is_home, self._other_homes()), folder.resolve()])
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        with replacing(self._others) as file:
            file.write(_OtherHomes(homes=list(homes)).model_dump_json(indent=2).encode())
        return self.open(folder)

    def adopt(self, folder: Path, passphrase: str | None) -> OpenProject | None:
        """The project that a start or a join has left here, even one that failed. Without one, the folder goes."""
        if not (home := Home(folder)).in_use:
            home.remove()
            return None
        project = self.open(folder)
        project.unlock(passphrase)
        return project

    def privacy(self, key: str) -> Privacy:
        """The choice of encoding under this key, which is in the address so that the browser's Back finds it."""
        key = key or self.unused_key
        if key == self.unused_key:
            self.unused_key = secrets.token_hex(6)
        return self._privacies.setdefault(key, Privacy(key))

    def offer(self, invitation: str) -> Offer:
        """The offer of this invitation, which may be open already."""
        offer = Offer(invitation)
        return self.offers.setdefault(offer.key, offer)

    def project_of(self, offer: Offer) -> OpenProject | None:
        """The project in which this invitation was accepted. If there are several, it is one that has the seat."""
        found: list[OpenProject] = []
        for project in self.projects():
            with suppress(PivotlinkError):  # it is locked or damaged
                if offer.leads_to(overview := project.overview()):
                    found.insert(len(found) if overview.unanswered else 0, project)
        return found[0] if found else None

    def pass_on(self, note: str) -> None:
        """Have the next screen show a note, if it is a warning. The terms have said how people are sent."""
        if isinstance(note, Caution) and note.code != "sent-as":
            self.notices.append(Notice(problem_of(note).text))

    def forget(self, project: OpenProject) -> None:
        """Let go of a deleted project, of its passphrase, and of what was typed for it. The example ends with it."""
        if (example := self.example) and project is self.practice:
            self.example = None
            example.close()
        self._open.pop(project.key, None)
        self.drafts.forget(f"/projects/{project.key}")

    def home_for(self, name: str) -> Path:
        """Where a new project of this name goes."""
        name = " ".join(name.split()).rstrip(". ")  # Windows would drop those
        is_fit = re.fullmatch(r'\w[^<>:"/\\|?*]{0,79}', name) and name.isprintable()
        if not is_fit or len(name.encode()) > _NAME_BYTES or DEVICE.fullmatch(name.casefold()):
            raise InputError(
                "The project's name is also its folder's. Begin it with a letter or a digit, keep to 80 characters, "
                'and leave out < > : " / \\ | ? and *. Windows also reserves a few names, such as CON.',
                code="bad-project-name",
            )
        starting = [start.home.name.casefold() for start in self.starts.values() if start.operation.is_running]
        if Home(home := self.folder / name).in_use or name.casefold() in starting:
            raise InputError(f"You have a project called “{name}” already.", code="home-in-use")
        return home

    def close(self, seconds: float) -> None:
        """Stop every operation. The next start takes up those that were linking."""
        operations = [project.operation for project in self._open.values() if project.operation]
        operations += [offer.operation for offer in self.offers.values() if offer.operation]
        operations += [start.operation for start in self.starts.values()]
        for operation in operations:
            operation.stop()
        for operation in operations:
            operation.wait(seconds)
        if self.example:
            self.example.close()

    def _other_homes(self) -> list[Path]:
        try:
            return _OtherHomes.model_validate_json(self._others.read_bytes()).homes
        except (OSError, ValidationError):
            return []


def is_home(folder: Path) -> bool:
    """Whether this folder holds a project. One that this user may not look into does not.

    Nor does a linkage unit's, whose label has the same name as a home's state.
    """
    try:
        if not (file := Home(folder).state_file).is_file():
            return False
    except OSError:
        return False
    with suppress(OSError, ValueError, TypeError):  # a home that is damaged is a home
        return file.stat().st_size > _LABEL_BYTES or "installation" not in json.loads(file.read_bytes())
    return True
