"""Calls into users' systems and evaluators."""

import inspect
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

from ...engine.hooks import blame


def awaited(result: Any) -> Any:
    """The value of a call, whether or not the function was `async`."""
    if not inspect.iscoroutine(result):
        return result
    import asyncio

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # as in a notebook
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(copy_context().run, asyncio.run, result).result()
    return asyncio.run(result)


@contextmanager
def blaming(mod: str | None, where: str) -> Iterator[None]:
    """Lays an error at the door of `mod`, if the code came from one."""
    try:
        yield
    except Exception as error:
        if mod is None:
            raise
        raise blame(mod, where, error) from error
