"""Corruptions of images on [0, 1]. Nothing is clipped or rounded, which would bias the mean."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

DIMMEST = 1e-3


def gaussian(clean: Tensor, sigma: Tensor, generator: torch.Generator) -> Tensor:
    """x + n, where n has a standard deviation of sigma / 255."""
    return clean + torch.empty_like(clean).normal_(generator=generator) * (sigma / 255)


def poisson(clean: Tensor, photons: Tensor, generator: torch.Generator) -> Tensor:
    """Poisson(lambda x) / lambda."""
    photons = photons.clamp_min(DIMMEST)
    return torch.poisson(clean * photons, generator) / photons


@dataclass(frozen=True)
class Noise:
    corrupt: Callable[[Tensor, Tensor, torch.Generator], Tensor]
    train_levels: tuple[float, float]
    test_level: float

    def for_training(self, clean: Tensor, generator: torch.Generator) -> Tensor:
        """Each image of the batch draws its own level."""
        low, high = self.train_levels
        levels = low + (high - low) * torch.rand(len(clean), 1, 1, 1, generator=generator, device=clean.device)
        return self.corrupt(clean, levels, generator)

    def for_testing(self, clean: Tensor, generator: torch.Generator) -> Tensor:
        return self.corrupt(clean, torch.tensor(self.test_level), generator)


NOISES = {"gaussian": Noise(gaussian, (0, 50), 25), "poisson": Noise(poisson, (DIMMEST, 50), 30)}
