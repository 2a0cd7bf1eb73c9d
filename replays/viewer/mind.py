"""What an agent saw at a tick and how its policy rated each action, worked out again."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...engine.arrays import Array
from ...engine.errors import TerrariumError
from .looks import group_of
from .run import Run

if TYPE_CHECKING:
    from ...scenarios.simulation import Simulation


@dataclass
class Thoughts:
    blocks: dict[str, Array]  # its observation, by block
    radius: float  # in cells, by which its offsets are divided
    mask: Array
    policy: str  # empty if it is not at hand
    values: Array | None  # by action
    excuse: str  # why there are no values, if there are none


class Mind:
    """Keeps a simulation to restore ticks into."""

    def __init__(self) -> None:
        self._key: object = None
        self._sim: Simulation | TerrariumError | None = None

    def read(self, run: Run, tick: int, row: int) -> Thoughts:
        """Raises TerrariumError if a mod that the run used is not at hand."""
        sim = run.recorder.sim if run.recorder and run.is_head(tick) else self._restored(run, tick)
        senses, policies = sim.batch.observe(), sim.batch.policies
        group = int(group_of(run.state(tick).agents)[row])
        policy, blueprint = policies.by_group[group], sim.scenario.blueprint
        seen = senses.observations[row].copy()
        values, excuse = None, "The recorded policy is not at hand. Pass it with --policy."
        if policy and policy.memory_size and not run.is_head(tick):
            excuse = "They depend on the policy's memory, which is not recorded. B branches here."
        elif policy:
            values = policy.action_values(policies.percepts(group, np.array([row])))
            excuse = "This policy gives none."
        return Thoughts(
            {
                name: seen[span]
                for name, span in blueprint.layout().items()
                if name in blueprint.groups[group].blocks
            },
            blueprint.settings["perception"].radius,
            senses.masks[row].copy(),
            policy.name if policy else "",
            None if values is None else values[0],
            excuse,
        )

    def _restored(self, run: Run, tick: int) -> "Simulation":
        from ...scenarios.policies import EXTERNAL
        from ..rebuild import simulation_at

        key = run, run.policy_names(tick), run.policy_at(tick)
        if key != self._key:
            self._key = key
            for policy in (run.policy_at(tick), EXTERNAL):
                try:
                    self._sim = simulation_at(run.replay, tick, mods=run.mods, policy=policy)
                    break
                except TerrariumError as error:
                    self._sim = error
        if isinstance(self._sim, TerrariumError):
            raise TerrariumError(str(self._sim))
        assert self._sim
        self._sim.restore(run.state(tick).copy())  # kernels take no read-only arrays
        return self._sim
