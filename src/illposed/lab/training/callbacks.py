"""What goes on beside training: curves, checkpoints and the progress bar."""

import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch

from illposed.core.errors import UserError
from illposed.core.io.files import replacing
from illposed.core.learner import budget_spent
from illposed.core.progress import progress
from illposed.lab.records.run import Point, Run
from illposed.lab.training import interrupts

log = logging.getLogger(__name__)
CURVE_POINTS = 100
CHECKPOINT_SECONDS = 8.0
MOST_TIME_ON_CHECKPOINTS = 0.03


class Curves(pl.Callback):
    """Writes `metrics.jsonl` and keeps the training clock. Losses stay on the device between points."""

    def __init__(self, run: Run, on_validation: Callable[[Point], None]) -> None:
        self.run, self.on_validation = run, on_validation
        self.seconds, self.step, self.resumed_from, self.validated_at = 0.0, 0, 0, -1
        self.losses: list[torch.Tensor] = []
        self.latest: Point = {}
        self.bucket, self.zero = 0, 0.0

    def state_dict(self) -> dict[str, Any]:
        self._log_loss()  # so that a diverged model is never saved
        return {"seconds": self.seconds, "step": self.step, "points": len(self.run.curves())}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seconds, self.step, self.resumed_from = state["seconds"], state["step"], state["step"]
        self.run.rewind(state["points"])
        log.info("Continuing from step %s.", f"{self.step:,}")

    def on_train_start(self, trainer: pl.Trainer, module: Any) -> None:
        self.zero = time.perf_counter() - self.seconds

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, outputs: Any, *batch: Any) -> None:
        self.seconds, self.step = time.perf_counter() - self.zero, trainer.global_step
        self.losses.append(outputs["loss"])
        if (bucket := int(budget_spent(trainer) * CURVE_POINTS)) != self.bucket or len(self.losses) >= 1000:
            self.bucket = bucket
            self._log_loss()

    def log_validation(self, metrics: Point) -> None:
        self.validated_at = self.step
        self.on_validation(self._log(metrics))

    def _log_loss(self) -> None:
        if self.losses:
            loss, self.losses = torch.stack(self.losses).mean().item(), []
            if not math.isfinite(loss):
                raise UserError(
                    f"Training diverged: the loss is {loss} by step {self.step:,}. Try a lower learning rate."
                )
            self._log({"train/loss": loss})

    def _log(self, values: Point) -> Point:
        self.latest |= dict(list(values.items())[:1])
        point = {"step": self.step, "seconds": self.seconds} | values
        self.run.log(point)
        return point


class Checkpoints(pl.Callback):
    """Saves every few seconds, less often if saving is slow, and when asked to stop."""

    def __init__(self, run: Run, before_saving: Callable[[], None], on_saved: Callable[[], None]) -> None:
        self.path, self.before_saving, self.on_saved = run.checkpoint, before_saving, on_saved
        self.due = time.perf_counter() + CHECKPOINT_SECONDS

    def readable(self) -> Path | None:
        if not self.path.exists():
            return None
        try:
            torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception as error:
            log.warning("The checkpoint cannot be read (%s), so training starts again.", type(error).__name__)
            return None
        return self.path

    def save(self, trainer: pl.Trainer, then: Callable[[], None] = lambda: None) -> None:
        started = time.perf_counter()
        self.before_saving()
        with replacing(self.path) as draft:
            trainer.save_checkpoint(draft, weights_only=False)
        then()
        now = time.perf_counter()
        self.due = now + max(CHECKPOINT_SECONDS, (now - started) / MOST_TIME_ON_CHECKPOINTS)

    def on_train_batch_end(self, trainer: pl.Trainer, *batch: Any) -> None:
        if interrupts.is_requested():
            self.save(trainer)
            raise interrupts.Interrupted
        if time.perf_counter() >= self.due:
            self.save(trainer, self.on_saved)  # timed together, or a slow tracking server would hold up every step

    def on_test_batch_end(self, *batch: Any, **index: Any) -> None:
        if interrupts.is_requested():
            raise interrupts.Interrupted


class ProgressBar(pl.Callback):
    FORMAT = "{desc} {percentage:3.0f}%|{bar:20}| {elapsed}<{remaining}{postfix}"

    def __init__(self, curves: Curves) -> None:
        self.curves = curves
        self.bar: Any = None

    def on_train_start(self, trainer: pl.Trainer, module: Any) -> None:
        self.bar = progress(
            None, "train", total=1.0, initial=budget_spent(trainer), bar_format=self.FORMAT, smoothing=0
        )

    def on_train_batch_end(self, trainer: pl.Trainer, *batch: Any) -> None:
        latest = "".join(f", {name} {value:.4g}" for name, value in self.curves.latest.items())
        self.bar.set_postfix_str(f"step {trainer.global_step:,}{latest}", refresh=False)
        self.bar.update(min(budget_spent(trainer), 0.9999) - self.bar.n)

    def on_test_start(self, trainer: pl.Trainer, module: Any) -> None:
        self.bar = progress(None, "test", total=trainer.num_test_batches[0], bar_format=self.FORMAT)

    def on_test_batch_end(self, *batch: Any, **index: Any) -> None:
        self.bar.update()

    def on_exception(self, *context: Any) -> None:
        if self.bar is not None:
            self.bar.close()

    on_train_end = on_test_end = on_exception  # type: ignore[assignment]
