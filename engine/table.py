"""All entities of one kind, across a batch of worlds."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .arrays import Array, as_bytes
from .errors import TerrariumError, unknown
from .jit import lean_kernel
from .schema import PRESENT, Column, Storage
from .simd import move_bytes

Rows = dict[Hashable, Array]  # some entities: an array per column

ID, WORLD = "id", "world"  # the keys of the two columns that every table has
MAX_ENTITIES = 20_000_000  # of one kind, in one batch
MAX_ID = 2**31 - 1


class Table:
    """A row per entity and a column per component, packed and sorted by world, then id.

    Spawning and despawning take effect when the running system returns. That moves rows, so keep
    ids between ticks, never row numbers or arrays.
    """

    ids: Array  # int32 [rows]; unique within a world, and never reused
    world: Array  # int32 [rows]; which world of the batch

    def __init__(
        self, kind: str, columns: dict[Hashable, Column], clock: Array, notify: Callable[[], None]
    ) -> None:
        self.kind = kind
        self.columns: dict[Hashable, Column] = {}
        # The columns without the checks that `table[component]` switches on. Only for code that
        # keeps every bound and index right itself.
        self.raw: Rows = {}
        self.lent: set[Hashable] = set()
        self.starts = np.zeros(len(clock) + 1, np.int64)  # world w has rows starts[w]:starts[w + 1]
        self.version = 0  # grows whenever rows move
        self.revisions = np.zeros(len(clock), np.int64)  # the same, per world
        self.removed: list[Rows] = []  # the last values of those despawned this tick
        self._clock = clock
        self._notify = notify
        self._storage: Rows = {}
        self._arrivals: list[Rows] = []
        self._departures: list[Array] = []
        self._length = 0
        for key in (ID, WORLD):
            self.add_column(key, Column(key, np.zeros(1, np.int32)))
        for component, column in columns.items():
            self.add_column(component, column)
        self._resize(0)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, component: Hashable) -> Array:
        """The column of `component`, to read or write: `agents[Needs]["thirst"] -= 0.1`."""
        if component not in self.lent:
            self._column(component)
            self.lent.add(component)
        return self.raw[component]

    def __contains__(self, component: Hashable) -> bool:
        return component in self.columns

    def counts(self) -> Array:
        """The number of entities in each world."""
        return self.starts[1:] - self.starts[:-1]

    def span(self, world: int) -> slice:
        """The rows of one world."""
        return slice(int(self.starts[world]), int(self.starts[world + 1]))

    def find(self, worlds: Any, ids: Any) -> Array:
        """The row of each (world, id), or -1 where there is no such entity."""
        ids = np.atleast_1d(np.asarray(ids, np.int64))
        rows = np.empty(len(ids), np.int64)
        _find(rows, self.ids, self.starts, self._valid_worlds(worlds, len(ids)), ids)
        return rows

    def spawn(self, worlds: Any, *components: object, ids: Array | None = None) -> Array:
        """Create an entity in each of `worlds` and return their ids.

        A component's fields are scalars, or arrays with a value per entity. Components left out
        take their defaults. `ids` is for a caller that already has them from `take_ids`.
        """
        worlds = self._valid_worlds(worlds, np.size(worlds))
        if self._length + len(worlds) > MAX_ENTITIES:
            raise TerrariumError(f"There would be over {MAX_ENTITIES:,} {self.kind} entities.")
        arrivals = self._defaults(len(worlds))
        for component in components:
            column = self._column(type(component))
            write_component(arrivals[type(component)], ..., column, component)
        arrivals[ID][:] = self.take_ids(worlds) if ids is None else ids
        if len(worlds):
            arrivals[WORLD][:] = worlds
            self._arrivals.append(arrivals)
            self._notify()
        return arrivals[ID]

    def take_ids(self, worlds: Any) -> Array:
        """A new id in each of `worlds`, for an entity that is about to be spawned."""
        worlds = self._valid_worlds(worlds, np.size(worlds))
        if int(self._clock["next_id"].max()) + len(worlds) > MAX_ID:
            raise TerrariumError(f"A world cannot create more than {MAX_ID:,} entities.")
        ids = np.empty(len(worlds), np.int32)
        _take_ids(ids, self._clock, worlds)
        return ids

    def despawn(self, rows: Any) -> None:
        """Remove the entities at `rows`: row numbers, or a boolean per row."""
        chosen = np.atleast_1d(np.arange(self._length)[rows]) if np.size(rows) else ()
        if len(chosen):
            self._departures.append(chosen)
            self._notify()

    def add_column(self, key: Hashable, column: Column) -> None:
        self.columns[key] = column
        capacity = len(self._storage.get(ID, ()))
        self._storage[key] = np.repeat(column.default, capacity)
        self.raw[key] = self._storage[key][: self._length]

    def commit_departures(self) -> Rows | None:
        """Carry out the despawns; returns the last values of those removed."""
        if not self._departures:
            return None
        rows = np.unique(np.concatenate(self._departures))
        self._departures.clear()
        gone = {key: column.take(rows) for key, column in self.raw.items()}
        self._remove(rows)
        self.removed.append(gone)
        return gone

    def commit_arrivals(self) -> Array | None:
        """Carry out the spawns; returns the rows of the newcomers."""
        if not self._arrivals:
            return None
        arrivals = self._arrivals[0] if len(self._arrivals) == 1 else _join(self._arrivals)
        self._arrivals = []
        return self._insert(arrivals)

    def clear(self, worlds: Array) -> None:
        """Empty `worlds` at once, leaving no trace in `removed`, and drop what was pending."""
        self._arrivals.clear()
        self._departures.clear()
        spans = [np.arange(self.starts[world], self.starts[world + 1]) for world in np.sort(worlds)]
        self._remove(np.concatenate(spans))

    def fill(self, world: int, saved: dict[str, Array]) -> None:
        """Put the rows that `save` gave into a world that is empty."""
        arrivals = self._defaults(len(saved[ID]))
        for key, column in self.columns.items():
            if column.name in saved:
                arrivals[key] = np.ascontiguousarray(saved[column.name])
        arrivals[WORLD][:] = world
        self._insert(arrivals)

    def save(self, world: int, *storages: Storage) -> dict[str, Array]:
        """Views of one world's rows, by column name."""
        rows = self.span(world)
        return {
            column.name: self.raw[key][rows]
            for key, column in self.columns.items()
            if column.storage in storages and key != WORLD
        }

    def check_bounds(self, keys: Any) -> None:
        """Refuse a value in the columns `keys` that would take a kernel out of an array."""
        for key in keys:
            column = self.columns[key]
            for name, (low, high) in column.bounds.items():
                row = _first_outside(self.raw[key][name], low, high)
                if row >= 0:
                    raise TerrariumError(
                        f"{self.kind} {self.ids[row]} has {column.name}.{name} = "
                        f"{self.raw[key][name][row]}. It must be from {low} to {high}."
                    )

    def _column(self, component: Any) -> Column:
        if component not in self.columns:
            names = [column.name for key, column in self.columns.items() if key not in (ID, WORLD)]
            name = getattr(component, "__name__", component)
            if name in names:
                raise TerrariumError(f"Pass the class {name} that was given to add_component.")
            raise unknown(f"{self.kind} component", name, names)
        return self.columns[component]

    def _valid_worlds(self, worlds: Any, count: int) -> Array:
        valid = np.empty(count, np.int32)
        valid[:] = worlds
        if _first_outside(valid, 0, len(self._clock) - 1) >= 0:
            raise TerrariumError(f"World numbers go from 0 to {len(self._clock) - 1}.")
        return valid

    def _defaults(self, count: int) -> Rows:
        return {key: column.default.repeat(count) for key, column in self.columns.items()}

    def _remove(self, rows: Array) -> None:
        self._recount(self.world[rows], -1)
        for column in self._storage.values():
            _close_gaps(column.view(np.uint8), column.itemsize, rows, self._length)
        self._resize(self._length - len(rows))

    def _insert(self, arrivals: Rows) -> Array:
        order = np.lexsort((arrivals[ID], arrivals[WORLD]))
        worlds = arrivals[WORLD][order]
        # Ids only grow, so a newcomer's place is at the end of its world.
        rows: Array = self.starts[worlds + 1] + np.arange(len(worlds))
        length = self._length + len(worlds)
        if length > len(self._storage[ID]):
            self._reserve(length + length // 4)
        for key, column in self._storage.items():
            _open_gaps(as_bytes(column), rows, length, as_bytes(arrivals[key]), order)
        self._recount(worlds, +1)
        self._resize(length)
        self.check_bounds(self.columns)
        return rows

    def _recount(self, worlds: Array, sign: int) -> None:
        changes = np.bincount(worlds, minlength=len(self._clock))
        self.starts[1:] += sign * changes.cumsum()
        self.revisions += changes

    def _reserve(self, capacity: int) -> None:
        for key, column in self.raw.items():
            self._storage[key] = np.empty(capacity, column.dtype)
            as_bytes(self._storage[key])[: self._length] = as_bytes(column)

    def _resize(self, length: int) -> None:
        self._length = length
        self.raw = {key: column[:length] for key, column in self._storage.items()}
        self.ids, self.world = self.raw[ID], self.raw[WORLD]
        self.version += 1


def write_component(records: Array, rows: Any, column: Column, component: object) -> None:
    """Copy a dataclass instance into records[rows]."""
    for name in column.fields:
        records[name][rows] = getattr(component, name)
    if column.optional:
        records[PRESENT][rows] = True


def _join(parts: list[Rows]) -> Rows:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


@lean_kernel
def _take_ids(ids: Array, clock: Array, worlds: Array) -> None:
    for index in range(len(worlds)):
        ids[index] = clock[worlds[index]].next_id
        clock[worlds[index]].next_id += 1


@lean_kernel
def row_of(ids: Array, starts: Array, world: int, entity: int) -> int:
    """For kernels: the row of an entity, or -1, given a table's `ids` and `starts`."""
    low, high = starts[world], starts[world + 1]
    while low < high:
        middle = (low + high) >> 1
        if ids[middle] < entity:
            low = middle + 1
        else:
            high = middle
    return low if low < starts[world + 1] and ids[low] == entity else -1


@lean_kernel
def _find(rows: Array, ids: Array, starts: Array, worlds: Array, wanted: Array) -> None:
    for index in range(len(wanted)):
        rows[index] = row_of(ids, starts, worlds[index], wanted[index])


@lean_kernel
def _first_outside(numbers: Array, low: int, high: int) -> int:
    for index in range(len(numbers)):
        if not low <= numbers[index] <= high:
            return index
    return -1


@lean_kernel
def _close_gaps(data: Array, width: int, gaps: Array, length: int) -> None:
    for index in range(len(gaps)):
        start = gaps[index] + 1
        stop = gaps[index + 1] if index + 1 < len(gaps) else length
        if stop > start:
            move_bytes(data, (start - index - 1) * width, start * width, (stop - start) * width)


@lean_kernel
def _open_gaps(data: Array, gaps: Array, length: int, arrivals: Array, order: Array) -> None:
    """Insert arrivals[order] so that they end up at the rows `gaps` of a table of `length`."""
    width = data.shape[1]
    for index in range(len(gaps) - 1, -1, -1):
        start = gaps[index] + 1
        stop = gaps[index + 1] if index + 1 < len(gaps) else length
        if stop > start:
            move_bytes(data, start * width, (start - index - 1) * width, (stop - start) * width)
        for byte in range(width):
            data[gaps[index], byte] = arrivals[order[index], byte]
