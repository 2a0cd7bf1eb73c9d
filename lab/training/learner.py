"""What the algorithms share: a team's network, its optimiser, and saving both."""

from collections.abc import Iterable
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ...engine.arrays import Array
from ...scenarios.training import TrainingSettings
from ...systems.policy.learned import Decision
from ...systems.policy.policy_file import Acting, Weights
from .network import FilmNetwork, Hardware
from .rollout import Rollout

MAX_GRADIENT_NORM = 0.5


class Learner(nn.Module):
    """Improves one team's network. All that it needs to resume is in `saved`."""

    acting: ClassVar[Acting]

    def __init__(self, weights: Weights, settings: TrainingSettings, hardware: Hardware) -> None:
        super().__init__()
        self.network = FilmNetwork(weights)
        self.settings, self.hardware = settings, hardware
        self.progress = 0.0  # the share of the budget that is spent

    def explore(self, decision: Decision, draws: Array) -> None:
        """Change some of the policy's choices, in place."""

    def update(self, rollout: Rollout, random: np.random.Generator) -> dict[str, float]:
        """Learn from a rollout. Returns figures for the metrics."""
        raise NotImplementedError

    def optimise(self, learning_rate: float, *parts: Iterable[nn.Parameter]) -> None:
        """Call once, with the parameters to learn. Each part's gradient is clipped by itself."""
        self.to(self.hardware.device)
        groups = [{"params": list(part)} for part in parts]
        self._optimiser = torch.optim.Adam(groups, learning_rate, eps=1e-8, fused=True)
        self._learning_rate = learning_rate

    def descend(self, loss: Tensor) -> None:
        self._optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        for group in self._optimiser.param_groups:
            group["lr"] = self._learning_rate * (1 - self.progress)
            nn.utils.clip_grad_norm_(group["params"], MAX_GRADIENT_NORM, foreach=True)
        self._optimiser.step()

    def saved(self) -> dict[str, Tensor]:
        tensors = {f"model.{name}": value for name, value in self.state_dict().items()}
        for index, moments in self._optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{index}.{name}": value for name, value in moments.items()}
        return tensors

    def resume(self, saved: dict[str, Tensor]) -> None:
        self.load_state_dict(under("model", saved))
        moments = under("optimiser", saved)
        state = {int(i): under(i, moments) for i in {name.partition(".")[0] for name in moments}}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})


def under(prefix: str, named: dict[str, Tensor]) -> dict[str, Tensor]:
    """Those called "PREFIX.NAME", by NAME."""
    start = f"{prefix}."
    return {name[len(start) :]: value for name, value in named.items() if name.startswith(start)}
