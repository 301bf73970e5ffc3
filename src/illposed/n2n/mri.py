"""Undersampled MRI: keep frequency k with probability p(k), and divide it by p(k), so that the mean is the image."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor
from torch.fft import fft2, fftfreq, ifft2

from illposed.n2n.module import GREY

AT_EDGE = 0.025  # p at the highest frequency, which keeps 10.5 % of them all
UNMEASURED = 3e-6  # above the rounding errors of float32, and below nearly every true coefficient


@functools.cache
def chances(height: int, width: int, device: torch.device) -> Tensor:
    """p(k) = exp(-lambda |k|), for each frequency k."""
    down, across = (fftfreq(length, device=device) * length / max(1, length // 2) for length in (height, width))
    return AT_EDGE ** torch.hypot(down[:, None], across)


def undersampled(clean: Tensor, stream: torch.Generator) -> Tensor:
    """Of slices (images, height, width, 1). The mask is the same at k and -k, so the result is real."""
    spectra = fft2(clean[..., 0] - GREY)
    chance = chances(*spectra.shape[1:], spectra.device)
    passes = torch.rand(spectra.shape, generator=stream, device=spectra.device) < chance.sqrt()
    kept = passes & passes.flip(1, 2).roll((1, 1), (1, 2))
    return ifft2(spectra * kept / chance).real[..., None] + GREY


def measurements(images: Tensor) -> tuple[Tensor, Tensor]:
    """Which frequencies of undersampled (..., height, width) were measured, and their values with no weighting."""
    spectra = fft2(images - GREY, norm="ortho")
    return spectra.abs() > UNMEASURED, spectra * chances(*images.shape[-2:], images.device)


def reconstructed(network: Callable[[Tensor], Tensor], images: Tensor, unweighted: bool) -> Tensor:
    """The network's estimate, with the measured frequencies written back. Each is (images, 1, height, width).

    With `unweighted`, the network also sees the image without the 1 / p(k), which is blurred but far less noisy.
    """
    kept, values = measurements(images)
    seen = torch.cat([ifft2(values, norm="ortho").real, images - GREY], dim=1) if unweighted else images - GREY
    return ifft2(torch.where(kept, values, fft2(network(seen), norm="ortho")), norm="ortho").real + GREY
