"""MRI slices, undersampled afresh for each training batch, and once for each test image."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError
from illposed.core.learner import generator
from illposed.n2n.data.datamodule import ImageData
from illposed.n2n.data.pairs import TEST, VALIDATION, BatchSpec, Pair, Pairs
from illposed.n2n.data.photos import Images, Photos
from illposed.n2n.evaluation.examples import KnownExample, LazyExamples
from illposed.n2n.mri import undersampled
from illposed.n2n.task import Task

MOST_SHIFT = 0.25  # of a side. Slices are rolled by up to this, as augmentation


class SlicePairs(Pairs):
    """Whole slices, whatever the crop, since each frequency spans the slice."""

    def __init__(self, images: Images, noisy_targets: bool) -> None:
        slices = [_with_odd_sides(image) for image in images.values()]
        if len(shapes := {each.shape for each in slices}) > 1:
            raise UserError(f"The slices have {len(shapes)} sizes. Give slices of one size.")
        self.slices, self.noisy_targets = torch.stack(slices), noisy_targets

    def draw(self, spec: BatchSpec, model: Callable[[Tensor], Tensor]) -> Pair:
        rng, stream = spec.rng(), spec.noise_generator()
        most = int(MOST_SHIFT * min(self.slices.shape[1:3]))
        shifted = [
            self.slices[index].roll(rng.integers(-most, most + 1, 2).tolist(), (0, 1))
            for index in rng.integers(len(self.slices), size=spec.batch_size)
        ]
        clean = spec.flipped(torch.stack(shifted), rng) / 255
        return Pair(undersampled(clean, stream), undersampled(clean, stream) if self.noisy_targets else clean)


def mri_data(photos: Photos, targets: Literal["noisy", "clean"] = "noisy", seed: int = 0) -> ImageData:
    photos = photos.in_grey()
    noise = "Noise: synthetic undersampling" + (f"; {targets} targets" if photos.train else "")
    return ImageData(
        Task(kind="mri", channels=1),
        SlicePairs(photos.train, targets == "noisy") if photos.train else None,
        _examples(photos.val, (seed, VALIDATION)),
        _examples(photos.test, (seed, TEST)),
        [*photos.notes, f"Slices: {photos.counts}", Caveat("simulated", noise)],
        photos.history,
        photos.tested,
        reads_late=not photos.is_loaded,
    )


def _examples(images: Images, key: tuple[int, int]) -> LazyExamples:
    names = list(images)

    def make(index: int) -> KnownExample:
        clean = _with_odd_sides(images[names[index]]) / 255
        noisy = undersampled(clean[None], generator(*key, index))[0]
        return KnownExample(names[index], noisy.numpy(), clean.numpy())

    return LazyExamples(make, len(names))


def _with_odd_sides(image: np.ndarray) -> Tensor:
    """Cut as the authors do, since an even side has a frequency that is its own opposite."""
    height, width = (length - 1 + length % 2 for length in image.shape[:2])
    return torch.tensor(image[:height, :width])
