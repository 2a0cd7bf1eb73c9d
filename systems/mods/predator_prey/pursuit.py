"""The `predator-prey` mod's scripts. They know the map, but see only the agents they observe."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ....components import Position
from ....engine.arrays import Array, unsigned
from ....engine.jit import lean_kernel
from ....engine.random import below, purpose, uniform
from ....engine.table import row_of
from ....engine.world import World
from ...grid import Grid, cell_at
from ...policy.base import Interface, Percepts, Policy
from ...policy.scripted import TIRED, Forager
from ...rules import MOVES, STEP_X, STEP_Y, Verb
from ...space import BLOCKED, Space
from .herd import Runner, reach
from .sighting import SLOT, offset_scale

TIE_DRAW, WANDER_DRAW = purpose("pursuit"), purpose("wander")
ALARM = 3  # an evader flees from a predator this many steps away, and otherwise saves stamina
DETOUR = 4  # a chaser follows no path longer than this many times the scale of its sight
EXPOSED = 1000  # counts against a path that a predator can step onto
FAR = 1 << 30  # steps to a rival that is not there, or cannot be reached
PECKISH, PARCHED = 0.4, 0.3  # a hunter hunts below that hunger, unless below that thirst


class Paths(NamedTuple):
    """A service: room to search one world's map. Cells are numbered as in the first world."""

    steps: Array  # by cell: 1 + its distance from the nearest rival, or 0 if it was not reached
    queue: Array  # the cells reached
    grid: Grid
    scale: float  # of the observed offsets


def make_paths(world: World) -> Paths:
    grid = world.service(Space).grid
    steps, queue = np.zeros((2, grid.area), np.int32)
    return Paths(steps, queue, grid, offset_scale(world.blueprint))


class _Mind(NamedTuple):
    """What tells one script from another."""

    moves: Array  # [(dx, dy, action code)]; the last is staying
    start: int  # of the rivals' block
    stop: int
    flees: bool
    diagonal: bool  # whether any move is


class Chaser(Policy):
    """Takes a shortest path to the nearest prey in sight, and wanders if there is none."""

    name = "chaser"
    _rivals, _flees = "prey", False

    def bind(self, interface: Interface) -> None:
        interface.require(self.name, [self._rivals], ["NOOP"])
        permitted = {interface.actions[code]: code for code in interface.permitted}
        verbs = (verb for verb in list(Verb)[:MOVES] if verb.name in permitted)
        moves = [(STEP_X[verb], STEP_Y[verb], permitted[verb.name]) for verb in verbs]
        diagonal = any(dx and dy for dx, dy, _ in moves)
        moves.append((0, 0, interface.actions.index("NOOP")))
        block = interface.blocks[self._rivals]
        self._mind = _Mind(np.array(moves), block.start, block.stop, self._flees, diagonal)

    def act(self, percepts: Percepts) -> Array:
        actions = np.empty(len(percepts.ids), np.int64)
        moves = self._mind.moves
        moves = moves[-1:] if self._flees or len(moves) == 1 else moves[:-1]
        _wander(actions, moves, percepts.world.clock, percepts.worlds, percepts.ids)
        return self.overrule(percepts, actions, np.ones(len(actions), bool))

    def overrule(self, percepts: Percepts, actions: Array, alert: Array) -> Array:
        """Change the `actions` of the `alert` agents that have a rival to react to."""
        world = percepts.world
        if np.count_nonzero(alert):
            agents = world.agents
            _react(
                *(actions, alert, percepts.observations, percepts.worlds, percepts.ids, self._mind),
                *(agents.starts, agents.ids, agents.raw[Position], agents.raw[Runner], world.clock),
                *(world.service(Space).ground, world.service(Paths)),
            )
        return actions


class Evader(Chaser):
    """Stays until a predator is near, then runs to where it ends furthest from any, by path."""

    name = "evader"
    _rivals, _flees = "predators", True


class Wary(Forager):
    """A `forager` that is an `evader` while a predator is near."""

    name = "wary"
    _instinct_type: type[Chaser] = Evader

    def bind(self, interface: Interface) -> None:
        super().bind(interface)
        self._instinct = self._instinct_type()
        self._instinct.name = self.name
        self._instinct.bind(interface)

    def act(self, percepts: Percepts) -> Array:
        routine = super().act(percepts)
        rested = percepts.observations[:, self._blocks.needs + 2] >= np.float32(TIRED / 2)
        return self._instinct.overrule(percepts, routine, rested)


class Hunter(Wary):
    """A `forager` that leaves plants alone, and is a `chaser` while hungry."""

    name = "hunter"
    _instinct_type = Chaser

    def act(self, percepts: Percepts) -> Array:
        fed = percepts.observations.copy()
        hunger, thirst, energy = fed[:, self._blocks.needs :][:, :3].T
        hunting = (hunger < PECKISH) & (thirst >= PARCHED) & (energy >= TIRED)
        hunger[:] = 1.0
        routine = Forager.act(self, replace(percepts, observations=fed))
        return self._instinct.overrule(percepts, routine, hunting)


@lean_kernel
def _wander(actions: Array, moves: Array, clock: Array, worlds: Array, ids: Array) -> None:
    for index in range(len(actions)):
        now = clock[worlds[index]]
        actions[index] = moves[below(len(moves), now.seed, now.tick, ids[index], WANDER_DRAW), 2]


@lean_kernel
def _stride(mind: _Mind, move: int, grid: Grid) -> int:
    return int(mind.moves[move, 1] * grid.pitch + mind.moves[move, 0])


@lean_kernel
def _spread(paths: Paths, ground: Array, mind: _Mind, reached: int, own: int, limits: Any) -> int:
    """Breadth-first search from the first `reached` cells of the queue. Returns how many it has.

    It gives up if `own` is over limits[0] away, and otherwise goes limits[1] beyond it.
    """
    steps, queue, done = paths.steps, paths.queue, 0
    while done < reached:
        cell = queue[unsigned(done)]
        depth = steps[unsigned(cell)]
        if depth > (steps[own] - 1 + limits[1] if steps[own] else limits[0]):
            break
        for move in range(len(mind.moves) - 1):  # without branches, which would be mispredicted
            near = unsigned(cell - _stride(mind, move, paths.grid))
            fresh = (steps[near] | (ground[near] & BLOCKED)) == 0
            steps[near] |= (depth + 1) * fresh
            queue[unsigned(reached)] = near
            reached += fresh
        done += 1
    return reached


@lean_kernel
def _rival(paths: Paths, mind: _Mind, seen: Array, at: int, here: Any) -> tuple[int, int]:
    """The cell of the rival in a slot, and the fewest steps that it could be away.

    Slots are in order of straight distance, so no later one is under half as many steps away.
    """
    if seen[at + SLOT - 1] == 0:
        return 0, FAR
    x = min(max(here.x + round(seen[at] * paths.scale), 0), paths.grid.width - 1)
    y = min(max(here.y + round(seen[at + 1] * paths.scale), 0), paths.grid.height - 1)
    dx, dy = abs(x - here.x), abs(y - here.y)
    return cell_at(paths.grid, 0, x, y), max(dx, dy) if mind.diagonal else dx + dy


@lean_kernel
def _forget(paths: Paths, reached: int) -> None:
    for cell in paths.queue[:reached]:
        paths.steps[cell] = 0


@lean_kernel
def _survey(paths: Paths, ground: Array, mind: _Mind, seen: Array, here: Any, run: int) -> int:
    """Fill in `paths` as far as a `run` from `here` needs. Returns how many cells were reached.

    That is 0 if no rival is near enough to react to.
    """
    furthest, beyond = (ALARM, run) if mind.flees else (int(DETOUR * paths.scale), 0)
    own, limit = cell_at(paths.grid, 0, here.x, here.y), furthest + 1
    for at in range(mind.start, mind.stop, SLOT):
        apart = _rival(paths, mind, seen, at, here)[1]
        if apart > 2 * limit:
            break
        limit = min(limit, apart)
    # A short search is tried first, since it can leave out the rivals well beyond its limit.
    while limit <= furthest:
        reached, bound = 0, limit + beyond + run
        for at in range(mind.start, mind.stop, SLOT):
            cell, apart = _rival(paths, mind, seen, at, here)
            if apart > 2 * bound:
                break
            if apart <= bound and paths.steps[cell] == 0:
                paths.steps[cell], paths.queue[reached] = 1, cell
                reached += 1
        reached = _spread(paths, ground, mind, reached, own, (limit, beyond))
        if paths.steps[own]:
            return reached
        _forget(paths, reached)
        limit = max(min(2 * limit + 2, furthest), limit + 1)
    return 0


@lean_kernel
def _worth(steps: Array, ground: Array, cell: int, stride: int, cells: int, flees: bool) -> float:
    """How good a run of up to `cells` is. A stride of 0 is staying."""
    if ground[cell + stride] & BLOCKED:
        return -np.inf
    closest = last = FAR
    for _ in range(cells):
        if (ground[cell + stride] & BLOCKED) == 0:
            cell += stride
            last = steps[cell] - 1 if steps[cell] else FAR
            closest = min(closest, last)
    return float(last - EXPOSED * (closest <= 1) if flees else -closest)


@lean_kernel
def _react(
    actions: Array,
    alert: Array,
    observations: Array,
    worlds: Array,
    ids: Array,
    mind: _Mind,
    starts: Array,
    all_ids: Array,
    position: Array,
    runner: Array,
    clock: Array,
    all_ground: Array,
    paths: Paths,
) -> None:
    grid = paths.grid
    for index in range(len(actions)):
        seen, world, row = observations[index], worlds[index], -1
        if alert[index] and seen[mind.start + SLOT - 1]:
            row = row_of(all_ids, starts, world, ids[index])
        if row < 0:
            continue
        here, run, now = position[row], reach(runner[row]), clock[world]
        ground = all_ground[world * grid.area : (world + 1) * grid.area]
        reached = _survey(paths, ground, mind, seen, here, run)
        own, best = cell_at(grid, 0, here.x, here.y), -np.inf
        for move in range(len(mind.moves) if reached else 0):
            worth = _worth(paths.steps, ground, own, _stride(mind, move, grid), run, mind.flees)
            worth += uniform(now.seed, now.tick, ids[index], TIE_DRAW + move) / 2
            if worth > best:
                best, actions[index] = worth, mind.moves[move, 2]
        _forget(paths, reached)
