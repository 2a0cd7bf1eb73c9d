"""Runs a kernel over the parts of a range, on threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

Result = TypeVar("Result")

# Below this many rows per thread, waking a thread costs more than it saves.
MIN_ROWS_PER_THREAD = 2_000


class Pool:
    """The calling thread and `threads - 1` helpers, which end when the pool is collected."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._helpers = ThreadPoolExecutor(max(1, threads - 1), "terrarium")

    def run(
        self, kernel: Callable[..., Result], stop: int, rows: int, *arguments: Any, start: int = 0
    ) -> list[Result]:
        """Call `kernel(start, stop, *arguments)` over parts of that range; the results, in order.

        `rows` measures the whole job, and decides whether splitting it pays.
        """
        parts = min(self.threads, rows // MIN_ROWS_PER_THREAD, stop - start)
        if parts <= 1:
            return [kernel(start, stop, *arguments)]
        cuts = (start + (stop - start) * part // parts for part in range(parts + 1))
        first, *others = pairwise(cuts)
        futures = [self._helpers.submit(kernel, *span, *arguments) for span in others]
        return [kernel(*first, *arguments), *(future.result() for future in futures)]
