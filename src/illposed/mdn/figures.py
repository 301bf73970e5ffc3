"""Estimates against measurements on the test rows."""

import math
from typing import Any

import pandas as pd

from illposed.core.plotting import BLUE, GREY, panels, plain
from illposed.core.protocol import Figures
from illposed.mdn.columns import Columns, Target
from illposed.mdn.metrics import metrics

MOST_TARGETS, MOST_POINTS, MOST_INTERVALS = 12, 5000, 60
CAPTIONS = {
    "mdsa": "MdSA {:.1f} %",
    "sspb": "bias {:+.1f} %",
    "slope": "slope {:.2f}",
    "rmse": "RMSE {:.3g}",
    "r2": "R² {:.2f}",
    "coverage90": "{:.0%} inside the 90 % interval",
}


def figures(columns: Columns, scores: pd.DataFrame) -> Figures:
    targets = columns.targets[:MOST_TARGETS]
    across = min(len(targets), 3)
    figure, axes = panels(math.ceil(len(targets) / across), across, size=(4.4, 4.2))
    for panel in axes.flat[len(targets) :]:
        panel.remove()
    for panel, target in zip(axes.flat, targets, strict=False):
        _scatter(panel, target, scores.dropna(subset=f"{target.name}/truth"))
    return {"estimates": figure}


def _scatter(panel: Any, target: Target, scores: pd.DataFrame) -> None:
    shown = scores.iloc[:: math.ceil(len(scores) / MOST_POINTS)]
    truth, estimate = shown[f"{target.name}/truth"], shown[f"{target.name}/estimate"]
    scale = "log" if target.logarithmic else "linear"
    panel.set(xscale=scale, yscale=scale, xlabel="measured", ylabel="estimated")
    panel.set_title(f"{plain(target.name)}, {len(scores):,} test rows")
    ends = [min(truth.min(), estimate.min()), max(truth.max(), estimate.max())]
    panel.plot(ends, ends, color=GREY, linewidth=1)
    panel.scatter(truth, estimate, s=9, color=BLUE, alpha=0.5, linewidths=0)
    panel.set(xlim=panel.get_xlim(), ylim=panel.get_ylim())
    if f"{target.name}/lower" in shown:
        few = shown.iloc[:: math.ceil(len(shown) / MOST_INTERVALS)]
        bars = (few[f"{target.name}/{part}"] for part in ("truth", "lower", "upper"))
        panel.vlines(*bars, color=BLUE, alpha=0.25, linewidth=0.8)
    own = {metric.name.removeprefix(f"{target.name}/"): metric for metric in metrics(list(scores))}
    lines = [caption.format(own[name](scores)) for name, caption in CAPTIONS.items() if name in own]
    panel.text(0.03, 0.97, "\n".join(lines), transform=panel.transAxes, va="top", fontsize=9)
