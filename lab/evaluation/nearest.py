"""The distance to the nearest of some cells, however far it is.

Cells are sorted into square buckets, and the search widens a ring at a time. A small world has
one bucket, and the search is then a vectorised scan.
"""

from typing import NamedTuple

import numpy as np

from ...engine.arrays import Array
from ...engine.jit import lean_kernel

PER_BUCKET = 48  # cells, on average
LANES = 32  # a scan takes this many at a time
FAR = 25_000  # a coordinate that is further than any cell, and whose squares still fit an int32
NONE_NEAR = (FAR - 8192) ** 2  # a squared distance from here up means that there was no cell


class Buckets(NamedTuple):
    x: Array
    y: Array
    rows: Array  # for each slot of `x` and `y`, the row that it came from
    starts: Array  # per bucket
    shape: Array  # log2 of a bucket's side, then the number of columns and of rows


def make_buckets(capacity: int) -> Buckets:
    x, y, rows = np.zeros((3, capacity + LANES), np.int32)
    return Buckets(x, y, rows, np.zeros(capacity + 3, np.int32), np.zeros(3, np.int64))


def with_capacity(buckets: Buckets, cells: int) -> Buckets:
    return buckets if len(buckets.x) >= cells + LANES else make_buckets(2 * cells)


@lean_kernel
def arrange(buckets: Buckets, cells: Array, start: int, stop: int, width: int, height: int) -> None:
    """Take in the Position records cells[start:stop], but for those whose x is negative."""
    shift = 13
    while shift and (((width - 1) >> (shift - 1)) + 1) * (
        ((height - 1) >> (shift - 1)) + 1
    ) * PER_BUCKET <= max(stop - start, PER_BUCKET):
        shift -= 1
    columns, rows = ((width - 1) >> shift) + 1, ((height - 1) >> shift) + 1
    buckets.shape[0], buckets.shape[1], buckets.shape[2] = shift, columns, rows
    starts = buckets.starts
    starts[: columns * rows + 2] = 0
    for row in range(start, stop):
        if cells[row].x >= 0:
            starts[(cells[row].y >> shift) * columns + (cells[row].x >> shift) + 2] += 1
    for bucket in range(columns * rows):
        starts[bucket + 2] += starts[bucket + 1]
    for row in range(start, stop):
        if cells[row].x >= 0:
            bucket = (cells[row].y >> shift) * columns + (cells[row].x >> shift) + 1
            slot = starts[bucket]
            buckets.x[slot], buckets.y[slot], buckets.rows[slot] = cells[row].x, cells[row].y, row
            starts[bucket] += 1
    for slot in range(starts[columns * rows], starts[columns * rows] + LANES):
        buckets.x[slot] = buckets.y[slot] = FAR


@lean_kernel
def nearest(buckets: Buckets, x: int, y: int, but: int) -> int:
    """The squared distance from (x, y) to the nearest cell that is not in the slot `but`."""
    shift, columns, rows = buckets.shape[0], buckets.shape[1], buckets.shape[2]
    column, row = x >> shift, y >> shift
    best = _scan(buckets, row * columns + column, row * columns + column, x, y, but)
    for ring in range(1, max(columns, rows)):
        left, right, low, high = column - ring, column + ring, row - ring, row + ring
        gap = min(
            x + 1 - ((left + 1) << shift),
            (right << shift) - x,
            y + 1 - ((low + 1) << shift),
            (high << shift) - y,
        )
        if best <= gap * gap:
            break
        for line in range(max(low, 0), min(high, rows - 1) + 1):
            first = line * columns
            if line == low or line == high:  # noqa: SIM109 (a kernel)
                span = first + max(left, 0), first + min(right, columns - 1)
                best = min(best, _scan(buckets, span[0], span[1], x, y, but))
                continue
            if left >= 0:
                best = min(best, _scan(buckets, first + left, first + left, x, y, but))
            if right < columns:
                best = min(best, _scan(buckets, first + right, first + right, x, y, but))
    return best


@lean_kernel
def _scan(buckets: Buckets, first: int, last: int, x: int, y: int, but: int) -> int:
    """Runs on past the last bucket to fill its lanes: those cells are fair candidates too."""
    start = buckets.starts[first]
    length = (buckets.starts[last + 1] - start + LANES - 1) & -LANES
    best = np.int32(NONE_NEAR)
    for lane in range(length):
        slot = np.uint64(start + lane)
        dx, dy = np.int32(buckets.x[slot] - x), np.int32(buckets.y[slot] - y)
        is_other = np.int32(start + lane) != np.int32(but)
        best = min(best, np.int32(dx * dx + dy * dy) if is_other else np.int32(NONE_NEAR))
    return int(best)
