"""The state of a batch of worlds. One world is a batch of one."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeVar

import numpy as np

from .arrays import Array, as_bytes
from .blueprint import Blueprint
from .errors import TerrariumError, unknown
from .events import EventLog
from .pool import Pool
from .random import fill_uniform, purpose
from .schema import Column, Int8, Key, Storage
from .state import State
from .table import ID, MAX_ID, Rows, Table

Service = TypeVar("Service")

UNDECIDED = -1  # in place of an action: the agent's policy is to choose
CHOICE = "choice"  # the key of the column behind `World.choices`


class Ending(IntEnum):
    RUNNING = 0
    TERMINATED = 1
    TRUNCATED = 2  # cut off from outside the task, so a learner bootstraps


@dataclass
class Clock:
    tick: int = 0
    seed: int = 0
    next_id: int = 1
    ending: Int8 = Ending.RUNNING


class World:
    """What a system works on. Anything that is per world is an array with an entry per world."""

    def __init__(self, blueprint: Blueprint, count: int = 1, threads: int = 1) -> None:
        self.blueprint = blueprint
        self.count = count
        self.width, self.height = blueprint.width, blueprint.height
        self.pool = Pool(threads)
        self.generation = object()
        self.events = EventLog(blueprint.events, count)
        self.singletons = {
            key: column.default.repeat(count) for key, column in blueprint.singletons.items()
        }
        self._singleton_bytes = [
            (as_bytes(self.singletons[key]), as_bytes(column.default))
            for key, column in blueprint.singletons.items()
        ]
        self.clock = self.singletons[Clock]
        self.tick: Array = self.clock["tick"]  # [worlds]
        self.seed: Array = self.clock["seed"]
        self.tables = {
            kind: Table(kind, columns, self.clock, self.pool, self._unsettle, self.reallocated)
            for kind, columns in blueprint.kinds.items()
        }
        self.agents = self.tables["agent"]
        self.agents.add_column(CHOICE, Column(CHOICE, np.full(1, UNDECIDED), Storage.SCRATCH))
        # As with `Table.raw`: the layers without the checks that `layer` switches on.
        self.raw_layers = {
            name: np.full((count, self.height, self.width), layer.default, layer.dtype)
            for name, layer in blueprint.layers.items()
        }
        self.lent_layers: set[str] = set()
        self.epochs = np.zeros(count, np.int64)  # grows when a world is reset or restored
        self.unsettled = False
        self.resetting = False
        self.focus: int | None = None  # the one world that the running code works on, if known
        self.watchers: list[Callable[[], None]] = []  # bring derived data up to date
        self._numbers = np.arange(count, dtype=np.int32)
        self._services: dict[type, Any] = {}
        for kind, build in blueprint.services.items():
            self._services[kind] = build(self)

    @property
    def choices(self) -> Array:
        """Each agent's action for this tick, or UNDECIDED. The "policy" system writes them."""
        return self.agents.raw[CHOICE]

    def table(self, kind: str) -> Table:
        """The entities of a kind: "agent", "food", "water", or a mod's."""
        if kind not in self.tables:
            raise unknown("entity kind", kind, self.tables)
        return self.tables[kind]

    def layer(self, name: str) -> Array:
        """A per-cell layer, to read or write: [worlds, height, width], indexed [world, y, x]."""
        if name not in self.raw_layers:
            raise unknown("layer", name, self.raw_layers)
        self.lent_layers.add(name)
        return self.raw_layers[name]

    def singleton(self, component: Key) -> Array:
        """The component that each world has once: a record per world."""
        if component not in self.singletons:
            names = (column.name for column in self.blueprint.singletons.values())
            raise unknown("singleton", getattr(component, "__name__", component), names)
        return self.singletons[component]

    def settings(self, section: str) -> Array:
        """The present values of a section's `Changeable` settings: a record per world."""
        return self.singleton(f"settings.{section}")

    def service(self, kind: type[Service]) -> Service:
        """The derived data of this type, such as the spatial index."""
        service: Service = self._services[kind]
        return service

    def action_code(self, name: str) -> int:
        """The number of an action in this scenario, or -1 if the scenario leaves it out."""
        actions = self.blueprint.actions
        return actions.index(name) if name in actions else -1

    def random(self, table: Table, stream: str, draws: int | None = None) -> Array:
        """Numbers in [0, 1) for each entity: [rows], or [rows, draws].

        The same stream gives the same numbers throughout a tick, so name one for each use.
        """
        return self.random_for(table.world, table.ids, stream, draws)

    def random_for(self, worlds: Any, ids: Any, stream: str, draws: int | None = None) -> Array:
        """The same for chosen entities. With an id of 0, the numbers belong to the world itself."""
        worlds = self._numbers[worlds]
        keys = np.empty((2, np.broadcast(worlds, ids).size), np.int32)
        keys[0], keys[1] = worlds, ids
        out = np.empty((keys.shape[1], 1 if draws is None else draws))
        fill_uniform(out, self.clock, keys[0], keys[1], purpose(stream))
        return out[:, 0] if draws is None else out

    def random_cells(self, stream: str, worlds: Any = slice(None)) -> Array:
        """Numbers in [0, 1) for each cell: [worlds, height, width]."""
        numbers = self.random_for(worlds, 0, stream, self.height * self.width)
        return numbers.reshape(-1, self.height, self.width)

    def end(self, worlds: Any, *, truncated: bool = False) -> None:
        """End the episode of `worlds` after this tick. The first ending stands."""
        ending = self.clock["ending"]
        new = Ending.TRUNCATED if truncated else Ending.TERMINATED
        ending[worlds] = np.where(ending[worlds] == Ending.RUNNING, new, ending[worlds])

    def run_hooks(self, moment: str, *arguments: Any) -> None:
        for hook in self.blueprint.hooks.get(moment, ()):
            hook(self, *arguments)

    def settle(self) -> None:
        """Apply spawns and despawns, check what mods may have written, and update the indexes."""
        happenings: list[tuple[str, Any]] = []
        for kind, table in self.tables.items():
            if table.lent:
                table.check_bounds(table.lent)
            if self.unsettled:
                if (gone := table.commit_departures()) is not None:
                    happenings.append((f"despawn {kind}", gone))
                rows = table.commit_arrivals()
                if rows is not None and f"spawn {kind}" in self.blueprint.hooks:
                    newcomers = table, table.world[rows], table.ids[rows]
                    happenings.append((f"spawn {kind}", newcomers))
        self.unsettled = False
        for watcher in self.watchers:
            watcher()
        for moment, what in happenings:
            for hook in self.blueprint.hooks.get(moment, ()):
                if isinstance(what, Rows):
                    hook(self, what)
                else:  # an earlier hook may have moved the rows
                    rows = what[0].find(*what[1:])
                    hook(self, rows[rows >= 0])

    def reallocated(self) -> None:
        """Say that an array which a `Launch` may hold has been replaced."""
        self.generation = object()

    def is_lent(self) -> bool:
        """Whether code that the engine cannot see may hold a column or a layer."""
        for table in self.tables.values():
            if table.lent:
                return True
        return bool(self.lent_layers)

    def forget_tick(self) -> None:
        """Drop the events and the removed entities of the tick that is over."""
        self.events.clear()
        for table in self.tables.values():
            table.removed.clear()

    def wipe(self, worlds: Array) -> None:
        """Give `worlds` no entities, and default layers and singletons."""
        worlds = np.sort(worlds)
        for table in self.tables.values():
            table.clear(worlds)
        for name, layer in self.blueprint.layers.items():
            self.raw_layers[name][worlds] = layer.default
        for records, default in self._singleton_bytes:
            records[worlds] = default
        self.epochs[worlds] += 1
        self.unsettled = True

    def view(self, index: int = 0, *, private: bool = False) -> State:
        """One world's state without copying it, valid until the world next changes."""
        kept = (Storage.STATE, Storage.PRIVATE) if private else (Storage.STATE,)
        return State(
            {kind: table.save(index, *kept) for kind, table in self.tables.items()},
            {name: layer[index] for name, layer in self.raw_layers.items()},
            {
                column.name: self.singletons[key][index : index + 1]
                for key, column in self.blueprint.singletons.items()
            },
        )

    def restore(self, index: int, state: State) -> None:
        """Make one world equal to `state`, which may have come from a file."""
        self._check_fits(state)
        self.wipe(np.array([index]))
        for key, column in self.blueprint.singletons.items():
            self.singletons[key][index] = state.singletons[column.name][0]
        for name, layer in self.raw_layers.items():
            layer[index] = state.layers[name]
        for kind, table in self.tables.items():
            table.fill(index, state.tables[kind])
        self.settle()

    def describe_moment(self) -> str:
        """The tick and seed, for an error message."""
        if self.count == 1 or self.focus is not None:
            return f"at tick {self.tick[self.focus or 0]}, seed {self.seed[self.focus or 0]}"
        ticks, seeds = (
            ", ".join(map(str, numbers[:8])) + ", …" * (len(numbers) > 8)
            for numbers in (np.unique(self.tick), self.seed)
        )
        return f"at tick {ticks}, in the batch with seeds {seeds}"

    def _unsettle(self) -> None:
        self.unsettled = True

    def _check_fits(self, state: State) -> None:
        given = dict(state.arrays())
        needed = dict(self.view().arrays())
        for name, mine in self.view(private=True).arrays():
            kind = name.partition(".")[0]
            rows = (len(given.get(f"{kind}.{ID}", ())),) if kind in self.tables else mine.shape
            theirs = given.get(name)
            if theirs is None and name not in needed:
                continue
            if theirs is None or theirs.dtype != mine.dtype or theirs.shape != rows:
                raise TerrariumError(f"The state does not fit this scenario: {name} differs.")
        for kind, table in self.tables.items():
            table.check_saved(state.tables[kind])
        ids = [state.tables[kind][ID] for kind in self.tables]
        every_id = np.concatenate(ids)
        next_id = state.singletons["Clock"]["next_id"][0]
        if (
            any((np.diff(sorted_ids) <= 0).any() for sorted_ids in ids)
            or len(np.unique(every_id)) < len(every_id)
            or not 0 < every_id.min(initial=1) <= every_id.max(initial=1) <= max(next_id - 1, 1)
            or not 0 < next_id <= MAX_ID
        ):
            raise TerrariumError("The state is damaged: its entity ids are not in order.")
