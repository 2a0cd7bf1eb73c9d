"""The measures of where agents are, and of how they come by food."""

import math
from typing import Any

import numpy as np

from ...engine.arrays import Array, copy_rows
from ...engine.jit import lean_kernel
from ...engine.simd import LOOK_AHEAD, prefetch
from ...engine.table import row_of
from ...systems.rules import MOVES, Event, Verb
from .frame import Frame
from .look_back import LookBack, Places
from .nearest import NONE_NEAR, Buckets, arrange, make_buckets, nearest, with_capacity
from .tally import share

LOOK_BACK = 100  # ticks before a meal

# What is summed for each world and group.
TURNS, AT_WATER, MOVES_CHOSEN, MOVES_NEARER, WITH_OTHERS, NEIGHBOUR_DISTANCE = range(6)
MEAL = np.dtype([("world", "i4"), ("group", "i2"), ("is_new", "?"), ("squared_distance", "i4")])


class Foraging:
    def __init__(self, frame: Frame) -> None:
        moves = [verb.name for verb in Verb][:MOVES]
        self._is_move = np.array([name in moves for name in frame.schema["actions"]])
        self._sums = np.zeros((frame.worlds, len(frame.groups), 6))
        self._crowd, self._larder = make_buckets(0), make_buckets(0)
        self._shore = np.zeros((frame.worlds, frame.schema["height"], frame.schema["width"]), bool)
        self._water: tuple[bytes, bytes] | None = None
        self._past_agents, self._past_food = LookBack(LOOK_BACK), LookBack(LOOK_BACK)
        self._meals, self._meal_count = np.zeros(0, MEAL), 0
        self._standing = np.zeros((64, frame.worlds))  # the share after each tick, from the 0th
        self._played = 0
        self._look(frame)

    def update(self, frame: Frame) -> None:
        acted, food = frame.acted, self._food
        agents = Places(acted.starts, acted.ids, frame.origins)
        self._crowd = with_capacity(self._crowd, len(acted))
        self._larder = with_capacity(self._larder, len(food.ids))
        _follow_agents(
            *(self._sums, acted.starts, frame.origins, acted["Position"], acted["Team"]),
            *(frame.actions, self._is_move, food.starts, food.cells, self._shore),
            *(self._crowd, self._larder),
        )
        self._past_agents.add(agents)
        self._past_food.add(food)
        then, food_then = self._past_agents.then, self._past_food.then
        if then and food_then and len(frame.events):
            self._meals = _with_room(self._meals, self._meal_count + len(frame.events))
            self._meal_count = _trace_meals(
                self._meals, self._meal_count, frame.events, agents, acted["Team"], then, food_then
            )
        self._played += 1
        self._look(frame)

    def agent_values(self, frame: Frame, world: int, groups: list[int]) -> dict[str, Any]:
        sums, meals = (
            self._sums[world].take(groups, 0).sum(0).tolist(),
            self._meals[: self._meal_count],
        )
        meals = meals.compress(meals["world"] == world)
        meals = meals.compress(frame.in_groups(meals["group"], groups))
        return {
            "sitting_at_water": share(sums[AT_WATER], sums[TURNS]),
            "food_directed_movement": share(sums[MOVES_NEARER], sums[MOVES_CHOSEN]),
            "travelled_to_food": np.median(np.sqrt(meals["squared_distance"]))
            if len(meals)
            else None,
            "newly_appeared_food": share(np.count_nonzero(meals["is_new"]), len(meals)),
            "nearest_neighbour": share(sums[NEIGHBOUR_DISTANCE], sums[WITH_OTHERS]),
        }

    def world_values(self, frame: Frame, world: int) -> dict[str, Any]:
        first = min(self._played // 2 + 1, self._played)
        shares = self._standing[first : self._played + 1, world]
        shares = shares[~np.isnan(shares)]  # while the world had no food at all
        return {"standing_food": share(math.fsum(shares), len(shares))}

    def sample(self, frame: Frame) -> dict[str, Array]:
        return {"standing_food": self._standing[self._played]}

    def _look(self, frame: Frame) -> None:
        """Note the food and water that the agents will next decide on."""
        self._standing = _with_room(self._standing, self._played + 1)
        self._food, self._standing[self._played] = standing_food(frame)
        water = frame.table("water")
        seen = water.starts.tobytes(), water["Position"].tobytes()
        if seen != self._water:
            self._water = seen
            _mark_shore(self._shore, water.world, water["Position"])


def standing_food(frame: Frame) -> tuple[Places, Array]:
    """Where food stands now, to keep; and each world's share that does, or NaN if it has none."""
    food, shares = frame.table("food"), np.empty(frame.worlds)
    cells = copy_rows(food["Position"])
    _note_food(cells, shares, food.starts, food["Food"])
    return Places(food.starts, food.ids, cells), shares


def _with_room(rows: Array, needed: int) -> Array:
    if len(rows) >= needed:
        return rows
    return np.concatenate([rows, np.zeros((needed, *rows.shape[1:]), rows.dtype)])


@lean_kernel
def _note_food(cells: Array, shares: Array, starts: Array, food: Array) -> None:
    for world in range(len(shares)):
        standing = 0
        for row in range(np.uint64(starts[world]), np.uint64(starts[world + 1])):
            standing += food[row].standing
            cells[row].x = cells[row].x if food[row].standing else -1
        shares[world] = standing / (starts[world + 1] - starts[world])


@lean_kernel
def _mark_shore(shore: Array, worlds: Array, water: Array) -> None:
    shore[:] = False
    for row in range(len(water)):
        x, y = water[row].x, water[row].y
        shore[worlds[row], max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] = True


@lean_kernel
def _follow_agents(
    sums: Array,
    starts: Array,
    origins: Array,
    destinations: Array,
    team: Array,
    actions: Array,
    is_move: Array,
    food_starts: Array,
    food: Array,
    shore: Array,
    crowd: Buckets,
    larder: Buckets,
) -> None:
    worlds, height, width = shore.shape
    for world in range(worlds):
        start, stop = starts[world], starts[world + 1]
        if start == stop:
            continue
        arrange(crowd, origins, start, stop, width, height)
        arrange(larder, food, food_starts[world], food_starts[world + 1], width, height)
        for slot in range(stop - start):  # across the map, so that the buckets stay in the cache
            soon = crowd.rows[slot + LOOK_AHEAD]
            prefetch(team, soon)
            prefetch(actions, soon)
            prefetch(destinations, soon)
            row, x, y = crowd.rows[slot], crowd.x[slot], crowd.y[slot]
            group = team[row].group
            sums[world, group, TURNS] += 1
            sums[world, group, AT_WATER] += shore[world, y, x]
            if stop - start > 1:
                sums[world, group, WITH_OTHERS] += 1
                sums[world, group, NEIGHBOUR_DISTANCE] += math.sqrt(nearest(crowd, x, y, slot))
            if is_move[actions[row]]:
                there, before = destinations[row], nearest(larder, x, y, -1)
                sums[world, group, MOVES_CHOSEN] += before < NONE_NEAR
                sums[world, group, MOVES_NEARER] += nearest(larder, there.x, there.y, -1) < before


@lean_kernel
def _trace_meals(
    meals: Array, count: int, events: Array, agents: Places, team: Array, old: Places, food: Places
) -> int:
    """Adds this tick's meals, of eaters that lived LOOK_BACK ticks ago; returns the new count.

    `old` and `food` are the agents and the food of then.
    """
    for index in range(len(events)):
        event = events[index]
        if event.kind != Event.ATE or not 0 <= event.world < len(agents.starts) - 1:
            continue
        now = row_of(agents.ids, agents.starts, event.world, event.subject)
        then = row_of(old.ids, old.starts, event.world, event.subject)
        if now < 0 or then < 0:
            continue
        meal, was = meals[count], old.cells[then]
        item = row_of(food.ids, food.starts, event.world, event.target)
        meal.world, meal.group = event.world, team[now].group
        meal.squared_distance = (event.x - was.x) ** 2 + (event.y - was.y) ** 2
        meal.is_new = item < 0 or food.cells[item].x != event.x or food.cells[item].y != event.y
        count += 1
    return count
