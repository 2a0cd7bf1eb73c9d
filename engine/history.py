"""What leads from one state to the next, as plain data. Like `state`, it loads without Numba."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .arrays import Array

# `subject` did `kind` to `target` (ids; 0 for nobody) at the cell (x, y), or at (-1, -1).
EVENT = np.dtype([
    ("world", "<i4"), ("kind", "<i4"), ("subject", "<i4"), ("target", "<i4"),
    ("x", "<i4"), ("y", "<i4"), ("value", "<f4"),
])  # fmt: skip


@dataclass(frozen=True)
class Command:
    """Applied when the world was at `tick`, before the agents observed it."""

    tick: int
    name: str
    arguments: dict[str, Any]  # plain data


@dataclass
class Step:
    """Everything that took a world from one tick to the next."""

    tick: int  # the one it started from
    commands: list[Command]  # applied first
    ids: Array  # the agents that then decided
    actions: Array  # what each chose
    events: Array  # EVENT records, the commands' included
    # The last columns of the agents that were removed, named as in `State.agents`; or empty.
    gone: dict[str, Array] = field(default_factory=dict)
