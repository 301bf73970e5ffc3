"""How far one frame has shifted from another. Only targets are interpolated: in an input that would blur the noise."""

import numpy as np
from scipy import ndimage
from skimage.registration import phase_cross_correlation

from illposed.n2n.data.windows import Window, centre_window

MATCHED_SIDE, LEAST_SHIFT, LEAST_CORRELATION = 512, 0.15, 0.3


def find_shift(anchor: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """How far the frame must move to meet the anchor. It is zero unless moving gives a plainly better match."""
    window, none = centre_window(anchor.shape, MATCHED_SIDE), np.zeros(2)
    first, second = (_details(despiked(image[window]).mean(-1)) for image in (anchor, frame))
    if not (first.any() and second.any()):
        return none
    first, second = first / first.std(), second / second.std()
    shift = phase_cross_correlation(first, second, upsample_factor=20, normalization=None)[0]
    if (np.abs(shift) > np.array(first.shape) // 4).any() or np.abs(shift).max() < LEAST_SHIFT:
        return none
    there, here = overlap(shift.round().astype(int), first.shape)
    before, after = (first * second).mean(), (first[there] * second[here]).mean()
    by_chance = 20 / np.sqrt(first.size)  # what the best of all shifts gains on noise alone
    if np.abs(shift).max() < 1:
        return shift if after > LEAST_CORRELATION + by_chance else none
    return shift if 1 - after < (1 - by_chance) * (1 - before) else none


def despiked(image: np.ndarray) -> np.ndarray:
    """The image without hot pixels and cosmic rays, which stand alone and far above the picture."""
    low, high = np.quantile(image[::2, ::2], [0, 0.99])
    if image.max() <= (bright := 3 * high - 2 * low) or high == low:
        return image
    around = ndimage.maximum_filter(image, footprint=np.arange(9).reshape(3, 3, 1) != 4, mode="mirror")
    return np.where(image - low > 5 * (around - low) + (bright - low), around, image)


def _details(image: np.ndarray) -> np.ndarray:
    image = image - image.mean()
    return ndimage.gaussian_filter(image, 1) - ndimage.gaussian_filter(image, 8)


def overlap(shift: np.ndarray, shape: tuple[int, ...]) -> tuple[Window, Window]:
    """The same part of the picture in the anchor, and in a frame that must move by whole pixels to meet it."""

    def window(down: int, across: int) -> Window:
        return slice(max(0, down), shape[0] + min(0, down)), slice(max(0, across), shape[1] + min(0, across))

    return window(*shift), window(*-shift)


def moved(image: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    """Shifts (height, width, channels) by a fraction of a pixel, with cubic splines."""
    if not fraction.any():
        return image
    return np.stack([ndimage.shift(plane, fraction, mode="reflect") for plane in np.moveaxis(image, -1, 0)], axis=-1)
