"""Finds each agent's nearest other agents, and what they are to it.

A world is cut into square bins. Sixteen agents of a bin at a time are compared with everyone in or
near it, which needs no branch. Where that would be too many, each looks outwards cell by cell.
"""

from typing import Any, NamedTuple

import numpy as np

from ..engine.arrays import Array, signed, unsigned, unsigned32
from ..engine.jit import lean_kernel
from ..engine.lanes import lane_bits, load_lanes, splat, store_lanes
from ..engine.simd import LANES, on_stack, prefetch, trailing_zeros
from .crowd import Crowd, occupants
from .grid import MAX_NEAREST, OWN_CELL, Grid, View

# A candidate's sort key, from the top: squared distance, then its y, its x and its number. Those
# three take 7 bits each, which bounds a bin with its margins, and the candidates of one.
FIELD_BITS = 7
MAX_CANDIDATES = 1 << FIELD_BITS
FIELD = MAX_CANDIDATES - 1
DISTANCE_SHIFT = 3 * FIELD_BITS
FAR = (1 << 32 - DISTANCE_SHIFT) - 1
FEW = MAX_CANDIDATES * 5 // 8  # on average, so that few bins have too many
WIDEST_BIN_BITS = 6
CANDIDATE_ROOM = MAX_CANDIDATES + LANES
KEY_ROOM = MAX_NEAREST * LANES


class Neighbours(NamedTuple):
    ranks: Array  # [agent, slot], nearest first
    ties: Array  # per agent, four bits a slot: same team, kin, has given to me, has attacked me


class People(NamedTuple):
    """The agents' columns."""

    starts: Array
    ids: Array
    position: Array
    team: Array
    parents: Array
    benefactors: Array
    attackers: Array


class Bins(NamedTuple):
    ends: Array  # [world, 1 + bin]: where its agents end in `rows`
    rows: Array  # agent rows, by world, then bin, then id


def make_neighbours(rows: int, view: View) -> Neighbours:
    ranks = np.full((rows, len(view.nearest)), view.nothing, np.uint16)
    return Neighbours(ranks, np.zeros(rows, np.int64))


def make_bins(worlds: int, grid: Grid, rows: int) -> Bins:
    return Bins(np.empty((worlds, grid.area // 64), np.int32), np.empty(rows, np.uint32))


@lean_kernel
def are_kin(ids: Array, parents: Array, row: Any, other: Any) -> bool:
    """Whether two agent rows are parent and child, or share a parent."""
    mine, theirs = parents[row], parents[other]
    if (mine.first | mine.second | theirs.first | theirs.second) == 0:
        return False
    kin = ids[row] == theirs.first or ids[row] == theirs.second
    for parent in (mine.first, mine.second):
        kin |= parent != 0 and (parent == ids[other] or parent in (theirs.first, theirs.second))
    return bool(kin)


@lean_kernel
def _remembers(memory: Array, row: Any, entity: int) -> bool:
    length = memory.shape[1]
    return bool(lane_bits(load_lanes(memory, signed(row) * length, length) == splat(entity)))


@lean_kernel
def _meet(out: Neighbours, people: People, row: Any, slot: int, other: Any, rank: int) -> None:
    out.ranks[row, unsigned(slot)] = rank
    out.ties[row] |= (
        (people.team[row].id == people.team[other].id)
        | are_kin(people.ids, people.parents, row, other) << 1
        | _remembers(people.benefactors, row, people.ids[other]) << 2
        | _remembers(people.attackers, row, people.ids[other]) << 3
    ) << 4 * slot


@lean_kernel
def _fetch(out: Neighbours, people: People, row: int) -> None:
    """Prefetch what `_meet` needs. In a large world, neighbours' rows lie far apart."""
    prefetch(out.ranks, row * out.ranks.shape[1])
    prefetch(out.ties, row)
    prefetch(people.ids, row)
    prefetch(people.team, row)
    prefetch(people.parents, row)
    prefetch(people.benefactors, row * people.benefactors.shape[1])
    prefetch(people.attackers, row * people.attackers.shape[1])


@lean_kernel
def _look_outwards(out: Neighbours, people: People, crowd: Crowd, view: View, row: Any) -> None:
    found = 0
    for rank in range(OWN_CELL, view.nothing):
        start, size = occupants(crowd, crowd.seats[row].cell + view.steps[rank])
        for member in range(start, start + size):
            other = unsigned32(crowd.members[unsigned(member)])
            if other != row:
                _meet(out, people, row, found, other, rank)
                found += 1
                if found == len(view.nearest):
                    return


@lean_kernel
def _compare_all(
    out: Neighbours, people: People, view: View, near: Any, own: int, count: int
) -> None:
    """`near` has the candidates' rows, xs, ys and tags. The first `own` of them are the bin's."""
    rows, xs, ys, tags = near
    best, nearest = on_stack(np.uint32, KEY_ROOM), len(view.nearest)
    middle = len(view.by_offset) // 2
    beyond = splat((int(view.radius * view.radius) + 1) << DISTANCE_SHIFT)
    for first in range(0, own, LANES):
        lanes = min(own - first, LANES)
        x, y = load_lanes(xs, first, lanes), load_lanes(ys, first, lanes)
        oneself = load_lanes(tags, first, lanes)
        for slot in range(nearest):
            store_lanes(best, slot * LANES, splat(-1))
        for other in range(count):
            dx, dy = splat(xs[other]) - x, splat(ys[other]) - y
            key = min(dx * dx + dy * dy, splat(FAR)) << splat(DISTANCE_SHIFT) | splat(tags[other])
            key = key | (key == oneself)
            for slot in range(nearest):
                held = load_lanes(best, slot * LANES, LANES)
                store_lanes(best, slot * LANES, min(held, key))
                key = max(held, key)
        in_use = (1 << lanes) - 1
        for four in range(0, nearest, 4):  # one loop for four slots has one exit to mispredict
            seeing = 0
            for slot in range(four, min(four + 4, nearest)):
                found = lane_bits(load_lanes(best, slot * LANES, LANES) < beyond) & in_use
                seeing |= found << (slot - four) * LANES
            while seeing:
                place = four * LANES + trailing_zeros(seeing)
                seeing &= seeing - 1
                me, other = first + (place & LANES - 1), best[place] & FIELD
                dy, dx = middle + ys[other] - ys[me], middle + xs[other] - xs[me]
                rank = view.by_offset[unsigned(dy), unsigned(dx)]
                _meet(out, people, rows[me], place // LANES, rows[other], rank)


@lean_kernel
def _sort_into_bins(
    bins: Bins, people: People, world: int, bits: int, across: int, total: int
) -> None:
    ends, position = bins.ends[world], people.position
    rows = range(unsigned(people.starts[world]), unsigned(people.starts[world + 1]))
    if total == 1:
        ends[0], ends[1] = people.starts[world], people.starts[world + 1]
        for row in rows:
            bins.rows[row] = row
        return
    for index in range(total + 2):
        ends[index] = 0
    for row in rows:
        ends[unsigned(2 + (position[row].y >> bits) * across + (position[row].x >> bits))] += 1
    ends[0] = ends[1] = people.starts[world]
    for index in range(2, total + 2):
        ends[index] += ends[index - 1]
    for row in rows:
        index = unsigned(1 + (position[row].y >> bits) * across + (position[row].x >> bits))
        bins.rows[unsigned32(ends[index])] = row
        ends[index] += 1


@lean_kernel
def _bin_bits(grid: Grid, agents: int) -> int:
    """Bins as wide as keeps the candidates few, but no narrower than an agent's sight."""
    bits = WIDEST_BIN_BITS
    while agents > FEW and (1 << bits - 1) >= grid.pad:
        span = (1 << bits) + 2 * grid.pad
        share = min(span / grid.width, 1.0) * min(span / grid.height, 1.0)
        if agents * share <= FEW:
            break
        bits -= 1
    return bits


@lean_kernel
def find_neighbours(
    first: int,
    stop: int,
    wanted: Array,
    out: Neighbours,
    people: People,
    bins: Bins,
    crowd: Crowd,
    grid: Grid,
    view: View,
) -> None:
    """Fill `out` for the `wanted` worlds from `first` to before `stop`."""
    rows, tags = on_stack(np.uint32, CANDIDATE_ROOM), on_stack(np.uint32, CANDIDATE_ROOM)
    xs, ys = on_stack(np.int32, CANDIDATE_ROOM), on_stack(np.int32, CANDIDATE_ROOM)
    nearest, ranks = len(view.nearest), out.ranks.flat
    for world in range(first, stop):
        if not wanted[world] or people.starts[world] == people.starts[world + 1]:
            continue
        for row in range(unsigned(people.starts[world]), unsigned(people.starts[world + 1])):
            out.ties[row] = 0
            for slot in range(nearest):
                ranks[signed(row) * nearest + slot] = view.nothing
        bits = _bin_bits(grid, people.starts[world + 1] - people.starts[world])
        across, down = (grid.width - 1 >> bits) + 1, (grid.height - 1 >> bits) + 1
        _sort_into_bins(bins, people, world, bits, across, across * down)
        ends, span = bins.ends[world], unsigned32((1 << bits) + 2 * grid.pad)
        for bin_y in range(down):
            for bin_x in range(across):
                start, end = ends[bin_y * across + bin_x], ends[bin_y * across + bin_x + 1]
                left, bottom = (bin_x << bits) - grid.pad, (bin_y << bits) - grid.pad
                count = 0
                around_it = 0 if end == start else 9 if across * down > 1 else 1
                for around in range(around_it):  # the bin itself comes first
                    near_x, near_y = bin_x + (around + 1) % 3 - 1, bin_y + (around // 3 + 1) % 3 - 1
                    if not (0 <= near_x < across and 0 <= near_y < down):
                        continue
                    near = near_y * across + near_x
                    for place in range(unsigned(ends[near]), unsigned(ends[near + 1])):
                        if count > MAX_CANDIDATES:
                            break
                        row = bins.rows[place]
                        x, y = people.position[row].x - left, people.position[row].y - bottom
                        rows[count], xs[count], ys[count] = row, x, y
                        tags[count] = (y << FIELD_BITS | x) << FIELD_BITS | count
                        count += (unsigned32(x) < span) & (unsigned32(y) < span)
                if count <= MAX_CANDIDATES:
                    for index in range(count if across * down > 1 else 0):
                        _fetch(out, people, rows[index])
                    _compare_all(out, people, view, (rows, xs, ys, tags), end - start, count)
                else:
                    for place in range(start, end):
                        _look_outwards(out, people, crowd, view, bins.rows[place])
