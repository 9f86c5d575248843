"""The linkage unit's kernels, and the files whose change compiles them again. A test holds them to using no others."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar

from plumbing import compiling
from plumbing.compiling import CompileError, cpu_features, four_items, inlined, lowest_bit
from protocol.match_keys import layout, patterns

__all__ = ["USED", "CompileError", "cpu_features", "four_items", "inlined", "kernel", "lowest_bit"]

_P = ParamSpec("_P")
_R = TypeVar("_R")

USED = (*sorted(Path(__file__).parent.glob("*.py")), *(Path(inspect.getfile(each)) for each in (layout, patterns)))


def kernel(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """As in `plumbing.compiling`."""
    return compiling.kernel(function, USED)
