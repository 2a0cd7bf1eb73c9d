"""The loops behind `Table`."""

import numpy as np

from .arrays import Array
from .jit import lean_kernel
from .simd import move_bytes


@lean_kernel
def take_ids(ids: Array, clock: Array, worlds: Array, most: int) -> bool:
    """Returns False, having taken none, if one could exceed `most`."""
    for world in worlds:
        if clock[world].next_id + len(worlds) > most:
            return False
    for index in range(len(worlds)):
        ids[index] = clock[worlds[index]].next_id
        clock[worlds[index]].next_id += 1
    return True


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
def _record_size(places: Array) -> int:
    size = 0
    for column in range(len(places)):
        size += places[column, 1]
    return size


@lean_kernel
def _close_gap(places: Array, start: int, stop: int, end: int, closed: int) -> None:
    """Move the rows from `stop` to `end` down over a gap, and `closed` rows of earlier gaps."""
    for column in range(len(places) if end > stop else 0):
        data, width = places[column, 0], places[column, 1]
        move_bytes(data + (start - closed) * width, data + stop * width, (end - stop) * width)


@lean_kernel
def remove_rows(places: Array, starts: Array, revisions: Array, rows: Array, kept: Array) -> int:
    """Remove ascending `rows`, copying them as whole records into the bytes `kept`.

    Returns the first world that changed.
    """
    length, keep = starts[-1], np.int64(kept.ctypes.data)
    for index, row in enumerate(rows):
        for column in range(len(places)):
            move_bytes(keep, places[column, 0] + row * places[column, 1], places[column, 1])
            keep += places[column, 1]
        _close_gap(
            places, row, row + 1, rows[index + 1] if index + 1 < len(rows) else length, index
        )
    seen = first = 0
    for world in range(len(revisions)):
        while seen < len(rows) and rows[seen] < starts[world + 1]:
            seen += 1
            revisions[world] += 1
        starts[world + 1] -= seen
        first += seen == 0
    return first


@lean_kernel
def empty_worlds(places: Array, starts: Array, revisions: Array, worlds: Array) -> None:
    """Remove every row of the ascending `worlds`."""
    closed = 0
    for index, world in enumerate(worlds):
        end = starts[worlds[index + 1]] if index + 1 < len(worlds) else starts[-1]
        _close_gap(places, starts[world], starts[world + 1], end, closed)
        closed += starts[world + 1] - starts[world]
    closed, index, start = 0, 0, 0
    for world in range(len(revisions)):
        stop = starts[world + 1]
        if index < len(worlds) and worlds[index] == world:
            closed, index = closed + stop - start, index + 1
            revisions[world] += stop > start
        starts[world + 1], start = stop - closed, stop


@lean_kernel
def insert_rows(
    places: Array, starts: Array, revisions: Array, arrivals: Array, worlds: Array, order: Array
) -> int:
    """Insert the records in the bytes `arrivals`, which belong in `worlds`, in this `order`.

    Ids only grow, so each goes to the end of its world. Overwrites `order` with their rows, and
    returns the first world that changed.
    """
    record, left, world = _record_size(places), len(order), len(revisions)
    end = starts[-1]  # of the old rows that have yet to move
    while left:
        world -= 1
        old_stop, staying = starts[world + 1], left
        starts[world + 1] += left
        while staying and worlds[order[staying - 1]] == world:
            staying -= 1
        if staying == left:
            continue
        source = np.int64(arrivals.ctypes.data)
        for column in range(len(places)):
            data, width = places[column, 0], places[column, 1]
            move_bytes(
                data + (old_stop + left) * width, data + old_stop * width, (end - old_stop) * width
            )
            for index in range(staying, left):
                move_bytes(data + (old_stop + index) * width, source + order[index] * record, width)
            source += width
        for index in range(staying, left):
            order[index] = old_stop + index
        revisions[world] += left - staying
        end, left = old_stop, staying
    return world
