"""Tests that a scenario's mods keep the promises that replays and batches rest on.

One world is played beside its doubles, and compared with them after every system.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..engine.arrays import Array
from ..engine.errors import TerrariumError
from ..engine.hooks import Hook
from ..engine.schedule import DECIDING_SYSTEM
from ..engine.state import State
from ..engine.world import UNDECIDED, World
from .batch import Batch
from .policies import EXTERNAL
from .scenario import Scenario

WHIM = 0.3  # the share of actions taken at random, so that every action is tried
HEAD_START = 7  # ticks that a batch's other worlds are ahead, so that mixing worlds up shows

REPEATABLE = "deterministic"
RESTORABLE = "survives snapshot and restore"
BATCHABLE = "the same alone and in a batch"
PASSIVE = "observing changes nothing"
FINITE = "writes only numbers"
PROMISES = {
    REPEATABLE: "Two runs of one seed differ. Draw numbers from `world.random`, not from `random` "
    "or `numpy.random`, and keep no state in globals.",
    RESTORABLE: "A restored copy goes its own way. Keep state in a component, a layer or a "
    "singleton (`mod.add_singleton`), not on the processor.",
    BATCHABLE: "The world differs when others share its batch. Index what is per world with "
    "`agents.world`, take totals per world, and key random numbers by id, not by row.",
    PASSIVE: "The state changed while agents were observing. Make changes in a later system.",
    FINITE: "It wrote NaN. Look for a division by zero, such as a mean over no agents.",
}


class BrokenPromise(TerrariumError):
    def __init__(self, promise: str, tick: int, seed: int, stage: str, column: str) -> None:
        super().__init__(
            f"Failed: {promise}.\nFirst at tick {tick} (seed {seed}), in {stage}, column "
            f"{column}.\n{PROMISES[promise]}"
        )
        self.details = {"check": promise, "tick": tick, "system": stage, "column": column}


@dataclass
class _Moment:
    stage: str
    state: State
    extras: dict[str, Array]  # what else should agree: events, observations


class _Run:
    """One world of a batch, and what it looked like after each system of the last tick."""

    def __init__(self, promise: str, batch: Batch, index: int = 0) -> None:
        self.promise, self.batch, self.index = promise, batch, index
        self.moments = [_Moment("the reset hooks", batch.world.view(index).copy(), {})]
        self.observers = 0  # how many of the moments belong to the observing phase
        batch.schedule.call = self._call

    def step(self, orders: Array) -> None:
        world = self.batch.world
        self.moments = []
        every_order = np.full(len(world.agents), UNDECIDED)
        every_order[world.agents.span(self.index)] = orders
        self.batch.begin_change()
        senses = self.batch.observe()
        self.observers = len(self.moments)
        rows = senses.rows[world.agents.span(self.index)]
        extras = self.moments[-1].extras
        extras["action mask"] = senses.mask_buffer[rows]
        for name, span in world.blueprint.layout().items():
            extras[f"observation.{name}"] = senses.observation_buffer[rows, span]
        self.batch.step(every_order)

    def _call(self, system: Hook, world: World) -> None:
        system(world)
        events = world.events.all()
        events = events.compress(events["world"] == self.index)
        events["world"] = 0
        extras = {"events": events}
        if system.name == DECIDING_SYSTEM and self.promise != BATCHABLE:  # that one is told them
            extras["actions"] = world.choices.copy()
        stage = f"the {system.role} {system.name!r} of the mod {system.mod!r}"
        self.moments.append(_Moment(stage, world.view(self.index).copy(), extras))


def check_conformance(
    scenario: Scenario, ticks: int, seed: int = 0, progress: Callable[[int], None] | None = None
) -> None:
    """Raises BrokenPromise at the first tick, system and column where a promise fails."""
    policy = {
        group.name: "random" for group in scenario.blueprint.groups if group.policy == EXTERNAL
    }

    def batch_of(*seeds: int) -> Batch:
        return Batch(scenario, seeds, policy=policy)

    # State hidden on a processor upsets a batch too, so batches are tried last.
    for stage, batched in enumerate((False, True)):
        original = _Run("", batch_of(seed))
        if batched:
            crowded = batch_of(seed + 1, seed + 2, seed + 3)
            for _ in range(HEAD_START):
                crowded.step()
            crowded.reset([1], [seed])
        doubles = [_Run(BATCHABLE, crowded, 1) if batched else _Run(REPEATABLE, batch_of(seed))]
        _compare(original, doubles, 0, seed)
        for tick in range(ticks):
            if not batched and tick in (min(11, ticks // 2), ticks // 2 + 1):
                restored = batch_of(seed + 4)
                restored.restore(0, original.batch.world.view(private=True).copy())
                doubles.append(_Run(RESTORABLE, restored))
            _play_tick(original, doubles, tick, seed)
            if progress:
                progress((stage * ticks + tick + 1) // 2)


def _play_tick(original: _Run, doubles: list[_Run], tick: int, seed: int) -> None:
    world = original.batch.world
    actions = len(world.blueprint.actions)
    whim, pick = world.random(world.agents, "conformance", 2).T
    orders = np.where(whim < WHIM, (pick * actions).astype(np.int64), UNDECIDED)
    before = world.view().copy()
    try:
        original.step(orders)
    finally:  # NaN is a likelier cause than whatever it made a later system raise
        _check_finite(original, tick, seed)
    for moment in original.moments[: original.observers]:
        if column := before.difference(moment.state):
            raise BrokenPromise(PASSIVE, tick, seed, moment.stage, column)
    for run in doubles:
        run.step(original.batch.schedule.actions if run.promise == BATCHABLE else orders)
    _compare(original, doubles, tick, seed)


def _compare(original: _Run, doubles: list[_Run], tick: int, seed: int) -> None:
    for double in doubles:
        for ours, theirs in zip(original.moments, double.moments, strict=True):
            unequal = (
                name
                for name, array in theirs.extras.items()
                if array.tobytes() != ours.extras[name].tobytes()
            )
            if column := ours.state.difference(theirs.state) or next(unequal, None):
                raise BrokenPromise(double.promise, tick, seed, ours.stage, column)


def _check_finite(run: _Run, tick: int, seed: int) -> None:
    def column_with_nan(moment: _Moment) -> str | None:
        for name, array in (*moment.state.arrays(), *moment.extras.items()):
            fields = {f"{name}.{field}": array[field] for field in array.dtype.names or ()}
            for column, numbers in (fields or {name: array}).items():
                if numbers.dtype.kind == "f" and np.isnan(numbers).any():
                    return column
        return None

    # Searching every moment is slow, so only do it once NaN is known to be there.
    suspects = run.moments[run.observers - 1 : run.observers] + run.moments[-1:]
    for moment in run.moments if any(map(column_with_nan, suspects)) else ():
        if column := column_with_nan(moment):
            raise BrokenPromise(FINITE, tick, seed, moment.stage, column)
