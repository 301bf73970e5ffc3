"""Callbacks get what Lightning promises them, and only those that merely watch leave the accelerator on."""

import math

import pandas as pd
import pytest
import pytorch_lightning as pl
from pytorch_lightning import callbacks

from illposed.core.errors import UserError
from illposed.mdn.learner import NetworkLearner


@pytest.fixture(autouse=True)
def several_steps_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(NetworkLearner, "FEWEST_BATCHES", 3)
    monkeypatch.chdir(tmp_path)


class Freeze(callbacks.Timer):  # a subclass of a watcher need not be one
    def on_fit_start(self, trainer, module):
        self.before = [each.detach().clone() for each in module.parameters()]
        next(module.parameters()).requires_grad_(False)


class Average(pl.Callback):
    def on_train_start(self, trainer, module):
        self.first = [each.detach().clone() for each in module.parameters()]

    def on_train_end(self, trainer, module):
        for parameter, first in zip(module.parameters(), self.first, strict=True):
            parameter.data.lerp_(first, 0.5)


def test_weights_that_a_callback_freezes_stay_as_they_are(train, simulated):
    freeze = Freeze()
    learner = train(data=simulated(folds=2), trainer={"callbacks": [freeze]})
    assert [a.equal(b) for a, b in zip(learner.parameters(), freeze.before, strict=True)] == [True, False, False]
    with pytest.raises(UserError, match="Every weight is frozen"):
        train(trainer={"callbacks": [Freeze()]})


def test_a_monitor_writes_the_true_step_of_each_rate(train):
    logger, monitor = pl.loggers.CSVLogger("."), callbacks.LearningRateMonitor("step")
    train("mdn/best", trainer={"callbacks": [monitor], "logger": logger, "log_every_n_steps": 1}, kernel_weight=0)
    rates = pd.read_csv(f"{logger.log_dir}/metrics.csv", index_col="step")["lr-Adam"].to_dict()
    assert rates == pytest.approx({step: 0.005 * (1 + math.cos(math.pi * step / 12)) for step in range(12)})


def test_a_checkpoint_that_counts_steps_misses_none(train, tmp_path):
    saving = callbacks.ModelCheckpoint("kept", "{step}", every_n_train_steps=5, save_top_k=-1)
    train(trainer={"callbacks": [saving], "enable_checkpointing": True})
    assert {file.stem for file in (tmp_path / "kept").iterdir()} == {"step=5", "step=10"}


def test_lightnings_watchers_leave_the_accelerator_on(train):
    watchers = [callbacks.EarlyStopping("absent", strict=False), callbacks.Timer()]
    defaults = dict.fromkeys(("enable_checkpointing", "enable_progress_bar", "enable_model_summary"), True)
    assert train(trainer={"callbacks": watchers, **defaults}).accelerator


@pytest.mark.skipif(not hasattr(callbacks, "EMAWeightAveraging"), reason="this Lightning is older")
def test_lightnings_weight_averaging_is_refused(train):
    with pytest.raises(UserError, match="EMAWeightAveraging cannot be used"):
        train(trainer={"callbacks": [callbacks.EMAWeightAveraging()]})


def test_weights_that_a_callback_averages_are_the_ones_calibrated(train):
    model = train("mdn/best", trainer={"callbacks": [Average()]}, kernel_weight=0).model
    widening = model.widening.clone()
    model.calibrate()
    assert model.widening == widening != 1
