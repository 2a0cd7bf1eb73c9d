"""What the `predator-prey` mod's observation kernels read, and where they write."""

from typing import NamedTuple

from ....engine.arrays import Array
from ....engine.jit import lean_kernel


class Herd(NamedTuple):
    starts: Array
    position: Array
    runner: Array
    sight: Array


class Sheet(NamedTuple):
    """One block's place in the `Senses`."""

    wanted: Array  # by world: whether to observe it now
    floats: Array  # the observation buffer, flattened
    rows: Array  # by agent row
    width: int  # floats in an observation
    start: int
    size: int


@lean_kernel
def start_of(sheet: Sheet, row: int) -> int:
    """Where in `sheet.floats` an agent's block starts."""
    return int(sheet.rows[row] * sheet.width + sheet.start)
