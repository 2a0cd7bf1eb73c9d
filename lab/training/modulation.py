"""FiLM and ReLU as one differentiable step, with each agent's scale and shift computed once.

In PyTorch's own operations this step takes longer than the network's matrix products, so on the CPU
it is a kernel. Numba has no bfloat16: such tensors arrive as int16, the top halves of float32.
"""

from typing import Any

import numpy as np
import torch
from numba import types
from numba.extending import overload
from torch import Tensor

from ...engine.arrays import Array
from ...engine.jit import lean_kernel
from ...systems.policy.forward import ONE, ZERO


def modulate(sums: Tensor, film: Tensor, agents: Tensor) -> Tensor:
    """relu(sums × (1 + scale) + shift), where `film[agents]` is [rows, scale then shift]."""
    if sums.device.type != "cpu":
        return modulate_plainly(sums, film, agents)
    hidden: Tensor = _Modulate.apply(sums, film, agents)  # type: ignore[no-untyped-call]
    return hidden


def modulate_plainly(sums: Tensor, film: Tensor, agents: Tensor) -> Tensor:
    scale, shift = film[agents].chunk(2, dim=1)
    return torch.relu(sums * (1 + scale) + shift)


class _Modulate(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, sums: Tensor, film: Tensor, agents: Tensor) -> Tensor:
        hidden = torch.empty_like(sums)
        _forward(*map(_raw, (hidden, sums, film, agents)))
        context.save_for_backward(hidden, sums, film, agents)
        return hidden

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        hidden, sums, film, agents = context.saved_tensors
        of_sums, of_film = torch.empty_like(sums), torch.zeros(film.shape)
        _backward(*map(_raw, (of_sums, of_film, gradients[0], hidden, sums, film, agents)))
        return of_sums, of_film.to(film.dtype), None


def _raw(tensor: Tensor) -> Array:
    tensor = tensor.detach().contiguous()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _read(stored: Any) -> Any:
    """In a kernel: an element as float32."""


def _stored(number: Any, like: Array) -> Any:
    """In a kernel: a float32 as an element of `like`."""


@overload(_read, strict=False)  # type: ignore[untyped-decorator]
def _read_for(stored: Any) -> Any:
    if stored == types.float32:
        return lambda stored: stored
    return lambda stored: np.int32(stored << 16).view(np.float32)


@overload(_stored, strict=False)  # type: ignore[untyped-decorator]
def _stored_for(number: Any, like: Any) -> Any:
    if like.dtype == types.float32:
        return lambda number, like: number
    return lambda number, like: np.int16((np.float32(number).view(np.int32) + 0x8000) >> 16)


@lean_kernel
def _forward(hidden: Array, sums: Array, film: Array, agents: Array) -> None:
    width = sums.shape[1]
    for row, agent in enumerate(agents):
        out, given, scale, shift = hidden[row], sums[row], film[agent], film[agent, width:]
        for unit in range(width):
            value = _read(given[unit]) * (ONE + _read(scale[unit])) + _read(shift[unit])
            out[unit] = _stored(max(value, ZERO), hidden)


@lean_kernel
def _backward(
    of_sums: Array,
    of_film: Array,
    of_hidden: Array,
    hidden: Array,
    sums: Array,
    film: Array,
    agents: Array,
) -> None:
    """Each `of_x` is the loss's gradient with respect to x."""
    width = sums.shape[1]
    for row, agent in enumerate(agents):
        out, incoming, active, given = of_sums[row], of_hidden[row], hidden[row], sums[row]
        scale, of_scale, of_shift = film[agent], of_film[agent], of_film[agent, width:]
        for unit in range(width):
            passed = _read(incoming[unit]) * np.float32(active[unit] > 0)
            out[unit] = _stored(passed * (ONE + _read(scale[unit])), of_sums)
            of_scale[unit] += passed * _read(given[unit])
            of_shift[unit] += passed
