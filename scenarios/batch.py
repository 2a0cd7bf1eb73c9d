"""Steps any number of worlds of one scenario together. Everything that simulates is built on it."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import ValidationError

from ..engine.arrays import Array
from ..engine.errors import TerrariumError, unknown
from ..engine.random import MAX_SEED
from ..engine.schedule import Schedule
from ..engine.state import State
from ..engine.world import Ending, World
from ..systems.policy.system import Policies
from ..systems.senses import Senses
from .policies import PolicyChoice, PolicySpec, choose_policies, make_policy
from .scenario import Scenario
from .schema import MAX_AGENTS

MAX_WORLDS = 65_536
MAX_BATCH_CELLS = 2**28  # with each map's padding
MAX_THREADS = 256


class Batch:
    """A world per seed. What happens in one never depends on the others."""

    def __init__(
        self,
        scenario: Scenario,
        seeds: Iterable[int],
        *,
        policy: PolicyChoice = None,
        threads: int = 1,
    ) -> None:
        seeds = _valid_seeds(seeds)
        blueprint = scenario.build()
        margin = 2 * blueprint.settings["perception"].radius + 24
        cells = (blueprint.width + margin) * (blueprint.height + margin)
        founders = sum(group.founders for group in blueprint.groups)
        most = int(min(MAX_WORLDS, MAX_BATCH_CELLS // cells, MAX_AGENTS // max(founders, 1)))
        if not 1 <= len(seeds) <= most:
            raise TerrariumError(f"A batch of this scenario holds from 1 to {most:,} worlds.")
        if not 1 <= threads <= MAX_THREADS:
            raise TerrariumError(f"threads must be from 1 to {MAX_THREADS}, not {threads}.")
        self.scenario = scenario
        self.world = World(blueprint, len(seeds), threads)
        self.schedule = Schedule(self.world)
        self.senses = self.world.service(Senses)
        self.policies = self.world.service(Policies)
        self.policy_specs = choose_policies(scenario, policy)
        self._observed = False
        self._tick_is_over = False
        for group, spec in self.policy_specs.items():
            self.set_policy(group, spec)
        self.reset(np.arange(len(seeds)), seeds)

    def set_policy(self, group: str, spec: PolicySpec) -> None:
        blueprint = self.world.blueprint
        names = [each.name for each in blueprint.groups]
        if group not in names:
            raise unknown("group", group, names)
        policy = make_policy(spec, self.scenario, blueprint, group)
        mod = blueprint.authors.get(("policy", spec), "") if isinstance(spec, str) else ""
        self.policies.assign(names.index(group), policy, mod)
        self.policy_specs[group] = spec

    def reset(self, worlds: Any, seeds: Iterable[int]) -> None:
        """Start `worlds` afresh. The last tick's events stay readable."""
        world = self.world
        worlds, seeds = np.arange(world.count)[worlds], _valid_seeds(seeds)
        if len(set(worlds.tolist())) != len(seeds) or len(worlds) != len(seeds):
            raise TerrariumError("Give each world to reset once, with one seed for each.")
        world.wipe(worlds)
        world.seed[worlds] = seeds
        world.resetting = True
        try:
            world.run_hooks("map", worlds)
            world.run_hooks("reset", worlds)
        finally:
            world.resetting = False
        world.settle()
        self._observed, self._tick_is_over = False, True

    def restore(self, index: int, state: State) -> None:
        self.world.restore(index, state)
        self._observed = False

    def observe(self) -> Senses:
        """Bring the observations and masks up to date."""
        world = self.world
        if world.unsettled or world.is_lent():  # the caller may have written to a column
            world.settle()
        if not self._observed:
            self.schedule.observe()
            self._observed = True
        return self.senses

    def glance(self, worlds: Array) -> None:
        """Observe only the flagged worlds; the rest hold nonsense until `observe`."""
        self.senses.wanted[:] = worlds
        try:
            self.observe()
        finally:
            self.senses.wanted[:] = True
            self._observed = False

    def step(self, orders: Array | None = None, *, consult_policies: bool = True) -> None:
        """Play a tick in every world. `orders` has an int64 per agent row, or -1 for its policy's.

        Afterwards `world.events`, each table's `removed` and `schedule.actions` tell of that tick.
        """
        self.observe()
        self.begin_change()
        self.schedule.act(orders, consult_policies=consult_policies)
        self._tick_is_over = True

    def apply(self, index: int, command: str, /, **arguments: Any) -> Any:
        """Run a named command on one world."""
        world = self.world
        if command not in world.blueprint.commands:
            raise unknown("command", command, world.blueprint.commands)
        self.begin_change()
        try:
            return world.blueprint.commands[command](world, index, **arguments)
        except ValidationError as error:
            problems = (f"{detail['loc'][-1]}: {detail['msg']}" for detail in error.errors())
            raise TerrariumError(
                f"The command {command!r} was given {'; '.join(problems)}."
            ) from None

    def begin_change(self) -> None:
        """Call before changing the world between ticks. The change belongs to the next tick."""
        if self._tick_is_over:
            self.world.forget_tick()
        self._observed = self._tick_is_over = False

    def endings(self) -> Array:
        """An `Ending` per world. An ended world plays on if it is stepped again."""
        ending = self.world.clock["ending"]
        out_of_time = (self.world.tick >= self.scenario.ticks) & (ending == Ending.RUNNING.value)
        return np.where(out_of_time, Ending.TRUNCATED.value, ending)


def _valid_seeds(seeds: Iterable[int]) -> Array:
    if isinstance(seeds, np.ndarray) and seeds.dtype.kind == "i" and (seeds >= 0).all():
        return seeds
    valid = []
    for seed in seeds:
        if not hasattr(seed, "__index__") or not 0 <= seed <= MAX_SEED:
            raise TerrariumError(f"A seed is a whole number from 0 to {MAX_SEED}, not {seed!r}.")
        valid.append(operator.index(seed))
        if len(valid) > MAX_WORLDS:
            break
    return np.array(valid, np.int64)
