"""Sharing a server's cores between its jobs: one works, and the others wait in line with their state in memory."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

TURN_SECONDS = 1.0  # long enough for a small project to finish in one turn


class Turns:
    """A line whose first member has the turn. One that has had it for `TURN_SECONDS` goes to the back at a `pause`.

    So each of n members gets at least one turn in n, however many others come and go.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._changed = threading.Condition()
        self._line: deque[object] = deque()
        self._since = clock()

    def __len__(self) -> int:
        return len(self._line)

    @contextmanager
    def joined(self, member: object) -> Iterator[None]:
        """Stands in line for the length of the block, which begins with the member's first turn."""
        with self._changed:
            self._line.append(member)
            if len(self._line) == 1:
                self._begin_turn()
            self._changed.wait_for(lambda: self._line[0] is member)
        try:
            yield
        finally:
            with self._changed:
                had_turn = self._line[0] is member
                self._line.remove(member)
                if had_turn:
                    self._begin_turn()

    def pause(self, member: object, interrupt: threading.Event) -> None:
        """Returns once it is the member's turn, or it is interrupted. Any number of its threads may call this."""
        with self._changed:
            if len(self._line) > 1 and self._line[0] is member and self._clock() - self._since >= TURN_SECONDS:
                self._line.rotate(-1)
                self._begin_turn()
            self._changed.wait_for(lambda: interrupt.is_set() or self._line[0] is member)

    def interrupt(self, event: threading.Event) -> None:
        """Sets the event, and ends every pause that was given it."""
        with self._changed:
            event.set()
            self._changed.notify_all()

    def _begin_turn(self) -> None:
        self._since = self._clock()
        self._changed.notify_all()
