"""What every model of this method does: restore an image of any size, and be scored on examples."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from illposed.core.learner import Learner, Scores
from illposed.core.protocol import Figures
from illposed.core.saved import save_model
from illposed.n2n.config import DenoiserConfig, NonLocalMeansConfig
from illposed.n2n.data import Example, Window
from illposed.n2n.intensity import LOCAL_REACH, local_noise, pattern
from illposed.n2n.task import Task

TILE = 384  # larger ones waste less on their halos, and lose it again outside the cache


class Restorer(Learner):
    halo: int | None = None  # how far an output pixel looks. None if it is the whole image
    is_faithful = False
    is_hurried = False  # in validation, which comes out of the training budget
    multiple = 1  # that a tile's corner must lie on

    def __init__(self, config: DenoiserConfig | NonLocalMeansConfig, task: Task) -> None:
        super().__init__()
        self.config, self.task = config, task

    @abstractmethod
    def restore(self, image: np.ndarray) -> np.ndarray:
        """(height, width, channels and guides) on about [0, 1], in one piece."""

    def tiles(self, shape: tuple[int, ...], side: int = TILE) -> Iterator[tuple[Window, Window]]:
        """Windows that overlap by the halo, so that they leave no seam; and the part of each that is kept."""
        side, halo = (
            -(-length // self.multiple) * self.multiple
            for length in ((max(shape[:2]), 0) if self.halo is None else (side, self.halo + LOCAL_REACH))
        )
        for corner in itertools.product(*(range(0, length, side) for length in shape[:2])):
            rows, columns = (slice(max(0, start - halo), start + side + halo) for start in corner)
            down, across = (slice(min(start, halo), min(start, halo) + side) for start in corner)
            yield (rows, columns), (down, across)

    def denoise(self, image: np.ndarray, tile: int = TILE) -> np.ndarray:
        """(height, width, channels) on about [0, 1]."""
        result = np.empty((*image.shape[:2], image.shape[2] - self.task.guides), np.float32)
        for window, kept in self.tiles(image.shape, tile):
            result[window][kept] = self.restore_channels(image[window], corner_of(window))[kept]
        return result

    def restore_channels(self, image: np.ndarray, corner: tuple[int, int]) -> np.ndarray:
        """Any number of channels, whatever the model's own."""
        if image.shape[-1] == self.task.channels + self.task.guides:
            return self.restore(image)
        if image.shape[-1] > 1:
            channels = np.split(image, image.shape[-1], axis=-1)
            return np.concatenate([self.restore_channels(each, corner) for each in channels], axis=-1)
        colour = as_noisy_colour(image, corner) if self.task.has_unbiased_input else image.repeat(3, axis=-1)
        return self.restore(colour).mean(axis=-1, keepdims=True)

    def on_validation_start(self) -> None:
        self.is_hurried = True

    def on_validation_end(self) -> None:
        self.is_hurried = False

    def score(self, batch: Example) -> Scores:
        return batch.scores(self)

    def save(self, folder: Path) -> None:
        manifest: dict[str, Any] = {
            "kind": self.config.kind,
            "config": self.config.model_dump(),
            "task": self.task.model_dump(),
        }
        manifest |= {"inputs": ["image"], "own_code": self.own_code()}
        save_model(folder, self.config.method.name, manifest, self.state_dict())

    def figures(self, data: Any, scores: pd.DataFrame) -> Figures:
        from illposed.n2n.figures import figures

        return figures(self, data.test, scores)


def corner_of(window: Window) -> tuple[int, int]:
    return window[0].start, window[1].start


def as_noisy_colour(grey: np.ndarray, corner: tuple[int, int] = (0, 0)) -> np.ndarray:
    """Three channels whose mean is the grey image, and whose noise is independent, as a colour model expects.

    Plain copies would share their noise, which the model takes for detail. Noise of sqrt(3) sigma that sums to zero
    over the channels decorrelates them.
    """
    noise = pattern("standard_normal", corner, grey.shape)
    return grey + np.sqrt(3, dtype=np.float32) * local_noise(grey) * (noise - noise.mean(axis=-1, keepdims=True))
