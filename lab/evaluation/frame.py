"""What a measure sees: a batch of worlds after a tick, whether simulated or read from a replay."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...components import Position
from ...engine.arrays import Array, copy_rows
from ...engine.events import NO_EVENTS
from ...engine.history import Step
from ...engine.state import State
from ...engine.table import ID, WORLD, Rows
from ...scenarios.batch import Batch
from ...scenarios.scenario import Scenario


class Columns:
    """Some entities, sorted by world and then id: `columns["Needs"]["thirst"]`, `columns.ids`."""

    def __init__(self, starts: Array, ids: Array, world: Array, read: Callable[[str], Array]):
        self.starts = starts  # world w has the rows starts[w]:starts[w + 1]
        self.ids = ids
        self.world = world
        self._read = read

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, component: str) -> Array:
        return self._read(component)

    def counts(self) -> Array:
        """The number in each world."""
        return self.starts[1:] - self.starts[:-1]

    def span(self, world: int) -> slice:
        return slice(int(self.starts[world]), int(self.starts[world + 1]))

    def find(self, worlds: Array, ids: Array) -> Array:
        """The row of each (world, id), or -1."""
        keys, wanted = _keys(self.world, self.ids), _keys(worlds, ids)
        rows = np.searchsorted(keys, wanted)
        return np.where(np.append(keys, -1)[rows] == wanted, rows, -1)


class Frame:
    """Its arrays are to read only, and last until the next tick."""

    scenario: Scenario | None = None  # a replay has none
    tick: int  # how many ticks the worlds have played
    events: Array  # of the last tick
    # The agents that decided in the last tick, with the values they ended it with, dead or alive.
    acted: Columns
    actions: Array  # what each of them chose
    origins: Array  # the Position at which each of them decided
    measured: Mapping[str, Any]  # during `world_values`, that world's values so far

    def __init__(
        self, worlds: int, ticks: int, schema: Mapping[str, Any], settings: Mapping[str, Any]
    ) -> None:
        self.worlds = worlds
        self.ticks = ticks  # the most that a world will play
        self.schema = schema  # names of kinds, actions, events, causes and groups; the map's size
        self.settings = settings  # the scenario's
        self.events = NO_EVENTS
        groups = schema["groups"]
        self.groups: dict[str, list[int]] = {
            group["name"]: [index] for index, group in enumerate(groups)
        }
        self.teams: dict[str, list[int]] = {}  # the groups of each
        for index, group in enumerate(groups):
            self.teams.setdefault(group["team_name"], []).append(index)

    @property
    def agents(self) -> Columns:
        """Those alive now."""
        return self.table("agent")

    def table(self, kind: str) -> Columns:
        raise NotImplementedError

    def state(self, world: int) -> State:
        """One world whole, with its layers and singletons."""
        raise NotImplementedError

    def named(self, event: str) -> Array:
        """The last tick's events of one kind."""
        return self.events.compress(self.events["kind"] == self.schema["events"].index(event))

    def in_groups(self, numbers: Array, groups: list[int]) -> Array:
        """Whether each of these group numbers is among `groups`."""
        chosen = np.zeros(len(self.groups), bool)
        chosen.put(groups, True)
        return chosen.take(numbers)

    def _follow(self, before: Columns, gone: list[Columns]) -> Columns:
        """The agents of `before`, with their values from among the living or else the `gone`."""
        sources = [self.agents, *gone]
        places = [source.find(before.world, before.ids) for source in sources]
        columns: dict[str, Array] = {}

        def read(component: str) -> Array:
            if component not in columns:
                column = np.zeros(len(before), sources[0][component].dtype)
                for source, rows in zip(sources, places, strict=True):
                    column[rows >= 0] = source[component].take(rows[rows >= 0])
                columns[component] = column
            return columns[component]

        return Columns(before.starts, before.ids, before.world, read)


class LiveFrame(Frame):
    """Steps a batch, and shows it."""

    def __init__(self, batch: Batch) -> None:
        self._batch, self._world = batch, batch.world
        blueprint, scenario = batch.world.blueprint, batch.scenario
        super().__init__(batch.world.count, scenario.ticks, blueprint.describe(), scenario.settings)
        self.scenario, self.tick = scenario, int(batch.world.tick[0])
        self._keys = {
            kind: {column.name: key for key, column in table.columns.items()}
            for kind, table in batch.world.tables.items()
        }
        self._tables: dict[str, tuple[int, Columns]] = {}

    def table(self, kind: str) -> Columns:
        table = self._world.table(kind)
        if kind not in self._tables or self._tables[kind][0] != table.version:
            keys = self._keys[kind]
            # Copies, so that these three still describe the old rows once rows have moved.
            index = table.starts.copy(), table.ids.copy(), table.world.copy()
            self._tables[kind] = table.version, Columns(*index, lambda name: table.raw[keys[name]])
        return self._tables[kind][1]

    def state(self, world: int) -> State:
        return self._world.view(world)

    def advance(self) -> None:
        """Play a tick."""
        before, agents = self.agents, self._world.agents
        self.origins = copy_rows(agents.raw[Position])
        self._batch.step()
        self.tick += 1
        self.events, self.actions = self._world.events.all(), self._batch.schedule.actions
        if self.agents is before:
            self.acted = before
        else:
            self.acted = self._follow(before, [self._gone(rows) for rows in agents.removed])

    def _gone(self, rows: Rows) -> Columns:
        keys = self._keys["agent"]
        starts = np.searchsorted(rows[WORLD], np.arange(self.worlds + 1))
        return Columns(starts, rows[ID], rows[WORLD], lambda name: rows[keys[name]])


class RecordedFrame(Frame):
    """Shows the states of a replay."""

    def __init__(
        self, first: State, ticks: int, schema: Mapping[str, Any], settings: Mapping[str, Any]
    ) -> None:
        super().__init__(1, ticks, schema, settings)
        self._state, self.tick = first, first.tick
        self._tables: dict[str, Columns] = {}

    def table(self, kind: str) -> Columns:
        if kind not in self._tables:
            self._tables[kind] = _one_world(self._state.tables[kind])
        return self._tables[kind]

    def state(self, world: int) -> State:
        return self._state

    def advance(self, step: Step, state: State) -> None:
        before, self._state, self.tick = self.agents, state, state.tick
        self._tables.clear()
        self.events, self.actions = step.events, step.actions.astype(np.int64)
        gone = [_one_world(step.gone)] if step.gone else []
        if _are_equal(step.ids, state.agents[ID]):
            self.acted = self.agents
        else:
            self.acted = self._follow(_one_world({ID: step.ids}), gone)
        if _are_equal(step.ids, before.ids):
            self.origins = before["Position"]
        else:  # an agent that a command added has no earlier place
            rows = before.find(self.acted.world, step.ids)
            self.origins = copy_rows(self.acted["Position"])
            self.origins[rows >= 0] = before["Position"][rows[rows >= 0]]


def _one_world(columns: Mapping[str, Array]) -> Columns:
    ids = columns[ID]
    return Columns(np.array([0, len(ids)]), ids, np.zeros(len(ids), np.int32), columns.__getitem__)


def _are_equal(ids: Array, others: Array) -> bool:
    return ids is others or ids.tobytes() == others.tobytes()


def _keys(worlds: Array, ids: Array) -> Array:
    return np.asarray(worlds.astype(np.int64) << 32 | ids)
