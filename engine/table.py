"""All entities of one kind, across a batch of worlds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import table_kernels
from .arrays import Array, as_bytes, join_records
from .errors import TerrariumError, unknown
from .jit import lean_kernel
from .pool import Pool
from .schema import PRESENT, Column, Key, Storage

ID, WORLD = "id", "world"  # the keys of the two columns that every table has
MAX_ENTITIES = 20_000_000  # of one kind, in one batch
MAX_ID = 2**31 - 1
BYTES_PER_RULE = 256  # moving these takes as long as a rule does for one row


class _Trimmed(dict[Key, Array]):
    """Each column cut to the rows in use, when it is first asked for."""

    def __init__(self, storage: dict[Key, Array], length: int) -> None:
        self._storage, self._length = storage, length

    def __missing__(self, key: Key) -> Array:
        column = self[key] = self._storage[key][: self._length]
        return column


class Rows:
    """Entities outside their table, about to arrive or just gone. `rows[Needs]`, `rows["id"]`."""

    def __init__(self, packed: Array, record: np.dtype[Any], columns: dict[Key, Column]) -> None:
        self.packed = packed  # uint8: NumPy is slow to make, copy and join records
        self.records, self._columns = np.frombuffer(packed, record), columns

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, key: Key) -> Array:
        return self.records[self._columns[key].name]


class Table:
    """A row per entity and a column per component, packed and sorted by world, then id.

    Spawning and despawning take effect when the running system returns. That moves rows, so keep
    ids between ticks, never row numbers or arrays.
    """

    def __init__(
        self,
        kind: str,
        columns: dict[Key, Column],
        clock: Array,
        pool: Pool,
        on_pending: Callable[[], None],
        on_reallocate: Callable[[], None],
    ) -> None:
        self.kind = kind
        self.columns: dict[Key, Column] = {}
        self.storage: dict[Key, Array] = {}  # the columns with their unused rows: see `Launch`
        # The columns without the checks that `table[component]` switches on. Only for code that
        # keeps every bound and index right itself.
        self.raw = _Trimmed(self.storage, 0)
        self.lent: set[Key] = set()
        self.starts = np.zeros(len(clock) + 1, np.int64)  # world w has rows starts[w]:starts[w + 1]
        self.version = 0  # grows whenever rows move
        self.revisions = np.zeros(len(clock), np.int64)  # the same, per world
        self.unmoved_worlds = 0  # at the front of the batch, since an index last raised it
        self.removed: list[Rows] = []  # the last values of those despawned this tick
        self.capacity = 0
        self._clock, self._pool = clock, pool
        self._notify, self._on_reallocate = on_pending, on_reallocate
        self._arrivals: list[Array] = []
        self._departures: list[Array] = []
        self.length = 0
        self._add_columns(
            {key: Column(key, np.zeros(1, np.int32)) for key in (ID, WORLD)} | columns
        )

    @property
    def ids(self) -> Array:
        """int32 [rows]; unique within a world, and never reused."""
        return self.raw[ID]

    @property
    def world(self) -> Array:
        """int32 [rows]; which world of the batch each entity is in."""
        return self.raw[WORLD]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, component: Key) -> Array:
        """The column of `component`, to read or write: `agents[Needs]["thirst"] -= 0.1`."""
        if component not in self.lent:
            self._column(component)
            self.lent.add(component)
        return self.raw[component]

    def __contains__(self, component: Key) -> bool:
        return component in self.columns

    def stored(self, *keys: Key) -> Any:
        """A tuple of these columns of `storage`."""
        return tuple(self.storage[key] for key in keys)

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
        if self.length + len(worlds) > MAX_ENTITIES:
            raise TerrariumError(f"There would be over {MAX_ENTITIES:,} {self.kind} entities.")
        arrivals = self._defaults(len(worlds))
        for component in components:
            column = self._column(type(component))
            write_component(arrivals[type(component)], ..., column, component)
        arrivals[ID][:] = self.take_ids(worlds) if ids is None else ids
        if len(worlds):
            arrivals[WORLD][:] = worlds
            self._arrivals.append(arrivals.packed)
            self._notify()
        return arrivals[ID].copy()

    def take_ids(self, worlds: Any) -> Array:
        """A new id in each of `worlds`, for an entity that is about to be spawned."""
        worlds = self._valid_worlds(worlds, np.size(worlds))
        ids = np.empty(len(worlds), np.int32)
        if not table_kernels.take_ids(ids, self._clock, worlds, MAX_ID):
            raise TerrariumError(f"A world cannot create more than {MAX_ID:,} entities.")
        return ids

    def despawn(self, rows: Any) -> None:
        """Remove the entities at `rows`: row numbers, or a boolean per row."""
        self.despawn_rows(self.select(rows))

    def despawn_rows(self, rows: Array) -> None:
        """The same, unchecked, for int64 row numbers that the caller gives up."""
        if len(rows):
            self._departures.append(rows)
            self._notify()

    def select(self, rows: Any) -> Array:
        """Row numbers, from anything that can index a column."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.shape == (self.length,):
            return rows.nonzero()[0]
        if isinstance(rows, int | np.integer) and 0 <= rows < self.length:
            return np.array([rows], np.int64)
        return np.atleast_1d(np.arange(self.length)[rows])

    def add_column(self, key: Key, column: Column) -> None:
        """Add a column to a table that is in use, or put one back to its default."""
        self._add_columns({key: column})

    def commit_departures(self) -> Rows | None:
        """Carry out the despawns; returns the last values of those removed."""
        if not self._departures:
            return None
        departures, self._departures = self._departures, []
        rows = departures[0] if len(departures) == 1 else np.concatenate(departures)
        if len(rows) > 1 and not table_kernels.is_ascending(rows):
            rows = np.unique(rows)
        gone = self._rows(np.empty(len(rows) * self._default.itemsize, np.uint8))
        self._move(table_kernels.remove_rows, rows, gone.packed)
        first = table_kernels.count_removed(self.starts, self.revisions, rows)
        self._rows_moved(first, self.length - len(rows))
        self.removed.append(gone)
        return gone

    def commit_arrivals(self) -> Array | None:
        """Carry out the spawns; returns the rows of the newcomers."""
        if not self._arrivals:
            return None
        parts, self._arrivals = self._arrivals, []
        return self._insert(self._rows(parts[0] if len(parts) == 1 else np.concatenate(parts)))

    def clear(self, worlds: Array) -> None:
        """Empty ascending `worlds` with no trace in `removed`, and drop what was pending."""
        self._arrivals.clear()
        self._departures.clear()
        self._move(table_kernels.empty_worlds, worlds)
        table_kernels.count_emptied(self.starts, self.revisions, worlds)
        self._rows_moved(int(worlds[0]) if len(worlds) else 0, int(self.starts[-1]))

    def fill(self, world: int, saved: dict[str, Array]) -> None:
        """Put the rows that `save` gave into a world that is empty."""
        arrivals = self._defaults(len(saved[ID]))
        for key, column in self.columns.items():
            if column.name in saved:
                arrivals[key][:] = saved[column.name]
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

    def save_removed(self, world: int) -> dict[str, Array]:
        """Like `save`, the state of one world's entities in `removed`; empty if there are none."""
        if not self.removed:
            return {}
        records = join_records([gone.records for gone in self.removed])
        if len(self._clock) > 1:
            records = records[records[WORLD] == world]
        if len(self.removed) > 1:
            records = records[records[ID].argsort()]
        return {name: records[name] for name in self._state_names} if len(records) else {}

    def check_bounds(self, keys: Any) -> None:
        """Refuse a value in the columns `keys` that would take a kernel out of an array."""
        for key in keys:
            if self.columns[key].bounds:
                self._check(self.columns[key], self.raw[key], self.ids)

    def check_saved(self, saved: dict[str, Array]) -> None:
        """The same for rows that are not in the table yet."""
        for column in self.columns.values():
            if column.name in saved:
                self._check(column, saved[column.name], saved[ID])

    def _check(self, column: Column, records: Array, ids: Array) -> None:
        for name, (low, high) in column.bounds.items():
            row = table_kernels.first_outside(records[name], int(low), int(high))
            if row >= 0:
                raise TerrariumError(
                    f"{self.kind} {ids[row]} has {column.name}.{name} = {records[name][row]}. "
                    f"It must be from {low} to {high}."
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
        if table_kernels.first_outside(valid, 0, len(self._clock) - 1) >= 0:
            raise TerrariumError(f"World numbers go from 0 to {len(self._clock) - 1}.")
        return valid

    def _defaults(self, count: int) -> Rows:
        return self._rows(np.frombuffer(bytearray(self._default.tobytes()) * count, np.uint8))

    def _rows(self, packed: Array) -> Rows:
        return Rows(packed, self._default.dtype, self.columns)

    def _insert(self, arrivals: Rows) -> Array:
        for key, column in self.columns.items():
            if column.bounds:
                self._check(column, arrivals[key], arrivals[ID])
        worlds = arrivals[WORLD]
        rows: Array = np.lexsort((arrivals[ID], worlds))  # their order, until they are in
        length = self.length + len(rows)
        if length > self.capacity:
            self.capacity = length + length // 4
            self._reallocate()
        self._move(table_kernels.insert_rows, arrivals.packed, worlds, rows)
        first = table_kernels.count_inserted(self.starts, self.revisions, worlds, rows)
        self._rows_moved(first, length)
        return rows

    def _move(self, kernel: Callable[..., None], *arguments: Array) -> None:
        record = self._default.itemsize
        work = self.length * record // BYTES_PER_RULE
        self._pool.run(kernel, record, work, self._places, self.starts, *arguments)

    def _add_columns(self, columns: dict[Key, Column]) -> None:
        self.columns = self.columns | columns
        for key, column in columns.items():
            self.storage[key] = column.default.repeat(self.capacity)
        every = self.columns.values()
        self._default = np.empty(1, [(column.name, column.dtype) for column in every])
        for column in every:
            self._default[column.name] = column.default
        self._state_names = [
            column.name
            for column in every
            if column.storage is Storage.STATE and column.name != WORLD
        ]
        self._reallocate()

    def _reallocate(self) -> None:
        for key, old in self.storage.items():
            if len(old) != self.capacity:
                self.storage[key] = np.empty(self.capacity, old.dtype)
                as_bytes(self.storage[key])[: self.length] = as_bytes(old[: self.length])
        # [column, (address, bytes per row)], so that one kernel call can move all of them.
        self._places = np.array([(one.ctypes.data, one.itemsize) for one in self.storage.values()])
        self._rows_moved(0, self.length)
        self._on_reallocate()

    def _rows_moved(self, first_world: int, length: int) -> None:
        self.unmoved_worlds = min(self.unmoved_worlds, first_world)
        self.length = length
        self.raw = _Trimmed(self.storage, length)
        self.version += 1


def write_component(records: Array, rows: Any, column: Column, component: object) -> None:
    """Copy a dataclass instance into records[rows]."""
    for name in column.fields:
        records[name][rows] = getattr(component, name)
    if column.optional:
        records[PRESENT][rows] = True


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
