"""Two bounds on what a denoiser may take from an image whose noise has zero mean, so that it stays measurable."""

import numpy as np
from scipy.ndimage import uniform_filter

MEAN_WIDTH, NOISE_WIDTH = 25, 33
REACH = MEAN_WIDTH + NOISE_WIDTH // 2
MOST_SIGMAS, ALWAYS_ALLOWED = 3.0, 0.3
SIGMA_OVER_TYPICAL = 1.65  # for normal noise


def faithful(image: np.ndarray, output: np.ndarray) -> np.ndarray:
    """Both are (height, width, channels), with black at 0 and white near 1.

    No pixel loses more than noise could explain, which saves bright spots that the network never met. Then what is
    taken away sums to zero over wide regions, which keeps their means.
    """
    removed = image - output
    sigma = SIGMA_OVER_TYPICAL * _typical(np.abs(removed))
    photons = image / np.maximum(np.maximum(_typical(image.clip(0)), sigma), 1e-6)  # shot noise grows with the light
    limit = np.maximum(MOST_SIGMAS * sigma * np.sqrt(photons.clip(1)), ALWAYS_ALLOWED)
    removed = removed.clip(-limit, limit)
    return image - removed + _around(_around(removed, MEAN_WIDTH), MEAN_WIDTH)


def _typical(values: np.ndarray) -> np.ndarray:
    """A local mean of fourth roots, which a few large values hardly move."""
    return np.square(np.square(_around(np.sqrt(np.sqrt(values)), NOISE_WIDTH)))


def _around(values: np.ndarray, width: int) -> np.ndarray:
    return uniform_filter(values, (width, width, 1))
