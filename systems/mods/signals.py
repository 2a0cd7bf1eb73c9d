"""Agents say words, which have no meaning of their own, and hear those said nearby."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from ...components import Action, Position, Turn
from ...engine.arrays import Array
from ...engine.events import write_event
from ...engine.history import EVENT
from ...engine.jit import lean_kernel
from ...engine.mod import Mod
from ...engine.random import below, purpose
from ...engine.schedule import System
from ...engine.schema import Int8
from ...engine.settings import Changeable, Settings
from ...engine.world import World
from ..grid import MAX_NEAREST, MAX_RADIUS
from ._finder import Finder

SILENT = -1
PLACE_SIZE = 3  # dx, dy and distance
SHUFFLE_DRAW = purpose("shuffled word")


class SignalSettings(Settings):
    """What can be said, and how far it carries."""

    vocabulary: Annotated[int, Field(ge=1, le=64)] = 4
    """The number of words. Each is an action: SAY_0, SAY_1 and so on."""
    range: Annotated[float, Field(ge=1.5, le=MAX_RADIUS)] = 8.0
    """How far a word is heard, in cells, inclusive. Walls do not stop it."""
    voices: Annotated[int, Field(ge=1, le=MAX_NEAREST)] = 2
    """How many of the nearest speakers an agent hears."""
    located: bool = True
    """Whether a listener also learns where each speaker is."""
    muted: Changeable[bool] = False
    """A control: nothing is heard."""
    shuffled: Changeable[bool] = False
    """A control: each word is heard as one drawn at random, anew for each speaker and tick."""


@dataclass
class Signal:
    """What the agent said in the last tick."""

    word: Int8 = SILENT
    speaking: bool = False


class _Earshot(Finder):
    def __init__(self, world: World) -> None:
        settings = world.blueprint.settings["signals"]
        super().__init__(world, settings.range, settings.voices)


def setup(mod: Mod) -> None:
    settings = mod.add_settings("signals", SignalSettings)
    mod.add_component(Signal, bounds={"word": (SILENT, settings.vocabulary - 1)})
    for word in range(settings.vocabulary):
        mod.add_action(f"SAY_{word}")
    mod.add_system(Speech(mod.add_event("said")), before="resolve")
    mod.add_service(_Earshot)
    size, scale = settings.voices * _voice_size(settings), settings.range
    mod.add_observation(
        "signals", size, hear, low=-1, high=1, scale=scale if settings.located else None
    )


class Speech(System):
    """Carries out the SAY actions."""

    def __init__(self, said: int) -> None:
        self._said = said
        self._words: Array | None = None  # by action code, known once the scenario has chosen

    def process(self, world: World) -> None:
        agents, raw = world.agents, world.agents.raw
        if self._words is None:
            vocabulary = world.blueprint.settings["signals"].vocabulary
            words = {f"SAY_{word}": word for word in range(vocabulary)}
            names = [*world.blueprint.actions, "the code -1"]
            self._words = np.array([words.get(name, SILENT) for name in names])
        events = np.empty(len(agents), EVENT)
        columns = raw[Signal], raw[Action], raw[Turn], raw[Position], agents.world, agents.ids
        spoken = _speak(*columns, self._words, self._said, events)
        world.events.extend(events[:spoken])


def hear(world: World) -> Array:
    """For each of the nearest speakers: its word, one-hot, and if `located` its place."""
    agents, settings = world.agents, world.blueprint.settings["signals"]
    heard = np.zeros((len(agents), settings.voices, _voice_size(settings)), np.float32)
    speakers = (agents.raw[Signal]["word"] != SILENT).nonzero()[0]
    if len(speakers):
        earshot = world.service(_Earshot)
        rows, ranks = earshot.nearest(world, np.arange(len(agents)), speakers)
        _listen(
            *(heard, rows, ranks, earshot.view.slots, settings.vocabulary, agents.raw[Signal]),
            *(agents.world, agents.ids, world.clock, world.settings("signals")),
        )
    return heard.reshape(len(agents), settings.voices * heard.shape[2])


def _voice_size(settings: SignalSettings) -> int:
    return settings.vocabulary + PLACE_SIZE * settings.located


@lean_kernel
def _speak(
    signal: Array,
    action: Array,
    turn: Array,
    position: Array,
    worlds: Array,
    ids: Array,
    words: Array,
    said: int,
    events: Array,
) -> int:
    spoken = 0
    for row in range(len(ids)):
        word = SILENT if turn[row].handled else words[action[row].code]
        signal[row].word, signal[row].speaking = word, word != SILENT
        if word != SILENT:
            turn[row].handled = True
            write_event(events[spoken], worlds[row], said, ids[row], 0, position[row], word)
            spoken += 1
    return spoken


@lean_kernel
def _listen(
    heard: Array,
    speakers: Array,
    ranks: Array,
    places: Array,
    vocabulary: int,
    signal: Array,
    worlds: Array,
    ids: Array,
    clock: Array,
    controls: Array,
) -> None:
    for row in range(len(heard)):
        now, channel = clock[worlds[row]], controls[worlds[row]]
        for voice in range(heard.shape[1]):
            speaker = speakers[row, voice]
            if speaker < 0 or channel.muted:
                break
            word = signal[speaker].word
            if channel.shuffled:
                word = below(vocabulary, now.seed, now.tick, ids[speaker], SHUFFLE_DRAW)
            heard[row, voice, word] = 1.0
            for axis in range(heard.shape[2] - vocabulary):
                heard[row, voice, vocabulary + axis] = places[ranks[row, voice], axis]
