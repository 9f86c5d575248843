"""Calls that go on in the background while the page is reloaded or closed, and their failures as they can be shown."""

from collections.abc import Callable
from threading import Event, Thread

from data_owner.messages.errors import SLEEP, Note, as_told
from protocol.errors import PivotlinkError

_MOMENT_SECONDS = 0.6  # work that ends within this is shown as done, with no waiting screen between


class _Stop(BaseException):
    """Ends an operation as Ctrl-C ends a command, which loses nothing."""


class Operation:
    """One call in a thread of its own. It tells what it is `waiting` for, or else its `step` and the `share` done."""

    def __init__(self, title: str, work: Callable[["Operation"], None]) -> None:
        self.title = title
        self.notes: list[str] = []
        self.waiting = self.trouble = self.step = ""
        self.share = 0.0
        self.error: PivotlinkError | None = None
        self._stop = Event()
        self._thread = Thread(target=self._run, args=[work], daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def wait(self, seconds: float = _MOMENT_SECONDS) -> None:
        """Give it a little time to end."""
        self._thread.join(seconds)

    def stop(self) -> None:
        """Ask it to end at its next report or pause."""
        self._stop.set()

    def note(self, note: str) -> None:
        """The call's `on_note`. Any `trouble` with a request lasts until the linkage unit answers it."""
        self._sleep(0)
        code = note.code if isinstance(note, Note) else ""
        if isinstance(note, Note) and code == "waiting":
            self.waiting = note.cause
        elif code in ("retrying", "answered"):
            self.trouble = note if code == "retrying" else ""
        elif code != "fingerprint" and note not in self.notes:
            self.notes.append(note)

    def progress(self, step: str, share: float) -> None:
        """The call's `on_progress`."""
        self._sleep(0)
        self.waiting, self.step, self.share = "", step, share

    def _sleep(self, seconds: float) -> None:
        if self._stop.wait(seconds):
            raise _Stop

    def _run(self, work: Callable[["Operation"], None]) -> None:
        SLEEP.set(self._sleep)
        try:
            work(self)
        except _Stop:
            pass
        except BaseException as error:  # a panic in the table library is no Exception
            self.error = as_told(error)
