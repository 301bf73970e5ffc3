"""The data module: noisy pairs cut and corrupted on the device, and test images with fixed noise."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from illposed.core.learner import Data, generator
from illposed.n2n.config import CorruptedConfig
from illposed.n2n.noise import NOISES, Noise
from illposed.n2n.photos import Named, Photos

CROPS, NOISE, VALIDATION, TEST = range(4)  # random streams


class Pairs:
    """The training set. What it gives depends on the seed and the step alone."""

    def __init__(self, images: list[Tensor], noise: Noise, noisy_targets: bool) -> None:
        self.images, self.noise, self.noisy_targets = images, noise, noisy_targets

    def to(self, device: torch.device, **options: bool) -> "Pairs":
        if device.type != "cuda":  # Apple's GPU has no Poisson sampler, so its pairs are made on the CPU
            return self
        return Pairs([image.to(device) for image in self.images], self.noise, self.noisy_targets)

    def draw(self, count: int, side: int, flips: bool, seed: int, step: int) -> tuple[Tensor, Tensor]:
        """Inputs and targets, (count, channels, side, side). Clean targets leave the inputs as they would be."""
        choices = np.random.default_rng([seed, CROPS, step])
        crops = [
            self._crop(self.images[place], side, choices) for place in choices.integers(len(self.images), size=count)
        ]
        clean = torch.stack(crops) / 255
        if flips:
            clean = clean.flip([axis for axis in (1, 2) if choices.random() < 0.5])
            clean = clean.transpose(1, 2).contiguous() if choices.random() < 0.5 else clean
        stream = generator(seed, NOISE, step, device=clean.device)
        inputs = self.noise.for_training(clean, stream)
        targets = self.noise.for_training(clean, stream) if self.noisy_targets else clean
        return inputs.permute(0, 3, 1, 2), targets.permute(0, 3, 1, 2)

    @staticmethod
    def _crop(image: Tensor, side: int, choices: np.random.Generator) -> Tensor:
        if min(image.shape[:2]) < side:
            planes = image.permute(2, 0, 1)[None].float()
            enlarged = torch.nn.functional.interpolate(planes, (side, side), mode="bicubic")
            return enlarged[0].permute(1, 2, 0).round().clamp(0, 255).byte()
        top, left = (choices.integers(length - side + 1) for length in image.shape[:2])
        return image[top : top + side, left : left + side]


class Example(NamedTuple):
    name: str
    noisy: np.ndarray  # (height, width, channels), about [0, 1]
    clean: np.ndarray  # bytes


class Examples:
    """Noise is drawn on the CPU from `data.seed`, so every model on every device is tested on the same images."""

    def __init__(self, photos: Named, noise: Noise, seed: int, stream: int) -> None:
        self.photos, self.noise, self.key = photos, noise, (seed, stream)

    def __len__(self) -> int:
        return len(self.photos)

    def __iter__(self) -> Iterator[Example]:
        for place, (name, clean) in enumerate(self.photos.items()):
            noisy = self.noise.for_testing(torch.tensor(clean) / 255, generator(*self.key, place))
            yield Example(name, noisy.numpy(), clean)


class PhotoData(Data):
    def __init__(self, config: CorruptedConfig, photos: Photos) -> None:
        noise = NOISES[config.noise]
        low, high = config.train_levels or noise.train_levels
        noise = replace(noise, train_levels=(low, high), test_level=config.test_level or noise.test_level)
        parts = photos.train, photos.val, photos.test
        is_grey = all((image == image[..., :1]).all() for image in photos.train.values())
        self.channels = 1 if is_grey else 3
        train, val, test = (
            {name: _grey(image) if is_grey else image for name, image in part.items()} for part in parts
        )
        super().__init__(
            Pairs([torch.from_numpy(image) for image in train.values()], noise, config.targets == "noisy"),
            Examples(val, noise, config.seed, VALIDATION),
            Examples(test, noise, config.seed, TEST),
            [
                *photos.notes,
                f"Images ({'grey' if is_grey else 'colour'}): "
                f"{len(train):,} train, {len(val):,} validation, {len(test):,} test",
                f"Noise: {config.noise}, {low:g} to {high:g} in training and {noise.test_level:g} at test; "
                f"{config.targets} targets",
            ],
        )


def _grey(image: np.ndarray) -> np.ndarray:
    return image.mean(axis=-1, keepdims=True).round().astype(np.uint8)
