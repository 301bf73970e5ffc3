"""`callbacks=early_stopping`."""

from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import EarlyStopping

from illposed.core.errors import UserError, suggestion
from illposed.lab.plain.config import direction_of
from illposed.lab.training.scoring import HEADLINE, Scoring


class StopEarly(EarlyStopping):
    """Lightning's EarlyStopping, which by default watches the run's headline metric, and knows which way is better."""

    def __init__(
        self, monitor: str | None = None, mode: str | None = None, min_delta: float = 0.0, **options: Any
    ) -> None:
        super().__init__(monitor or HEADLINE, min_delta, mode=mode or "min", check_on_train_epoch_end=False, **options)
        self.needs_mode = mode is None

    @property
    def state_key(self) -> str:
        return f"StopEarly({self.monitor})"  # without the mode, which a resumed run has yet to find out

    def on_validation_end(self, trainer: pl.Trainer, module: Any) -> None:
        if trainer.sanity_checking or trainer.state.fn != "fit":
            return
        scoring = next(each for each in trainer.callbacks if isinstance(each, Scoring))  # type: ignore[attr-defined]
        if self.monitor not in trainer.callback_metrics:
            known = suggestion(self.monitor, [*scoring.curves.validated, *scoring.curves.trained])
            raise UserError(f"Early stopping has no {self.monitor} to watch. {known or 'Give it validation data.'}")
        if self.needs_mode:
            self._take_mode_from(scoring)
        super().on_validation_end(trainer, module)

    def _take_mode_from(self, scoring: Scoring) -> None:
        known = {f"val/{metric.name}": metric.better for metric in scoring.declared}
        known[HEADLINE] = scoring.headline[1] if scoring.headline else None
        if not (better := known.get(self.monitor, direction_of(self.monitor))):
            raise UserError(f"Say which way {self.monitor} is better: callbacks.early_stopping.mode=min or max.")
        if better == "higher":
            self.mode, self.min_delta = "max", abs(self.min_delta)
            self.best_score = self.best_score if self.best_score.isfinite() else torch.tensor(-torch.inf)
        self.needs_mode = False
