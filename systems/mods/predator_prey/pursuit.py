"""The `predator-prey` mod's scripts. They know the map, but see only the agents they observe."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ....components import Position
from ....engine.arrays import Array
from ....engine.jit import kernel, lean_kernel
from ....engine.random import purpose, uniform
from ...grid import Grid, cell_at
from ...policy.base import Interface, Percepts, Policy
from ...policy.scripted import TIRED, Forager
from ...rules import MOVES, STEP_X, STEP_Y, Verb
from ...space import BLOCKED, Space
from .chase import Runner, reach
from .sighting import SLOT, offset_scale

TIE_DRAW = purpose("pursuit")
ALARM = 3  # an evader flees from a predator this many steps away, and otherwise saves stamina
EXPOSED = 1000  # counts against a path that a predator can step onto
PECKISH, PARCHED = 0.4, 0.3  # a hunter hunts below that hunger, unless below that thirst
NO_RIVAL = -1


class _Scene(NamedTuple):
    rivals: Array  # [agents, slots × SLOT]
    scale: float
    rows: Array
    worlds: Array
    ids: Array
    position: Array
    runner: Array
    clock: Array
    ground: Array


class Chaser(Policy):
    """Takes a shortest path to the nearest prey in sight, and wanders if there is none."""

    name = "chaser"
    _rivals, _flees = "prey", False

    def bind(self, interface: Interface) -> None:
        interface.require(self.name, [self._rivals], ["NOOP"])
        permitted = {interface.actions[code]: code for code in interface.permitted}
        moves = [verb for verb in list(Verb)[:MOVES] if verb.name in permitted]
        self._block = interface.blocks[self._rivals]
        self._steps = np.array([(STEP_X[v], STEP_Y[v]) for v in moves], np.int64).reshape(-1, 2)
        self._codes = np.array(
            [*(permitted[v.name] for v in moves), interface.actions.index("NOOP")]
        )

    def act(self, percepts: Percepts) -> Array:
        idle = self._codes[-1]
        if not self._flees:
            idle = self._codes[(percepts.random("wander") * len(self._steps)).astype(int)]
        return self.overrule(percepts, idle)

    def overrule(self, percepts: Percepts, otherwise: Any) -> Array:
        """An action for each agent with a rival to react to, and `otherwise` for the rest."""
        world = percepts.world
        agents, space = world.agents, world.service(Space)
        scene = _Scene(
            *(
                np.ascontiguousarray(percepts.observations[:, self._block]),
                offset_scale(world.blueprint),
            ),
            *(agents.find(percepts.worlds, percepts.ids), percepts.worlds, percepts.ids),
            *(agents.raw[Position], agents.raw[Runner], world.clock, space.ground),
        )
        strides = self._steps @ np.array([1, space.grid.pitch])
        choices = np.empty(len(percepts.ids), np.int64)
        _react(choices, scene, space.grid, strides, self._flees)
        return np.where(choices == NO_RIVAL, otherwise, self._codes[choices])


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
        return np.where(rested, self._instinct.overrule(percepts, routine), routine)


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
        return np.where(hunting, self._instinct.overrule(percepts, routine), routine)


@lean_kernel
def _spread(
    steps: Array, queue: Array, reached: int, ground: Array, strides: Any, own: int, limits: Any
) -> int:
    """Breadth-first search from queue[:reached], leaving 1 + each distance in `steps`.

    It gives up if `own` is over limits[0] away, and otherwise goes limits[1] beyond it. Returns
    the number of cells in `queue`.
    """
    done = 0
    while done < reached:
        cell = queue[np.uint64(done)]
        depth = steps[np.uint64(cell)]
        if depth > (steps[own] - 1 + limits[1] if steps[own] else limits[0]):
            break
        for stride in strides:  # without branches, which would be mispredicted
            near = np.uint64(cell - stride)
            fresh = (steps[near] | (ground[near] & BLOCKED)) == 0
            steps[near] |= (depth + 1) * fresh
            queue[np.uint64(reached)] = near
            reached += fresh
        done += 1
    return reached


@lean_kernel
def _worth(steps: Array, ground: Array, cell: int, stride: int, cells: int, flees: bool) -> float:
    """How good a run of up to `cells` is. A stride of 0 is staying."""
    if ground[cell + stride] & BLOCKED:
        return -np.inf
    closest = last = 1 << 30
    for _ in range(cells):
        if (ground[cell + stride] & BLOCKED) == 0:
            cell += stride
            last = steps[cell] - 1 if steps[cell] else 1 << 30
            closest = min(closest, last)
    return float(last - EXPOSED * (closest <= 1) if flees else -closest)


@kernel
def _react(choices: Array, scene: _Scene, grid: Grid, strides: Array, flees: bool) -> None:
    """Choose an index into `strides`, one past the last for staying, or NO_RIVAL."""
    steps, queue = np.zeros(grid.area, np.int32), np.empty(grid.area, np.int32)
    for index, row in enumerate(scene.rows):
        choices[index] = NO_RIVAL
        if scene.rivals[index, SLOT - 1] == 0:
            continue
        world, here, cells = scene.worlds[index], scene.position[row], reach(scene.runner[row])
        ground = scene.ground[world * grid.area : (world + 1) * grid.area]
        own, reached = cell_at(grid, 0, here.x, here.y), 0
        for at in range(0, scene.rivals.shape[1], SLOT):
            dx, dy = (
                round(scene.rivals[index, at] * scene.scale),
                round(scene.rivals[index, at + 1] * scene.scale),
            )
            x, y = (
                min(max(here.x + dx, 0), grid.width - 1),
                min(max(here.y + dy, 0), grid.height - 1),
            )
            cell = cell_at(grid, 0, x, y)
            if scene.rivals[index, at + SLOT - 1] and steps[cell] == 0:
                steps[cell], queue[reached] = 1, cell
                reached += 1
        limits = (ALARM, cells) if flees else (int(4 * scene.scale), 0)
        reached = _spread(steps, queue, reached, ground, strides, own, limits)
        if steps[own]:
            best, now = -np.inf, scene.clock[world]
            for option in range(len(strides) + 1):
                stride = strides[option] if option < len(strides) else 0
                luck = uniform(now.seed, now.tick, scene.ids[index], TIE_DRAW + option)
                worth = _worth(steps, ground, own, stride, cells, flees) + luck / 2
                if worth > best:
                    best, choices[index] = worth, option
        for cell in queue[:reached]:
            steps[cell] = 0
