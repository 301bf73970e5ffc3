"""The paper's corruptions of (images, height, width, channels) on [0, 1]. Clipping or rounding would bias the mean."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from illposed.n2n.data import lettering
from illposed.n2n.task import Corruption, LossName

FEWEST_PHOTONS = 1e-3


def gaussian(clean: Tensor, sigma: Tensor, generator: Generator) -> Tensor:
    """x + n, where n has a standard deviation of sigma / 255."""
    return clean + torch.empty_like(clean).normal_(generator=generator) * (sigma / 255)


def brown(clean: Tensor, sigma: Tensor, generator: Generator, bandwidth: float = 1.0) -> Tensor:
    """White noise, blurred by a Gaussian of `bandwidth` pixels and scaled back to sigma / 255."""
    reach, (count, height, width, channels) = math.ceil(3 * bandwidth), clean.shape
    kernel = torch.exp(-((torch.arange(-reach, reach + 1, device=clean.device) / bandwidth) ** 2) / 2)
    field = clean.new_empty(count, height + 2 * reach, width + 2 * reach, channels).normal_(generator=generator)
    for axis in (1, 2):
        field = (field.unfold(axis, len(kernel), 1) * (kernel / kernel.norm())).sum(-1)
    return clean + field * (sigma / 255)


def poisson(clean: Tensor, photons: Tensor, generator: Generator) -> Tensor:
    """Poisson(lambda x) / lambda."""
    photons = photons.clamp_min(FEWEST_PHOTONS)
    return torch.poisson(clean * photons, generator) / photons


def bernoulli(clean: Tensor, share: Tensor, generator: Generator) -> Tensor:
    """A share of the pixels turn black."""
    return clean * ~_struck(clean, share, generator)


def impulse(clean: Tensor, share: Tensor, generator: Generator) -> Tensor:
    """A share of the pixels turn a random colour."""
    return torch.where(_struck(clean, share, generator), torch.empty_like(clean).uniform_(generator=generator), clean)


def text(clean: Tensor, share: Tensor, generator: Generator) -> Tensor:
    """Strings of random place, size and colour cover a share of the pixels."""
    (count, height, width, channels), device = clean.shape, clean.device
    strings, covered = lettering.sheet(device)
    top, left = torch.randint(lettering.SIDE, (2, count, 1, 1), generator=generator, device=device)
    rows = (top + torch.arange(height, device=device)[:, None]) % lettering.SIDE
    columns = (left + torch.arange(width, device=device)) % lettering.SIDE
    colours = clean.new_empty(count, lettering.STRINGS + 1, channels).uniform_(generator=generator)
    overlay = colours[torch.arange(count, device=device)[:, None, None], strings[rows, columns]]
    return torch.where(covered[rows, columns, None] < share, overlay, clean)


def _struck(clean: Tensor, share: Tensor, generator: Generator) -> Tensor:
    return torch.empty_like(clean[..., :1]).uniform_(generator=generator) < share


@dataclass(frozen=True)
class Noise:
    """A corruption, with the range of levels to train on, the level to test at, and the loss that suits it."""

    corrupt: Callable[[Tensor, Tensor, Generator], Tensor]
    train_levels: tuple[float, float]
    test_level: float
    loss: LossName = "l2"
    shares_level: bool = False  # whether an input and its target have one level, or each draws its own

    def for_training(self, clean: Tensor, quantiles: Tensor, generator: Generator) -> Tensor:
        """`quantiles` (images, 1, 1, 1) puts each image's level between the lowest, at 0, and the highest, at 1."""
        low, high = self.train_levels
        return self.corrupt(clean, low + (high - low) * quantiles, generator)

    def for_testing(self, clean: Tensor, generator: Generator) -> Tensor:
        return self.corrupt(clean, torch.tensor(self.test_level), generator)

    def targets(self, clean: Tensor, quantiles: Tensor, generator: Generator) -> tuple[Tensor, Tensor | None]:
        """Corrupted targets, and a mask of the pixels that count in the loss if some do not."""
        if self.corrupt is not bernoulli:
            return self.for_training(clean, quantiles, generator), None
        survivors = self.for_training(torch.ones_like(clean[..., :1]), quantiles, generator)
        return clean * survivors, survivors


NOISES: dict[Corruption, Noise] = {
    "gaussian": Noise(gaussian, (0, 50), 25),
    "brown": Noise(brown, (0, 50), 25),
    "poisson": Noise(poisson, (FEWEST_PHOTONS, 50), 30),
    "bernoulli": Noise(bernoulli, (0, 0.95), 0.5),
    "text": Noise(text, (0, 0.5), 0.25, "l1"),
    "impulse": Noise(impulse, (0, 0.95), 0.7, "l0", shares_level=True),
}
