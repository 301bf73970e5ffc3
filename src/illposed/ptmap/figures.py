"""Accuracy, and what the transform does. A cell of a sweep can take less time than a figure, so these are cheap."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from torch import Tensor, nn

from illposed.core.plotting import BLUE, ORANGE, panels
from illposed.core.protocol import Figures
from illposed.ptmap.metrics import half_interval

MOST_ITEMS, BINS = 200, 60


def figures(scores: pd.DataFrame, queries: int, features: Tensor, transform: nn.Module) -> Figures:
    some = features[:: -(-len(features) // MOST_ITEMS)]
    return {"episodes": _accuracies(scores, queries), "features": _histograms(some, transform(some))}


def _histograms(before: Tensor, after: Tensor) -> Figure:
    figure, (axes,) = panels(1, 2, size=(3.4, 2.8), fitted=False)
    figure.subplots_adjust(left=0.04, right=0.96, bottom=0.12, top=0.88)
    for panel, values, title in zip(axes, (before, after), ("Feature values", "After the transform"), strict=True):
        ends = tuple(np.quantile(values.numpy(), [0.002, 0.998]))
        panel.stairs(*np.histogram(values.numpy(), BINS, ends), fill=True, color=BLUE)
        panel.locator_params(nbins=4)
        panel.set(title=title, yticks=[])
    return figure


def _accuracies(scores: pd.DataFrame, queries: int) -> Figure:
    figure, ((panel,),) = panels(1, 1, size=(5.0, 3.2), fitted=False)
    figure.subplots_adjust(left=0.15, right=0.96, bottom=0.16, top=0.89)
    accuracy = scores["accuracy"].to_numpy()
    edges = (np.arange(queries + 2) - 0.5) * 100 / queries  # a bin for each number of right answers
    panel.stairs(np.histogram(accuracy, edges)[0], edges, fill=True, color=BLUE)
    panel.axvline(accuracy.mean(), color=ORANGE)
    panel.locator_params(nbins=4)
    title = f"Mean accuracy {accuracy.mean():.2f} ± {half_interval(accuracy):.2f} %"
    panel.set(title=title, xlabel="accuracy of an episode (%)", ylabel="episodes")
    return figure
