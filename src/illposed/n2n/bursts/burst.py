"""One plane's exposures, ready to be drawn from: scaled, matched in brightness, and with pixels held out."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from illposed.n2n.bursts.alignment import moved
from illposed.n2n.bursts.repeats import Repeats
from illposed.n2n.data import Window, middle
from illposed.n2n.intensity import Scale
from illposed.n2n.shelf import Stored

BLOCK, VALIDATION_SIDE = 4, 96
WHOLE = slice(0, None), slice(0, None)


class Burst:
    """Scattered blocks are the test, and one square validates. The network sees both, but never a target in them."""

    def __init__(self, name: str, source: Repeats | Stored, seed: int) -> None:
        self.name, self.seed, self.period = name, seed, 4  # one block in `period` is tested
        self.frames = source.frames if isinstance(source, Repeats) else [source]
        first, shelf = self.frames[0][...], self.frames[0].shelf
        self.shape, self.scale = first.shape, Scale.of_measurements(first)
        self.peak = 255 / self.scale.span if self.frames[0].dtype == np.uint8 else 1.0
        self.validated = middle(self.shape, min(VALIDATION_SIDE, min(self.shape[:2]) // 4))
        self.is_blank = first.min() == first.max()
        if isinstance(source, Repeats):
            self.fractions, self.gains, self.means = source.fractions, source.gains, source.means
            self.moving, self.targets = shelf.put(source.moving), list(map(shelf.put, self._targets(source.moving)))

    def frame(self, place: int, window: Window) -> np.ndarray:
        return self.scale.down(self.frames[place][window])

    def mean_of(self, chosen: list[int], place: int, window: Window) -> np.ndarray:
        return self._like(place, sum(self._centred(each, window) for each in chosen), self.gains[chosen].sum(0))

    def _targets(self, moving: np.ndarray) -> Iterator[np.ndarray]:
        """For each frame, the mean of the others. Where something moves, they would call it noise: there, itself."""
        total = sum(self._centred(place, WHOLE) for place in range(len(self.frames)))
        for place, gain in enumerate(self.gains):
            others = self._like(place, total - self._centred(place, WHOLE), self.gains.sum(0) - gain)
            yield np.where(moving[..., None], self.frame(place, WHOLE), others)

    def _centred(self, place: int, window: Window) -> np.ndarray:
        return moved(self.frames[place][window] - self.means[place], self.fractions[place])

    def _like(self, place: int, total: Any, gain: np.ndarray) -> np.ndarray:
        """A sum of centred frames, with the position and the brightness of one frame."""
        return self.scale.down(self.means[place] + self.gains[place] * moved(total / gain, -self.fractions[place]))

    def held_out(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Masks (height, width) of the pixels for validation, and of those for the test."""
        rows, columns = np.ix_(*(range(length)[part] for length, part in zip(self.shape, window, strict=False)))
        down, across = self.validated
        validated = (down.start <= rows) & (rows < down.stop) & (across.start <= columns) & (columns < across.stop)
        return validated, ((5 * (rows // BLOCK) + columns // BLOCK + self.seed) % self.period == 0) & ~validated
