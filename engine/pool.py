"""Runs a kernel over the parts of a range, on threads."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, cast

import numba
from numba._dispatcher import compute_fingerprint

from .errors import TerrariumError
from .handoff import RESULT, make_board, serve, share

# Below this many rows per thread, moving them between the cores' caches costs more than it saves.
MIN_ROWS_PER_THREAD = 1_000


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


class Shareable(NamedTuple):
    """A kernel `(start, stop, *arguments)` whose result is None or whole numbers."""

    share: Callable[..., bool]  # compiled for the types of its arguments
    address: int
    returns: Any  # Numba's type


def shareable(kernel: Any, arguments: tuple[Any, ...]) -> Shareable:
    whole, kinds = numba.int64, numba.typeof(arguments)
    kernel.compile((whole, whole, *kinds))
    built = kernel.overloads[whole, whole, *kinds]
    returns, sharing = built.signature.return_type, cast(Any, share)
    signature = numba.typeof(make_board(1)), *[whole] * 4, numba.typeof(returns), kinds
    address = built.library.get_pointer_to_function(built.fndesc.llvm_func_name)
    return Shareable(sharing.compile(signature), address, returns)


class Pool:
    """The calling thread and up to `threads - 1` helpers, which end when the pool is collected."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._most_parts = min(threads, usable_cores())  # a waiting helper keeps a core busy
        self._board = make_board(self._most_parts)
        self._helpers = ThreadPoolExecutor(max(1, self._most_parts - 1), "terrarium")
        self._serving: dict[int, Future[None]] = {}  # by part
        self._known: dict[object, Shareable] = {}

    def parts_for(self, span: int, rows: int) -> int:
        """Into how many to split a range. `rows` measures the whole job."""
        return min(self._most_parts, rows // MIN_ROWS_PER_THREAD, span)

    def run(self, kernel: Callable[..., None], stop: int, rows: int, *arguments: Any) -> None:
        """Call `kernel(0, stop, *arguments)`, in parts if that pays. `Launch` is quicker."""
        if self.threads == 1 or (parts := self.parts_for(stop, rows)) <= 1:
            return kernel(0, stop, *arguments)
        key = kernel, compute_fingerprint(arguments)  # of their types, and far quicker to find
        if key not in self._known:
            self._known[key] = shareable(kernel, arguments)
        self.split(self._known[key], parts, 0, stop, arguments)

    def split(
        self, kernel: Shareable, parts: int, start: int, stop: int, arguments: tuple[Any, ...]
    ) -> list[Any]:
        """The result of each part, in order."""
        board, returns = self._board, kernel.returns
        for part in range(1, parts):
            if part not in self._serving or self._serving[part].done():
                self._serving[part] = self._helpers.submit(serve, board, part)
        if not kernel.share(board, parts, start, stop, kernel.address, returns, arguments):
            raise TerrariumError("A kernel raised an error. Run with threads=1 to see which.")
        is_tuple = isinstance(returns, numba.types.BaseTuple)
        numbers = slice(RESULT, RESULT + len(returns)) if is_tuple else RESULT
        results: list[Any] = board[:parts, numbers].tolist()
        return results
