"""Whether frames are repeats of one picture, and how each must be moved and dimmed to match the others.

Each is compared with the middle frame. Their difference is blurred, which weakens noise far more than it weakens a
change of content, and is measured against the differences between neighbouring pixels, which are mostly noise.
"""

import hashlib
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter
from skimage.measure import block_reduce

from illposed.n2n.bursts.alignment import find_shift, moved, overlap
from illposed.n2n.intensity import NORMAL_MAD
from illposed.n2n.shelf import Stored

BLUR, BLOCK = 2.0, 8
WHITE_NOISE, SMOOTHEST_NOISE = 0.14, 1.0  # blurred over fine differences. A wide-field camera has up to 0.7
UNRELATED = 0.2  # the share of two frames' variance that their difference has
DRIFTED = 1.7  # times as smooth a difference as the nearest frames have
MISALIGNED = 0.3  # pixels, that no edge is blamed for
SIGNIFICANT, MOST_MOVING, DIMMEST = 6.0, 0.2, 0.2


@dataclass(frozen=True)
class Repeats:
    """Distinct frames, aligned but for `fractions` of a pixel. Frame i is about means[i] + gains[i] x one picture."""

    frames: list[Stored]
    fractions: np.ndarray
    gains: np.ndarray  # (frames, channels)
    means: np.ndarray
    moving: np.ndarray  # the pixels where that does not hold
    events: Counter[str]  # how many frames were identical, different and shifted


def find_repeats(frames: list[Stored]) -> Repeats | None:
    """None if the picture changes too much. Only two frames are in memory at a time."""
    shifts, moving, events = _compared(frames)
    whole = {place: shift.round().astype(int) for place, shift in sorted(shifts.items())}
    start = np.max(list(whole.values()), axis=0)
    stop = frames[0].shape[:2] + np.min(list(whole.values()), axis=0)
    aligned = {place: frames[place].cropped(*map(slice, start - shift, stop - shift)) for place, shift in whole.items()}
    distinct = list({hashlib.sha256(frame[...].data).digest(): place for place, frame in aligned.items()}.values())
    events.update(identical=len(aligned) - len(distinct), shifted=sum(bool(each.any()) for each in whole.values()))
    moving, kept = moving[*map(slice, start, stop)], [aligned[place] for place in distinct]
    if events["different"] > len(distinct) or moving.mean() > MOST_MOVING:
        return None
    fractions, anchor = np.array([shifts[place] - whole[place] for place in distinct]), aligned[len(frames) // 2][...]
    gains = np.array([_gain(anchor, frame[...]) for frame in kept])
    means = np.array([frame[...].mean((0, 1), float) for frame in kept], np.float32)
    return Repeats(kept, fractions, gains, means, moving, events)


def _compared(frames: list[Stored]) -> tuple[dict[int, np.ndarray], np.ndarray, Counter[str]]:
    """The shift of each frame that repeats the middle one, the pixels that move, and why other frames do not."""
    centre, events = len(frames) // 2, Counter[str]()
    anchor = frames[centre][...]
    shifts, surprise = {centre: np.zeros(2)}, np.zeros(anchor.shape[:2], np.float32)
    least, usual = np.inf, SMOOTHEST_NOISE
    for place in sorted(range(len(frames)), key=lambda place: abs(place - centre))[1:]:
        shift = find_shift(anchor, frame := frames[place][...])
        there, here = overlap(shift.round().astype(int), anchor.shape)
        difference = _Difference(anchor[there], moved(frame[here], shift - shift.round()))
        if difference.is_nothing:
            events["identical"] += 1
        elif difference.is_unrelated or difference.smoothness > DRIFTED * least:
            events["different"] += 1
        else:
            shifts[place], least = shift, min(least, difference.smoothness)
            surprise[there] = np.maximum(surprise[there], difference.surprise)
            usual = min(usual, float(np.median(difference.surprise)) / NORMAL_MAD)
    return shifts, maximum_filter(surprise > SIGNIFICANT * max(usual, WHITE_NOISE), 7), events


class _Difference:
    def __init__(self, anchor: np.ndarray, frame: np.ndarray) -> None:
        gains = _gain(anchor, frame)
        difference = (frame / gains - anchor).mean(-1)
        difference -= difference.mean()
        blurred, fine = gaussian_filter(difference, BLUR), _fine_variance(difference)
        level, picture = float(fine.mean()), gaussian_filter(anchor.mean(-1), BLUR)
        self.is_nothing = level <= 1e-6 * _fine_variance(anchor.mean(-1)).mean()
        if not self.is_nothing:
            slack = MISALIGNED**2 * np.square(np.gradient(picture)).sum(0)
            self.smoothness = float(np.sqrt(max(blurred.var() - slack.mean(), WHITE_NOISE**2 * level) / level))
            noise = gaussian_filter(fine, 2 * BLUR) + level / 20
            self.surprise = np.abs(blurred) / np.sqrt(noise + slack / (WHITE_NOISE * SIGNIFICANT) ** 2)
            is_blank = not DIMMEST < gains.mean() < 1 / DIMMEST
            is_smooth = self.smoothness > SMOOTHEST_NOISE
            self.is_unrelated = is_blank or (is_smooth and blurred.var() > 2 * UNRELATED * picture.var())


def _fine_variance(image: np.ndarray) -> np.ndarray:
    """Each pixel's estimate of the variance of white noise."""
    return (np.diff(image, axis=0, append=image[-1:]) ** 2 + np.diff(image, axis=1, append=image[:, -1:]) ** 2) / 4


def _gain(anchor: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """The ratio of contrasts, in each channel. Noise does not shrink it, as it would a regression's slope."""
    height, width = (length // BLOCK * BLOCK for length in anchor.shape[:2])
    ours, theirs = (block_reduce(x[:height, :width], (BLOCK, BLOCK, 1), np.mean).std((0, 1)) for x in (frame, anchor))
    return np.divide(ours, theirs, out=np.ones_like(ours), where=(ours > 0) & (theirs > 0))
