"""Compiling kernels."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

_P = ParamSpec("_P")
_R = TypeVar("_R")


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all of its implementations, which takes longer than many a search."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile a function that releases the GIL. It allocates nothing, so arrays need no reference counting."""
    compiled = numba.njit(nogil=True, error_model="numpy", _nrt=False)(function)
    with suppress(RuntimeError):  # nowhere to write a cache, as in a read-only container
        compiled._cache = _Cache(function)
    return cast(Callable[_P, _R], compiled)


def inlined(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile a part of a kernel."""
    return cast(Callable[_P, _R], numba.njit(forceinline=True, error_model="numpy", _nrt=False)(function))
