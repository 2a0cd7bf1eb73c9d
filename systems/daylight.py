"""The time of day in each world, as cos + i sin."""

from typing import NamedTuple

import numpy as np

from ..engine.arrays import Array
from ..engine.jit import lean_kernel

FINE = 2**15  # ticks


class Daylight(NamedTuple):
    """Two tables to multiply, since a day can be too long for one."""

    day: int
    coarse: Array
    fine: Array
    now: Array  # complex64 per world


def make_daylight(day: int, worlds: int) -> Daylight:
    coarse, fine = (
        np.exp(1j * (2 * np.pi * ticks / day))
        for ticks in (np.arange(0, day, FINE), np.arange(min(day, FINE)))
    )
    return Daylight(day, coarse, fine, np.empty(worlds, np.complex64))


@lean_kernel
def tell_time(daylight: Daylight, clock: Array, first: int, stop: int) -> None:
    for world in range(first, stop):
        coarse, fine = divmod(clock[world].tick % daylight.day, FINE)
        daylight.now[world] = daylight.coarse[coarse] * daylight.fine[fine]
