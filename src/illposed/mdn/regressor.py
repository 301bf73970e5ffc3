"""What every model of a table does: estimate, score, save and draw."""

from abc import abstractmethod
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from illposed.core.learner import Learner, Scores
from illposed.core.protocol import Figures
from illposed.core.saved import save_model
from illposed.mdn.columns import Columns
from illposed.mdn.config import RegressorConfig
from illposed.mdn.samples import Rows


@dataclass(frozen=True)
class Estimates:
    """Each is (rows, targets) in the table's units. A model with no density has no 90 % interval."""

    estimate: np.ndarray
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None


class Regressor(Learner):
    def __init__(self, config: RegressorConfig, columns: Columns, seed: int) -> None:
        super().__init__()
        self.config, self.columns, self.seed = config, columns, seed

    @abstractmethod
    def estimate(self, x: np.ndarray) -> Estimates:
        """For complete rows (rows, features) in the table's units."""

    def log_density(self, x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
        return None

    def score(self, batch: Rows) -> Scores:
        found, log_density = self.estimate(batch.x), self.log_density(batch.x, batch.y)
        scores: Scores = {"item": batch.item} | ({} if batch.group is None else {"group": batch.group})
        for place, target in enumerate(self.columns.targets):
            truth, estimate = batch.y[:, place], found.estimate[:, place]
            own = {"truth": truth, "estimate": estimate}
            own |= (
                {"log_ratio": np.log(estimate) - np.log(truth)} if target.logarithmic else {"error": estimate - truth}
            )
            if found.lower is not None and found.upper is not None and log_density is not None:
                lower, upper = found.lower[:, place], found.upper[:, place]
                covered = np.where(np.isnan(truth), np.nan, (lower <= truth) & (truth <= upper))
                own |= {"lower": lower, "upper": upper, "covered": covered, "nll": -log_density[:, place]}
            scores |= {f"{target.name}/{name}": values for name, values in own.items()}
        return scores

    def save(self, folder: Path) -> None:
        manifest = {"kind": self.config.kind, "config": self.config.model_dump(), **asdict(self.columns)}
        save_model(folder, self.config.method.name, manifest, self.state_dict())

    def figures(self, data: Any, scores: pd.DataFrame) -> Figures:
        from illposed.mdn.figures import figures

        return figures(self.columns, scores)
