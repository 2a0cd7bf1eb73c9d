"""Decorators that compile functions with Numba and cache them safely."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event
from numba.core.caching import IndexDataCacheFile

Function = TypeVar("Function", bound=Callable[..., Any])

CACHE = Path(os.environ.get("TERRARIUM_CACHE") or platformdirs.user_cache_path("terrarium"))


def kernel(function: Function) -> Function:
    """Compile `function`, releasing the GIL, and keep the machine code between runs."""
    return _compile(function)


def lean_kernel(function: Function) -> Function:
    """A `kernel` that cannot allocate arrays, and in return counts no references to them.

    It is inlined into the kernels that call it.
    """
    return _compile(function, _nrt=False, forceinline=True, error_model="numpy")


def _compile(function: Function, **options: Any) -> Function:
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **options)(function)
    source = Path(function.__code__.co_filename)
    if not source.is_file():  # typed at a prompt, or a mod shipped as text
        return cast(Function, compiled)
    # Numba notices edits only to a kernel's own file, so each set of imported kernels and
    # constants gets a cache folder of its own.
    compiled.fingerprint = _fingerprint(function)
    usual_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(CACHE / compiled.fingerprint)
    try:
        with contextlib.suppress(RuntimeError):  # no folder is writable, so it compiles each time
            compiled.enable_caching()
            compiled._cache._cache_file = _Shelf(compiled._cache)
    finally:
        numba.config.CACHE_DIR = usual_folder
    return cast(Function, compiled)


class _Shelf:
    """Keeps each signature of a kernel in files of its own.

    Numba lists them all in one pickle, where a class of one mod would be imported by every run,
    and break it once the class had gone.
    """

    def __init__(self, cache: Any) -> None:
        self._folder, self._name = cache.cache_path, cache._impl.filename_base
        self._stamp = cache._impl.locator.get_source_stamp()

    def load(self, key: Any) -> Any:
        try:
            return self._files(key).load(key)
        except (AttributeError, ImportError):  # a class of the same name has moved
            self._files(key).flush()
            return None

    def save(self, key: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # on a full disk it compiles again next time
            self._files(key).save(key, data)

    def _files(self, key: Any) -> Any:
        signature = hashlib.sha256(repr(key).encode()).hexdigest()[:8]
        return IndexDataCacheFile(self._folder, f"{self._name}.{signature}", self._stamp)


def _fingerprint(function: Callable[..., Any]) -> str:
    here = Path(__file__)
    sources = [here.with_name(name) for name in ("jit.py", "simd.py", "stencil.py")]
    sources.append(Path(function.__code__.co_filename))
    parts = [function.__module__, str(numba.config.BOUNDSCHECK), *map(_file_digest, sources)]
    for name, value in function.__globals__.items():
        if isinstance(value, numba.core.dispatcher.Dispatcher):
            if value.__module__ != function.__module__:
                parts.append(getattr(value, "fingerprint", ""))
        elif isinstance(value, type) and issubclass(value, IntEnum):
            parts.append(repr(list(value)))
        elif isinstance(value, type) and issubclass(value, tuple):
            parts.append(repr(getattr(value, "_fields", "")))
        elif name.isupper() and isinstance(value, int | float | tuple):
            parts.append(f"{name}={value!r}")
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


@cache
def _file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


class _FirstCompile(event.Listener):  # type: ignore[misc]
    announce: Callable[[], None] | None = None

    def on_start(self, _: Any) -> None:
        announce, self.announce = self.announce, None
        if announce:
            announce()

    def on_end(self, _: Any) -> None:
        pass


_FIRST_COMPILE = _FirstCompile()
event.register("numba:compile", _FIRST_COMPILE)


def on_first_compile(announce: Callable[[], None]) -> None:
    """Call `announce` once, if and when a kernel has to be compiled instead of loaded."""
    _FIRST_COMPILE.announce = announce
