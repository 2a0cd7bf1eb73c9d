"""Decodes a chunk, as far as is asked, and checks everything that it hands out."""

from typing import Any

import numpy as np

from ..engine.arrays import Array
from ..engine.history import Step
from ..engine.state import State
from .container import require
from .header import Layout, check_columns
from .sections import Sections, ascending, numbers, records
from .steps import MAX_ID, MAX_SLOTS, Steps
from .track import MAX_CUED_WORDS, MAX_CUES, Slots, Track


class Chunk:
    """The states of `frames` ticks from `first` on, each with the step that led to it."""

    def __init__(self, content: bytes, layout: Layout, first: int, frames: int) -> None:
        self.layout, self.first, self.frames = layout, first, frames
        sections = Sections(content)
        self.steps = Steps(sections, layout, first, frames)
        self._slots: dict[str, Slots] = {}
        self._tables: dict[str, dict[str, Track]] = {}
        for kind, columns in layout.tables.items():
            slots = self._slots[kind] = self._read_slots(sections, cued=kind == "agent")
            self._tables[kind] = _tracks(sections, slots, columns)
        cells = Slots(frames, layout.width * layout.height)
        self._layers = _tracks(sections, cells, layout.layers)
        self._singletons = _tracks(sections, Slots(frames, 1), layout.singletons)
        sections.finish()
        words = sum(track.cued_words for track in self._tables["agent"].values())
        cued = (frames - 1) * self._slots["agent"].count * words
        require(cued <= MAX_CUED_WORDS, "a chunk holds too many agents and ticks")
        self.size = 2 * len(content) + 40 * frames * self._slots["agent"].count  # once decoded

    def state(self, tick: int) -> State:
        frame, layout = tick - self.first, self.layout
        state = State(
            {kind: self._table(kind, frame) for kind in self._tables},
            {
                name: track.at(frame, slice(None)).reshape(layout.height, layout.width)
                for name, track in self._layers.items()
            },
            {name: track.at(frame, slice(None)) for name, track in self._singletons.items()},
        )
        require(state.tick == tick, f"the clock is wrong at tick {tick}")
        return state

    def step_to(self, tick: int) -> Step:
        frame, slots = tick - self.first, self._slots["agent"]
        rows = slots.present(frame)
        ids = slots.ids[rows].copy()
        actions = self._tables["agent"]["Action"].at(frame, rows)["code"].astype(np.int64)
        return self.steps.step(frame, ids, actions)

    def history(self, kind: str, entity: int) -> dict[str, Array] | None:
        """An entity's columns in each frame of its life; None if it is not in this chunk."""
        slots = self._slots[kind]
        found = np.flatnonzero(slots.ids == entity)
        if not len(found):
            return None
        life = slots.life(found[0])
        ticks = self.first + np.arange(life.start, life.stop)
        columns = {name: track.of_slot(found[0]) for name, track in self._tables[kind].items()}
        check_columns(self.layout, kind, columns)
        return {"tick": ticks, "id": slots.ids[found].repeat(len(ticks)), **columns}

    def _read_slots(self, sections: Sections, cued: bool) -> Slots:
        ids = ascending(sections.take(), MAX_ID + 1, MAX_SLOTS, "ids")
        slots = Slots(self.frames, len(ids))
        slots.ids = ids.astype(np.int32)
        before, after = (numbers(sections.take(), self.frames, len(ids), "lives") for _ in range(2))
        require(len(before) == len(after) == len(ids), "its lives are incomplete")
        require(ids[:1].all() and (before + after < self.frames).all(), "a life is impossible")
        if before.any() or after.any():
            slots.lives = before, self.frames - after
        if cued:
            require(self.frames * len(ids) <= MAX_CUES, "a chunk holds too many agents and ticks")
            slots.cues = records(sections.take(), self.frames, len(ids), "cues")
        return slots

    def _table(self, kind: str, frame: int) -> dict[str, Array]:
        rows = self._slots[kind].present(frame)
        columns = {name: track.at(frame, rows) for name, track in self._tables[kind].items()}
        check_columns(self.layout, kind, columns)
        return {"id": self._slots[kind].ids[rows].copy(), **columns}


def _tracks(sections: Sections, slots: Slots, types: dict[str, np.dtype[Any]]) -> dict[str, Track]:
    return {name: Track(sections, slots, dtype) for name, dtype in types.items()}
