"""How long one command may still wait, for partners, a run, a lock or the linkage unit. Its own work is not counted."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from data_owner.project.home import LOCK_SECONDS, Home
from protocol.errors import InputError


class Patience:
    """A clock that runs only while the command waits. Without `seconds`, it never runs out."""

    def __init__(self, seconds: float | None = None) -> None:
        if seconds is not None and not seconds >= 0:
            raise InputError("The time to wait must be 0 seconds or more.", code="bad-wait")
        self._is_bounded = seconds is not None
        self._left = math.inf if seconds is None else seconds
        self._since: float | None = None

    @property
    def left(self) -> float:
        """Seconds."""
        return max(self._left - (0 if self._since is None else time.monotonic() - self._since), 0)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Count the time in this block. A wait within a wait counts once."""
        if self._since is not None:
            yield
            return
        self._since = time.monotonic()
        try:
            yield
        finally:
            self._left, self._since = self.left, None

    @contextmanager
    def locking(self, home: Home) -> Iterator[None]:
        """Hold the home's lock. A command that was told how long it may wait spends that on the lock too."""
        with ExitStack() as held:
            with self.waiting():
                held.enter_context(home.locked(self.left if self._is_bounded else LOCK_SECONDS))
            yield
