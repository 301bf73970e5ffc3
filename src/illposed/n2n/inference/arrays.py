"""Denoising an array of any type and range of values, into one of the same type and range."""

from functools import partial

import numpy as np
import torch

from illposed.core.errors import UserError
from illposed.core.io.resuming import piece
from illposed.core.progress import progress
from illposed.n2n import mri
from illposed.n2n.data.windows import Window, corner_of
from illposed.n2n.inference.intensity import Scale
from illposed.n2n.inference.restorer import Restorer
from illposed.n2n.inference.tiling import TILE


class ArrayPredictor:
    def __init__(self, module: Restorer, tile: int = TILE) -> None:
        self.module, self.task, self.tile = module, module.task, tile

    def predict(self, model_input: np.ndarray) -> np.ndarray:
        """Takes (height, width), or (..., height, width, channels). A stack has one intensity scale."""
        pixels = np.atleast_3d(model_input)
        if self.task.kind == "render":
            return self.module.denoise(pixels, self.tile)
        result = np.empty_like(pixels)
        self.fill(result, pixels)
        return result.reshape(model_input.shape)

    def fill(self, result: np.ndarray, pixels: np.ndarray) -> None:
        """Denoises into `result` tile by tile, so that nothing as large as the image is made in floating point."""
        if pixels.shape[-1] == 3 and all((pixels[..., 0] == pixels[..., each]).all() for each in (1, 2)):
            self.fill(result[..., :1], pixels[..., :1])  # a grey image that was saved as colour
            result[..., 1:] = result[..., :1]
            return
        if pixels.shape[-1] not in (1, self.task.channels):
            for channel in range(pixels.shape[-1]):
                self.fill(result[..., channel, None], pixels[..., channel, None])
            return
        scale, tiles = self._scale(pixels), list(self.module.tiles(pixels.shape[-3:], self.tile))
        for plane, (window, kept) in progress([(a, b) for a in np.ndindex(pixels.shape[:-3]) for b in tiles], "tiles"):
            tile = partial(self._tile, pixels[plane][window], corner_of(window), kept, scale, result.dtype)
            result[plane][window][kept] = piece(tile)
        if pixels.min() == pixels.max():
            result[...] = pixels

    def _tile(
        self, pixels: np.ndarray, corner: tuple[int, int], kept: Window, scale: Scale, dtype: np.dtype
    ) -> np.ndarray:
        output = self.module.restore_channels(scale.normalise(pixels), corner)
        return scale.denormalise(output, dtype, corner if self.module.is_faithful else None)[kept]

    def _scale(self, pixels: np.ndarray) -> Scale:
        if self.task.kind == "mri":
            if mri.measurements(torch.tensor(pixels[..., 0], dtype=torch.float32))[0].float().mean() > 0.5:
                raise UserError(
                    "An MRI model takes undersampled slices, in floats, as n2n.mri.undersampled makes them."
                )
            return Scale(0.0, 1.0)
        return Scale.of_measurements(pixels) if self.task.kind == "burst" else Scale.of_photograph(pixels)
