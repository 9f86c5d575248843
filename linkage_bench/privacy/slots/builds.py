"""Match keys with a defence taken out, to show that the attacks find what it hides.

The encoder has no switch for this, so that no user can reach one. A build replaces functions of the gate for a while.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from data_owner.encoding.runs import Runs
from data_owner.encoding.slots import gate


def widened(factor: float) -> AbstractContextManager[object]:
    """Within this, every gate lets through so many times as many strangers."""
    examine: Callable[..., object] = gate._examine

    def with_fewer_strangers(file: object, recipe: object, own: object, partners: int, *rest: object) -> object:
        return examine(file, recipe, own, partners / factor, *rest)

    return patch.object(gate, "_examine", with_fewer_strangers)


_WITHOUT: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    "no gate": partial(widened, 2**40),
    "repeated tags": partial(patch.object, gate, "find_runs", lambda *_: Runs(np.empty(0, int), np.empty(0, bool))),
    "no personal rule": partial(patch.object, gate, "is_personal", lambda *_: True),
}


@contextmanager
def weakened(weaknesses: tuple[str, ...]) -> Iterator[None]:
    """Within this, owners encode with "no gate", with "repeated tags" or with "no personal rule", or with several."""
    with ExitStack() as stack:
        for weakness in weaknesses:
            stack.enter_context(_WITHOUT[weakness]())
        yield
