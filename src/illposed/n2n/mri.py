"""Undersampled MRI: keep frequency k with probability p(k), and divide it by p(k), so that the mean is the image."""

import functools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.fft import fft2, fftfreq, ifft2

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError
from illposed.core.learner import generator
from illposed.n2n.config import MriConfig
from illposed.n2n.data import GREY, TEST, VALIDATION, ImageData, KnownExample, Made, Pair, Pairs, Request
from illposed.n2n.photos import Named, Photos
from illposed.n2n.task import Task

AT_EDGE = 0.025  # p at the highest frequency, which keeps 10.5 % of them all
MOST_SHIFT = 0.25
UNMEASURED = 3e-6  # above the rounding errors of float32, and below nearly every true coefficient


@functools.cache
def chances(height: int, width: int, device: torch.device) -> Tensor:
    down, across = (fftfreq(length, device=device) * length / max(1, length // 2) for length in (height, width))
    return AT_EDGE ** torch.hypot(down[:, None], across)


def undersampled(clean: Tensor, stream: torch.Generator) -> Tensor:
    """(images, height, width, 1). The mask is the same at k and -k, so the result is real."""
    spectra = fft2(clean[..., 0] - GREY)
    chance = chances(*spectra.shape[1:], spectra.device)
    passes = torch.rand(spectra.shape, generator=stream, device=spectra.device) < chance.sqrt()
    kept = passes & passes.flip(1, 2).roll((1, 1), (1, 2))
    return ifft2(spectra * kept / chance).real[..., None] + GREY


def measurements(images: Tensor) -> tuple[Tensor, Tensor]:
    """Which frequencies of undersampled (..., height, width) were measured, and their values with no weighting."""
    spectra = fft2(images - GREY, norm="ortho")
    return spectra.abs() > UNMEASURED, spectra * chances(*images.shape[-2:], images.device)


def reconstructed(network: Callable[[Tensor], Tensor], images: Tensor, both: bool) -> Tensor:
    """The network's estimate, with the measured frequencies written back. Each is (images, 1, height, width).

    With `both`, the network also sees the image with no weighting, which is blurred but far less noisy.
    """
    kept, values = measurements(images)
    seen = torch.cat([ifft2(values, norm="ortho").real, images - GREY], dim=1) if both else images - GREY
    return ifft2(torch.where(kept, values, fft2(network(seen), norm="ortho")), norm="ortho").real + GREY


class SlicePairs(Pairs):
    """Whole slices, whatever the crop, since each frequency spans the slice."""

    def __init__(self, slices: Tensor, noisy_targets: bool) -> None:
        self.slices, self.noisy_targets = slices, noisy_targets

    def draw(self, request: Request, model: Callable[[Tensor], Tensor]) -> Pair:
        choices, stream = request.choices(), request.noise()
        reach = int(MOST_SHIFT * min(self.slices.shape[1:3]))
        shifted = [
            self.slices[place].roll(choices.integers(-reach, reach + 1, 2).tolist(), (0, 1))
            for place in choices.integers(len(self.slices), size=request.count)
        ]
        clean = request.flipped(torch.stack(shifted), choices) / 255
        return Pair(undersampled(clean, stream), undersampled(clean, stream) if self.noisy_targets else clean)


def mri_data(config: MriConfig, photos: Photos) -> ImageData:
    photos = photos.in_grey()
    if len(shapes := {image.shape for image in photos.train.values()}) > 1:
        raise UserError(f"The slices have {len(shapes)} sizes. Give slices of one size.")

    def examples(part: Named, stream: int) -> Made:
        def make(place: int) -> KnownExample:
            clean = _odd(list(part.values())[place]) / 255
            noisy = undersampled(clean[None], generator(config.seed, stream, place))[0]
            return KnownExample(list(part)[place], noisy.numpy(), clean.numpy())

        return Made(make, len(part))

    return ImageData(
        Task(kind="mri", channels=1),
        SlicePairs(torch.stack([_odd(image) for image in photos.train.values()]), config.targets == "noisy"),
        examples(photos.val, VALIDATION),
        examples(photos.test, TEST),
        [
            *photos.notes,
            f"Slices: {photos.counts}",
            Caveat("simulated", f"Noise: synthetic undersampling; {config.targets} targets"),
        ],
    )


def _odd(image: np.ndarray) -> Tensor:
    """Cut to odd sides, as the authors do: an even side has a frequency that is its own opposite."""
    height, width = (length - 1 + length % 2 for length in image.shape[:2])
    return torch.tensor(image[:height, :width])
