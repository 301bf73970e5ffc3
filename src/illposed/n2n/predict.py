"""Denoising a user's image, stack or folder, keeping shapes, data types and names."""

from pathlib import Path
from typing import Self

import numpy as np

from illposed.core.errors import UserError, listing
from illposed.core.images import find_images, intensity_range, read_picture, write_picture
from illposed.core.progress import progress
from illposed.core.saved import read_manifest, read_weights
from illposed.n2n.config import DenoiserConfig
from illposed.n2n.module import Denoiser

NORMAL_MAD = 0.6745


class ImagePredictor:
    def __init__(self, module: Denoiser) -> None:
        self.module = module

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = read_manifest(folder)
        module = Denoiser(DenoiserConfig(**manifest["config"]), manifest["channels"])
        module.load_state_dict(read_weights(folder))
        return cls(module.eval())

    def predict(self, model_input: np.ndarray) -> np.ndarray:
        """(height, width), or (..., height, width, channels) with one intensity range for the whole stack."""
        pixels = np.atleast_3d(model_input)
        low, high = intensity_range(pixels)
        result = np.empty_like(pixels)
        for plane in np.ndindex(pixels.shape[:-3]):
            output = self._denoise((pixels[plane].astype(np.float32) - low) / (high - low)) * (high - low) + low
            if pixels.dtype.kind in "ui":
                limits = np.iinfo(pixels.dtype)
                output = np.clip(np.floor(output + 0.5), limits.min, limits.max)
            result[plane] = output
        return result.reshape(model_input.shape)

    def _denoise(self, image: np.ndarray) -> np.ndarray:
        channels = image.shape[-1]
        if channels == self.module.channels == 3 and not (image == image[..., :1]).all():
            return self.module.denoise(image)
        if channels > 1:
            return np.concatenate([self._denoise(image[..., [place]]) for place in range(channels)], axis=-1)
        if self.module.channels == 1:
            return self.module.denoise(image)
        return self.module.denoise(as_noisy_colour(image)).mean(axis=-1, keepdims=True)

    def predict_files(self, source: Path, destination: Path) -> str:
        files, failures = find_images(source), []
        for file in progress(files, "denoise"):
            try:
                picture = read_picture(file)
            except UserError as error:
                failures.append(str(error))
                continue
            denoised = picture.with_colours(self.predict(picture.pixels[..., : picture.colours]))
            write_picture(denoised, destination / file.relative_to(source))
        done = f"Denoised {len(files) - len(failures):,} of {len(files):,} images."
        if failures:
            raise UserError(f"{done} {listing(failures, most=5)}")
        return done


def as_noisy_colour(grey: np.ndarray) -> np.ndarray:
    """Three channels whose mean is the grey image, and whose noise is independent, as a colour model expects.

    Plain copies would share their noise, which the model takes for detail. Noise of sqrt(3) sigma that sums to zero
    over the channels decorrelates them. Sigma comes from the finest Haar coefficients (Donoho and Johnstone 1994).
    """
    diagonal = np.diff(np.diff(grey, axis=0)[::2], axis=1)[:, ::2] / 2
    sigma = np.median(np.abs(diagonal)) / NORMAL_MAD if diagonal.size else 0.0
    noise = np.random.default_rng(0).standard_normal((*grey.shape[:2], 3), np.float32)
    return grey + np.float32(np.sqrt(3) * sigma) * (noise - noise.mean(axis=-1, keepdims=True))
