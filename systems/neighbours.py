"""Finds each agent's nearest other agents, and what they are to it."""

from typing import Any, NamedTuple

import numpy as np

from ..engine.arrays import Array, signed, unsigned, unsigned32
from ..engine.jit import lean_kernel
from ..engine.simd import holds, on_stack, prefetch, trailing_zeros
from ..engine.stencil import Stencil
from .crowd import Crowd
from .grid import SLOT_ROOM, SQUAD, View, take_nearest

CELL_ROOM = SLOT_ROOM + SQUAD  # one cell more than slots, as a member may be alone on its own


class Squad(NamedTuple):
    """Up to SQUAD agents that search a crowd together."""

    size: int
    cells: Any  # on the stack
    rows: Any  # on the stack: each one's own row in the crowd, or -1
    alone: int  # a bit for each that is known to be in the crowd with its cell to itself
    seen: Any  # what each read from the crowd's bitmap: see `note`


class People(NamedTuple):
    """The agents' columns."""

    ids: Array
    team: Array
    parents: Array
    benefactors: Array
    attackers: Array


@lean_kernel
def meet_others(
    ranks: Any, places: Any, others: Any, squad: Squad, crowd: Crowd, view: View, disc: Stencil
) -> int:
    """Fill `ranks` [slot, SQUAD] with each member's nearest others in the crowd.

    Returns how many slots that filled, and lists their `places` in `ranks` and the `others`' rows.
    """
    nearest, listed, met = len(view.nearest), 0, 0
    cell_ranks, next_place = on_stack(np.int64, SQUAD), on_stack(np.int64, SQUAD)
    seers, their_ranks, firsts = (
        on_stack(np.int32, CELL_ROOM),
        on_stack(np.int32, CELL_ROOM),
        on_stack(np.uint32, CELL_ROOM),
    )
    # In a large world each step waits for main memory, so all of a squad take it before the next.
    for turn in range(nearest + 1):
        # Going through the bits spares a branch on each member, which would be mispredicted.
        pending = take_nearest(cell_ranks, 0, squad.seen, squad.size, disc)
        pending &= -1 if turn else ~squad.alone
        while pending:
            member = trailing_zeros(pending)
            pending ^= 1 << member
            cell = squad.cells[member] + view.steps[unsigned(cell_ranks[member])]
            seers[listed], their_ranks[listed], firsts[listed] = member, cell_ranks[member], cell
            prefetch(crowd.firsts, cell)
            listed += 1
    for index in range(listed):
        firsts[index] = crowd.firsts[firsts[index]] - 1
        prefetch(crowd.seats, firsts[index])

    for member in range(SQUAD):
        next_place[member] = member
    for place in range(nearest * SQUAD):
        ranks[place] = view.nothing
    for index in range(listed):
        member, other = seers[index], signed(firsts[index])
        seat, taken, place = crowd.seats[firsts[index]], 0, next_place[member]
        while place < nearest * SQUAD:
            if other != squad.rows[member]:
                ranks[place], places[met], others[met] = their_ranks[index], place, other
                place, met = place + SQUAD, met + 1
            taken += 1
            if taken == seat.size:
                break
            other = crowd.members[unsigned32(seat.start + taken)]
        next_place[member] = place
    return met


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
def are_peers(people: People, start: int, stop: int) -> bool:
    """Whether these rows are all of one team and without parents.

    In a large world, neighbours' rows lie far apart. One pass in order is far quicker than fetching
    each neighbour's team and parents.
    """
    differences = 0
    for row in range(unsigned(start), unsigned(stop)):
        parents = people.parents[row]
        differences |= parents.first | parents.second | people.team[row].id ^ people.team[start].id
    return differences == 0


@lean_kernel
def expect(people: People, other: int, peers: bool) -> None:
    """Start fetching what `ties_to` needs."""
    prefetch(people.ids, other)
    if not peers:
        prefetch(people.team, other)
        prefetch(people.parents, other)


@lean_kernel
def ties_to(people: People, row: Any, other: Any, peers: bool) -> int:
    """Four bits: same team, kin, has given to me, has attacked me. `peers` is from `are_peers`."""
    length, entity = people.benefactors.shape[1], people.ids[other]
    return int(
        (peers or people.team[row].id == people.team[other].id)
        | (not peers and are_kin(people.ids, people.parents, row, other)) << 1
        | holds(people.benefactors, signed(row) * length, length, entity) << 2
        | holds(people.attackers, signed(row) * length, length, entity) << 3
    )
