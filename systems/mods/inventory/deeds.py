"""The kernels behind the inventory mod.

Deeds are done one at a time in a seeded order, which settles every contest. Nobody can pass on
an item in the tick in which they got it, and a cell changes at most once a tick.
"""

from enum import IntEnum
from typing import NamedTuple

from ....engine.arrays import Array
from ....engine.events import write_event
from ....engine.jit import lean_kernel
from ....engine.table import row_of
from ...crowd import Crowd, nearest_adjacent
from ...grid import View
from ...resolve import remember
from ...rules import ANGER, JOY, Event
from ...turn import clamped

CARRIED = -1  # as Food.returns_at, so that nothing brings the item back meanwhile


class Deed(IntEnum):
    EAT, GIVE, HARVEST, DROP, TAKE = range(5)


class Carriers(NamedTuple):
    worlds: Array
    ids: Array
    position: Array
    needs: Array
    action: Array
    turn: Array
    benefactors: Array
    load: Array  # how many items
    items: Array  # [agents, capacity]
    crowd: Crowd
    offsets: View  # Numba takes a field called `view` for the method of arrays
    clock: Array
    effects: Array


class Items(NamedTuple):
    starts: Array
    ids: Array
    food: Array
    position: Array
    holders: Array  # the index of standing food, which stays as it was when the deeds began
    settings: Array


class Log(NamedTuple):
    events: Array  # room for one per deed
    kinds: Array  # by Deed
    length: Array  # [1]


@lean_kernel
def _underfoot(agents: Carriers, items: Items, row: int) -> int:
    """The row of the food standing on the agent's cell, or -1."""
    holder = items.holders[agents.crowd.seats[row].cell]
    return int(items.starts[agents.worlds[row]] + holder - 1) if holder else -1


@lean_kernel
def _neighbour(agents: Carriers, row: int) -> int:
    now = agents.clock[agents.worlds[row]]
    return nearest_adjacent(agents.crowd, agents.offsets, row, now, agents.ids[row])


@lean_kernel
def _has_room(agents: Carriers, row: int) -> bool:
    return bool(row >= 0 and agents.load[row] < agents.items.shape[1])


@lean_kernel
def flag_possible(
    start: int, stop: int, allow: Array, keep: Array, deed: int, agents: Carriers, items: Items
) -> None:
    """Where carrying makes a deed possible, and where it leaves the mask as it was."""
    for row in range(start, stop):
        carries, allow[row] = agents.load[row] > 0, False
        if deed == Deed.EAT:
            allow[row], keep[row] = carries, True
        elif deed == Deed.GIVE:
            allow[row] = carries and _has_room(agents, _neighbour(agents, row))
            keep[row] = not carries
        elif deed == Deed.HARVEST:
            keep[row] = _has_room(agents, row) and _underfoot(agents, items, row) >= 0
        elif deed == Deed.DROP:
            keep[row] = carries and _underfoot(agents, items, row) < 0
        else:
            other = _neighbour(agents, row) if _has_room(agents, row) else -1
            keep[row] = other >= 0 and agents.load[other] > 0


@lean_kernel
def _hold(agents: Carriers, row: int, item: int) -> None:
    agents.items[row, agents.load[row]] = item
    agents.load[row] += 1


@lean_kernel
def _release(agents: Carriers, spare: Array, row: int) -> int:
    """Takes the oldest item out of the agent's hands, and returns its id."""
    item, last = agents.items[row, 0], agents.load[row] - 1
    for slot in range(last):
        agents.items[row, slot] = agents.items[row, slot + 1]
    agents.items[row, last], agents.load[row] = 0, last
    spare[row] -= 1
    return int(item)


@lean_kernel
def _note(agents: Carriers, log: Log, row: int, kind: int, target: int, value: float) -> None:
    event, here = log.events[log.length[0]], agents.position[row]
    write_event(event, agents.worlds[row], kind, agents.ids[row], target, here, value)
    log.length[0] += 1


@lean_kernel
def _claim(agents: Carriers, claims: Array, row: int) -> int:
    """The row of the first agent to claim this one's cell, which may be itself."""
    cell = agents.crowd.firsts[agents.crowd.seats[row].cell] - 1  # named by its first occupant
    if claims[cell] < 0:
        claims[cell] = row
    return int(claims[cell])


@lean_kernel
def _reach_down(
    agents: Carriers, items: Items, claims: Array, log: Log, row: int, deed: int
) -> bool:
    """EAT or HARVEST on a cell with food. Returns whether the item was picked up."""
    winner, item = _claim(agents, claims, row), _underfoot(agents, items, row)
    if winner != row:
        agents.turn[row].handled = agents.action[row].failed = True
        agents.turn[row].feelings |= ANGER
        _note(agents, log, row, Event.LOST_CONTEST.value, agents.ids[winner], 0.0)
    if winner != row or deed == Deed.EAT:  # `resolve` feeds a winner that eats
        return False
    agents.turn[row].handled = True
    items.food[item].standing, items.food[item].returns_at = False, CARRIED
    _hold(agents, row, items.ids[item])
    _note(agents, log, row, log.kinds[deed], items.ids[item], 0.0)
    return True


@lean_kernel
def _use(agents: Carriers, items: Items, spare: Array, log: Log, row: int, deed: int) -> None:
    """EAT or DROP the oldest item."""
    world, needs, here = agents.worlds[row], agents.needs[row], agents.position[row]
    entity, meal = _release(agents, spare, row), 0.0
    item = row_of(items.ids, items.starts, world, entity)
    if item < 0:  # a mod wrote an id that is no food
        agents.action[row].failed = True
        return
    if deed == Deed.EAT:
        meal = agents.effects[world].eat
        needs.hunger = clamped(needs.hunger + meal)
        agents.turn[row].feelings |= JOY
        items.food[item].returns_at = agents.clock[world].tick + items.settings[world].return_ticks
    else:
        items.food[item].standing, items.food[item].returns_at = True, 0
        items.position[item].x, items.position[item].y = here.x, here.y
    _note(agents, log, row, log.kinds[deed], entity, meal)


@lean_kernel
def _hand_over(agents: Carriers, spare: Array, log: Log, row: int, deed: int) -> bool:
    """GIVE or TAKE an item. Returns whether one moved."""
    other = _neighbour(agents, row)
    source, receiver = (row, other) if deed == Deed.GIVE else (other, row)
    if other < 0 or spare[source] == 0 or not _has_room(agents, receiver):
        return False
    _hold(agents, receiver, _release(agents, spare, source))
    if deed == Deed.GIVE:
        agents.turn[other].feelings |= JOY
        remember(agents.benefactors, other, agents.ids[row])
    else:
        agents.turn[other].feelings |= ANGER
    _note(agents, log, row, log.kinds[deed], agents.ids[other], 0.0)
    return True


@lean_kernel
def carry_out(
    rows: Array, deeds: Array, agents: Carriers, items: Items, spare: Array, claims: Array, log: Log
) -> bool:
    """Does deeds[row] for each of `rows`, in order. Returns whether any cell's food changed.

    `spare` starts as a copy of the counts, and `claims` as -1 per agent.
    """
    changed = False
    for row in rows:  # the ground first, so that no gift fills a harvester's hands
        deed, on_food = deeds[row], _underfoot(agents, items, row) >= 0
        if on_food and (deed == Deed.EAT or (deed == Deed.HARVEST and _has_room(agents, row))):
            changed |= _reach_down(agents, items, claims, log, row, deed)
            deeds[row] = -1
        elif deed <= Deed.GIVE and spare[row] == 0:
            deeds[row] = -1
    for row in rows:
        deed, done = deeds[row], False
        if deed < 0:
            continue
        agents.turn[row].handled = True
        if deed in (Deed.GIVE.value, Deed.TAKE.value):
            done = _hand_over(agents, spare, log, row, deed)
        elif deed != Deed.HARVEST and spare[row] > 0 and _underfoot(agents, items, row) < 0:
            done = deed == Deed.EAT or _claim(agents, claims, row) == row
            if done:
                _use(agents, items, spare, log, row, deed)
                changed |= deed == Deed.DROP
        agents.action[row].failed |= not done
    return changed
