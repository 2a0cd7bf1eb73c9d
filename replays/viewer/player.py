"""What the window shows, with no drawing: the runs, the time and the selection."""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...engine.errors import TerrariumError
from .biography import Biography, moment_of
from .camera import Camera
from .looks import BY_TEAM, group_of, row_of
from .relief import would_flicker
from .run import NOTABLE, Run
from .scene import Moment
from .wording import describe_event

SPEEDS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 5000)  # ticks a second
SETTLING = 9.0  # ticks a second, for the glide that ends a single step
SIMULATING_SECONDS, READING_SECONDS = 0.03, 0.008  # of each frame
NOTICE_SECONDS = 4.0


@dataclass
class Notice:
    text: str
    until: float
    is_error: bool


class Comparison:
    """Finds the first tick at which two runs differ, also while they grow."""

    def __init__(self, left: Run, right: Run, since: int = 0) -> None:
        self.runs = left, right
        self.tick: int | None = None
        self.column = ""  # the first that differs there
        self._next = max(left.first, right.first, since)
        if not (left.recorder or right.recorder):
            found = left.replay.first_difference(right.replay)
            self._next = min(left.last, right.last) + 1 if found is None else found

    @property
    def searching(self) -> bool:
        return self.tick is None and self._next <= min(run.last for run in self.runs)

    def search(self, seconds: float) -> None:
        left, right = self.runs
        deadline = time.monotonic() + seconds
        while self.searching and time.monotonic() < deadline:
            if column := left.replay.view(self._next).difference(right.replay.view(self._next)):
                self.tick, self.column = self._next, column
            self._next += 1


class Player:
    def __init__(self, runs: list[Run]) -> None:
        self.runs: list[Run] = []
        self.comparisons: dict[Run, Comparison] = {}
        self.side_by_side = True
        for run in runs:
            self.add(run, self.runs[0] if self.runs else None)
        self.active = runs[0]  # the one that the panel describes and that edits go to
        self.tick = min(run.first for run in runs)
        self.lag = 0.0  # what is drawn is at tick + lag
        self.goal: int | None = None  # a tick that is being simulated up to
        self.playing, self.direction, self.speed = False, 1, 20
        self.camera, self.following = Camera(), True
        self.coloring, self.marks = BY_TEAM, NOTABLE
        self.hidden: set[str] = set()  # kinds and layers
        self.selected: int | None = None
        self.driving = False  # the selected agent takes its orders from the keyboard
        self.notice: Notice | None = None
        # Shows a line at once, before work that will hold up the next frame.
        self.announce: Callable[[str], None] = lambda _: None
        self._lives: dict[Run, Biography] = {}

    def add(self, run: Run, rival: Run | None, same_until: int = 0) -> None:
        self.runs.append(run)
        self.active = run
        if rival:
            self.comparisons[run] = Comparison(rival, run, same_until)
            self.comparisons.setdefault(rival, self.comparisons[run])

    def discard(self, branch: Run, parent: Run) -> None:
        self.runs.remove(branch)
        gone = self.comparisons[branch]
        self.comparisons = {run: each for run, each in self.comparisons.items() if each is not gone}
        self.active = parent
        branch.close()

    def open_at(self, tick: int | None, agent: int | None) -> None:
        """Paused at `tick`, or without one playing from the start."""
        first, last = self.span
        if tick is not None and not first <= tick <= last:
            raise TerrariumError(f"There is no tick {tick}: the run goes from {first} to {last}.")
        self.playing = tick is None
        self.seek(tick or 0)
        self.select(agent)
        if agent is not None:
            self.camera.zoom = self.active.looks.close_zoom

    @property
    def colorings(self) -> list[str]:
        """Those that all the runs have."""
        return min((run.looks.colorings for run in self.runs), key=len)

    @property
    def comparison(self) -> Comparison | None:
        return self.comparisons.get(self.active)

    @property
    def shown(self) -> tuple[Run, ...]:
        return self.comparison.runs if self.comparison and self.side_by_side else (self.active,)

    @property
    def span(self) -> tuple[int, int]:
        """The first and last ticks of the timeline."""
        return min(run.first for run in self.shown), max(run.horizon for run in self.shown)

    def life(self, run: Run | None = None) -> Biography | None:
        """Of the selected agent, by default in the active run."""
        run = run or self.active
        if self.selected is not None and run not in self._lives:
            self._lives[run] = Biography(run, self.selected)
        return self._lives.get(run)

    def moment(self, run: Run) -> Moment:
        moment = moment_of(run, self.tick, self.lag, self.life(run))
        moment.noon = self.playing and would_flicker(self.speed, run.day)
        return moment

    def say(self, text: str, is_error: bool = False) -> None:
        seconds = NOTICE_SECONDS + len(text) / 25
        self.notice = Notice(text, time.monotonic() + seconds, is_error)

    def await_simulator(self) -> None:
        """Playing a replay does without Numba, so the first use of it takes a while."""
        if "numba" not in sys.modules:
            self.announce("Loading the simulator. If it has never run, it must also be compiled.")

    # Time

    def update(self, seconds: float) -> bool:
        """Let that much time pass. Returns whether the picture may have changed."""
        changed = self.playing or bool(self.lag) or self.goal is not None
        if self.goal is not None:
            self.seek(self.goal)
        elif self.playing:
            self._play(min(seconds, 0.25))
        else:
            self.lag = math.copysign(max(abs(self.lag) - SETTLING * seconds, 0), self.lag)
        if self.comparison and self.comparison.searching:
            self.comparison.search(READING_SECONDS)
            changed = True
        for run in self.shown:
            changed |= run.summary_is_stale
            if life := self.life(run):
                changed |= life.reading
                life.read(self.tick, READING_SECONDS)
                changed |= life.reading
        if self.notice and time.monotonic() > self.notice.until:
            self.notice, changed = None, True
        return changed

    def seek(self, tick: int) -> None:
        """Go to a tick. One that has not happened yet is simulated up to, over several frames."""
        first, horizon = self.span
        tick = min(max(tick, first), horizon)
        self.goal, self.lag = None, 0.0
        self._reach(tick)
        self.goal = tick if self.tick < min(tick, self.span[1]) else None

    def step(self, ticks: int) -> None:
        before, self.playing = self.tick, False
        self.seek(self.tick + ticks)
        if abs(self.tick - before) == 1:
            self.lag = 0.99 * (before - self.tick)

    def play(self, direction: int = 1) -> None:
        """Start playing that way, or if it already is, pause."""
        first, horizon = self.span
        self.playing = not (self.playing and self.direction == direction)
        self.direction, self.goal = direction, None
        if self.playing and self.tick == (horizon if direction > 0 else first):
            self.seek(first if direction > 0 else max(run.last for run in self.shown))

    def toggle(self) -> None:
        self.play(self.direction if self.playing else 1)

    def change_speed(self, steps: int) -> None:
        self.speed = SPEEDS[min(max(SPEEDS.index(self.speed) + steps, 0), len(SPEEDS) - 1)]

    def jump(self, direction: int) -> None:
        """To the next or previous marked event, selecting the agent that it happened to."""
        run, self.playing = self.active, False
        event = run.next_event(self.tick, self.marks, direction)
        if event is None:
            return self.say(f"No {'later' if direction > 0 else 'earlier'} event is marked.")
        tick, subject = int(event["tick"]), int(event["subject"])
        self.seek(tick + 1)
        if run.is_agent(subject, tick):
            self.select(subject)
        self.say(describe_event(run, event))

    def jump_to_difference(self) -> None:
        if self.comparison is None or self.comparison.tick is None:
            return self.say("No difference so far." if self.comparison else "There is one run.")
        self.playing = False
        self.seek(self.comparison.tick)
        self.say(f"The runs first differ here, in {self.comparison.column}.")

    def _play(self, seconds: float) -> None:
        first, horizon = self.span
        position = self.tick + self.lag + self.direction * self.speed * seconds
        self.playing = position < horizon if self.direction > 0 else position > first
        position = min(max(position, first), horizon)
        wanted = math.ceil(position) if self.direction > 0 else math.floor(position)
        self._reach(wanted)
        self.lag = position - wanted if self.tick == wanted else 0.0

    def _reach(self, tick: int) -> None:
        deadline = time.monotonic() + SIMULATING_SECONDS
        while behind := [run for run in self.shown if run.last < min(tick, run.horizon)]:
            run = min(behind, key=lambda each: each.last)
            if time.monotonic() > deadline and run.last > self.tick:
                tick = run.last
                break
            run.step(self._idling(run))
        self.tick = min(tick, max(run.last for run in self.shown))
        if self.driving and not self.can_drive():
            self.driving = False

    # The selection

    def select(self, agent: int | None) -> None:
        if agent != self.selected:
            self.selected, self.driving = agent or None, False  # 0 is nobody
            self._lives.clear()
        self.following = True

    def selected_group(self) -> dict[str, Any] | None:
        """As the schema describes it; None unless the selected agent is alive."""
        state = self.active.state(self.tick)
        row, groups = row_of(state, self.selected), self.active.replay.schema["groups"]
        return None if row is None else groups[group_of(state.agents)[row]]

    def activate(self, run: Run) -> None:
        if run is not self.active:
            self.active, self.driving = run, False
            self.seek(self.tick)

    def can_drive(self) -> bool:
        alive = row_of(self.active.state(self.tick), self.selected) is not None
        return alive and self.active.is_head(self.tick)

    def _idling(self, run: Run) -> dict[int, int | str] | None:
        """An agent that has been taken over waits, while time passes, for the next key."""
        if not (self.driving and self.selected and run is self.active):
            return None
        alive = row_of(run.state(run.last), self.selected) is not None
        return {self.selected: "NOOP"} if alive and "NOOP" in run.replay.schema["actions"] else None
