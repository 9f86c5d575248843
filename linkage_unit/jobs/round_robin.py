"""Sharing a server's cores between its jobs: one works, and the others wait with their state in memory."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SLICE_SECONDS = 1.0  # long enough for a small project to finish in one time slice


class RoundRobin:
    """A queue whose first member runs. One that has run for `SLICE_SECONDS` goes to the back at a `pause`.

    So each of n members gets at least one time slice in n, however many others come and go.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._changed = threading.Condition()
        self._queue: deque[object] = deque()
        self._since = clock()

    def __len__(self) -> int:
        return len(self._queue)

    @contextmanager
    def joined(self, member: object) -> Iterator[None]:
        """Stays in the queue for the length of the block, which begins with the member's first time slice."""
        with self._changed:
            self._queue.append(member)
            if len(self._queue) == 1:
                self._begin_slice()
            self._changed.wait_for(lambda: self._queue[0] is member)
        try:
            yield
        finally:
            with self._changed:
                was_running = self._queue[0] is member
                self._queue.remove(member)
                if was_running:
                    self._begin_slice()

    def pause(self, member: object, interrupt: threading.Event) -> None:
        """Returns once the member may run, or is interrupted. Any number of its threads may call this."""
        with self._changed:
            if len(self._queue) > 1 and self._queue[0] is member and self._clock() - self._since >= SLICE_SECONDS:
                self._queue.rotate(-1)
                self._begin_slice()
            self._changed.wait_for(lambda: interrupt.is_set() or self._queue[0] is member)

    def interrupt(self, event: threading.Event) -> None:
        """Sets the event, and ends every pause that was given it."""
        with self._changed:
            event.set()
            self._changed.notify_all()

    def _begin_slice(self) -> None:
        self._since = self._clock()
        self._changed.notify_all()
