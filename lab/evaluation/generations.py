"""The measures of a world with births: its population, its generations and its traits."""

from typing import Any

import numpy as np

from ...engine.arrays import Array
from .frame import Frame
from .tally import share


class Generations:
    def __init__(self, frame: Frame) -> None:
        traits = frame.settings.get("evolution", {}).get("traits", {})
        self._genes = {name: trait["gene"] for name, trait in traits.items()}
        self._peak, self._lowest = frame.agents.counts(), frame.agents.counts()

    def update(self, frame: Frame) -> None:
        if frame.acted is not frame.agents:  # someone was born or died
            counts = frame.agents.counts()
            np.maximum(self._peak, counts, out=self._peak)
            np.minimum(self._lowest, counts, out=self._lowest)

    def world_values(self, frame: Frame, world: int) -> dict[str, Any]:
        return {"peak_population": self._peak[world], "lowest_population": self._lowest[world]}

    def agent_values(self, frame: Frame, world: int, groups: list[int]) -> dict[str, Any]:
        rows = frame.agents.span(world)
        chosen = frame.in_groups(frame.agents["Team"]["group"][rows], groups)
        return {
            name: share(numbers[rows][chosen].sum(dtype=float), chosen.sum())
            for name, numbers in self._inherited(frame).items()
        }

    def sample(self, frame: Frame) -> dict[str, Array]:
        agents = frame.agents
        counts = np.where(agents.counts() > 0, agents.counts(), np.nan)
        return {
            name: np.bincount(agents.world, numbers, frame.worlds) / counts
            for name, numbers in self._inherited(frame).items()
        }

    def _inherited(self, frame: Frame) -> dict[str, Array]:
        """A number for each living agent."""
        genes = frame.agents["Genome"]["genes"]
        traits = {f"trait_{name}": genes[:, gene] for name, gene in self._genes.items()}
        return {"generation": frame.agents["Lineage"]["generation"], **traits}
