"""Compiling kernels, and caching their machine code for as long as their sources stay the same.

numba's own cache watches only the file that a kernel is in, and trusts whatever it reads back. But a kernel also
inlines functions and freezes constants from this folder, so ours is keyed on both, and checks each entry's hash.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.errors import NumbaError
from numba.core.serialize import dumps
from numba.extending import register_jitable

CompileError: type[Exception] = NumbaError

_P = ParamSpec("_P")
_R = TypeVar("_R")


def kernel(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile a function that releases the GIL. It allocates nothing, so arrays need no reference counting."""
    compiled = numba.njit(nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # nowhere to write a cache, as in a read-only container
        compiled._cache = _Cache(function)
    return cast(Callable[_P, _R], compiled)


def inlined(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """A part of a kernel, whose code is copied into each kernel that calls it. Python cannot call it.

    Unlike `njit`, this does not compile it again for every constant that it is given.
    """
    return cast(Callable[_P, _R], register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function))


def keyed_files(source: Path) -> list[Path]:
    """The files whose change recompiles the kernels in `source`. A test holds every kernel to using no others."""
    return [source, *sorted(Path(__file__).parent.glob("*.py"))]


@cache
def _stamp(source: Path) -> str:
    """Taken at import, so that a process which outlives an upgrade does not file old code under the new sources."""
    return _short_hash([numba.__version__, *map(_file_hash, keyed_files(source))])


@cache
def _file_hash(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def _short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Entries(Path(self.cache_path), Path(inspect.getfile(function)), function.__name__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all of its implementations, which takes longer than many a search."""
        return self._load_overload(signature, context)


class _Entries:
    """One kernel's compiled forms. numba's `key` for each is its argument types, the CPU and its bytecode.

    An entry is a file `MODULE.STAMP.KERNEL.KEY.nbc`, holding a SHA-256 and then the pickle that it is of. There is no
    index to fall out of step. A file that is torn, by a crash or by two writers, fails its hash and is written again.
    """

    def __init__(self, folder: Path, source: Path, name: str) -> None:
        self._folder, self._source, self._name, self._stamp = folder, source, name, _stamp(source)

    def load(self, key: Any) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        if hashlib.sha256(content[32:]).digest() != content[:32]:
            return None
        stamp, saved_key, compiled = pickle.loads(content[32:])
        return compiled if (stamp, saved_key) == (self._stamp, key) else None

    def save(self, key: Any, compiled: Any) -> None:
        content = dumps((self._stamp, key, compiled))
        with suppress(OSError):  # a full disk costs the next start some time, and must not fail this job
            self._path(key).write_bytes(hashlib.sha256(content).digest() + content)
            self._remove_outdated()

    def _path(self, key: Any) -> Path:
        variant = _short_hash((sys.implementation.cache_tag, key))
        return self._folder / f"{self._source.stem}.{self._stamp}.{self._name}.{variant}.nbc"

    def _remove_outdated(self) -> None:
        """This module's entries for other sources, and those of modules that are gone. Each package has its folder."""
        for path in self._folder.glob("*.nb[ci]"):
            module, stamp, *_ = path.name.split(".")
            is_gone = not self._source.with_name(f"{module}.py").exists()
            if is_gone or (module == self._source.stem and stamp != self._stamp):
                path.unlink(missing_ok=True)
