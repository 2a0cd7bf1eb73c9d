"""One agent's life, read a page of ticks at a time so that the window never waits for it."""

import bisect
import time
from collections import OrderedDict
from typing import NamedTuple

import numpy as np

from ...engine.arrays import Array
from ...engine.state import State
from .looks import row_of
from .run import Run
from .scene import Moment
from .theme import NEEDS

RECENT_TICKS = 200  # of the trail, and of the last actions and events
MOST_SAMPLES = 2048  # of the needs
PLOTTED = tuple(NEEDS)


class Page(NamedTuple):
    stop: int  # the tick after the last that it covers
    rows: Array  # ROW records, for the ticks at which the agent lived
    events: Array  # its own, from the steps that led to those ticks or to its death


ROW = np.dtype([
    ("tick", "i8"), ("place", "i4", 2), ("needs", "f4", len(PLOTTED)),
    ("action", "i2"), ("failed", "?"),
])  # fmt: skip


class Biography:
    """Call `read` until `reading` is false; what is here grows meanwhile."""

    def __init__(self, run: Run, agent: int) -> None:
        self.run, self.agent = run, agent
        self.born: int | None = None  # the first tick that it is alive at
        self.death: np.void | None = None  # the event
        self.samples = np.zeros(0, ROW)  # evenly spread over its life
        self.latest: dict[str, np.void] = {}  # by kind, the last event of which it was the subject
        self.emptied: dict[str, int] = {}  # by need, the tick since which it has been at zero
        self.children: dict[int, int] = {}  # id -> the tick of birth
        self.reading = True
        self._stride = 1
        self._scanned = run.first  # the first tick that has not been scanned
        self._pages: OrderedDict[int, Page] = OrderedDict()

    def last_alive(self, tick: int) -> int:
        """`tick`, or if it had died by then its last."""
        return self.run.clamp(tick if self.death is None else min(tick, int(self.death["tick"])))

    def has_died(self, tick: int) -> bool:
        return self.death is not None and bool(tick > self.death["tick"])

    def state(self, tick: int) -> tuple[State, int | None]:
        """The state at `last_alive`, and the agent's row in it."""
        state = self.run.state(self.last_alive(tick))
        return state, row_of(state, self.agent)

    def read(self, tick: int, seconds: float, whole_life: bool = True) -> None:
        """Work for about that long: first on the ticks just before `tick`, then on the rest."""
        run, deadline = self.run, time.monotonic() + seconds
        self.reading = True
        for start in reversed(self._starts(tick)):
            page = self._pages.get(start)
            if page is None or page.stop <= min(start + run.page - 1, self._until(tick)):
                self._pages[start] = self._page(start, start + run.page)
                if time.monotonic() > deadline:
                    return
            self._pages.move_to_end(start)
        while len(self._pages) > RECENT_TICKS // run.page + 4:
            self._pages.popitem(last=False)
        if self.born is None and self._scanned <= run.last:
            self._find_birth()
        while self.death is None and self._scanned <= (run.last if whole_life else run.clamp(tick)):
            self._scan(self._page(self._scanned, self._scanned + run.page))
            if time.monotonic() > deadline:
                return
        self.reading = False

    def recent(self, tick: int) -> tuple[Array, Array]:
        """Its rows and events up to `tick` or its death, as far as they have been read."""
        pages = [self._pages[start] for start in self._starts(tick) if start in self._pages]
        pages = pages or [self._page(0, 0)]
        rows = np.concatenate([page.rows for page in pages])
        events = np.concatenate([page.events for page in pages])
        stop = self.last_alive(tick)
        shown = (events["tick"] >= stop - RECENT_TICKS) & (events["tick"] < tick)
        return rows[(rows["tick"] > stop - RECENT_TICKS) & (rows["tick"] <= stop)], events[shown]

    def _until(self, tick: int) -> int:
        """`tick`, or the one that its death shows at."""
        return self.last_alive(tick) + self.has_died(tick)

    def _starts(self, tick: int) -> range:
        stop, page = self._until(tick), self.run.page
        start = max(stop - 1 - RECENT_TICKS, self.born or self.run.first)
        return range(start - start % page, stop + 1, page)

    def _page(self, start: int, stop: int) -> Page:
        replay, stop = self.run.replay, min(stop, self.run.last + 1)
        history = replay.history(self.agent, start, stop)
        rows = np.zeros(len(history["tick"]), ROW)
        rows["tick"], action = history["tick"], history["Action"]
        rows["action"], rows["failed"] = action["code"], action["failed"]
        rows["place"] = np.column_stack([history["Position"][axis] for axis in "xy"])
        rows["needs"] = np.column_stack([history["Needs"][need] for need in PLOTTED])
        return Page(stop, rows, replay.events(max(start - 1, 0), stop - 1, entity=self.agent))

    def _find_birth(self) -> None:
        """Ids only ever rise, so the tick at which this one was given out can be bisected."""
        run = self.run

        def given_out(tick: int) -> bool:
            return bool(run.replay.view(tick).singletons["Clock"]["next_id"][0] > self.agent)

        if not given_out(self._scanned):
            self._scanned = bisect.bisect(range(run.last + 1), False, self._scanned, key=given_out)
        if self._scanned <= run.last:
            self.born = self._scanned

    def _scan(self, page: Page) -> None:
        self._scanned, rows, kinds = page.stop, page.rows, self.run.kinds
        self.samples = np.concatenate([self.samples, rows[rows["tick"] % self._stride == 0]])
        while len(self.samples) > MOST_SAMPLES:
            self._stride *= 2
            self.samples = self.samples[self.samples["tick"] % self._stride == 0]
        for need, levels in zip(PLOTTED, rows["needs"].T, strict=True):
            above = np.flatnonzero(levels > 0)
            if len(above):
                self.emptied.pop(need, None)
            if len(rows) and levels[-1] <= 0:
                self.emptied.setdefault(need, int(rows["tick"][above[-1] + 1 if len(above) else 0]))
        for event in page.events:
            kind = kinds[event["kind"]]
            if event["subject"] == self.agent:
                self.latest[kind] = event
            if kind in ("born", "mated"):  # "born" names only the first parent
                agents = self.run.replay.view(int(event["tick"]) + 1).agents
                parents = agents["Parents"]
                mine = (parents["first"] == self.agent) | (parents["second"] == self.agent)
                for child in agents["id"][mine].tolist():
                    self.children.setdefault(child, int(event["tick"]) + 1)
        self.death = self.latest.get("died")


def moment_of(run: Run, tick: int, lag: float = 0.0, life: Biography | None = None) -> Moment:
    """What to draw at the time `tick + lag`, where `lag` is between -1 and 1."""
    moment = Moment(run.state(tick))
    if lag and run.first <= tick <= run.last:
        moment.previous, moment.lag = run.state(tick + (1 if lag > 0 else -1)), abs(lag)
    deaths = run.recent_deaths(tick)
    freshness = 1 - (run.clamp(tick) - 1 - deaths["tick"]) / run.fade
    moment.deaths = np.column_stack([deaths["x"], deaths["y"], freshness])
    if life:
        moment.selected, moment.trail = life.agent, life.recent(tick)[0]["place"]
        if life.death is not None and life.has_died(tick):
            moment.grave = int(life.death["x"]), int(life.death["y"])
    return moment
