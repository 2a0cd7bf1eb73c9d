"""The `predator-prey` mod's movement: several cells a tick, with captures checked at each."""

from typing import Any, NamedTuple

import numpy as np

from ....components import Action, Needs, Position, Reward, Turn
from ....engine.arrays import Array
from ....engine.events import write_event
from ....engine.history import EVENT
from ....engine.jit import lean_kernel
from ....engine.launch import Launch
from ....engine.schedule import System
from ....engine.table import ID
from ....engine.world import Ending, World
from ...grid import Grid, cell_at
from ...movement import can_pay, step_cost
from ...repertoire import Repertoire
from ...rules import JOY, MOVES, STEP_X, STEP_Y
from ...space import BLOCKED, Space
from ...turn import clamped, lose_health
from .herd import SECTION, Captures, Runner, Species, reach

STEPS = np.array([STEP_X, STEP_Y])


class _Runners(NamedTuple):
    starts: Array
    ids: Array
    position: Array
    needs: Array
    action: Array
    turn: Array
    reward: Array
    runner: Array


# An agent's progress within the tick. `stride` is the change in `cell` that its next step makes.
_RUN = np.dtype(
    [("cell", "i4"), ("stride", "i4"), ("left", "i4"), ("next", "i4"), ("out", "?")], align=True
)


class _Desk(NamedTuple):
    runs: Array  # a _RUN per agent row
    # Per cell: 1 + the row of a predator there, or 0. `next` leads to the others.
    predators: Array
    events: Array  # at most one per agent; each thread uses the part that matches its rows


class Chase(System):
    """Takes the place of `movement`."""

    def __init__(self) -> None:
        self._chase = Launch(_chase, self._arguments)

    def process(self, world: World) -> None:
        for start, stop in self._chase(world, world.count):
            if stop > start:
                world.events.extend(self._events[start:stop])
        world.service(Space).index_agents()

    def _arguments(self, world: World) -> tuple[Any, ...]:
        agents, space = world.agents, world.service(Space)
        self._events = np.empty(agents.capacity, EVENT)
        cells = np.zeros(len(space.ground), np.int32)
        columns = agents.stored(ID, Position, Needs, Action, Turn, Reward, Runner)
        return (
            _Runners(agents.starts, *columns),
            _Desk(np.zeros(agents.capacity, _RUN), cells, self._events),
            *(space.ground, space.grid, world.service(Repertoire).verbs),
            *(world.settings("movement"), world.settings(SECTION)),
            *(world.clock, world.singletons[Captures]),
            *(world.events.code("caught"), world.blueprint.causes.index("caught")),
        )


@lean_kernel
def _post_predators(herd: _Runners, desk: _Desk, start: int, stop: int, present: bool) -> None:
    """Enter the predators in `desk.predators`, or strike them out."""
    for row in range(start, stop):
        if herd.runner[row].type == Species.PREDATOR.value:
            run = desk.runs[row]
            run.next = desk.predators[run.cell]
            desk.predators[run.cell] = (row + 1) * present


@lean_kernel
def _meets_head_on(desk: _Desk, run: Any) -> bool:
    """Whether the step would swap places with a predator's."""
    other = desk.predators[run.cell + run.stride]
    while other and not (desk.runs[other - 1].left and desk.runs[other - 1].stride == -run.stride):
        other = desk.runs[other - 1].next
    return bool(other)


@lean_kernel
def _capture(herd: _Runners, desk: _Desk, rules: Any, prey: int, cause: int) -> int:
    """Settle the capture of a prey. Returns the lowest row among the predators on its cell."""
    first, pack, hunter = desk.predators[desk.runs[prey].cell], 0, -1
    other = first
    while other:
        hunter, pack, other = other - 1, pack + 1, desk.runs[other - 1].next
    other = first
    while other:
        herd.reward[other - 1].own += rules.capture_reward
        herd.needs[other - 1].hunger = clamped(herd.needs[other - 1].hunger + rules.meal / pack)
        herd.turn[other - 1].feelings |= JOY
        desk.runs[other - 1].left, other = 0, desk.runs[other - 1].next
    herd.reward[prey].own -= rules.capture_reward
    lose_health(herd.needs[prey], herd.turn[prey], 1.0, cause)
    herd.turn[prey].handled = True  # it no longer gets to eat or drink
    desk.runs[prey].left, desk.runs[prey].out = 0, True
    return hunter


@lean_kernel
def _chase(
    first: int,
    last: int,
    herd: _Runners,
    desk: _Desk,
    ground: Array,
    grid: Grid,
    verbs: Array,
    step_costs: Array,
    settings: Array,
    clock: Array,
    captures: Array,
    event: int,
    cause: int,
) -> tuple[int, int]:
    """Everyone takes their first step at once, then their second, and so on.

    Returns the span of `desk.events` that it filled.
    """
    logged = herd.starts[first]
    for world in range(first, last):
        start, stop, rules = herd.starts[world], herd.starts[world + 1], settings[world]
        # Cells are numbered as in the first world, so `desk.predators` stays in the cache.
        origin, rounds = (world - first) * grid.area, 0
        for row in range(start, stop):
            run, runner, verb = desk.runs[row], herd.runner[row], verbs[herd.action[row].code]
            moves = (verb < MOVES) & (not herd.turn[row].handled)
            run.cell = cell_at(grid, first, herd.position[row].x, herd.position[row].y)
            run.stride = STEPS[1, verb & 7] * grid.pitch + STEPS[0, verb & 7]
            run.left, run.out = reach(runner) * moves, False
            runner.stamina += (not moves) & (runner.stamina < runner.max_stamina)
            herd.reward[row].own -= rules.step_cost * (runner.type == Species.PREDATOR.value)
            rounds = max(rounds, run.left)

        for taken in range(rounds + 1):
            _post_predators(herd, desk, start, stop, True)
            for row in range(start, stop):
                run = desk.runs[row]
                at_risk = (herd.runner[row].type == Species.PREY.value) & (not run.out)
                if at_risk & (desk.predators[run.cell] != 0):
                    hunter = herd.ids[_capture(herd, desk, rules, row, cause)]
                    here = herd.position[row]
                    write_event(desk.events[logged], world, event, hunter, herd.ids[row], here, 0.0)
                    logged += 1
                    captures[world].count += 1
            if taken == rounds:
                _post_predators(herd, desk, start, stop, False)
                break
            for row in range(start, stop):
                run = desk.runs[row]
                there = ground[origin + run.cell + run.stride]
                can = can_pay(herd.needs[row].energy, step_cost(there, step_costs[world]))
                can &= (there & BLOCKED) == 0
                herd.action[row].failed |= (taken == 0) & (run.left > 0) & (not can)
                run.left *= can
            for row in range(start, stop):
                run = desk.runs[row]
                if run.left and herd.runner[row].type == Species.PREY.value:
                    run.left *= not _meets_head_on(desk, run)  # it stops, and the predator arrives
            _post_predators(herd, desk, start, stop, False)
            for row in range(start, stop):
                run, verb = desk.runs[row], verbs[herd.action[row].code]
                goes = run.left > 0
                run.left -= goes
                run.cell += run.stride * goes
                herd.position[row].x += STEPS[0, verb & 7] * goes
                herd.position[row].y += STEPS[1, verb & 7] * goes
                herd.runner[row].stamina -= goes & (taken > 0)
                cost = step_cost(ground[origin + run.cell], step_costs[world])
                herd.needs[row].energy = clamped(herd.needs[row].energy - cost * goes)

        if 0 < rules.captures <= captures[world].count:
            clock[world].ending = clock[world].ending or Ending.TERMINATED.value
    return herd.starts[first], logged
