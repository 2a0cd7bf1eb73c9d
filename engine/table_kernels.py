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


# The three kernels that move rows take the columns that lie from byte `first` to before byte `stop`
# of a whole record, so that threads can share the work. A `count_` kernel follows each.


@lean_kernel
def _columns(places: Array, first: int, stop: int) -> tuple[Array, int, int]:
    """Those of `places` whose middle is in the range, where they start, and the record's size."""
    low = high = offset = size = 0
    for column in range(len(places)):
        width = places[column, 1]
        if size + width // 2 < first:
            low, offset = column + 1, size + width
        high += size + width // 2 < stop
        size += width
    return places[low:high], offset, size


@lean_kernel
def _close_gap(places: Array, start: int, stop: int, end: int, closed: int) -> None:
    """Move the rows from `stop` to `end` down over a gap, and `closed` rows of earlier gaps."""
    for column in range(len(places) if end > stop else 0):
        data, width = places[column, 0], places[column, 1]
        move_bytes(data + (start - closed) * width, data + stop * width, (end - stop) * width)


@lean_kernel
def remove_rows(
    first: int, stop: int, places: Array, starts: Array, rows: Array, kept: Array
) -> None:
    """Remove ascending `rows`, copying them as whole records into the bytes `kept`."""
    places, offset, record = _columns(places, first, stop)
    for index, row in enumerate(rows):
        keep = np.int64(kept.ctypes.data) + index * record + offset
        for column in range(len(places)):
            move_bytes(keep, places[column, 0] + row * places[column, 1], places[column, 1])
            keep += places[column, 1]
        end = rows[index + 1] if index + 1 < len(rows) else starts[-1]
        _close_gap(places, row, row + 1, end, index)


@lean_kernel
def count_removed(starts: Array, revisions: Array, rows: Array) -> int:
    """Returns the first world that changed."""
    seen = first = 0
    for world in range(len(revisions)):
        while seen < len(rows) and rows[seen] < starts[world + 1]:
            seen += 1
            revisions[world] += 1
        starts[world + 1] -= seen
        first += seen == 0
    return first


@lean_kernel
def empty_worlds(first: int, stop: int, places: Array, starts: Array, worlds: Array) -> None:
    """Remove every row of the ascending `worlds`."""
    places, closed = _columns(places, first, stop)[0], 0
    for index, world in enumerate(worlds):
        end = starts[worlds[index + 1]] if index + 1 < len(worlds) else starts[-1]
        _close_gap(places, starts[world], starts[world + 1], end, closed)
        closed += starts[world + 1] - starts[world]


@lean_kernel
def count_emptied(starts: Array, revisions: Array, worlds: Array) -> None:
    closed, index, start = 0, 0, 0
    for world in range(len(revisions)):
        stop = starts[world + 1]
        if index < len(worlds) and worlds[index] == world:
            closed, index = closed + stop - start, index + 1
            revisions[world] += stop > start
        starts[world + 1], start = stop - closed, stop


@lean_kernel
def insert_rows(
    first: int,
    stop: int,
    places: Array,
    starts: Array,
    arrivals: Array,
    worlds: Array,
    order: Array,
) -> None:
    """Insert the records in the bytes `arrivals`, which belong in `worlds`, in this `order`.

    Ids only grow, so each goes to the end of its world.
    """
    places, offset, record = _columns(places, first, stop)
    left, end = len(order), starts[-1]  # of the new rows, and of the old, that have yet to move
    while left:
        world, staying = worlds[order[left - 1]], left
        while staying and worlds[order[staying - 1]] == world:
            staying -= 1
        old_stop, source = starts[world + 1], np.int64(arrivals.ctypes.data) + offset
        for column in range(len(places)):
            data, width = places[column, 0], places[column, 1]
            move_bytes(
                data + (old_stop + left) * width, data + old_stop * width, (end - old_stop) * width
            )
            for index in range(staying, left):
                move_bytes(data + (old_stop + index) * width, source + order[index] * record, width)
            source += width
        end, left = old_stop, staying


@lean_kernel
def count_inserted(starts: Array, revisions: Array, worlds: Array, order: Array) -> int:
    """Overwrites `order` with the new rows, and returns the first world that changed."""
    first, seen = worlds[order[0]] if len(order) else len(revisions), 0
    for world in range(first, len(revisions)):
        while seen < len(order) and worlds[order[seen]] == world:
            order[seen] = starts[world + 1] + seen
            seen += 1
            revisions[world] += 1
        starts[world + 1] += seen
    return int(first)
