"""The shared network in PyTorch, and the hardware that it learns on."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from ...engine.arrays import Array
from ...engine.errors import TerrariumError, unknown
from ...systems.policy.policy_file import Weights
from .modulation import modulate

DEVICES = ("auto", "cpu", "cuda")
FORBIDDEN = -1e9  # the score of a masked action; unlike infinity, it survives a product with zero


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype  # of matrix products; weights, losses and the optimiser stay float32

    @classmethod
    def choose(cls, device: str, precision: str) -> Self:
        if device not in DEVICES:
            raise unknown("device", device, DEVICES)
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
        """As a network takes them."""
        return self.tensor(array).to(self.dtype)


class Linear(nn.Linear):
    """Multiplies in the precision of its input."""

    def forward(self, input: Tensor) -> Tensor:
        return nn.functional.linear(input, self.weight.to(input.dtype), self.bias.to(input.dtype))


class FilmNetwork(nn.ModuleDict):
    """Two ReLU layers, each scaled and shifted by the agent's genome, and a score per action."""

    def __init__(self, weights: Weights) -> None:
        super().__init__({name: Linear(*size) for name, size in weights.card.layers().items()})
        self.load_state_dict({name: torch.tensor(array) for name, array in weights.tensors.items()})
        self.card = weights.card

    def forward(self, features: Tensor, genomes: Tensor, agents: Tensor) -> Tensor:
        """float32 [rows, actions]. The genome for each row of `features` is `genomes[agents]`."""
        hidden = features
        if "film" in self:
            films = self["film"](self["genome"](genomes).relu()).chunk(2, dim=1)
            for name, film in zip(("first", "second"), films, strict=True):
                hidden = modulate(self[name](hidden), film.contiguous(), agents)
        else:
            hidden = self["second"](self["first"](hidden).relu_()).relu_()
        scores: Tensor = self["head"](hidden)
        return scores.float()

    def weights(self) -> Weights:
        """A copy, to act with or to save."""
        tensors = {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}
        return Weights(self.card, tensors)


def perceptron(inputs: int, width: int, outputs: int) -> nn.Sequential:
    """Two ReLU layers and a linear one."""
    return nn.Sequential(
        *(Linear(inputs, width), nn.ReLU(inplace=True)),
        *(Linear(width, width), nn.ReLU(inplace=True)),
        Linear(width, outputs),
    )
