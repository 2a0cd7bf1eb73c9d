"""`Mod.register` for code that has no `mod` at hand, such as a decorator."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .errors import TerrariumError

Register = Callable[[str, str, Any], None]


class Offers(dict[tuple[str, str], Any]):
    """Things by (category, name), kept to be registered with each new blueprint."""

    def add(self, category: str, name: str, thing: Any) -> None:
        if (category, name) in self:
            raise TerrariumError(f"The {category} name {name!r} is taken. Choose another.")
        self[category, name] = thing

    def pass_to(self, register: Register) -> None:
        for (category, name), thing in self.items():
            register(category, name, thing)


EVERYWHERE = Offers()  # made outside any mod, so every scenario of this process has them
_taker: ContextVar[Register] = ContextVar("taker", default=EVERYWHERE.add)


def offer(category: str, name: str, thing: Any) -> None:
    """Register with the mod that is being imported or set up, or else for the whole process."""
    _taker.get()(category, name, thing)


@contextmanager
def offers_going_to(register: Register) -> Iterator[None]:
    token = _taker.set(register)
    try:
        yield
    finally:
        _taker.reset(token)
