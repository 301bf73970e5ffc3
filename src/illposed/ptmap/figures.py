"""Accuracy over episodes. A cell of a sweep can take less time than a figure, so this one is kept cheap."""

import numpy as np
import pandas as pd

from illposed.core.plotting import BLUE, ORANGE, panels
from illposed.core.protocol import Figures
from illposed.ptmap.metrics import half_interval


def figures(scores: pd.DataFrame, queries: int) -> Figures:
    figure, ((panel,),) = panels(1, 1, size=(5.0, 3.2), fitted=False)
    figure.subplots_adjust(left=0.15, right=0.96, bottom=0.16, top=0.89)
    accuracy = scores["accuracy"].to_numpy()
    edges = (np.arange(queries + 2) - 0.5) * 100 / queries  # a bin for each number of right answers
    panel.stairs(np.histogram(accuracy, edges)[0], edges, fill=True, color=BLUE)
    panel.axvline(accuracy.mean(), color=ORANGE)
    panel.locator_params(nbins=4)
    title = f"Mean accuracy {accuracy.mean():.2f} ± {half_interval(accuracy):.2f} %"
    panel.set(title=title, xlabel="accuracy of an episode (%)", ylabel="episodes")
    return {"episodes": figure}
