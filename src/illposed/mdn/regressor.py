"""What every model of a table does: learn, estimate, score, save and draw."""

from abc import abstractmethod
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from illposed.core.learner import Learner, Scores, budget_spent, generator
from illposed.core.precision import full_precision
from illposed.core.protocol import Figures
from illposed.core.saved import save_model
from illposed.mdn.columns import Columns
from illposed.mdn.config import EstimatorConfig
from illposed.mdn.data import Lesson, SeenRows, TableData
from illposed.mdn.density import Density
from illposed.mdn.expansion import Expansion
from illposed.mdn.novelty import Novelty
from illposed.mdn.splits import Rows

WEIGHTS, BAGS, ORDER, NOISE, WAVES, KERNEL, NOVELTY = range(7)  # random streams


@dataclass(frozen=True)
class Estimates:
    """Each array is (rows, targets) in the table's units. A model with no density has no 90 % interval."""

    estimate: np.ndarray  # NaN where a formula fails
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    density: Density | None = None


@dataclass(frozen=True)
class Stretch:
    """The optimiser steps of one `training_step`."""

    steps: range
    spent: float  # the share of the budget that is gone
    precision: torch.dtype | None = None  # of a network's layers, if it is reduced


class Estimator(Learner):
    """Anything that gives estimates for rows, trained or not."""

    def __init__(self, config: EstimatorConfig, columns: Columns, seed: int) -> None:
        super().__init__()
        self.config, self.columns, self.seed = config, columns, seed

    @abstractmethod
    def estimate(self, x: np.ndarray) -> Estimates:
        """For complete rows (rows, features) in the table's units."""

    def is_novel(self, x: np.ndarray) -> np.ndarray:
        return np.zeros(len(x), bool)

    def out_of_bag(self, places: np.ndarray) -> np.ndarray | None:
        """Estimates of training rows by those members that did not train on them."""
        return None

    def score(self, batch: Rows | SeenRows) -> Scores:
        if isinstance(batch, Rows):
            return self.scores_of(batch, self.estimate(batch.x))
        if (found := self.out_of_bag(batch.places)) is None:
            return {"item": batch.rows.item}
        has_estimate = ~np.isnan(found).any(axis=1)
        return self.scores_of(batch.rows[has_estimate], Estimates(found[has_estimate]))

    def scores_of(self, rows: Rows, found: Estimates) -> Scores:
        each = {"truth": rows.y, "estimate": found.estimate}
        if found.density and found.lower is not None and found.upper is not None:
            covered = np.where(np.isnan(rows.y), np.nan, (found.lower <= rows.y) & (rows.y <= found.upper))
            each |= {"lower": found.lower, "upper": found.upper, "covered": covered}
            each |= {"nll": -found.density.log_pdf(rows.y), "level": found.density.cdf(rows.y)}
        scores: Scores = {"item": rows.item} | ({} if rows.group is None else {"group": rows.group})
        for place, target in enumerate(self.columns.targets):
            own = {name: values[:, place] for name, values in each.items()}
            if target.logarithmic:  # a failure counts as infinitely wrong
                own["log_ratio"] = np.nan_to_num(np.log(own["estimate"]), nan=-np.inf) - np.log(own["truth"])
            else:
                own["error"] = own["estimate"] - own["truth"]
            scores |= {f"{target.name}/{name}": values for name, values in own.items()}
        return scores

    def save(self, folder: Path) -> None:
        manifest = {"kind": self.config.kind, "config": self.config.model_dump(), **asdict(self.columns)}
        manifest["own_code"] = self.own_code()
        save_model(folder, self.config.method.name, manifest, self.state_dict())

    def figures(self, data: TableData, scores: pd.DataFrame) -> Figures:
        from illposed.mdn.figures import figures

        return figures(self.columns, scores)


class Course(Learner):
    """How Lightning's loop drives `begin`, `learn` and `calibrate`, which need no Trainer themselves."""

    def __init__(self) -> None:
        super().__init__()
        self.automatic_optimization, self.has_begun = False, False

    @abstractmethod
    def begin(self, lesson: Lesson) -> None:
        """Fit whatever needs no steps. A resumed run does this again, so it must give the same result."""

    @abstractmethod
    def learn(self, optimiser: Any, stretch: Stretch) -> Tensor:
        """Take these steps, and return the loss."""

    def calibrate(self) -> None:
        """Settle what depends on the weights as they now are."""

    def training_step(self, lesson: Lesson, batch_idx: int) -> Tensor:
        first, last = self.global_step, self.trainer.max_steps
        steps = range(first, first + self.steps_at_once(last))[: last - first if last > 0 else None]
        with torch.no_grad(), full_precision(self.device) as reduced:  # kernels and mixtures need all their digits
            self._begin_once()
            return self.learn(self.optimizers(), Stretch(steps, budget_spent(self.trainer), reduced))

    def on_fit_end(self) -> None:
        self._begin_once()
        with torch.no_grad():
            self.calibrate()

    def on_validation_start(self) -> None:
        if self.trainer.state.fn == "fit":
            self._begin_once()  # Lightning's sanity check comes before the first step
            if len(self._data.samples.val):
                self.on_fit_end()

    @property
    def _data(self) -> TableData:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def _begin_once(self) -> None:
        if not self.has_begun:
            with torch.no_grad():
                self.begin(self._data.train.to(self.device))
            self.has_begun = True


class Regressor(Estimator, Course):
    """An estimator that learns from a table."""

    def __init__(self, config: EstimatorConfig, columns: Columns, seed: int) -> None:
        super().__init__(config, columns, seed)
        self.logarithms, self.novelty = Expansion(columns, logarithms=True), Novelty()

    def begin(self, lesson: Lesson) -> None:
        self.lesson = lesson
        self.novelty.fit(self.logarithms(lesson.x.T).T, lesson.own, generator(self.seed, NOVELTY))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD([torch.zeros(1, requires_grad=True)])  # Lightning counts steps through an optimiser

    def is_novel(self, x: np.ndarray) -> np.ndarray:
        return self.novelty(self.logarithms(self.encoded(x)).T).cpu().numpy()

    def encoded(self, x: np.ndarray) -> Tensor:
        """From (rows, features) in the table's units to (features, rows) in standard ones."""
        return torch.from_numpy(self.columns.encode_features(x)).to(self.device).T.contiguous()
