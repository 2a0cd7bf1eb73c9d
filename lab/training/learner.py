"""What the algorithms share: a team's network, its optimiser, and saving both."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ...engine.arrays import Array
from ...scenarios.training import TrainingSettings
from ...systems.policy.learned import Decision
from ...systems.policy.policy_file import Acting, Weights
from .muon import Muon
from .network import FORBIDDEN, FilmNetwork, Hardware, Linear
from .rollout import Rollout, agents_of

MAX_GRADIENT_NORM = 0.5
ADAM_SHARE = 0.2  # of the learning rate, which is Muon's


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

    def scores(self, network: FilmNetwork, rollout: Rollout, rows: Array, seen: Tensor) -> Tensor:
        """Masked, for these rows, whose features are `seen`.

        The shape is [actions, rows]: PyTorch is several times slower along a short last axis.
        """
        first_rows, agents = agents_of(rollout, rows)
        genomes = self.hardware.inputs(rollout.genes[first_rows])
        scores: Tensor = network(seen, genomes, self.hardware.tensor(agents))
        barred = self.hardware.tensor(~rollout.allowed.take(rows, axis=0)) * FORBIDDEN
        return (scores + barred).t().contiguous()

    def chosen(self, by_action: Tensor, rollout: Rollout, rows: Array) -> Tensor:
        """From [actions, rows], the entry of the action that each row took."""
        return by_action.gather(0, self.hardware.tensor(rollout.choice[None, rows]))[0]

    def scheduled(self, first: float, last: float) -> float:
        return first + (last - first) * self.progress

    def optimise(self, learning_rate: float, *parts: nn.Module) -> None:
        """Call once, with the parts that learn. Each one's gradient is clipped by itself.

        Muon moves the hidden layers' matrices, and Adam everything else.
        """
        self.to(self.hardware.device)
        self._parts = [list(part.parameters()) for part in parts]
        self._learning_rate = learning_rate
        hidden = [
            layer.weight
            for part in parts
            for layer in part.modules()
            if isinstance(layer, Linear) and layer.hidden
        ]
        rest = [p for part in self._parts for p in part if not any(p is each for each in hidden)]
        self._optimisers = {
            "adam": (torch.optim.Adam(rest, fused=True), ADAM_SHARE),
            "muon": (Muon(hidden, self.hardware.dtype), 1.0),
        }

    def descend(self, loss: Tensor) -> None:
        loss.backward()  # type: ignore[no-untyped-call]
        for part in self._parts:
            nn.utils.clip_grad_norm_(part, MAX_GRADIENT_NORM, foreach=True)
        for optimiser, share in self._optimisers.values():
            optimiser.param_groups[0]["lr"] = self.scheduled(share * self._learning_rate, 0)
            optimiser.step()
            optimiser.zero_grad()

    def saved(self) -> dict[str, Tensor]:
        tensors = {f"model.{name}": value for name, value in self.state_dict().items()}
        for kind, (optimiser, _) in self._optimisers.items():
            for index, moments in optimiser.state_dict()["state"].items():
                tensors |= {f"{kind}.{index}.{name}": value for name, value in moments.items()}
        return tensors

    def resume(self, saved: dict[str, Tensor]) -> None:
        self.load_state_dict(under("model", saved))
        for kind, (optimiser, _) in self._optimisers.items():
            moments = under(kind, saved)
            state = {int(i): under(i, moments) for i in {key.partition(".")[0] for key in moments}}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
            for parameter, held in optimiser.state.items():  # Adam's kernel checks no bounds
                if any(held[name].shape != parameter.shape for name in held.keys() - {"step"}):
                    raise ValueError("the optimiser's moments do not fit the network")


def under(prefix: str, named: dict[str, Tensor]) -> dict[str, Tensor]:
    """Those called "PREFIX.NAME", by NAME."""
    start = f"{prefix}."
    return {name[len(start) :]: value for name, value in named.items() if name.startswith(start)}
