"""The one training path: Lightning fits, validates and tests, and item scores become metrics."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pytorch_lightning as pl
from pytorch_lightning.callbacks import Timer
from pytorch_lightning.plugins.environments import LightningEnvironment

from illposed.core.errors import UserError, readable
from illposed.core.learner import Data, Learner, Scores, quiet_lightning
from illposed.lab.config.job import Job, Placement, duration
from illposed.lab.records.run import Point, Run
from illposed.lab.training.callbacks import Checkpoints, Curves, ProgressBar
from illposed.lab.training.parallel import Led, with_helpers

VALIDATIONS = 10


@dataclass(frozen=True)
class Hooks:
    before_checkpoint: Callable[[], None] = lambda: None
    on_checkpoint: Callable[[], None] = lambda: None
    on_validation: Callable[[Point], None] = lambda point: None


class Scoring(pl.Callback):
    """Gathers the item scores of a pass, and reduces them as the method declares."""

    def __init__(self, job: Job, report: Callable[[Point], None]) -> None:
        self.method, self.report = job.method, report
        self.batches: list[pd.DataFrame] = []
        self.scores = pd.DataFrame()
        self.metrics: dict[str, float] = {}

    def on_test_batch_end(self, *context: Any, **index: Any) -> None:
        scores: Scores = context[2]
        names = {key: list(map(readable, own)) for key, own in scores.items() if _are_names(own)}
        self.batches.append(pd.DataFrame(scores | names))
        # Merged as they come. Thousands of small frames would each pin the freed memory around them.
        while len(self.batches) > 1 and len(self.batches[-1]) >= len(self.batches[-2]):
            self.batches[-2:] = [pd.concat(self.batches[-2:], ignore_index=True)]

    on_validation_batch_end = on_test_batch_end

    def on_validation_end(self, trainer: pl.Trainer, module: Any) -> None:
        self.report(self._reduce("val"))

    def on_test_end(self, trainer: pl.Trainer, module: Any) -> None:
        self._reduce("test")

    def _reduce(self, stage: str) -> dict[str, float]:
        self.scores, self.batches = pd.concat(self.batches, ignore_index=True), []
        values = {f"{stage}/{metric.name}": metric(self.scores) for metric in self.method.metrics(list(self.scores))}
        finite = {name: value for name, value in values.items() if math.isfinite(value)}
        self.metrics |= finite
        return finite


def _are_names(column: Any) -> bool:
    """As those of files are, which need not be UTF-8."""
    return isinstance(column, list) and all(isinstance(each, str) for each in column)


def build(job: Job, data: Data) -> Learner:
    pl.seed_everything(job.seed, verbose=False)
    return job.model.build(data, job.seed)


@quiet_lightning()
def compute(
    job: Job, module: Learner, data: Data, placement: Placement, run: Run, hooks: Hooks
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The result, and the item scores of the last stage."""
    curves = Curves(run, hooks.on_validation)
    scoring, checkpoints = (
        Scoring(job, curves.log_validation),
        Checkpoints(run, hooks.before_checkpoint, hooks.on_checkpoint),
    )
    bars = [ProgressBar(curves)] if job.trainer.enable_progress_bar else []
    callbacks, validates = [scoring, curves, *bars, checkpoints], bool(data.val)
    trainer = make_trainer(job, module, placement, validates, callbacks)
    resume = checkpoints.readable()
    if resume is None:
        run.rewind(0)
    fitter = trainer
    if job.trainer.devices > 1:
        with with_helpers(job, placement, resume):
            fitter = make_trainer(job, module, placement, validates, callbacks, Led())
            fitter.fit(module, datamodule=data, ckpt_path=resume, weights_only=True)
            checkpoints.save(fitter)
    elif job.trains:
        trainer.fit(module, datamodule=data, ckpt_path=resume, weights_only=True)
    started = time.perf_counter()
    if validates and curves.validated_at != fitter.global_step:
        trainer.validate(module, datamodule=data, verbose=False)
    validating = time.perf_counter() - started
    if job.trains and fitter is trainer:
        checkpoints.save(trainer)
    started = time.perf_counter()
    if job.tests:
        trainer.test(module, datamodule=data, verbose=False)
    seconds = {"fit": curves.seconds, "test": time.perf_counter() - started if job.tests else 0.0}
    seconds |= {} if job.tests else {"validate": validating}

    if scoring.scores.empty:
        raise UserError("These data have no validation items, and a search may look at nothing else. Give it some.")
    declared = job.method.metrics(list(scoring.scores))
    headline = f"{'test' if job.tests else 'val'}/{declared[0].name}"
    if headline not in scoring.metrics:
        raise UserError(f"The model diverged: {headline} is not a finite number. Try a lower learning rate.")
    result = {
        "metrics": scoring.metrics,
        "seconds": seconds,
        "resumed_from_step": curves.resumed_from,
        "steps": fitter.global_step,
        "headline": headline,
        "declared": {metric.name: {"unit": metric.unit, "better": metric.better} for metric in declared},
    }
    return result, scoring.scores


def make_trainer(
    job: Job,
    module: Learner,
    placement: Placement,
    validates: bool,
    callbacks: list[pl.Callback],
    strategy: Led | None = None,
    val_check_interval: int | None = None,
) -> pl.Trainer:
    settings, steps = job.trainer, job.trainer.max_steps or -1
    limit = duration(settings.max_time) if settings.max_time else None
    batches = steps // module.steps_at_once(steps)
    trainer = pl.Trainer(
        accelerator=placement.device,
        devices=settings.devices if strategy else 1,
        strategy=strategy or "auto",
        use_distributed_sampler=False,
        precision=placement.precision,  # type: ignore[arg-type]
        max_steps=steps,
        max_epochs=-1,
        val_check_interval=val_check_interval or (limit / VALIDATIONS if limit else max(1, batches // VALIDATIONS)),
        check_val_every_n_epoch=None,
        limit_val_batches=None if validates else 0,
        num_sanity_val_steps=0,
        deterministic=settings.deterministic,
        detect_anomaly=settings.detect_anomaly,
        callbacks=[*([Timer(limit, verbose=False)] if limit else []), *callbacks],
        plugins=None if strategy else [LightningEnvironment()],  # under Slurm the launcher requeues, and not Lightning
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    # Lightning would answer SIGTERM by exiting with code 0, unsaved. `interrupts`, or the launcher, answers it.
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
    return trainer
