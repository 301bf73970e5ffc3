"""The power transform, and episodes held so that distances to class centres are cheap."""

import torch
from torch import Tensor, nn

from illposed.core.errors import UserError

OFFSET = 1e-6
VALUES_IN_CACHE = 2**19


class PowerTransform(nn.Module):
    """v -> (v + 1e-6)^beta, or its logarithm at beta = 0, scaled to unit length."""

    def __init__(self, beta: float = 0.5) -> None:
        super().__init__()
        self.beta = beta

    def forward(self, features: Tensor) -> Tensor:
        if self.beta != 1 and (lowest := features.min()) < 0:
            raise UserError(
                f"The features have negative values (down to {lowest:.3g}), and the power transform needs none.\n"
                "Use features from after a ReLU, or turn the transform off with model.beta=1."
            )
        shifted = features + OFFSET
        if self.beta == 0:
            return nn.functional.normalize(shifted.log(), dim=-1)
        # The length is dropped anyway, and dividing first keeps any power finite.
        unit = shifted.amin(-1, keepdim=True) if self.beta < 0 else shifted.abs().amax(-1, keepdim=True)
        return nn.functional.normalize((shifted / unit) ** self.beta, dim=-1)


class Geometry:
    """A batch of episodes, in which a class centre is a weighting of its episode's items.

    Only inner products matter, so an episode with fewer items than features is reduced to its Gram matrix. A larger
    one keeps its features, and costs time and memory in proportion to its items.
    """

    def __init__(self, features: Tensor, rows: Tensor, support: int, centring: bool, reduce: bool = True) -> None:
        self.support = support
        episodes, items, width = *rows.shape, features.shape[1]
        self.is_gram = reduce and items <= 2 * width
        self.matrix = features.new_empty(episodes, items, items if self.is_gram else width)
        step = max(1, VALUES_IN_CACHE // (items * width)) if features.is_cpu else episodes
        for chunk, out in zip(rows.split(step), self.matrix.split(step), strict=True):
            vectors = features.index_select(0, chunk.flatten()).view(len(chunk), items, width)
            if centring:  # support and queries separately, as the authors' code does
                for part in (vectors[:, :support], vectors[:, support:]):
                    part -= part.mean(1, keepdim=True)
                vectors /= vectors.norm(dim=-1, keepdim=True).clamp_min(1e-12)
            if self.is_gram:
                torch.bmm(vectors, vectors.mT, out=out)
            else:
                out.copy_(vectors)

    def closeness(self, weights: Tensor) -> Tensor:
        """From centres (episodes, ways, items) to (episodes, ways, queries): minus the squared distance, plus the
        query's own squared length, which no assignment depends on."""
        inner = weights @ self.matrix if self.is_gram else (weights @ self.matrix) @ self.matrix.mT
        return 2 * inner[..., self.support :] - (inner * weights).sum(-1, keepdim=True)
