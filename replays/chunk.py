"""Decodes a chunk."""

from typing import Any

import numpy as np

from ..engine.arrays import Array
from ..engine.history import EVENT, Command, Step
from ..engine.state import State
from .container import unpack
from .header import Layout

# An event of the step that started from `tick`.
TIMED_EVENT = np.dtype([("tick", "<i8"), *EVENT.descr[1:]])


class Chunk:
    def __init__(
        self, content: bytes, layout: Layout, header: Any, first: int, frames: int
    ) -> None:
        self._frames, self._layout, self.first, self.frames = unpack(content), layout, first, frames
        self.size = len(content)

    def state(self, tick: int) -> State:
        layout, data = self._layout, self._frames[tick - self.first][0]

        def get(name: str, dtype: Any) -> Array:
            return np.frombuffer(bytearray(data[name]), dtype)

        return State(
            {k: {n: get(f"{k}.{n}", t) for n, t in {"id": np.int32, **c}.items()} for k, c in layout.tables.items()},
            {n: get(f"layer.{n}", t).reshape(layout.height, -1) for n, t in layout.layers.items()},
            {n: get(f"world.{n}", t) for n, t in layout.singletons.items()},
        )  # fmt: skip

    def step_to(self, tick: int) -> Step:
        commands, ids, actions, events = self._frames[tick - self.first][1]
        return Step(
            tick - 1, [Command(tick - 1, *each) for each in commands],
            np.frombuffer(ids, np.int32).copy(), np.frombuffer(actions, np.int64).copy(),
            np.frombuffer(bytearray(events), EVENT),
        )  # fmt: skip

    def _steps(self) -> list[Step]:
        return [self.step_to(self.first + i) for i, frame in enumerate(self._frames) if frame[1]]

    @property
    def commands(self) -> list[Command]:
        return [command for step in self._steps() for command in step.commands]

    @property
    def events(self) -> Array:
        rows = [(step.tick, *e[1:]) for step in self._steps() for e in step.events.tolist()]
        return np.array(rows, TIMED_EVENT)

    def history(self, kind: str, entity: int) -> dict[str, Array] | None:
        rows = []
        for tick in range(self.first, self.first + self.frames):
            table = self.state(tick).tables[kind]
            if (here := table["id"] == entity).any():
                rows.append({"tick": np.array([tick]), **{n: c[here] for n, c in table.items()}})
        return {n: np.concatenate([row[n] for row in rows]) for n in rows[0]} if rows else None
