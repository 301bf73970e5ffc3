"""Muon (Jordan et al. 2024) for the inner convolutions, and Adam for the rest.

PyTorch's own Muon takes only matrices, and computes in bfloat16, which is slow on most CPUs.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from illposed.core.precision import full_precision

QUINTIC, ITERATIONS, MOMENTUM = (3.4445, -4.7750, 2.0315), 5, 0.95
BETAS = (0.9, 0.99)


def orthogonalised(matrices: list[Tensor]) -> list[Tensor]:
    """Each with every singular value near 1, by Newton and Schulz's iteration on its smaller Gram matrix.

    The Gram matrices are so small that calls cost more than arithmetic, so they are padded with zeros into one batch.
    """
    wide = [matrix if len(matrix) <= matrix.shape[1] else matrix.T for matrix in matrices]
    identity = torch.eye(max(map(len, wide)), device=wide[0].device)
    grams = identity.new_zeros(len(wide), *identity.shape)
    for gram, matrix in zip(grams, wide, strict=True):
        torch.mm(matrix, matrix.T, out=gram[: len(matrix), : len(matrix)])
    squared_norms = grams.diagonal(dim1=1, dim2=2).sum(1).view(-1, 1, 1) + 1e-24
    grams, products = grams / squared_norms, identity * squared_norms.rsqrt()
    for _ in range(ITERATIONS):
        factors = grams.baddbmm(grams, grams, beta=QUINTIC[1], alpha=QUINTIC[2]).add_(identity, alpha=QUINTIC[0])
        products, grams = factors.bmm(products), factors.bmm(grams).bmm(factors)
    found = (product[: len(matrix), : len(matrix)].mm(matrix) for product, matrix in zip(products, wide, strict=True))
    return [each if each.shape == matrix.shape else each.T for each, matrix in zip(found, matrices, strict=True)]


class MuonAndAdam(torch.optim.Adam):
    """The kernels' rate is `ratio` times Adam's, and follows its schedule. They alone decay."""

    def __init__(
        self, kernels: list[Tensor], others: Iterable[Tensor], rate: float, ratio: float, decay: float
    ) -> None:
        super().__init__([{"params": list(others)}, {"params": kernels}], rate, BETAS, fused=True)
        self.ratio, self.decay = ratio, decay

    def step(self, closure: Any = None) -> Any:
        loss, kernels = closure() if closure else None, self.param_groups[1]["params"]
        for kernel in (each for each in kernels if not self.state[each]):
            self.state[kernel] = {"mean": torch.zeros_like(kernel), "step": torch.zeros(())}  # Adam loads a step
        means, gradients = [self.state[each]["mean"] for each in kernels], [each.grad for each in kernels]
        with torch.no_grad(), full_precision(kernels[0].device):
            torch._foreach_lerp_(means, gradients, 1 - MOMENTUM)
            torch._foreach_lerp_(gradients, means, MOMENTUM)
            updates = orthogonalised([each.movedim(1, -1).flatten(1) for each in gradients])
            rate = self.param_groups[1]["lr"] * self.ratio
            torch._foreach_mul_(kernels, 1 - rate * self.decay)
            for kernel, update in zip(kernels, updates, strict=True):
                gain = max(1, len(update) / update.shape[1]) ** 0.5
                (weights := kernel.movedim(1, -1)).sub_(update.reshape(weights.shape), alpha=rate * gain)
                kernel.grad = None  # so Adam passes over it
        super().step()
        return loss
