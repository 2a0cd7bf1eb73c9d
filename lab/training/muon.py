"""The Muon optimiser: momentum, with each matrix's step made nearly orthogonal.

`torch.optim.Muon` always computes in bfloat16, which is very slow on CPUs that lack it.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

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
        # A small product costs little more than its call, so matrices of a like shape go together.
        alike = defaultdict(list)
        for matrix in group["params"]:
            state = self.state[matrix]
            if not state:
                state["momentum"] = torch.zeros_like(matrix)
            ahead = matrix.grad.lerp(state["momentum"].lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
            short, long = sorted(matrix.shape)
            alike[short, long // (3 * short)].append((_tall(matrix), _tall(ahead)))
        for pairs in alike.values():
            steps = orthogonalised(pad_sequence([ahead for _, ahead in pairs], True), self._dtype)
            for (matrix, _), step in zip(pairs, steps, strict=True):
                matrix.sub_(step[: len(matrix)], alpha=group["lr"])


def orthogonalised(stack: Tensor, dtype: torch.dtype) -> Tensor:
    """Tall matrices with the same singular vectors, and singular values near 1.

    It is Newton-Schulz iteration, in which rows of zeros stay zero and change no other row.
    """
    stack = (stack / (torch.linalg.matrix_norm(stack, keepdim=True) + 1e-12)).to(dtype)
    for _ in range(ITERATIONS):
        square = torch.bmm(stack.mT, stack)
        polynomial = torch.baddbmm(square, square, square, beta=CUBIC, alpha=QUINTIC)
        stack = torch.baddbmm(stack, stack, polynomial, beta=LINEAR)
    return stack


def _tall(matrix: Tensor) -> Tensor:
    return matrix.t() if matrix.shape[0] < matrix.shape[1] else matrix
