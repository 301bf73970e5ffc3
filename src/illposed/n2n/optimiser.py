"""Muon (Jordan et al. 2024) for the inner convolutions, and Adam for the rest.

PyTorch's own Muon takes only matrices, and computes in bfloat16, which is slow on most CPUs.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

QUINTIC, ITERATIONS, MOMENTUM = (3.4445, -4.7750, 2.0315), 5, 0.95
BETAS = (0.9, 0.99)


def orthogonalised(matrix: Tensor) -> Tensor:
    """With every singular value near 1, by Newton and Schulz's iteration on the smaller Gram matrix."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    gram, identity = matrix @ matrix.T, torch.eye(len(matrix), device=matrix.device)
    product = identity
    for _ in range(ITERATIONS):
        factor = torch.addmm(gram, gram, gram, beta=QUINTIC[1], alpha=QUINTIC[2]).add_(identity, alpha=QUINTIC[0])
        product, gram = factor @ product, factor @ gram @ factor
    return product @ matrix


class MuonAndAdam(torch.optim.Adam):
    """The kernels' rate is `ratio` times Adam's, and follows its schedule."""

    def __init__(self, kernels: list[Tensor], others: Iterable[Tensor], rate: float, ratio: float) -> None:
        super().__init__([{"params": list(others)}, {"params": kernels}], rate, BETAS, fused=True)
        self.ratio = ratio

    def step(self, closure: Any = None) -> Any:
        loss, group = closure() if closure else None, self.param_groups[1]
        with torch.no_grad(), torch.autocast(group["params"][0].device.type, enabled=False):
            for kernel in group["params"]:
                mean = self.state[kernel].setdefault("mean", torch.zeros_like(kernel)).lerp_(kernel.grad, 1 - MOMENTUM)
                self.state[kernel].setdefault("step", torch.zeros(()))  # Adam expects one when it loads a checkpoint
                ahead = kernel.grad.lerp(mean, MOMENTUM).movedim(1, -1)
                update = orthogonalised(ahead.flatten(1))
                rate = group["lr"] * self.ratio * max(1, len(update) / update.shape[1]) ** 0.5
                kernel.movedim(1, -1).sub_(update.reshape(ahead.shape), alpha=rate)
                kernel.grad = None  # so Adam passes over it
        super().step()
        return loss
