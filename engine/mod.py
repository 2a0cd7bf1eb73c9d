"""What a mod's `setup(mod)` is given. The default rules are declared through it too."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import esper
import numpy as np

from .arrays import Array
from .blueprint import Block, Blueprint, Layer, Look
from .errors import TerrariumError, unknown
from .hooks import CORE, Hook
from .mirror import mirrored
from .schedule import DECIDING_SYSTEM, System
from .schema import Column, Key, Storage, default_of, record_of
from .settings import Settings
from .table import Rows
from .world import World

Model = TypeVar("Model", bound=Settings)
AnySystem = esper.Processor | Callable[[World], None]

DEFAULT_PLACE = "death"  # a system with no stated place runs just before this one
MAX_BLOCK_SIZE = 100_000


class SettingsSource(Protocol):
    """The scenario, as far as a mod can ask it for settings."""

    def section(self, name: str, model: type[Model]) -> Model: ...
    def per_group(self, model: type[Model]) -> dict[str, Model]: ...
    def refuse(self, key: str, problem: str) -> None: ...


class Mod:
    """Declares one mod's part of a world. `blueprint` holds what has been declared so far."""

    def __init__(self, name: str, blueprint: Blueprint, source: SettingsSource) -> None:
        self.name = name
        self.blueprint = blueprint
        self._source = source

    # Settings

    def add_settings(self, section: str, model: type[Model]) -> Model:
        """Claim the scenario's `[section]`, and return it validated."""
        _claim("settings section", section, self.blueprint.settings)
        settings = self.blueprint.settings[section] = self._source.section(section, model)
        if model.changeable():
            name = f"settings.{section}"
            self.blueprint.singletons[name] = Column(name, settings.changeable_record())
        return settings

    def add_group_settings(self, model: type[Model]) -> dict[str, Model]:
        """Allow the model's keys in each `[agents.NAME]`; returns them in `Team.group` order."""
        return self._source.per_group(model)

    def refuse(self, key: str, problem: str) -> None:
        """Report the setting at a dotted key as wrong, beside the scenario's other mistakes."""
        self._source.refuse(key, problem)

    # State

    def add_kind(self, kind: str, *components: Any, look: Look | None = None) -> None:
        """Declare a kind of entity and the components that each one has."""
        _claim("entity kind", kind, [*self.blueprint.kinds, "layer", "world"])
        self.blueprint.kinds[kind] = {}
        for component in components:
            self.add_component(component, to=kind)
        self.set_look(f"kind.{kind}", look)

    def add_component(
        self,
        component: Any,
        *,
        to: str = "agent",
        optional: bool = False,
        look: Look | None = None,
        storage: Storage = Storage.STATE,
        bounds: Mapping[str, tuple[int, int]] | None = None,
    ) -> None:
        """Give every entity of a kind a component: a dataclass, or an instance as the default.

        An optional one starts absent, and its column has the extra field "present". `bounds` are
        inclusive limits on integer fields, checked whenever a mod may have written them.
        """
        if to not in self.blueprint.kinds:
            raise unknown("entity kind", to, self.blueprint.kinds)
        kind, column = _column(component, optional, storage, bounds or self._bounds_of(component))
        columns = self.blueprint.kinds[to]
        _claim(f"{to} component", column.name, [known.name for known in columns.values()])
        columns[kind] = column
        self.set_look(f"component.{column.name}", look)

    def add_singleton(self, component: Any) -> None:
        """Give each world one of this component, for state that belongs to no entity."""
        kind, column = _column(component, False, Storage.STATE, {})
        _claim(
            "singleton", column.name, [known.name for known in self.blueprint.singletons.values()]
        )
        self.blueprint.singletons[kind] = column

    def add_layer(
        self,
        name: str,
        dtype: Any = np.float32,
        *,
        default: float = 0,
        blocks: bool = False,
        look: Look | None = None,
    ) -> None:
        """Add a number per cell. With `blocks`, a cell that is not zero is as good as a wall."""
        _claim("layer", name, self.blueprint.layers)
        if np.dtype(dtype).kind not in "biuf":
            raise TerrariumError(f"The layer {name!r} must hold bools, integers or floats.")
        self.blueprint.layers[name] = Layer(np.dtype(dtype), default, blocks)
        self.set_look(f"layer.{name}", look)

    def set_look(self, subject: str, look: Look | None) -> None:
        """Say how "kind.NAME", "layer.NAME", "component.NAME" or "group.NAME" is drawn."""
        if look is not None:
            self.blueprint.looks[subject] = look

    def add_service(self, kind: type, build: Callable[[World], Any] | None = None) -> None:
        """Keep derived data, such as an index, for `world.service(kind)`. It is never saved."""
        self.blueprint.services[kind] = build or kind

    # Systems

    def add_system(
        self,
        system: AnySystem,
        *,
        name: str | None = None,
        before: str | None = None,
        after: str | None = None,
        observes: bool = False,
    ) -> None:
        """Run a processor or a function of the world each tick; by default just before "death".

        The systems before "policy" may only observe, and must say so with `observes`.
        """
        hook = self._system(system, name)
        systems = self.blueprint.systems
        _claim("system", hook.name, [known.name for known in systems])
        if before is not None and after is not None:
            raise TerrariumError("Give `before` or `after`, not both.")
        if after is None:
            place = self._place_of(before or DEFAULT_PLACE)
        else:
            place = self._place_of(after) + 1
        if place <= self._place_of(DECIDING_SYSTEM) and not observes:
            raise TerrariumError(
                f"The systems before {DECIDING_SYSTEM!r} may run more than once a tick, so they "
                f"must change no state. Place {hook.name!r} after='birth' to change the world "
                "before agents next see it, or pass observes=True if it only looks."
            )
        systems.insert(place, hook)

    def replace_system(self, name: str, system: AnySystem) -> None:
        self.blueprint.systems[self._place_of(name)] = self._system(system, name)

    def remove_system(self, name: str) -> None:
        """Stop running a system. Its name still marks a place for other systems."""
        self.replace_system(name, _removed)

    def on_map(self, hook: Callable[[World, Array], None]) -> None:
        """Call `hook(world, worlds)` when those worlds have a map, but no food or agents yet."""
        self._on("map", hook)

    def on_reset(self, hook: Callable[[World, Array], None]) -> None:
        """Call `hook(world, worlds)` when those worlds have just been built."""
        self._on("reset", hook)

    def on_tick(self, hook: Callable[[World], None]) -> None:
        """Call `hook(world)` when the agents have decided, before any system acts."""
        self._on("tick", hook)

    def on_spawn(self, kind: str, hook: Callable[[World, Array], None]) -> None:
        """Call `hook(world, rows)` for new entities of a kind, whoever made them."""
        self._on(f"spawn {self._known_kind(kind)}", hook)

    def on_despawn(self, kind: str, hook: Callable[[World, Rows], None]) -> None:
        """Call `hook(world, gone)`; `gone` has their last columns, and "id" and "world"."""
        self._on(f"despawn {self._known_kind(kind)}", hook)

    # What agents see, do and earn

    def add_observation(
        self,
        name: str,
        size: int,
        observe: Callable[[World], Any] | None,
        *,
        low: float = -np.inf,
        high: float = np.inf,
        scale: float | None = None,
    ) -> None:
        """Append a block to the observation: `observe(world)` gives [agents, size].

        Give the `scale` if its values are divided by a setting. A network that was trained on
        another is then refused.
        """
        _claim("observation block", name, self.blueprint.blocks)
        if not 0 <= size <= MAX_BLOCK_SIZE:
            raise TerrariumError(f"The size of {name!r} must be from 0 to {MAX_BLOCK_SIZE:,}.")
        if scale is not None and not 0 < scale < np.inf:
            raise TerrariumError(f"The scale of {name!r} must be a positive number, not {scale}.")
        hook = None if observe is None else Hook(self.name, "observation", name, observe)
        self.blueprint.blocks[name] = Block(size, hook, low, high, scale and float(scale))

    def add_action(self, name: str, *, mask: Callable[[World], Any] | None = None) -> None:
        """Add an action, for a system to carry out. `mask(world)` says which agents can."""
        _claim("action", name, self.blueprint.actions)
        self.blueprint.actions.append(name)
        if mask is not None:
            self.amend_mask(name, lambda world, _: mask(world))

    def amend_mask(self, action: str, amend: Callable[[World, Array], Any]) -> None:
        """Change who can take an action: `amend(world, can)` returns a new bool per agent."""
        if action not in self.blueprint.actions:
            raise unknown("action", action, self.blueprint.actions)
        self.blueprint.masks.append((action, Hook(self.name, "the mask of", action, amend)))

    def add_reward(self, name: str, term: Callable[[World], Any]) -> None:
        """Add `term(world)`, a number per agent, to each tick's reward, the dying included."""
        self.blueprint.hooks.setdefault("reward", []).append(Hook(self.name, "reward", name, term))

    def add_event(self, name: str) -> int:
        """Declare a kind of event; returns its code."""
        _claim("event", name, self.blueprint.events)
        self.blueprint.events.append(name)
        return len(self.blueprint.events) - 1

    def add_cause(self, name: str) -> int:
        """Declare a cause of death; returns its code."""
        _claim("cause of death", name, self.blueprint.causes)
        self.blueprint.causes.append(name)
        return len(self.blueprint.causes) - 1

    # Things that users call by name

    def add_policy(self, name: str, make: Callable[[], Any]) -> None:
        """Offer a `Policy` under a name. `make` is its class, or any function that builds one."""
        self.register("policy", name, make)

    def add_command(self, name: str, apply: Callable[..., Any]) -> None:
        """Allow an outside change that replays record: `apply(world, index, **plain_data)`."""
        _claim("command", name, self.blueprint.commands)
        self.blueprint.commands[name] = Hook(self.name, "command", name, apply)

    def register(self, category: str, name: str, thing: Any) -> None:
        """Offer anything else by name, such as a "measure" or a "benchmark"."""
        entries = self.blueprint.registry.setdefault(category, {})
        _claim(category, name, entries)
        entries[name] = thing
        if self.name != CORE:
            self.blueprint.authors[category, name] = self.name

    def _on(self, moment: str, function: Callable[..., None]) -> None:
        hook = Hook(self.name, f"{moment} hook", _name_of(function), function)
        self.blueprint.hooks.setdefault(moment, []).append(hook)

    def _known_kind(self, kind: str) -> str:
        if kind not in self.blueprint.kinds:
            raise unknown("entity kind", kind, self.blueprint.kinds)
        return kind

    def _bounds_of(self, component: Any) -> Mapping[str, tuple[int, int]]:
        """A component keeps its bounds on every kind: a shelter's Position is on the map too."""
        kind = component if isinstance(component, type) else type(component)
        known = (columns[kind] for columns in self.blueprint.kinds.values() if kind in columns)
        return next((column.bounds for column in known), {})

    def _place_of(self, name: str) -> int:
        names = [system.name for system in self.blueprint.systems]
        if name not in names:
            raise unknown("system", name, names)
        return names.index(name)

    def _system(self, system: AnySystem, name: str | None) -> Hook:
        function: Callable[[World], None]
        if isinstance(system, type):
            raise TerrariumError(f"Pass an instance, {system.__name__}(), and not the class.")
        if isinstance(system, System):
            function = system.process
        elif isinstance(system, esper.Processor):
            function = mirrored(system)
        elif callable(system):
            function = system
        else:
            raise TerrariumError(f"{system!r} is neither an esper.Processor nor a function.")
        return Hook(self.name, "system", name or _name_of(system), function, system)


def _removed(_: World) -> None:
    """Stands where a system was removed."""


def _name_of(thing: object) -> str:
    """A function's name, or an object's class name in snake case."""
    name = getattr(thing, "__name__", type(thing).__name__)
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def _claim(what: str, name: str, taken: Sequence[str] | Mapping[str, Any]) -> None:
    if name in taken:
        raise TerrariumError(f"The {what} name {name!r} is taken. Choose another.")


def _column(
    component: Any, optional: bool, storage: Storage, bounds: Mapping[str, tuple[int, int]]
) -> tuple[Key, Column]:
    default = default_of(component) if isinstance(component, type) else component
    record = record_of(default, optional)
    return type(default), Column(type(default).__name__, record, storage, optional, bounds)
