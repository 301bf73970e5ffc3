"""Validating and testing: when it happens, and how item scores, or what a module logs, become the run's metrics."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pytorch_lightning as pl
import torch

from illposed.core.errors import UserError, readable
from illposed.core.learner import NEW_HEADLINE, Scores, budget_spent
from illposed.core.parts import Part
from illposed.core.protocol import Method, Metric
from illposed.lab.plain.config import direction_of, headline_of
from illposed.lab.records.run import Point
from illposed.lab.training.curves import Curves, publish

VALIDATIONS = 10
NEVER = 2**62  # batches
HEADLINE = "val/headline"  # a name for callbacks to monitor, whatever the method


@dataclass(frozen=True)
class Validation:
    """One pass over the validation items."""

    metrics: Point
    headline: str | None  # None if there was nothing to score
    step: int
    spent: float  # the share of the budget that was gone


@dataclass(frozen=True)
class OwnMetric:
    function: Callable[..., Any]
    better: Any
    unit: str

    @classmethod
    def of(cls, name: str, part: Part) -> "OwnMetric":
        arguments = dict(part.arguments)
        better, unit = arguments.pop("better", direction_of(name)), arguments.pop("unit", "")
        if better not in ("lower", "higher", None):
            raise UserError(f"metrics.{name}.better cannot be {better!r}: it should be lower or higher.")
        return cls(Part(part.target, arguments).function(), better, str(unit))


class Scoring(pl.Callback):
    """Gathers the item scores of a pass and reduces them as the method declares. With no method, it takes the logs."""

    def __init__(
        self, method: Method | None, own: dict[str, OwnMetric], curves: Curves, report: Callable[[Validation], None]
    ) -> None:
        self.method, self.own, self.curves, self.report = method, own, curves, report
        self.batches: list[pd.DataFrame] = []
        self.scores = pd.DataFrame()  # of the latest pass
        self.declared: list[Metric] = []
        self.metrics: Point = {}
        self.validated_at = -1

    @property
    def headline(self) -> tuple[str, Any] | None:
        """The name of the latest validation's headline metric, and which way it is better."""
        if self.method:
            return (f"val/{self.declared[0].name}", self.declared[0].better) if self.declared else None
        name = headline_of(list(self.curves.validated)) if self.curves.validated else None
        return (name, direction_of(name)) if name else None

    def on_test_batch_end(self, trainer: pl.Trainer, module: Any, scores: Scores, *batch: Any, **index: Any) -> None:  # type: ignore[override]
        if not self.method or trainer.sanity_checking:
            return
        names = {key: list(map(readable, own)) for key, own in scores.items() if _are_names(own)}
        self.batches.append(pd.DataFrame(scores | names))
        # Merged as they come. Thousands of small frames would each pin the freed memory around them.
        while len(self.batches) > 1 and len(self.batches[-1]) >= len(self.batches[-2]):
            self.batches[-2:] = [pd.concat(self.batches[-2:], ignore_index=True)]

    on_validation_batch_end = on_test_batch_end  # type: ignore[assignment]

    def on_validation_epoch_end(self, trainer: pl.Trainer, module: Any) -> None:
        if self.batches:
            publish(trainer, self._reduce("val"))

    def on_validation_end(self, trainer: pl.Trainer, module: Any) -> None:
        """This comes before the same hook of the user's callbacks, and after the module's own logs are complete."""
        if trainer.sanity_checking:
            return
        name, better = self.headline or (None, None)
        if (value := self.curves.validated.get(name or "")) is not None:
            trainer.callback_metrics[HEADLINE] = trainer.callback_metrics[NEW_HEADLINE] = torch.tensor(value)
            for config in trainer.lr_scheduler_configs:
                if config.monitor == NEW_HEADLINE:
                    _point_towards(config.scheduler, better)
        self.validated_at = trainer.global_step
        self.report(Validation(dict(self.curves.validated), name, trainer.global_step, budget_spent(trainer)))

    def on_test_epoch_end(self, trainer: pl.Trainer, module: Any) -> None:
        if self.batches:
            publish(trainer, self._reduce("test"))

    def _reduce(self, stage: str) -> Point:
        assert self.method
        self.scores, self.batches = pd.concat(self.batches, ignore_index=True), []
        columns = list(self.scores)
        self.declared = self.method.metrics([column for column in columns if column not in self.own])
        for name, own in self.own.items():
            found = self.method.own_metrics(name, own.function, columns)
            if any(name == metric.name.rpartition("/")[2] for metric in self.method.metrics(columns)):
                raise UserError(f"{self.method.name} has a metric called {name} already. Give yours another name.")
            if not found and stage == "test":
                raise UserError(
                    f"metrics.{name} cannot be computed: this model and its data give it no truth to go by."
                )
            self.declared = [*self.declared, *(replace(each, better=own.better, unit=own.unit) for each in found)]
        values = {f"{stage}/{metric.name}": metric(self.scores) for metric in self.declared}
        self.metrics |= values
        return values


def _point_towards(plateau: Any, better: str | None) -> None:
    """ReduceLROnPlateau is made before it is known which metric is the headline, and which way that is better."""
    plateau.mode = "max" if better == "higher" else "min"
    if not math.isfinite(plateau.best):
        plateau.best = -math.inf if better == "higher" else math.inf


def _are_names(column: Any) -> bool:
    """Whether a column holds text, such as file names, which need not be valid UTF-8."""
    return isinstance(column, list) and all(isinstance(each, str) for each in column)


class TenValidations(pl.Callback):
    """Validates after each tenth of the budget, be that in steps or in time, and in every process at the same step."""

    def __init__(self) -> None:
        self.done = 0

    def state_dict(self) -> dict[str, Any]:
        return {"done": self.done}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.done = state["done"]

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, *batch: Any) -> None:
        tenths = int(module.budget_progress() * VALIDATIONS + 1e-9)
        trainer.val_check_batch = 1 if tenths > self.done else NEVER
        self.done = tenths
