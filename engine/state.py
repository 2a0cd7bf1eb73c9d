"""One world at one tick, as plain arrays. Needs neither Numba nor the mods that made it."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .arrays import Array, copy_rows, same_bytes


@dataclass(frozen=True, eq=False)
class State:
    """A snapshot, and what a replay gives for a tick."""

    # kind -> "id" or a component's name -> an array with an entry per entity, in id order
    tables: dict[str, dict[str, Array]]
    layers: dict[str, Array]  # name -> [height, width], indexed [y, x]
    # "Clock", a mod's singleton, or "settings.SECTION" -> one record, shape [1]
    singletons: dict[str, Array]

    @property
    def tick(self) -> int:
        return int(self.singletons["Clock"]["tick"][0])

    @property
    def seed(self) -> int:
        return int(self.singletons["Clock"]["seed"][0])

    @property
    def agents(self) -> dict[str, Array]:
        """`state.agents["Needs"]["thirst"]`, `state.agents["id"]`."""
        return self.tables["agent"]

    def arrays(self) -> Iterator[tuple[str, Array]]:
        """Every array, under a name such as "agent.Needs", "layer.terrain" or "world.Clock"."""
        groups = {**self.tables, "layer": self.layers, "world": self.singletons}
        for group, members in groups.items():
            for name, array in members.items():
                yield f"{group}.{name}", array

    def map(self, change: Callable[[str, Array], Array]) -> "State":
        """A state in which `change(name, array)` replaces each array."""

        def changed(group: str, members: dict[str, Array]) -> dict[str, Array]:
            return {name: change(f"{group}.{name}", array) for name, array in members.items()}

        tables = {kind: changed(kind, columns) for kind, columns in self.tables.items()}
        return State(tables, changed("layer", self.layers), changed("world", self.singletons))

    def copy(self) -> "State":
        return self.map(lambda _, array: copy_rows(array))

    def hash(self) -> str:
        """Equal for equal states, on any machine."""
        digest = hashlib.sha256()
        for name, array in sorted(self.arrays(), key=lambda named: named[0]):
            digest.update(f"{name}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).view(np.uint8).data)
        return digest.hexdigest()[:32]

    def difference(self, other: "State") -> str | None:
        """The first column that differs, such as "agent.Needs.thirst"; None if all are equal."""
        mine, theirs = dict(self.arrays()), dict(other.arrays())
        for name in {**mine, **theirs}:
            left, right = mine.get(name), theirs.get(name)
            if left is None or right is None:
                return name
            if left.shape != right.shape or left.dtype != right.dtype:
                return name
            if not same_bytes(left, right):
                for field in left.dtype.names or ():
                    if left[field].tobytes() != right[field].tobytes():
                        return f"{name}.{field}"
                return name
        return None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and self.difference(other) is None
