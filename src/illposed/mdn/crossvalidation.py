"""Cross-validated scores and a final model from one run."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from illposed.core.learner import Scores
from illposed.core.protocol import Figures
from illposed.mdn.cohort import Cohort
from illposed.mdn.columns import Columns
from illposed.mdn.data import Lesson, SeenRows, TableData
from illposed.mdn.regressor import Course, Regressor, Stretch
from illposed.mdn.splits import Rows

ONE_BY_ONE = ("cpu",)  # where one batch of all the folds overflows the cache, and takes a fifth longer


class CrossValidated(Course):
    """A model for each fold, which scores the rows that it never saw, and one on all rows, which is the one saved.

    They take their steps together, so budgets, curves and checkpoints work as they do for one. Where they can, they
    are one batch of networks.
    """

    def __init__(self, make: Callable[[Columns], Regressor], data: TableData) -> None:
        super().__init__()
        folds = data.samples.folds
        self.final, self.numbers, self.rows = make(data.columns), list(folds), [fold.rows for fold in folds.values()]
        self.folds: Any = nn.ModuleList(make(fold.columns) for fold in folds.values())
        models: list[Any] = [self.final, *self.folds]
        self.cohort = Cohort(models) if Cohort.suits(models, list(map(len, [data.samples.train, *self.rows]))) else None

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        if self.cohort and self.device.type not in ONE_BY_ONE:
            return [self.cohort.optimiser()]
        return [model.configure_optimizers() for model in (self.final, *self.folds)]

    def steps_at_once(self, max_steps: int) -> int:
        return self.final.steps_at_once(max_steps)

    def begin(self, lesson: Lesson) -> None:
        self.final.begin(lesson)
        for model, rows in zip(self.folds, self.rows, strict=True):
            model.begin(Lesson.of(rows, model.columns).to(self.device))

    def learn(self, optimiser: Any, stretch: Stretch) -> Tensor:
        if self.cohort and self.device.type not in ONE_BY_ONE:
            return self.cohort.learn(optimiser, stretch)
        counted, *others = optimiser
        # Unwrapped, so that Lightning counts the final model's steps alone.
        for model, own in zip(self.folds, others, strict=True):
            model.learn(own.optimizer, stretch)
        return self.final.learn(counted, stretch)

    def calibrate(self) -> None:
        for model in (self.final, *self.folds):
            model.calibrate()

    def score(self, batch: Rows | SeenRows) -> Scores:
        if isinstance(batch, SeenRows) or batch.fold is None:
            return self.final.score(batch)
        parts = []
        for fold in np.unique(batch.fold):
            rows, model = batch[batch.fold == fold], self.folds[self.numbers.index(fold)]
            # Its own rows may have chosen other logarithms, and all folds are scored in the final model's terms.
            with np.errstate(invalid="ignore", divide="ignore"):
                parts.append(pd.DataFrame(self.final.scores_of(rows, model.estimate(rows.x)) | {"fold": fold}))
        return dict(pd.concat(parts).sort_values("item", ignore_index=True).items())

    def save(self, folder: Path) -> None:
        self.final.save(folder)

    def figures(self, data: TableData, scores: pd.DataFrame) -> Figures:
        return self.final.figures(data, scores)
