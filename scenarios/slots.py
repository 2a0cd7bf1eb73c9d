"""The kernels behind `VectorEnv`, which carry values between agents' rows and their slots."""

from typing import NamedTuple

from ..engine.arrays import Array, signed, unsigned, unsigned32
from ..engine.jit import lean_kernel
from ..engine.world import UNDECIDED, Ending


class Slots(NamedTuple):
    """What each slot reports, all [worlds × slots]."""

    alive: Array
    agent_id: Array
    group: Array
    reward: Array
    group_reward: Array
    terminated: Array
    truncated: Array


class Desk(NamedTuple):
    """What the kernels work with, each for the worlds from `first` to before `stop`."""

    starts: Array
    ids: Array
    team: Array
    reward: Array
    turn: Array
    held: Array  # the SLOT column
    clock: Array
    controlled: Array  # per group
    actions: Array  # per slot
    chosen: Array  # per agent
    rows: Array  # per agent, its row of the observation buffer
    done: Array  # per world
    slots: Slots
    width: int  # slots in a world
    action_count: int
    ticks: int


@lean_kernel
def gather_actions(first: int, stop: int, desk: Desk) -> int:
    """From slots' actions to agents'. Returns a slot whose action is out of range, or -1."""
    for row in range(unsigned(desk.starts[first]), unsigned(desk.starts[stop])):
        slot = desk.held[row]
        desk.chosen[row] = action = UNDECIDED if slot < 0 else desk.actions[unsigned32(slot)]
        if slot >= 0 and not 0 <= action < desk.action_count:
            return int(slot)
    return -1


@lean_kernel
def assign_slots(first: int, stop: int, desk: Desk) -> bool:
    """Returns False if a world has run out of slots."""
    slots, beyond = desk.slots, len(desk.actions)
    for world in range(first, stop):
        free, full = world * desk.width, (world + 1) * desk.width
        for row in range(unsigned(desk.starts[world]), unsigned(desk.starts[world + 1])):
            group = desk.team[row].group
            if desk.held[row] < 0 and desk.controlled[group]:
                while free < full and (
                    slots.alive[free] or (slots.terminated[free] and not desk.done[world])
                ):
                    free += 1
                if free == full:
                    return False
                desk.held[row] = free
            if desk.held[row] < 0:
                desk.rows[row] = beyond + signed(row)
            else:
                slot = desk.rows[row] = unsigned32(desk.held[row])
                slots.alive[slot], slots.agent_id[slot] = True, desk.ids[row]
                slots.group[slot] = group
    return True


@lean_kernel
def report_living(first: int, stop: int, desk: Desk) -> bool:
    """Returns whether any world's episode is over."""
    slots, any_done = desk.slots, False
    for slot in range(unsigned(first * desk.width), unsigned(stop * desk.width)):
        slots.reward[slot] = slots.group_reward[slot] = 0
        slots.terminated[slot] = slots.truncated[slot] = False
    for world in range(first, stop):
        ending = desk.clock[world].ending
        if ending == Ending.RUNNING.value and desk.clock[world].tick >= desk.ticks:
            ending = Ending.TRUNCATED.value
        anyone = False
        for row in range(unsigned(desk.starts[world]), unsigned(desk.starts[world + 1])):
            if desk.held[row] < 0:
                anyone |= desk.controlled[desk.team[row].group]
                continue
            anyone, slot, earned = True, unsigned32(desk.held[row]), desk.reward[row]
            slots.reward[slot], slots.group_reward[slot] = earned.own, earned.group
            if own := desk.turn[row].ending or ending:
                slots.terminated[slot] = own == Ending.TERMINATED.value
                slots.truncated[slot] = own == Ending.TRUNCATED.value
        desk.done[world] = ending != Ending.RUNNING.value or not anyone
        any_done |= desk.done[world]
    return any_done


@lean_kernel
def report_deaths(
    slots: Slots, observations: Array, masks: Array, held: Array, reward: Array
) -> None:
    for row, slot in enumerate(held):
        if slot >= 0:
            slots.reward[slot], slots.group_reward[slot] = reward[row].own, reward[row].group
            slots.terminated[slot], slots.alive[slot] = True, False
            slots.agent_id[slot] = slots.group[slot] = 0
            observations[slot], masks[slot] = 0, False
