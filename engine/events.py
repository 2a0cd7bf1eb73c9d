"""What happened during one tick."""

from typing import Any

import numpy as np

from .arrays import Array
from .errors import unknown
from .history import EVENT
from .jit import lean_kernel

NO_EVENTS = np.zeros(0, EVENT)


class EventLog:
    """The events of the current tick in every world, each world's in the order they happened."""

    def __init__(self, names: list[str], worlds: int) -> None:
        self.names = names
        self._worlds = np.arange(worlds)
        self._parts: list[bytes] = []
        self._joined, self._parts_joined = NO_EVENTS, 0

    def code(self, name: str) -> int:
        """The value of the `kind` field for the event called `name`."""
        if name not in self.names:
            raise unknown("event", name, self.names)
        return self.names.index(name)

    def emit(self, name: str, worlds: Any, **fields: Any) -> None:
        """Log an event in each of `worlds`. Fields are scalars, or arrays with a value for each."""
        worlds = self._worlds[worlds] if np.size(worlds) else ()
        events = np.zeros(np.size(worlds), EVENT)
        for field, value in {"world": worlds, "x": -1, "y": -1, **fields}.items():
            events[field] = value
        events["kind"] = self.code(name)
        self.extend(events)

    def extend(self, events: Array) -> None:
        """Log a copy of some EVENT records."""
        if len(events):
            self._parts.append(events.tobytes())

    def all(self) -> Array:
        if self._parts_joined != len(self._parts):
            self._joined = np.frombuffer(bytearray().join(self._parts), EVENT)
            self._parts_joined = len(self._parts)
        return self._joined

    def named(self, name: str) -> Array:
        events = self.all()
        return events.compress(events["kind"] == self.code(name))

    def clear(self) -> None:
        self._parts.clear()
        self._joined, self._parts_joined = NO_EVENTS, 0


@lean_kernel
def write_event(
    event: Any, world: int, kind: int, subject: int, target: int, position: Any, value: float
) -> None:
    """For kernels: fill in one EVENT record."""
    event.world, event.kind, event.subject, event.target = world, kind, subject, target
    event.x, event.y, event.value = position.x, position.y, value
