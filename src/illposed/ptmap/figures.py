"""Accuracy over episodes, and what the power transform does to the features."""

import numpy as np
import pandas as pd
from torch import Tensor, nn

from illposed.core.plotting import BLUE, GREY, ORANGE, panels
from illposed.core.protocol import Figures
from illposed.ptmap.metrics import half_interval

ITEMS_SHOWN = 1000


def figures(features: Tensor, transform: nn.Module, scores: pd.DataFrame) -> Figures:
    figure, ((episodes, values),) = panels(1, 2)
    accuracy = scores["accuracy"].to_numpy()
    levels, counts = np.unique(accuracy, return_counts=True)
    episodes.bar(levels, counts, width=0.85 * min(np.diff(levels), default=1), color=BLUE)
    episodes.axvline(accuracy.mean(), color=ORANGE)
    title = f"{accuracy.mean():.2f} ± {half_interval(accuracy):.2f} %"
    episodes.set(title=title, xlabel="accuracy of an episode (%)", ylabel="episodes")

    sample = features[:: max(1, len(features) // ITEMS_SHOWN)]
    for label, shown, colour in (("before", nn.functional.normalize(sample), GREY), ("after", transform(sample), BLUE)):
        values.hist(shown.flatten().cpu().numpy(), bins=30, histtype="step", color=colour, label=label, log=True)
    values.set(title="The power transform", xlabel="feature value, at unit length", ylabel="count")
    values.legend(frameon=False)
    return {"episodes": figure}
