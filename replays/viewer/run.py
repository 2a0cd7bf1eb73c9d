"""One run as the viewer sees it: a replay file, or a simulation that is being recorded."""

import time
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ...engine.arrays import Array
from ...engine.errors import TerrariumError
from ...engine.state import State
from ..reader import Replay, Summary
from .looks import Looks, row_of
from .scene import DEFAULT_DAY

if TYPE_CHECKING:
    from ...scenarios.policies import PolicyChoice
    from ..recorder import Recorder

MOST_BINS = 4096  # of the timeline, so that memory does not grow with the replay
ROUTINE = ("ate", "drank", "food_returned", "said")
NOTABLE = "notable"  # stands for every kind of event that is not routine
PAGE_AGENT_TICKS = 40_000  # read at once, which takes a fraction of a frame
FADE_TICKS = 80  # how long a death stays marked


class Run:
    """`mods` and `policy` are the user's, for simulating it; a replay's header supplies neither."""

    def __init__(
        self,
        name: str,
        source: "Replay | Recorder",
        mods: Iterable[Any] = (),
        policy: "PolicyChoice" = None,
    ) -> None:
        self.name, self.mods = name, list(mods)
        self.choices: dict[int, PolicyChoice] = {0: policy}  # by the tick from which each holds
        self.recorder = None if isinstance(source, Replay) else source
        self.replay = replay = source if isinstance(source, Replay) else source.replay
        self.looks = Looks(replay.schema)
        self.kinds: list[str] = replay.schema["events"]
        day = _within(replay.header["settings"], "world", "day")
        self.day = day if isinstance(day, int) and day > 0 else DEFAULT_DAY
        self.first, self.last = replay.first_tick, replay.ticks
        self.horizon = self.last  # how far it reaches, or will once it has been simulated
        if self.recorder:
            self.horizon = max(self.last, self.recorder.sim.scenario.ticks)
        self.pending = False  # edits have been made that the next tick will record
        self.unsaved = False  # it holds something that running the command again would not give
        self.failure: Exception | None = None  # what stopped its simulation
        self._state = lru_cache(4)(self._read_state)
        self._events = lru_cache(8)(replay.events)
        self._count = lru_cache(4)(self._read_count)
        self._summary: Summary | None = None
        self._summary_due = 0.0
        crowd = max(int(self.summary.population.max()), 1)
        self.page = min(max(PAGE_AGENT_TICKS // crowd, 2), 256)  # ticks
        self.fade = min(FADE_TICKS, 2 * self.page)

    def clamp(self, tick: int) -> int:
        return min(max(tick, self.first), self.last)

    def state(self, tick: int) -> State:
        """At the nearest tick that it has. Do not change it."""
        return self._state(self.clamp(tick))

    def _read_state(self, tick: int) -> State:
        if self.recorder and tick == self.last and not self.failure:
            return self.recorder.sim.state()
        return self.replay.view(tick)

    def is_agent(self, entity: int, tick: int) -> bool:
        """Whether it lives just before or after the step from `tick`."""
        return any(row_of(self.state(each), entity) is not None for each in (tick, tick + 1))

    def policy_at(self, tick: int) -> "PolicyChoice":
        """What the user chose; None for the policies that were recorded."""
        return self.choices[max(since for since in self.choices if since <= tick)]

    def policy_names(self, tick: int) -> list[str]:
        """Of those that decide at a tick, for each group."""
        if self.recorder and self.is_head(tick):
            return [
                each.name if each else "external"
                for each in self.recorder.sim.batch.policies.by_group
            ]
        return [each["name"] for each in self.replay.policies_at(self.clamp(tick)).values()]

    def describe(self, tick: int) -> str:
        header = self.replay.header
        parts = [header["scenario"]] * (header["scenario"] != self.name)
        parts += [f"seed {header['seed']}", ", ".join(dict.fromkeys(self.policy_names(tick)))]
        if self.recorder:
            parts.insert(0, "stopped" if self.failure else "unsaved" if self.unsaved else "live")
        elif not self.replay.complete:
            parts.insert(0, "incomplete")
        return " · ".join(parts)

    def label(self, coloring: str) -> str:
        """With the trait that a gene sets, if it sets one."""
        traits = _within(self.replay.header["settings"], "evolution", "traits")
        names = [
            str(name)
            for name in (traits if isinstance(traits, dict) else ())
            if f"gene {_within(traits, name, 'gene')}" == coloring
        ]
        return f"{coloring} ({', '.join(names)})" if names else coloring.replace("_", " ")

    # Simulating

    def is_head(self, tick: int) -> bool:
        """Whether `tick` is the present of a simulation that can go on."""
        return self.recorder is not None and tick == self.last and not self.failure

    def step(self, orders: dict[int, int | str] | None = None) -> None:
        assert self.recorder
        sim = self.recorder.sim
        if self.pending:  # a replay's tick is the world before that tick's edits
            self._state.cache_clear()
        try:
            sim.step(orders)
        except (TerrariumError, OSError) as error:
            self.failure, self.horizon = error, self.last
            raise
        self.last, self.pending = sim.tick, False
        ended = sim.world.clock["ending"][0] != 0
        self.horizon = self.last if ended else max(self.horizon, self.last)

    def edited(self) -> None:
        """Call after changing the simulation."""
        assert self.recorder
        self.pending = self.unsaved = True
        self._state.cache_clear()
        self.extend()

    def extend(self) -> None:
        """Make room to go on, if it is at its end."""
        assert self.recorder
        if self.horizon <= self.last:
            self.horizon = self.last + max(self.recorder.sim.scenario.ticks, 1)

    # Events

    @property
    def summary(self) -> Summary:
        """Of a growing run, it may be a moment old: see `summary_is_stale`."""
        if self._summary is None or (
            self.summary_is_stale and time.monotonic() > self._summary_due
        ):
            start = time.monotonic()
            self.stride = (self.last - self.first) // MOST_BINS + 1
            self._summary, self._summarised = self.replay.summary(self.stride), self.last
            self._before = np.cumsum(self._summary.events, axis=0) - self._summary.events
            self._summary_due = start + max(0.2, 20 * (time.monotonic() - start))
        return self._summary

    @property
    def summary_is_stale(self) -> bool:
        return self._summarised < self.last

    @property
    def edits(self) -> Array:
        """About when it was forked or changed from outside."""
        summary = self.summary
        return np.append(summary.ticks[summary.commands > 0], self.replay.header["forks"])

    def marked(self, marks: str) -> list[int]:
        """The codes of the kinds of event that `marks` stands for: one name, or NOTABLE."""
        if marks != NOTABLE:
            return [code for code, name in enumerate(self.kinds) if name == marks]
        return [code for code, name in enumerate(self.kinds) if name not in ROUTINE]

    def recent_events(self, tick: int) -> Array:
        """Those that have shown in the last `fade` ticks, oldest first."""
        tick = self.clamp(tick)
        start = max(tick - self.fade, self.first)
        pages = range(start - start % self.page, tick + 1, self.page)
        events = np.concatenate([self._events(at, min(at + self.page, self.last)) for at in pages])
        return events[slice(*events["tick"].searchsorted([start, tick]))]

    def recent_deaths(self, tick: int) -> Array:
        events = self.recent_events(tick)
        return np.compress(events["kind"] == self.kinds.index("died"), events)

    def count(self, kind: str, tick: int) -> int:
        """How many events of a kind there have been by `tick`."""
        return self._count(kind, self.clamp(tick))

    def _read_count(self, kind: str, tick: int) -> int:
        ticks = self.summary.ticks
        row = int(ticks.searchsorted(tick, side="right")) - 1
        since = self.replay.events(int(ticks[row]), tick, kind=kind) if ticks[row] < tick else ()
        return int(self._before[row, self.kinds.index(kind)]) + len(since)

    def next_event(self, tick: int, marks: str, direction: int) -> np.void | None:
        """The nearest marked event that shows after `tick`, or with a direction of -1 before."""
        self._summary_due = 0
        summary, codes = self.summary, self.marked(marks)
        starts = summary.ticks[summary.events[:, codes].any(axis=1)]
        starts = starts[starts + self.stride > tick] if direction > 0 else starts[starts < tick]
        for start in starts[::direction].tolist():
            events = self.replay.events(start, start + self.stride)
            ahead = (events["tick"] + 1 - tick) * direction > 0
            if len(events := events[ahead & np.isin(events["kind"], codes)]):
                nearest: np.void = events[::direction][0]
                return nearest
        return None

    def close(self) -> None:
        if self.recorder:
            self.recorder.close()
        self.replay.close()


def _within(settings: Any, *keys: str) -> Any:
    """A nested setting, or None. Playing does not validate a replay's settings."""
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings
