"""A small picture of a map, gathered as its strips pass."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from illposed.core.io.files import replacing
from illposed.mdn.data.columns import Target

MOST_PIXELS, MOST_TARGETS = 1000, 5
LAND = "#f2f2f2"


class QuickLook:
    def __init__(self, shape: tuple[int, int], is_south_up: bool) -> None:
        self.shape, self.is_south_up, self.stride = shape, is_south_up, math.ceil(max(shape) / MOST_PIXELS)
        self.strips: list[np.ndarray] = []

    def add(self, top: int, estimates: np.ndarray, is_flagged: np.ndarray) -> None:
        kept = np.s_[..., -top % self.stride :: self.stride, :: self.stride]
        flags = np.where(is_flagged[kept], 1, np.where(np.isnan(estimates[0][kept]), np.nan, 0))
        self.strips.append(np.concatenate([estimates[:MOST_TARGETS][kept], flags[None]]))

    def save(self, targets: Sequence[Target], title: str, path: Path) -> None:
        from matplotlib.colors import ListedColormap

        from illposed.core.plotting import BLUE, ORANGE, label_logarithms, panels, plain

        *estimates, flags = np.concatenate(self.strips, axis=1)
        (height, width), count = self.shape, len(estimates) + 1
        across = 2 if count == 4 else min(count, 3)
        size = (5.6, float(np.clip(4.4 * height / width, 2, 7)) + 0.8)
        figure, axes = panels(math.ceil(count / across), across, size)
        figure.suptitle(plain(title))
        placed = {"interpolation": "nearest", "origin": "lower" if self.is_south_up else "upper"}
        for panel in axes.flat:
            panel.set(facecolor=LAND, xticks=[], yticks=[])
            panel.spines[:].set_visible(False)
        for panel, target, values in zip(axes.flat, targets, estimates, strict=False):
            panel.set_title(plain(target.name))
            if (found := values[np.isfinite(values)]).size:
                low, high = np.quantile(found, [0.02, 0.98])
                is_wide = target.logarithmic and high > 5 * low > 0
                image = panel.imshow(values, norm="log" if is_wide else "linear", vmin=low, vmax=high, **placed)
                scale = figure.colorbar(image, extend="both", shrink=0.8).ax.yaxis
                if is_wide:
                    label_logarithms(scale)
        panel = axes.flat[count - 1]
        panel.set_title("flag")
        image = panel.imshow(flags, cmap=ListedColormap([BLUE, ORANGE]), vmin=0, vmax=1, **placed)
        figure.colorbar(image, shrink=0.3, aspect=5).set_ticks([0.25, 0.75], labels=["none", "flagged"])
        for panel in axes.flat[count:]:
            panel.remove()
        with replacing(path) as draft:
            figure.savefig(draft)
