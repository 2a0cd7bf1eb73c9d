"""Finds each agent's nearest other agents, and what they are to it."""

from typing import Any, NamedTuple

import numpy as np

from ..engine.arrays import Array, signed, unsigned, unsigned32
from ..engine.jit import lean_kernel
from ..engine.simd import holds, on_stack, trailing_zeros
from ..engine.stencil import Stencil
from .crowd import Crowd
from .grid import SQUAD, View, take_nearest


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
    nearest, met = len(view.nearest), 0
    cell_ranks, next_place = on_stack(np.int64, SQUAD), on_stack(np.int64, SQUAD)
    for member in range(SQUAD):
        next_place[member] = member
    for place in range(nearest * SQUAD):
        ranks[place] = view.nothing
    for turn in range(nearest + 1):  # one cell more, as a member may be alone on its own
        # Going through the bits spares a branch on each member, which would be mispredicted.
        pending = take_nearest(cell_ranks, 0, squad.seen, squad.size, disc)
        pending &= -1 if turn else ~squad.alone
        while pending:
            member = trailing_zeros(pending)
            pending &= pending - 1
            rank, place = cell_ranks[member], next_place[member]
            other = crowd.firsts[unsigned(squad.cells[member] + view.steps[unsigned(rank)])] - 1
            seat, taken = crowd.seats[unsigned(other)], 0
            while place < nearest * SQUAD:
                if other != squad.rows[member]:
                    ranks[place], places[met], others[met] = rank, place, other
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
def ties_to(people: People, row: Any, other: Any) -> int:
    """Four bits: same team, kin, has given to me, has attacked me."""
    length, entity = people.benefactors.shape[1], people.ids[other]
    return int(
        (people.team[row].id == people.team[other].id)
        | are_kin(people.ids, people.parents, row, other) << 1
        | holds(people.benefactors, signed(row) * length, length, entity) << 2
        | holds(people.attackers, signed(row) * length, length, entity) << 3
    )
