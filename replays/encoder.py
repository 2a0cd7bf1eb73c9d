"""Builds a chunk, a frame at a time."""

from typing import Any

import numpy as np

from ..engine.history import Step
from ..engine.state import State
from .container import pack
from .header import Layout


class Encoder:
    def __init__(self, layout: Layout, groups: int, events: int) -> None:
        self._frames: list[Any] = []
        self._counts: list[Any] = []
        self._shape = groups, events
        self._size = 0

    @property
    def frames(self) -> int:
        return len(self._frames)

    @property
    def full(self) -> bool:
        return self.frames >= 128 or self._size > 2**23

    def add(self, state: State, step: Step | None) -> None:
        arrays = {name: array.tobytes() for name, array in state.arrays()}
        groups = np.bincount(state.agents["Team"]["group"], minlength=self._shape[0])
        events = np.bincount(step.events["kind"] if step else [], minlength=self._shape[1])
        self._size += sum(map(len, arrays.values()))
        self._counts.append(np.concatenate([groups, events]))
        self._frames.append([arrays, step and [
            [[command.name, command.arguments] for command in step.commands],
            step.ids.tobytes(), step.actions.astype(np.int64).tobytes(), step.events.tobytes(),
        ]])  # fmt: skip

    def counts(self) -> bytes:
        return np.array(self._counts, "<i4").T.tobytes()

    def content(self) -> bytes:
        return pack(self._frames)

    def clear(self) -> None:
        self._frames, self._counts, self._size = [], [], 0
