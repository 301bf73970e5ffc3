"""Crops of test images: noisy, denoised, the reference, and what was taken away."""

import itertools
from collections.abc import Iterable

import numpy as np
import pandas as pd

from illposed.core.plotting import panels, plain
from illposed.core.protocol import Figures
from illposed.n2n.data import Example, middle
from illposed.n2n.metrics import to_bytes
from illposed.n2n.restorer import Restorer

MOST_IMAGES, SIDE = 3, 160


def figures(model: Restorer, examples: Iterable[Example], scores: pd.DataFrame) -> Figures:
    stride = max(1, len(scores) // MOST_IMAGES)
    shown = list(itertools.islice(zip(examples, scores.itertuples(), strict=True), 0, stride * MOST_IMAGES, stride))
    figure, axes = panels(len(shown), 4, size=(2.3, 2.5))
    for row, (example, score) in zip(axes, shown, strict=True):
        noisy, output, reference = example.views(model)
        views = {
            f"input, {score.input_psnr:.1f} dB": noisy,
            f"output, {score.psnr:.1f} dB": output,
            example.reference: reference,
            "removed": noisy - output + 0.5,
        }
        for panel, (title, image) in zip(row, views.items(), strict=True):
            crop = to_bytes(np.nan_to_num(image[middle(image.shape, SIDE)], nan=1))
            panel.imshow(crop, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
            panel.set(xticks=[], yticks=[], frame_on=False)
            panel.set_title(title, fontsize=10)
        row[0].set_ylabel(plain(example.name[-28:]), fontsize=9)
    return {"denoised": figure}
