"""What is done to features before a task is solved: the power transform, and what base classes teach."""

from collections.abc import Mapping
from typing import Literal

import torch
from torch import Tensor, nn

from illposed.core.errors import UserError

Negatives = Literal["signed", "shift"]

OFFSET = 1e-6
SCATTER_CLASSES = 64  # BAVARDAGE sums the scatter of this many base classes
MOST_GAIN = 2.0  # whitening stretches no axis by more than this


class PowerTransform(nn.Module):
    """v -> (v + 1e-6)^beta, or its logarithm at beta = 0, scaled to unit length along `dim`.

    The paper assumes v >= 0. With `negatives="signed"` a negative value keeps its sign, and with "shift" each item is
    raised by its minimum. At beta <= 0 there is always the shift, since
    a signed power would turn the order of the values around.
    """

    def __init__(self, beta: float = 0.5, negatives: Negatives = "signed", dim: int = -1) -> None:
        super().__init__()
        self.beta, self.negatives, self.dim = beta, negatives, dim

    def forward(self, features: Tensor) -> Tensor:
        if self.negatives == "shift" or self.beta <= 0:
            features = features - features.amin(self.dim, keepdim=True).clamp_max(0)
        sizes = features.abs() + OFFSET
        if self.beta == 0:
            return nn.functional.normalize(sizes.log(), dim=self.dim)
        # The length is dropped anyway, and dividing first keeps any power finite.
        unit = sizes.amin(self.dim, keepdim=True) if self.beta < 0 else sizes.amax(self.dim, keepdim=True)
        powers = (sizes / unit.detach()) ** self.beta
        return nn.functional.normalize(torch.where(features < 0, -powers, powers), dim=self.dim)


class BaseStatistics(nn.Module):
    """The mean of the base classes, and a whitening of the scatter within them (Hu, Pateux and Gripon 2023)."""

    mean: Tensor
    whitening: Tensor

    def __init__(self, mean: Tensor, whitening: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("whitening", whitening)

    @classmethod
    def of(cls, features: Tensor, classes: Tensor) -> "BaseStatistics":
        """Measures them on transformed features (items, width), given each item's class as a number from 0."""
        centred = nn.functional.normalize(features - features.mean(0), dim=1)
        sums = centred.new_zeros(int(classes.max()) + 1, centred.shape[1]).index_add_(0, classes, centred)
        within = centred - (sums / classes.bincount().unsqueeze(1))[classes]
        variances, axes = torch.linalg.eigh((within.T @ within).cpu().double() * SCATTER_CLASSES / len(within))
        return cls(features.mean(0), (axes * variances.clamp_min(MOST_GAIN**-2).rsqrt()).to(features))

    @classmethod
    def among(cls, weights: Mapping[str, Tensor]) -> "BaseStatistics | None":
        """The statistics in a saved classifier's weights, if it has any."""
        return cls(weights["base.mean"], weights["base.whitening"]) if "base.mean" in weights else None

    def check_width(self, features: Tensor) -> None:
        if len(self.mean) != features.shape[1]:
            raise UserError(
                f"The features are {features.shape[1]} wide, and the base features {len(self.mean)}. "
                "Make both with one backbone."
            )

    def centred(self, features: Tensor) -> Tensor:
        return nn.functional.normalize(features - self.mean, dim=1)

    def forward(self, features: Tensor) -> Tensor:
        return self.centred(features) @ self.whitening
