"""Crops of test images: noisy, denoised, clean, and what was taken away."""

import itertools
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from illposed.core.plotting import panels, plain
from illposed.core.protocol import Figures
from illposed.n2n.data import Example
from illposed.n2n.metrics import to_bytes

MOST_IMAGES, SIDE = 3, 160


def figures(denoise: Callable[[np.ndarray], np.ndarray], examples: Iterable[Example], scores: pd.DataFrame) -> Figures:
    shown = list(itertools.islice(examples, MOST_IMAGES))
    figure, axes = panels(len(shown), 4, size=(2.3, 2.5))
    for row, example, score in zip(axes, shown, scores.itertuples(), strict=False):
        top, left = (max(0, (length - SIDE) // 2) for length in example.clean.shape[:2])
        output = denoise(example.noisy)
        views = {
            f"input, {score.input_psnr:.1f} dB": example.noisy,
            f"output, {score.psnr:.1f} dB": output,
            "clean": example.clean / 255,
            "removed": example.noisy - output + 0.5,
        }
        for panel, (title, image) in zip(row, views.items(), strict=True):
            crop = to_bytes(image[top : top + SIDE, left : left + SIDE])
            panel.imshow(crop, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
            panel.set(xticks=[], yticks=[], frame_on=False)
            panel.set_title(title, fontsize=10)
        row[0].set_ylabel(plain(example.name[-28:]), fontsize=9)
    return {"denoised": figure}
