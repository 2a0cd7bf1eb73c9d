"""The Muon optimiser: momentum, with each matrix's step made nearly orthogonal.

`torch.optim.Muon` always computes in bfloat16, which is very slow on CPUs that lack it.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
ITERATIONS = 5
# Of the quintic that drives every singular value towards 1 (Keller Jordan and others, 2024).
LINEAR, CUBIC, QUINTIC = 3.4445, -4.775, 2.0315


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], dtype: torch.dtype) -> None:
        super().__init__([{"params": list(matrices)}], {"lr": 0.0})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix in group["params"]:
            state = self.state[matrix]
            if not state:
                state["momentum"] = torch.zeros_like(matrix)
            ahead = matrix.grad.lerp(state["momentum"].lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
            matrix.sub_(orthogonalised(ahead, self._dtype), alpha=group["lr"])


def orthogonalised(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """With the same singular vectors, and singular values near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.t(), dtype).t()
    matrix = (matrix / (torch.linalg.vector_norm(matrix) + 1e-12)).to(dtype)
    for _ in range(ITERATIONS):
        square = matrix @ matrix.t()
        polynomial = torch.addmm(square, square, square, beta=CUBIC, alpha=QUINTIC)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=LINEAR)
    return matrix
