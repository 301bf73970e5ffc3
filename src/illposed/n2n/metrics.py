"""PSNR as the authors measure it."""

from collections.abc import Sequence

import numpy as np

from illposed.core.protocol import Metric


def to_bytes(image: np.ndarray) -> np.ndarray:
    """Clip values on [0, 1] and round them to 8 bits, halves up."""
    return np.clip(np.floor(image * 255 + 0.5), 0, 255).astype(np.uint8)


def psnr(image: np.ndarray, clean: np.ndarray) -> float:
    """10 log10(255^2 / MSE) over all pixels and channels, of an image on [0, 1] against clean bytes.

    A perfect image counts as one pixel out by one level, so that a mean over images stays finite.
    """
    if not np.isfinite(image).all():
        return -np.inf
    squared_error = np.square(to_bytes(image).astype(np.int32) - clean).sum(dtype=np.int64)
    return float(10 * np.log10(255**2 * clean.size / max(squared_error, 1)))


def metrics(columns: Sequence[str]) -> list[Metric]:
    return [
        Metric("psnr", ("psnr",), np.mean, "higher", "dB", matched_on=("input_psnr",)),
        Metric("input_psnr", ("input_psnr",), np.mean, None, "dB"),
    ]
