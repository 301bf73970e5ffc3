"""The paper's module on its own, and our model under Lightning's features."""

import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import LearningRateMonitor
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from illposed.n2n.losses import AnnealedL0, l1, l2
from illposed.n2n.module import Noise2Noise

QUIET = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)


@pytest.mark.parametrize(("loss", "statistic"), [(l2, 0.44), (l1, 0.33), (AnnealedL0(0.2, 0.3, 0.01), 0.2)])
def test_each_loss_finds_its_statistic_of_the_targets_under_a_plain_trainer(loss, statistic):
    targets = torch.cat([torch.full((400,), 0.2), torch.linspace(0.2, 1, 600)]).view(1, 1, 1, -1)
    pairs = DataLoader(TensorDataset(torch.full_like(targets, 0.5), targets))
    module = Noise2Noise(nn.Conv2d(1, 1, 1), loss, lr=0.05)
    nn.init.zeros_(module.network.bias)
    pl.Trainer(accelerator="cpu", max_steps=150, **QUIET).fit(module, pairs)
    assert module(torch.full((1, 1, 1, 1), 0.5)).item() == pytest.approx(statistic, abs=0.03)


def test_runs_take_the_papers_training_step(train, monkeypatch):
    _, before = train(balance=None)
    monkeypatch.setattr(Noise2Noise, "risk", lambda self, outputs, targets, mask: 3 * l2(outputs, targets).mean())
    _, after = train(balance=None)
    assert after.losses[0] == pytest.approx(3 * before.losses[0])


def test_a_monitor_shows_the_rates_that_the_steps_used(train):
    monitor = LearningRateMonitor("step")
    options = {"callbacks": [monitor], "logger": pl.loggers.CSVLogger("."), "log_every_n_steps": 1}
    _, watch = train(trainer=options, steps=5, warmup=0.4, rampdown=0.4)
    adam, muon = map(list, zip(*watch.rates, strict=True))
    assert adam == pytest.approx([2e-3 * factor for factor in (0.01, 0.51, 1, 1, 0.5)])
    assert muon == pytest.approx([2.5 * rate for rate in adam])
    assert [rates[-5:] for rates in monitor.lrs.values()] == [adam, muon]


def test_overfitting_repeats_batches_and_accumulating_does_not(train):
    a, b, c, d = train(trainer={"overfit_batches": 2})[1].inputs
    assert a.equal(c) and b.equal(d) and not a.equal(b)
    accumulated = train(trainer={"accumulate_grad_batches": 2}, steps=2)[1].inputs
    assert torch.stack(accumulated).equal(torch.stack(train()[1].inputs))


@pytest.mark.parametrize("muon", [None, 2.5])
def test_the_trainers_clipping_replaces_the_recipes_under_bfloat16(train, muon):
    norms = []

    class Norm(pl.Callback):
        def on_train_batch_end(self, trainer, module, *batch):
            norms.append(module.network.output.weight.grad.norm().item())

    options = {"precision": "bf16-mixed", "gradient_clip_val": 1e-5, "callbacks": [Norm()]}
    train(trainer=options, steps=1, muon=muon, gradient_clip=1e-9)
    assert norms == pytest.approx([1e-5], rel=0.1)


def test_a_fast_dev_run_takes_one_step(train):
    assert len(train(trainer={"fast_dev_run": True})[1].losses) == 1
