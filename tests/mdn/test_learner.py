"""A user's own parts, and Lightning's features."""

import math
from functools import partial, partialmethod
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader

from illposed.core.errors import UserError
from illposed.core.fitting import fit, recipe
from illposed.mdn.fast.adam import FlatAdam
from illposed.mdn.mixture import Mixture
from illposed.mdn.module import MDN
from illposed.mdn.network import BatchedMlp
from illposed.mdn.predict import TablePredictor

OWN = """
from torch import nn
from illposed.mdn.module import MDN

def Noisy(in_features, out_features, dropout=0.3):
    hidden = nn.LazyLinear(16), nn.BatchNorm1d(16), nn.GELU(), nn.Dropout(dropout)
    return nn.Sequential(*hidden, nn.Linear(16, out_features))

def Narrow(in_features, out_features):
    return nn.Linear(in_features, 1)

class Logging(MDN):
    def training_step(self, batch, batch_idx):
        self.log("spread", self(batch[0]).deviations().mean())
        return super().training_step(batch, batch_idx)["loss"]
"""


@pytest.fixture(autouse=True)
def own_parts(tmp_path, monkeypatch):
    (tmp_path / "own_trunks.py").write_text(OWN, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)


class Watch(pl.Callback):
    def __init__(self):
        self.losses, self.rates = [], []

    def on_train_batch_start(self, trainer, *context):
        self.rates.append([group["lr"] for each in trainer.optimizers for group in each.param_groups])

    def on_train_batch_end(self, trainer, module, outputs, *context):
        self.losses.append(float(outputs["loss"]))


def same_weights(first, second):
    return all(a.equal(b) for a, b in zip(first.state_dict().values(), second.state_dict().values(), strict=True))


def test_the_papers_module_trains_by_itself_on_a_data_loader():
    x = torch.rand(256, 1, generator=torch.manual_seed(0))
    loader = DataLoader(list(zip(x, 2 * x, strict=True)), 64)
    batches = [(x.T.expand(2, -1, -1), y.T.expand(2, -1, -1)) for x, y in loader]
    mdn = MDN(BatchedMlp(2, [1, 16, Mixture.head_size(5, 1)], torch.Generator(), "relu"), 1, learning_rate=0.02)
    pl.Trainer(max_epochs=40, barebones=True, accelerator="cpu").fit(mdn, DataLoader(batches, batch_size=None))
    assert mdn.estimate(mdn(torch.full((2, 1, 1), 0.4))).flatten().tolist() == pytest.approx([0.8, 0.8], abs=0.1)


def test_dropout_and_batch_norm_are_seeded_resumed_and_off_when_predicting(train, simulated, monkeypatch):
    data = simulated(folds=2)
    noisy = partial(train, "mdn/best", data, network="own_trunks.Noisy")
    saving = pl.callbacks.ModelCheckpoint("kept", "{step}", every_n_train_steps=5, save_top_k=-1)
    whole = noisy({"callbacks": [saving], "enable_checkpointing": True})
    assert not same_weights(whole, noisy(seed=1))
    assert not same_weights(whole, noisy(network={"_target_": "own_trunks.Noisy", "dropout": 0.0}))
    # Validating, which calibrates too, must neither move the running means nor leave dropout off.
    assert same_weights(whole, noisy({"limit_val_batches": 1.0, "val_check_interval": 3}))
    first, second = whole.model.mdn.network
    assert not first[0].weight.equal(second[0].weight) and first[1].num_batches_tracked == 12
    assert whole.model.widening != 1 and len(whole.folds) == 2

    x = data.samples.test.x
    whole.save("model")
    with pytest.raises(UserError, match=r"own_trunks\.Noisy"):
        TablePredictor.load("model")
    monkeypatch.setenv("ILLPOSED_YES", "1")
    np.testing.assert_allclose(
        TablePredictor.load("model").predict(x[:1]).Chla_estimate, whole.train().estimate(x).estimate[0], rtol=1e-4
    )

    monkeypatch.setattr(pl.Trainer, "fit", partialmethod(pl.Trainer.fit, ckpt_path="kept/step=5.ckpt"))
    assert same_weights(whole, noisy())


def test_a_network_of_the_wrong_width_is_named_and_idle_keys_are_pointed_out(train):
    with pytest.raises(UserError, match=r"must map \(batch, 7\) to \(batch, 15\)"):
        train(network="own_trunks.Narrow")
    assert "model.width" in recipe("mdn/best", network="own_trunks.Noisy").notes[0]
    assert not recipe("mdn/best").notes


def test_an_own_optimiser_follows_the_recipes_schedule_or_its_own_in_every_fold(train, simulated):
    cosine, halving, data = Watch(), Watch(), simulated(folds=2)
    sgd = train("mdn/best", data, {"callbacks": [cosine]}, optimizer={"_target_": "torch.optim.SGD", "momentum": 0.9})
    schedule = {"_target_": "torch.optim.lr_scheduler.ExponentialLR", "gamma": 0.5}
    train("mdn/best", data, {"callbacks": [halving]}, scheduler=schedule)
    assert type(sgd.trainer.optimizers[0]) is torch.optim.SGD
    np.testing.assert_allclose(cosine.rates, [[0.005 * (1 + math.cos(math.pi * step / 12))] * 3 for step in range(12)])
    np.testing.assert_allclose(halving.rates, [[0.01 * 0.5**step] * 3 for step in range(12)])
    sgd.save("model")
    assert TablePredictor.load("model").features  # an optimiser's code is not needed, so nothing is asked


def test_a_subclass_logs_through_the_run(train, simulated):
    learner = train(data=simulated(folds=2), lightning_module="own_trunks.Logging")
    assert learner.trainer.callback_metrics["spread"] > 0


def test_the_accelerator_follows_the_recipes_schedule(train, monkeypatch):
    taken, step = [], FlatAdam.step
    monkeypatch.setattr(
        FlatAdam, "step", lambda own, closure: taken.append(own.param_groups[0]["lr"]) or step(own, closure)
    )
    train("mdn/best")
    assert taken == pytest.approx([0.005 * (1 + math.cos(math.pi * step / 12)) for step in range(12)])


@pytest.mark.parametrize("network", [None, {"_target_": "own_trunks.Noisy", "dropout": 0.0}])
def test_overfit_batches_repeats_them(train, network, monkeypatch):
    monkeypatch.setattr("illposed.mdn.fast.verification.only_watches", lambda callback: True)
    watch = Watch()
    train("mdn/best", trainer={"overfit_batches": 2, "callbacks": [watch]}, network=network, learning_rate=1e-12)
    assert watch.losses == pytest.approx(watch.losses[:2] * 6)
    assert watch.losses[0] != pytest.approx(watch.losses[1])


def test_accumulating_two_batches_equals_one_of_twice_the_size(train):
    sgd = {"optimizer": "torch.optim.SGD", "members": 1, "learning_rate": 1e-3}  # one bag of 96 rows
    halves, whole = train(trainer={"accumulate_grad_batches": 2}, batch_size=16, **sgd), train(batch_size=32, **sgd)
    torch.testing.assert_close(halves.model.mdn.network.flat, whole.model.mdn.network.flat, atol=1e-5, rtol=0)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_gradients_are_clipped_for_each_model_apart(train, simulated, precision):
    options = {"gradient_clip_val": 0.01, "precision": precision}
    learner = train(data=simulated(folds=2), trainer=options)
    assert [float(each.mdn.network.flat.grad.norm()) for each in learner.models] == pytest.approx([0.01] * 3, rel=1e-3)
    with pytest.raises(UserError, match="no gradients"):
        fit(recipe("mdn/xgboost"), simulated(), **options)


def test_batches_that_lightning_counts_are_single_steps(train):
    assert train(trainer={"fast_dev_run": 3}, steps=5000).global_step == 3
    assert train(trainer={"max_epochs": 2, "limit_train_batches": 4}, steps=5000).global_step == 8
    profiler = pl.profilers.SimpleProfiler(".", "profile")
    assert train(trainer={"profiler": profiler}).accelerator
    assert "optimizer_step" in Path("fit-profile.txt").read_text(encoding="utf-8")
