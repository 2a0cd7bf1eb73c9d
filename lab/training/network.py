"""The shared network in PyTorch, and the hardware that it learns on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from ...engine.arrays import Array
from ...engine.errors import TerrariumError
from ...systems.policy.policy_file import Weights
from .modulation import modulate
from .plan import check_device

TRUNK = ("first", "second")
FORBIDDEN = -1e9  # the score of a masked action; unlike infinity, it survives a product with zero
ROWS_AT_ONCE = 4096  # when a whole rollout is valued
ROUND_ROWS = 64  # PyTorch compiles bfloat16 code for each new shape, so rows come in these
SCALE_MEMORY = 0.99  # the share of the returns' running moments that outlasts an update


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype  # of matrix products; weights, losses and the optimiser stay float32

    @classmethod
    def choose(cls, device: str, precision: str) -> Self:
        check_device(device)
        cuda = device != "cpu" and torch.cuda.is_available()
        if device == "cuda" and not cuda:
            raise TerrariumError("PyTorch finds no CUDA device. Use --device cpu.")
        if precision == "auto":
            native = (
                torch.cuda.is_bf16_supported(including_emulation=False)
                if cuda
                else torch.cpu._is_avx512_bf16_supported()
            )
            precision = "bfloat16" if native else "float32"
        return cls(torch.device("cuda" if cuda else "cpu"), getattr(torch, precision))

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def inputs(self, array: Array) -> Tensor:
        """A copy as a network takes it, with rows of zeros up to a round number."""
        shape = round_rows(len(array)), array.shape[1]
        inputs = torch.empty(shape, dtype=self.dtype, device=self.device)
        inputs[: len(array)], inputs[len(array) :] = torch.from_numpy(array), 0
        return inputs


def round_rows(count: int) -> int:
    return -(-count // ROUND_ROWS) * ROUND_ROWS


def rounded_up(rows: Array) -> Array:
    """With the first few again at the end, up to a round number."""
    return np.resize(rows, round_rows(len(rows)))


class Linear(nn.Linear):
    """Multiplies in the precision of its input."""

    def __init__(self, inputs: int, outputs: int, *, hidden: bool = True) -> None:
        super().__init__(inputs, outputs)
        self.hidden = hidden  # as against a head, or a layer of FiLM

    def forward(self, input: Tensor) -> Tensor:
        return nn.functional.linear(input, self.weight.to(input.dtype), self.bias.to(input.dtype))


class FilmNetwork(nn.ModuleDict):
    """Two ReLU layers, each scaled and shifted by the agent's genome, and a score per action."""

    def __init__(self, weights: Weights) -> None:
        layers = weights.card.layers().items()
        super().__init__({name: Linear(*size, hidden=name in TRUNK) for name, size in layers})
        self.load_state_dict({name: torch.tensor(array) for name, array in weights.tensors.items()})
        self.card = weights.card

    def forward(self, features: Tensor, genomes: Tensor, agents: Tensor) -> Tensor:
        """float32 [rows, actions]. The genome for each row of `features` is `genomes[agents]`."""
        hidden = features
        if "film" in self:
            films = self["film"](self["genome"](genomes).relu()).chunk(2, dim=1)
            for name, film in zip(TRUNK, films, strict=True):
                hidden = modulate(self[name](hidden), film.contiguous(), agents)
        else:
            hidden = self["second"](self["first"](hidden).relu_()).relu_()
        scores: Tensor = self["head"](hidden)
        return scores.float()

    def weights(self) -> Weights:
        """A copy, to act with or to save."""
        tensors = {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}
        return Weights(self.card, tensors)


class ReturnScale(nn.Module):
    """Values are learned in standard deviations of the returns, so rewards may be of any size."""

    moments: Tensor

    def __init__(self) -> None:
        super().__init__()
        # Decayed sums of 1, the mean return, and the mean of its square.
        self.register_buffer("moments", torch.zeros(3, dtype=torch.float64))

    def standardise(self, returns: Array, acted: Array) -> Array:
        """Take the returns of the `acted` rows into the scale, and express all in it."""
        seen = returns[acted].astype(float)
        self.moments *= SCALE_MEMORY
        self.moments += self.moments.new_tensor([1, seen.mean(), np.square(seen).mean()])
        mean, spread = self._mean_and_spread()
        return (returns - mean) / spread

    def worth(self, outputs: list[Tensor]) -> Array:
        """A network's outputs, joined, in the units of the reward."""
        mean, spread = self._mean_and_spread()
        standard: Array = torch.cat(outputs).float().cpu().numpy()
        return standard * spread + mean

    def _mean_and_spread(self) -> tuple[float, float]:
        weight, total, squares = self.moments.tolist()
        if not weight:
            return 0.0, 0.0  # before any update, the outputs mean nothing
        mean = total / weight
        return mean, max(squares / weight - mean**2, 1e-4) ** 0.5


def perceptron(inputs: int, width: int, outputs: int) -> nn.Sequential:
    """Two ReLU layers and a linear one."""
    return nn.Sequential(
        *(Linear(inputs, width), nn.ReLU(inplace=True)),
        *(Linear(width, width), nn.ReLU(inplace=True)),
        Linear(width, outputs, hidden=False),
    )
