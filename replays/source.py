"""Where the encoder reads a frame: a state, or one world of a batch as it runs."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from ..engine.arrays import Array
from ..engine.state import State
from .header import LAYERS, SINGLETONS

if TYPE_CHECKING:
    from ..engine.world import World

_UNCHANGING = np.zeros(1, np.int64)


class Rows(NamedTuple):
    """Whoever owns these arrays may write to all three between frames."""

    columns: dict[str, Array]
    span: Array  # int64 [2]: the first row in use, and the one after the last
    revision: Array = _UNCHANGING  # int64 [1]: it changes whenever those rows do

    def column(self, name: str) -> Array:
        return self.columns[name].reshape(-1)[self.span[0] : self.span[1]]


class Source(dict[str, Rows]):
    @classmethod
    def of_state(cls, state: State) -> Self:
        groups = {**state.tables, LAYERS: state.layers, SINGLETONS: state.singletons}
        return cls({name: _whole(columns) for name, columns in groups.items()})

    @classmethod
    def of_world(cls, world: "World", index: int) -> Self:
        """It stays current until `world.generation` changes."""
        source = cls.of_state(world.view(index))
        for kind, table in world.tables.items():
            columns = {table.columns[key].name: column for key, column in table.storage.items()}
            span, revision = table.starts[index : index + 2], table.revisions[index : index + 1]
            source[kind] = Rows(columns, span, revision)
        return source


def _whole(columns: dict[str, Array]) -> Rows:
    return Rows(columns, np.array([0, next(iter(columns.values())).size], np.int64))
