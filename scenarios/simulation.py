"""One world, a tick at a time."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.arrays import Array
from ..engine.errors import TerrariumError, unknown
from ..engine.history import Command, Step
from ..engine.mirror import Mirrors
from ..engine.state import State
from ..engine.world import UNDECIDED, Ending, World
from ..systems.world_view import WorldView
from .batch import Batch
from .commands import describe_edit
from .policies import PolicyChoice, choose_policies
from .scenario import Scenario

ScenarioLike = str | Path | Mapping[str, Any] | Scenario
# An action code per agent row, or codes or names by agent id. The rest is left to the policies.
Actions = Array | list[int] | Mapping[int, int | str]


class Simulation:
    """`Simulation("survival", seed=1).run()`. It can be copied and pickled."""

    def __init__(
        self,
        scenario: ScenarioLike = "survival",
        *,
        seed: int = 0,
        policy: PolicyChoice = None,
        mods: Iterable[Any] = (),
        overrides: Mapping[str, Any] | None = None,
        threads: int = 1,
    ) -> None:
        self.scenario = Scenario.load(scenario, overrides=overrides, mods=mods)
        self.batch = Batch(self.scenario, [seed], policy=policy, threads=threads)
        self.world = self.batch.world
        self.listeners: list[Callable[[Step], None]] = []  # called after each tick; never copied
        self.pending_commands: list[Command] = []  # since the last tick

    @property
    def tick(self) -> int:
        return int(self.world.tick[0])

    @property
    def seed(self) -> int:
        return int(self.world.seed[0])

    @property
    def alive(self) -> int:
        return len(self.world.agents)

    @property
    def done(self) -> bool:
        """Whether the scenario's ticks have run out or an end condition has been met."""
        return self._ended() or self.tick >= self.scenario.ticks

    @property
    def agent_ids(self) -> Array:
        """The living agents, in the order of the rows of `observations` and of actions."""
        return self.world.agents.ids.copy()

    @property
    def observations(self) -> Array:
        """float32 [agents, observation size]"""
        return self.batch.observe().observations.copy()

    @property
    def action_masks(self) -> Array:
        """bool [agents, actions]"""
        return self.batch.observe().masks.copy()

    @property
    def events(self) -> Array:
        """The last tick's events; `world.events.names` names their kinds."""
        return self.world.events.all().copy()

    def step(self, actions: Actions | None = None, *, consult_policies: bool = True) -> None:
        """Play one tick. `actions` overrule the policies."""
        orders = None if actions is None else self._orders(actions)
        self.play(orders, consult_policies=consult_policies)

    def play(self, orders: Array | None, *, consult_policies: bool = True) -> None:
        """`step`, for a caller that has checked its `orders`, which are those of `Batch.step`."""
        if not self.listeners:
            self.batch.step(orders, consult_policies=consult_policies)
            self.pending_commands = []
            return
        tick, ids = self.tick, self.agent_ids
        self.batch.step(orders, consult_policies=consult_policies)
        events, gone = self.world.events.all(), self.world.agents.save_removed(0)
        step = Step(tick, self.pending_commands, ids, self.batch.schedule.actions, events, gone)
        self.pending_commands = []
        for listener in self.listeners:
            listener(step)

    def run(self, ticks: int | None = None) -> None:
        """Play that many ticks, by default the rest of the scenario's. End conditions stop it."""
        for _ in range(self.scenario.ticks - self.tick if ticks is None else ticks):
            if self._ended():
                break
            self.step()

    def state(self) -> State:
        """A copy of the world, as a replay would give it."""
        return self.world.view().copy()

    def state_hash(self) -> str:
        return self.world.view().hash()

    def snapshot(self) -> State:
        """The state and the policies' memory."""
        return self.world.view(private=True).copy()

    def restore(self, snapshot: State) -> None:
        """Go back, or forward, to a snapshot or a replay's state."""
        self._start_over()
        self.batch.restore(0, snapshot)

    def reset(self, seed: int) -> None:
        """Start a new world of the same scenario, which is quicker than a new simulation."""
        self._start_over()
        self.batch.reset(np.zeros(1, np.int64), [seed])

    def apply(self, command: str, /, **arguments: Any) -> Any:
        """Change the world between ticks, in a way that replays record.

        The commands are `add_agent(x, y, group)`, `add_food(x, y)`, `remove(entity)`,
        `change(key, value)`, and any that mods add.
        """
        plain = {
            name: value.tolist()
            if isinstance(value, np.generic | np.ndarray)
            else copy.deepcopy(value)
            for name, value in arguments.items()
        }
        result = self.batch.apply(0, command, **plain)
        self.pending_commands.append(Command(self.tick, command, plain))
        return result

    def set_policy(self, policy: PolicyChoice) -> None:
        """Change the policy of every group, or with a dict of some."""
        specs = choose_policies(self.scenario, policy)
        for index, (group, spec) in enumerate(specs.items()):
            if not isinstance(policy, Mapping) or group in policy:
                self.batch.set_policy(group, spec)
                new = self.batch.policies.by_group[index]
                name = new.name if new and not isinstance(spec, str) else str(spec)
                self.apply("policy", group=group, name=name, hash=new.hash if new else "")

    @contextmanager
    def edit(self) -> Iterator[World]:
        """Change columns and layers freely. The change is recorded, or undone if it raises."""
        world = self.world
        self.batch.begin_change()
        before, logged = self.snapshot(), world.events.all()
        try:
            yield world
            world.settle()
        except BaseException:
            world.events.clear()
            world.events.extend(logged)
            world.restore(0, before)
            raise
        finally:
            self.batch.begin_change()
        edit = describe_edit(before, world.view(), world.events.all()[len(logged) :])
        if edit["arrays"] or edit["events"]:
            self.pending_commands.append(Command(self.tick, "patch", edit))

    @contextmanager
    def entities(self) -> Iterator[WorldView]:
        """`edit`, with the world mirrored into esper for `esper.get_components` and the rest."""
        with self.edit() as world, world.service(Mirrors).of(world, 0).open():
            yield WorldView(world, 0)

    def __reduce__(self) -> Any:
        settings = self.batch.policy_specs, self.world.pool.threads
        return _revive, (type(self), self.scenario, self.snapshot(), *settings)

    def __repr__(self) -> str:
        now = f"tick {self.tick}, {self.alive} alive"
        return f"<Simulation of {self.scenario.name}, seed {self.seed}: {now}>"

    def _start_over(self) -> None:
        if self.listeners:
            raise TerrariumError("A simulation cannot jump to another state while it is recorded.")
        self.world.forget_tick()
        self.pending_commands = []

    def _ended(self) -> bool:
        return bool(self.world.clock["ending"][0] != Ending.RUNNING.value)

    def _orders(self, actions: Actions) -> Array:
        agents, names = self.world.agents, self.world.blueprint.actions
        if isinstance(actions, Mapping):
            rows = agents.find(0, list(actions))
            if (rows < 0).any():
                raise TerrariumError(f"There is no living agent {list(actions)[rows.argmin()]}.")
            for name in actions.values():
                if isinstance(name, str) and name not in names:
                    raise unknown("action", name, names)
            given = np.array(
                [names.index(a) if isinstance(a, str) else a for a in actions.values()]
            )
        else:
            rows, given = np.arange(len(agents)), np.asarray(actions)
        if given.shape != rows.shape or (given.size and given.dtype.kind not in "iu"):
            raise TerrariumError(
                f"Expected a whole number for each of {len(rows)} agents, but got {given.dtype} "
                f"of shape {given.shape}."
            )
        if given.size and not 0 <= given.min() <= given.max() < len(names):
            wrong = given.min() if given.min() < 0 else given.max()
            raise TerrariumError(f"Actions go from 0 to {len(names) - 1}, but one is {wrong}.")
        orders = np.full(len(agents), UNDECIDED)
        orders[rows] = given
        return orders


def _revive(
    kind: type[Simulation], scenario: Scenario, snapshot: State, policy: PolicyChoice, threads: int
) -> Simulation:
    simulation = kind(scenario, seed=snapshot.seed, policy=policy, threads=threads)
    simulation.restore(snapshot)
    return simulation
