"""The loops behind `Table`."""

import numpy as np

from .arrays import Array
from .jit import lean_kernel
from .simd import move_bytes


@lean_kernel
def take_ids(ids: Array, clock: Array, worlds: Array) -> None:
    for index in range(len(worlds)):
        ids[index] = clock[worlds[index]].next_id
        clock[worlds[index]].next_id += 1


@lean_kernel
def first_outside(numbers: Array, low: int, high: int) -> int:
    for index in range(len(numbers)):
        if not low <= numbers[index] <= high:
            return index
    return -1


@lean_kernel
def is_ascending(rows: Array) -> bool:
    rising = True
    for index in range(1, len(rows)):
        rising &= rows[index - 1] < rows[index]
    return rising


@lean_kernel
def recount(starts: Array, revisions: Array, worlds: Array, rows: Array, sign: int) -> None:
    """Update a table's `starts` and `revisions` for `rows` that come or go."""
    seen = 0
    for world in range(len(revisions)):
        while seen < len(rows) and worlds[rows[seen]] == world:
            seen += 1
            revisions[world] += 1
        starts[world + 1] += sign * seen


@lean_kernel
def _record_size(places: Array) -> int:
    size = 0
    for column in range(len(places)):
        size += places[column, 1]
    return size


@lean_kernel
def close_gaps(places: Array, gaps: Array, length: int, keep: Array) -> None:
    """Remove the rows `gaps`, and copy them into `keep` as whole records unless it is empty."""
    record, kept = _record_size(places), np.int64(keep.ctypes.data)
    for column in range(len(places)):
        data, width = places[column, 0], places[column, 1]
        for index, gap in enumerate(gaps):
            if len(keep):
                move_bytes(kept + index * record, data + gap * width, width)
            run = (gaps[index + 1] if index + 1 < len(gaps) else length) - gap - 1
            if run:
                move_bytes(data + (gap - index) * width, data + (gap + 1) * width, run * width)
        kept += width


@lean_kernel
def open_gaps(places: Array, gaps: Array, length: int, arrivals: Array, order: Array) -> None:
    """Insert the records arrivals[order] so that they end up at the rows `gaps` of `length`."""
    record, source = _record_size(places), np.int64(arrivals.ctypes.data)
    for column in range(len(places)):
        data, width = places[column, 0], places[column, 1]
        for index in range(len(gaps) - 1, -1, -1):
            gap = gaps[index]
            run = (gaps[index + 1] if index + 1 < len(gaps) else length) - gap - 1
            if run:
                move_bytes(data + (gap + 1) * width, data + (gap - index) * width, run * width)
            move_bytes(data + gap * width, source + order[index] * record, width)
        source += width
