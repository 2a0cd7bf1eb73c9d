"""The measures of what agents do to each other, and of what they say."""

import math
from typing import Any

import numpy as np

from ...engine.arrays import Array
from ...engine.jit import lean_kernel
from ...engine.table import row_of
from ...systems.neighbours import are_kin
from .foraging import standing_food
from .frame import Frame
from .nearest import Buckets, arrange, make_buckets, nearest, with_capacity

DEALINGS = {"gave": "gifts", "attacked": "attacks", "took": "thefts"}  # by event

BEARINGS = (
    "north",
    "north-east",
    "east",
    "south-east",
    "south",
    "south-west",
    "west",
    "north-west",
)
SITUATIONS = {
    "food in sight": (*BEARINGS, "underfoot", "none"),
    "the lower need": ("hungry", "thirsty", "neither"),
}
UNDERFOOT, NO_FOOD = len(BEARINGS), len(BEARINGS) + 1
HUNGRY, THIRSTY, CONTENT = range(3)
IN_NEED = 0.5  # a need under this


class Dealings:
    """Gifts, attacks and thefts, to kin and to strangers."""

    def __init__(self, frame: Frame) -> None:
        events = frame.schema["events"]
        self._codes = {
            name: events.index(event) for event, name in DEALINGS.items() if event in events
        }
        self._counted = np.isin(np.arange(len(events)), list(self._codes.values()))
        self._counts = np.zeros((frame.worlds, len(frame.groups), len(events), 2), np.int64)

    def update(self, frame: Frame) -> None:
        if len(frame.events):
            acted = frame.acted
            agents = acted.starts, acted.ids, acted["Team"], acted["Parents"]
            _count_dealings(self._counts, self._counted, frame.events, *agents)

    def agent_values(self, frame: Frame, world: int, groups: list[int]) -> dict[str, Any]:
        counts = self._counts[world].take(groups, 0).sum(0).tolist()
        return {
            f"{name}_to_{whom}": counts[code][is_kin]
            for name, code in self._codes.items()
            for whom, is_kin in (("kin", 1), ("strangers", 0))
        }


class Speech:
    """Which word is said in which situation."""

    def __init__(self, frame: Frame) -> None:
        vocabulary = frame.settings["signals"]["vocabulary"]
        self._counts = [
            np.zeros((frame.worlds, len(frame.groups), len(situations), vocabulary), np.int64)
            for situations in SITUATIONS.values()
        ]
        self._buckets = make_buckets(0)
        self._food = standing_food(frame)[0]

    def update(self, frame: Frame) -> None:
        acted, food = frame.acted, self._food
        self._buckets = with_capacity(self._buckets, len(food.ids))
        by_food, by_need = self._counts
        _count_words(
            *(by_food, by_need, acted.starts, frame.origins, acted["Signal"], acted["Team"]),
            *(acted["Sight"], acted["Needs"], food.starts, food.cells),
            self._buckets,
            *(frame.schema["width"], frame.schema["height"]),
        )
        self._food = standing_food(frame)[0]

    def agent_values(self, frame: Frame, world: int, groups: list[int]) -> dict[str, Any]:
        said = (counts[world].take(groups, 0).sum(0) for counts in self._counts)
        food, need = map(mutual_information, said)
        return {"signal_information": food, "signal_need_information": need}

    def tables(self, frame: Frame, world: int) -> dict[str, Any]:
        return {
            f"words by {title}": {
                situation: {f"SAY_{word}": count for word, count in enumerate(row)}
                for situation, row in zip(situations, counts[world].sum(0).tolist(), strict=True)
            }
            for (title, situations), counts in zip(SITUATIONS.items(), self._counts, strict=True)
        }


def mutual_information(counts: Array) -> float | None:
    """Between the rows and the columns, in bits."""
    total = counts.sum()
    if not total:
        return None
    expected = counts.sum(1)[:, None] * counts.sum(0).astype(float) / total
    seen = counts > 0
    return max(float(counts[seen] @ np.log2(counts[seen] / expected[seen]) / total), 0.0)


@lean_kernel
def _count_dealings(
    counts: Array,
    counted: Array,
    events: Array,
    starts: Array,
    ids: Array,
    team: Array,
    parents: Array,
) -> None:
    for index in range(len(events)):
        event = events[index]
        if counted[event.kind] and 0 <= event.world < len(counts):
            doer = row_of(ids, starts, event.world, event.subject)
            other = row_of(ids, starts, event.world, event.target)
            if doer >= 0 and other >= 0:
                is_kin = np.int64(are_kin(ids, parents, doer, other))
                counts[event.world, team[doer].group, event.kind, is_kin] += 1


@lean_kernel
def _bearing_of_food(buckets: Buckets, here: Any, sight: float, width: int, height: int) -> int:
    """Of the item in the first slot of the agent's observation: ties go by dy, then dx."""
    squared = nearest(buckets, here.x, here.y, -1)
    if squared == 0:
        return UNDERFOOT
    if math.sqrt(squared) > sight:
        return NO_FOOD
    reach = np.int64(math.sqrt(squared))
    for dy in range(-reach, reach + 1):
        across = np.int64(math.sqrt(squared - dy * dy))
        for dx in (-across, across):
            x, y = here.x + dx, here.y + dy
            is_on_map = min(x, y, width - 1 - x, height - 1 - y) >= 0
            if dx * dx + dy * dy == squared and is_on_map and nearest(buckets, x, y, -1) == 0:
                return round(math.atan2(dx, dy) * 4 / math.pi) % 8
    return NO_FOOD


@lean_kernel
def _count_words(
    by_food: Array,
    by_need: Array,
    starts: Array,
    origins: Array,
    signal: Array,
    team: Array,
    sight: Array,
    needs: Array,
    food_starts: Array,
    food: Array,
    buckets: Buckets,
    width: int,
    height: int,
) -> None:
    for world in range(len(by_food)):
        arrange(buckets, food, food_starts[world], food_starts[world + 1], width, height)
        for row in range(starts[world], starts[world + 1]):
            word, group = signal[row].word, team[row].group
            if word < 0 or word >= by_food.shape[3]:
                continue
            bearing = _bearing_of_food(buckets, origins[row], sight[row].radius, width, height)
            by_food[world, group, bearing, word] += 1
            hunger, thirst = needs[row].hunger, needs[row].thirst
            need = THIRSTY if thirst <= hunger else HUNGRY
            by_need[world, group, need if min(hunger, thirst) < IN_NEED else CONTENT, word] += 1
