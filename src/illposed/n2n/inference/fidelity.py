"""Bounds on what a denoiser may take from an image whose noise has zero mean, so that it stays measurable."""

import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter, minimum_filter, uniform_filter

MEAN_WIDTH, NOISE_WIDTH, SPOT_RADIUS = 25, 33, 3
REACH = MEAN_WIDTH + NOISE_WIDTH // 2 + SPOT_RADIUS + 1
MOST_SIGMAS = 3.0
SIGMA_OVER_TYPICAL = 1.65  # for normal noise
TINY = 1e-6


def faithful(image: np.ndarray, output: np.ndarray) -> np.ndarray:
    """The denoised `output`, corrected towards the noisy `image`. Both are (height, width, channels), with black at 0.

    No spot and no pixel loses more than noise could explain, which saves bright things that the network never met.
    Then what is taken away sums to zero over wide regions, which keeps their means.
    """
    is_live = maximum_filter(image, (3, 3, 1)) > minimum_filter(image, (3, 3, 1))  # and not masked or saturated
    share = np.maximum(_local_mean(is_live.astype(np.float32), NOISE_WIDTH), 1 / NOISE_WIDTH**2)

    def typical(values: np.ndarray) -> np.ndarray:
        """Their usual size nearby: a mean of fourth roots, which a few large values hardly move."""
        return np.square(np.square(_local_mean(np.sqrt(np.sqrt(np.abs(values))) * is_live, NOISE_WIDTH) / share))

    removed = image - output
    sigma = SIGMA_OVER_TYPICAL * typical(removed) + TINY
    light = np.maximum(typical(image), sigma)  # shot noise grows with its square root
    spots = _smoothed(removed)
    limit = MOST_SIGMAS * SIGMA_OVER_TYPICAL * typical(spots) * np.sqrt((_smoothed(image) / light).clip(1))
    removed -= spots - spots.clip(-limit, limit)
    limit = MOST_SIGMAS * sigma * np.sqrt((image / light).clip(1))
    output = image - removed.clip(-limit, limit)

    weights = output.clip(0) + sigma  # by brightness, so that a bright object's error is not paid by its surroundings
    lost = _local_mean(image - output, MEAN_WIDTH) / np.maximum(_local_mean(weights, MEAN_WIDTH), TINY)
    return output + weights * _local_mean(lost, MEAN_WIDTH)


def _smoothed(values: np.ndarray) -> np.ndarray:
    return gaussian_filter(values, 1.0, radius=SPOT_RADIUS, axes=(0, 1))


def _local_mean(values: np.ndarray, width: int) -> np.ndarray:
    return uniform_filter(values, (width, width, 1))
