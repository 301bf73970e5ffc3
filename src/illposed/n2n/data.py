"""What every source of images hands to a model: pairs to train on, and examples to be scored on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from illposed.core.learner import Data, Scores, generator
from illposed.n2n.metrics import psnr
from illposed.n2n.task import Task

if TYPE_CHECKING:
    from illposed.n2n.restorer import Restorer

CROPS, NOISE, VALIDATION, TEST = range(4)  # random streams
GREY = 0.5  # networks see images less this
Window = tuple[slice, slice]


class Pair(NamedTuple):
    """Each is (images, height, width, channels). A weight of 0 leaves a pixel out of the loss."""

    inputs: Tensor
    targets: Tensor
    weights: Tensor | None = None


@dataclass(frozen=True)
class Request:
    """One step's order. What it draws depends on `key` alone."""

    count: int
    side: int
    flips: bool = False
    key: tuple[int, ...] = (0,)

    def choices(self) -> np.random.Generator:
        return np.random.default_rng([CROPS, *self.key])

    def noise(self, device: torch.device | str = "cpu") -> torch.Generator:
        return generator(NOISE, *self.key, device=device)

    def window(self, shape: Sequence[int], choices: np.random.Generator) -> Window:
        top, left = (int(choices.integers(max(0, length - self.side) + 1)) for length in shape[:2])
        return slice(top, top + self.side), slice(left, left + self.side)

    def filled(self, *images: np.ndarray, weights: np.ndarray | None = None) -> Tensor:
        """Channels side by side, and then the weights. A small image is mirrored to a crop's size, with no weight."""
        weights = np.ones(images[0].shape[:2]) if weights is None else weights
        joined = np.concatenate([*images, weights[..., None]], axis=-1, dtype=np.float32)
        if (height := len(joined), width := joined.shape[1]) != (self.side, self.side):
            joined = np.pad(joined, [(0, self.side - height), (0, self.side - width), (0, 0)], mode="reflect")
            joined[height:, :, -1] = joined[:, width:, -1] = 0
        return torch.from_numpy(joined)

    def flipped(self, images: Tensor, choices: np.random.Generator) -> Tensor:
        if not self.flips:
            return images
        images = images.flip([axis for axis in (1, 2) if choices.random() < 0.5])
        return images.transpose(1, 2).contiguous() if choices.random() < 0.5 else images


class Pairs(ABC):
    @abstractmethod
    def draw(self, request: Request, model: Callable[[Tensor], Tensor]) -> Pair:
        """A source may consult the model that it trains."""


class Example(ABC):
    name: str
    reference = "clean"

    @abstractmethod
    def scores(self, model: Restorer) -> Scores: ...

    @abstractmethod
    def views(self, model: Restorer) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Input, output and reference, as (height, width, channels) on about [0, 1]."""


class KnownExample(Example):
    """One whose clean image is known. `shown` maps it, the input and the output to where they are compared."""

    def __init__(
        self, name: str, noisy: np.ndarray, clean: np.ndarray, shown: Callable[[Any], Any] = lambda image: image
    ) -> None:
        self.name, self.noisy, self.clean, self.shown = name, noisy, clean, shown

    def scores(self, model: Restorer) -> Scores:
        noisy, output, clean = self._compared(model)
        return {"item": [self.name], "psnr": [psnr(output, clean)], "input_psnr": [psnr(noisy, clean)]}

    def views(self, model: Restorer) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        noisy, output, clean = self._compared(model)
        return noisy, output, clean / 255 if clean.dtype == np.uint8 else clean

    def _compared(self, model: Restorer) -> Iterator[np.ndarray]:
        return map(self.shown, (self.noisy[..., : self.clean.shape[-1]], model.denoise(self.noisy), self.clean))


class Made:
    """Examples that are made as they are asked for, so that only one is in memory."""

    def __init__(self, make: Callable[[int], Example], count: int) -> None:
        self.make, self.count = make, count

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Example]:
        return map(self.make, range(self.count))


class ImageData(Data):
    reads_late = False

    def __init__(
        self, task: Task, train: Pairs, val: Iterable[Example], test: Iterable[Example], notes: Iterable[str]
    ) -> None:
        super().__init__(train, val, test, notes)
        self.task = task


def middle(shape: Sequence[int], side: int) -> Window:
    top, left = (max(0, (length - side) // 2) for length in shape[:2])
    return slice(top, min(shape[0], top + side)), slice(left, min(shape[1], left + side))


def spread(count: int, most: int) -> np.ndarray:
    """Up to `most` places in range(count), evenly spaced."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
