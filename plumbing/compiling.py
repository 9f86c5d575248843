"""Compiling kernels with numba, and keeping their machine code for as long as their sources stay the same.

numba's `cache=True` is not enough by itself. It watches only the file that a kernel is in, while a kernel also inlines
functions and freezes constants from others. And it trusts whatever it reads back. So numba caches each kernel in
a temporary folder, and we keep that folder's files as one entry, under a hash of the sources and with a checksum.

A loop whose writes go where its reads say can take four times as long as it need, probably where a guard against
Spectre holds up every read until the places of all earlier writes are known. So the kernels read `four_items` before
they write, or note their finds as the bits of a word and then go through those by `lowest_bit`.
"""

import hashlib
import inspect
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any, ParamSpec, TypeVar, cast

import llvmlite.binding
import numba
import numpy as np
from numba.extending import intrinsic, overload, register_jitable
from numpy.typing import NDArray

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Function = Callable[..., Any]
_Files = dict[Path, bytes]

CompileError: type[Exception] = numba.NumbaError

_OPTIONS = {"error_model": "numpy"}  # no test for a division by zero
_CHECKSUM_BYTES = 32

_compiling = Lock()  # numba's settings are the whole process's
_may_compile = ContextVar("may_compile", default=True)


class _NotKeptError(Exception):
    pass


def kernel(function: Callable[_P, _R], used: tuple[Path, ...] = ()) -> Callable[_P, _R]:
    """A function that is compiled at its first call with each kind of arguments, and runs without the GIL.

    It takes its arguments by position, and allocates nothing. Other kernels may call it. It may use its own file,
    and those that are `used`, since a change in any of them compiles it again.
    """
    stamp, compiled = _stamp(Path(inspect.getfile(function)), *used), {}

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if (kind := _kind_of(arguments)) not in compiled:
            with _compiling:
                compiled[kind] = _compile(function, stamp, tuple(map(numba.typeof, arguments)))
        return compiled[kind](*arguments)

    overload(call, jit_options=_OPTIONS, strict=False)(lambda *_: function)
    return cast(Callable[_P, _R], call)


def load_or_compile(warm_up: Callable[[], None]) -> subprocess.Popen[bytes] | None:
    """Load the kernels that `warm_up` calls or, unless all are kept, return a new process that compiles them.

    In a thread, numba would hold the interpreter for seconds.
    """
    only_loading = copy_context()
    only_loading.run(_may_compile.set, False)
    with suppress(_NotKeptError):
        return only_loading.run(warm_up)
    code, null = f"from {warm_up.__module__} import {warm_up.__name__} as warm_up; warm_up()", subprocess.DEVNULL
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    return subprocess.Popen([sys.executable, "-Pc", code], stdin=null, stdout=null, stderr=null, env=environment)


def inlined(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """A part of a kernel, whose code is copied into each kernel that calls it. Python cannot call it.

    Unlike `njit`, this does not compile it again for every constant that it is given.
    """
    return cast(Callable[_P, _R], register_jitable(forceinline=True, **_OPTIONS)(function))


def _type_lowest_bit(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(numba.boolean, True))

    return numba.int64(numba.uint64), emit


lowest_bit: _Function = intrinsic(_type_lowest_bit)  # in a kernel, its position in a word that is not zero


@inlined
def four_items(array: NDArray[Any], at: int) -> tuple[Any, Any, Any, Any]:
    """Those from `at` on."""
    return array[np.uint64(at)], array[np.uint64(at + 1)], array[np.uint64(at + 2)], array[np.uint64(at + 3)]


@cache
def cpu_features() -> frozenset[str]:
    """The extensions that kernels are compiled for, such as `avx512f`: the host's, unless numba is told otherwise."""
    features = numba.config.CPU_FEATURES
    if features is None:
        host = llvmlite.binding.get_host_cpu_features().flatten().split(",")
        features = ",".join(name for name in host if numba.config.ENABLE_AVX or not name.startswith("+avx"))
    return frozenset(name.removeprefix("+") for name in features.split(",") if name.startswith("+"))


def _kind_of(value: Any) -> object:
    """All that `numba.typeof` goes by. That is too slow to ask at every call."""
    if not isinstance(value, tuple):
        return type(value)
    return tuple(
        [(own.dtype, own.ndim, own.flags.num) if isinstance(own, np.ndarray) else _kind_of(own) for own in value]
    )


@cache
def _compile(function: _Function, stamp: str, types: tuple[Any, ...]) -> _Function:
    """The function's machine code for these types of arguments, from its entry or else from the compiler."""
    # With no folder to write to, numba raises RuntimeError. That or a full disk costs time, and must not fail a job.
    with suppress(OSError, RuntimeError):
        entry = _Entry(function, stamp, types)
        if not ((kept := entry.read()) or _may_compile.get()):
            raise _NotKeptError
        with _temporary_cache(kept, entry.folder) as folder:
            compiled: _Function = numba.njit([types], nogil=True, cache=True, **_OPTIONS)(function)
            files = {path.relative_to(folder): path.read_bytes() for path in folder.glob("*/*")}
        if files != kept:
            entry.write(files)
        return compiled
    return cast(_Function, numba.njit([types], nogil=True, **_OPTIONS)(function))


@contextmanager
def _temporary_cache(files: _Files, parent: Path) -> Iterator[Path]:
    """A folder with these files, which meanwhile is the only place where numba looks for machine code or leaves it."""
    config = numba.config
    usual = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    with TemporaryDirectory(prefix="compiling-", dir=parent) as folder:
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = folder, "UserProvidedCacheLocator"
        try:
            yield Path(folder)
        finally:
            config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = usual


class _Entry:
    """One kernel for one CPU and one set of types: the file `MODULE.STAMP.KERNEL.VARIANT.nbc` in numba's usual folder.

    It holds a SHA-256 and then the pickle that it is of. A file that is torn, by a crash or by two writers, fails its
    checksum and is written again.
    """

    def __init__(self, function: _Function, stamp: str, types: tuple[Any, ...]) -> None:
        self._source, self._stamp = Path(inspect.getfile(function)), stamp
        cpu = numba.config.CPU_NAME or llvmlite.binding.get_host_cpu_name(), sorted(cpu_features())
        variant = _short_hash((sys.implementation.cache_tag, cpu, list(map(str, types))))
        self.folder = Path(numba.njit(cache=True)(function).stats.cache_path)
        self._path = self.folder / f"{self._source.stem}.{stamp}.{function.__name__}.{variant}.nbc"

    def read(self) -> _Files:
        """The files of numba's cache, or none if the entry is missing or damaged."""
        with suppress(OSError):
            content = self._path.read_bytes()
            checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(pickled).digest() == checksum:
                return cast(_Files, pickle.loads(pickled))
        return {}

    def write(self, files: _Files) -> None:
        """Keep the files if there is room, and remove what is outdated."""
        pickled = pickle.dumps(files)
        with suppress(OSError):
            self._path.write_bytes(hashlib.sha256(pickled).digest() + pickled)
            self._remove_outdated()

    def _remove_outdated(self) -> None:
        """This module's entries for other sources, and those of modules that are gone. Each package has its folder."""
        for path in self._path.parent.glob("*.nb[ci]"):
            module, stamp, *_ = path.name.split(".")
            is_gone = not self._source.with_name(f"{module}.py").exists()
            if is_gone or (module == self._source.stem and stamp != self._stamp):
                path.unlink(missing_ok=True)


@cache
def _stamp(*sources: Path) -> str:
    """Taken at import, so that a process which outlives an upgrade does not file old code under the new sources."""
    return _short_hash([numba.__version__, *map(_file_hash, (Path(__file__), *sources))])


@cache
def _file_hash(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def _short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
