"""Shows one world's columns to plain esper code, and takes back what that code changes."""

import itertools
import threading
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import esper
import numpy as np

from .errors import TerrariumError
from .row_views import Handle, RowView, view_class
from .schema import PRESENT, Storage
from .table import Table, write_component
from .world import World

_LOCK = threading.RLock()  # esper's current world is a module global
_NUMBERS = itertools.count()


class _Unused:
    """No entity has it. esper answers a query for it with a new list only after a change."""


class Mirror:
    """One esper context, kept equal to one world of a batch while it is open."""

    def __init__(self, world: World, index: int, shown: Collection[type] | None = None) -> None:
        self._world = world
        self._index = index
        self._context = f"terrarium-{next(_NUMBERS)}"
        self._views: dict[type, type[RowView]] = {
            component: view_class(component, column)
            for table in world.tables.values()
            for component, column in table.columns.items()
            if isinstance(component, type)
            and column.storage is not Storage.PRIVATE
            and (shown is None or component in shown)
        }
        self._epoch = -1
        self._next_id = 1
        # esper's context outlives us unless its views hold the tables weakly.
        self._handles: dict[int, Handle] = {}
        self._revisions: dict[str, int] = {}
        self._members: dict[type, list[int]] = {}
        weakref.finalize(self, _drop_context, self._context)

    @contextmanager
    def open(self) -> Iterator[None]:
        """Make this world esper's current one. The caller settles the world afterwards."""
        with _LOCK:
            previous = esper.current_world
            esper.switch_world(self._context)
            try:
                self._show()
                untouched = esper.get_component(_Unused)
                yield
                esper.clear_dead_entities()
                if esper.get_component(_Unused) is not untouched:
                    self._adopt_changes()
            except BaseException:
                self._epoch = -1  # the context is half changed, so start afresh next time
                raise
            finally:
                esper.switch_world(previous)

    def _show(self) -> None:
        world, index = self._world, self._index
        if self._epoch != world.epochs[index]:
            esper.clear_database()
            self._epoch, self._next_id = world.epochs[index], 1
            self._handles, self._revisions, self._members = {}, {}, {}
        revisions = {kind: table.revisions[index] for kind, table in world.tables.items()}
        moved = revisions != self._revisions
        if moved or self._next_id != world.clock["next_id"][index]:
            self._show_entities()
        self._revisions = revisions
        for component in self._views:
            tables = [table for table in world.tables.values() if component in table]
            if moved or any(table.columns[component].optional for table in tables):
                self._show_component(component, tables)

    def _show_entities(self) -> None:
        living = {
            entity: (table, offset)
            for table in self._world.tables.values()
            for offset, entity in enumerate(table.ids[table.span(self._index)].tolist())
        }
        for entity in self._handles.keys() - living.keys():
            self._handles.pop(entity).offset = None
            if esper.entity_exists(entity):
                esper.delete_entity(entity, immediate=True)
        # esper numbers entities itself, so ids that the world has used up are used up here too.
        for _ in range(self._next_id, self._world.clock["next_id"][self._index]):
            entity = esper.create_entity()
            self._next_id = entity + 1
            if entity not in living:
                esper.delete_entity(entity, immediate=True)
        for entity, (table, offset) in living.items():
            self._handles.setdefault(
                entity, Handle(weakref.proxy(table), self._index, entity)
            ).offset = offset

    def _show_component(self, component: type, tables: list[Table]) -> None:
        members: list[int] = []
        for table in tables:
            rows = table.span(self._index)
            optional = table.columns[component].optional
            present = table.raw[component][PRESENT][rows] if optional else slice(None)
            members += table.ids[rows][present].tolist()
        members.sort()
        if members == self._members.get(component):
            return
        # Queries follow the order of a set, which depends on its history. Building the set anew
        # makes the order the same in a restored copy.
        for entity, _ in esper.get_component(component):
            esper.remove_component(entity, component)
        for entity in members:
            view = self._views[component](self._handles[entity])
            esper.add_component(entity, view, type_alias=component)
        self._members[component] = members

    def _adopt_changes(self) -> None:
        entities = set(esper.get_entities())
        for entity, handle in self._handles.items():
            if entity in entities:
                self._adopt_components(handle)
            else:
                handle.table.despawn(handle.row)
        for entity in sorted(entities - self._handles.keys()):
            components = [
                component.detach() if isinstance(component, RowView) else component
                for component in _components_of(entity)
            ]
            table = self._table_for(components)
            table.spawn(self._index, *components, ids=np.array([entity]))
            self._handles[entity] = Handle(weakref.proxy(table), self._index, entity)
            for component in [*map(type, components), *self._views]:
                esper.try_remove_component(entity, component)
        # Only a new entity reveals how far esper has counted.
        probe = esper.create_entity()
        esper.delete_entity(probe, immediate=True)
        self._next_id = self._world.clock["next_id"][self._index] = probe + 1
        self._revisions, self._members = {}, {}

    def _adopt_components(self, handle: Handle) -> None:
        table, entity = handle.table, handle.entity
        kept = set()
        for component in _components_of(entity):
            if isinstance(component, RowView):
                if component._handle is handle:
                    kept.add(component._component)
                    continue
                esper.try_remove_component(entity, type(component))
                component = component.detach()
            kind = type(component)
            if kind not in table:
                raise _undeclared(kind, table.kind)
            write_component(table[kind], handle.row, table.columns[kind], component)
            esper.try_remove_component(entity, kind)
            kept.add(kind)
        for kind in self._views.keys() & table.columns.keys() - kept:
            column = table.columns[kind]
            if not column.optional:
                raise TerrariumError(
                    f"Every {table.kind} has a {column.name}, so it cannot be removed from "
                    f"entity {entity}. Only components added with optional=True can."
                )
            table[kind][handle.row] = column.default[0]

    def _table_for(self, components: list[Any]) -> Table:
        kinds = [type(component) for component in components]
        tables: list[Table] = list(self._world.tables.values())
        for kind in kinds:
            if not any(kind in table for table in tables):
                raise _undeclared(kind, "entity")
        fitting = [table for table in tables if all(kind in table for kind in kinds)]
        if len(fitting) != 1:
            names = ", ".join(kind.__name__ for kind in kinds) or "no components"
            could_be = " or ".join(table.kind for table in fitting) or "no declared kind"
            raise TerrariumError(
                f"A new entity with {names} is {could_be}. Give it the components of exactly "
                "one kind, such as Position and Food."
            )
        return fitting[0]


class Mirrors:
    """The mirrors of a batch, each made when it is first needed."""

    def __init__(self, view: Callable[[World, int], Any]) -> None:
        self.view = view  # makes what a plain processor is given for one world
        self._mirrors: dict[tuple[int, frozenset[type] | None], Mirror] = {}

    def of(self, world: World, index: int, shown: Collection[type] | None = None) -> Mirror:
        key = (index, None if shown is None else frozenset(shown))
        if key not in self._mirrors:
            self._mirrors[key] = Mirror(world, index, shown)
        return self._mirrors[key]


def mirrored(processor: esper.Processor) -> Callable[[World], None]:
    """A system that runs a plain processor in each world. Its `components` limit the mirror."""

    def process(world: World) -> None:
        mirrors, shown = world.service(Mirrors), getattr(processor, "components", None)
        for index in range(world.count):
            world.focus = index
            with mirrors.of(world, index, shown).open():
                processor.process(mirrors.view(world, index))
        world.focus = None

    return process


def _components_of(entity: int) -> tuple[Any, ...]:
    return esper.components_for_entity(entity)


def _undeclared(component: type, kind: str) -> TerrariumError:
    return TerrariumError(
        f"{component.__name__} is not a declared component of any {kind}. "
        f"Call mod.add_component({component.__name__}, optional=True) in setup()."
    )


def _drop_context(name: str) -> None:
    if name in esper.list_worlds() and name != esper.current_world:
        esper.delete_world(name)
