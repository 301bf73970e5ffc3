"""What one reads in mdn/module.py is what runs, and the accelerator only makes it faster."""

import types
from pathlib import Path

import pytest
import torch

from illposed.mdn import module, network
from illposed.mdn.fast import verification
from illposed.mdn.mixture import DiagonalMixture
from illposed.mdn.module import MDN


def weights(learner):
    return torch.cat([each.detach().flatten() for each in learner.parameters()])


@pytest.fixture
def plainly(train, monkeypatch):
    def call(*arguments, **keys):
        with monkeypatch.context() as patch:
            patch.setattr("illposed.mdn.learner.verified_gradient", lambda mdn: None)
            return train(*arguments, **keys)

    return call


@pytest.mark.parametrize(
    ("name", "targets", "folds", "gradient"),
    [
        ("mdn/paper", ["Chla"], 1, verification.closed_form),
        ("mdn/paper", ["Chla", "TSS"], 1, verification.by_autograd),
        ("mdn/best", ["Chla", "TSS"], 2, verification.closed_form),
        ("mdn/mlp", ["Chla"], 2, verification.by_autograd),
    ],
)
def test_the_recipes_are_accelerated_and_equal_autograd(train, plainly, simulated, name, targets, folds, gradient):
    data = simulated(*targets, folds=folds)
    fast, plain = train(name, data), plainly(name, data)
    assert (fast.accelerator.head_gradient, plain.accelerator, plain.global_step) == (gradient, None, 12)
    torch.testing.assert_close(weights(fast), weights(plain), atol=2e-4, rtol=0)
    assert (weights(fast) - weights(train(name, data, steps=1))).abs().max() > 0.03


class Clamped(MDN):
    def loss(self, mixture, y):
        return super().loss(mixture, y).clamp(max=3)


def edited(old, new):
    """The class that module.py would define after this edit."""
    source, edited = Path(module.__file__).read_text(encoding="utf-8"), types.ModuleType("edited")
    assert old in source
    exec(source.replace(old, new), vars(edited))
    return edited.MDN


log_prob = DiagonalMixture.log_prob
CHANGES = {
    "a subclass": (module, "MDN", Clamped),
    "a patched method": (MDN, "loss", lambda self, mixture, y: (mixture.means[:, 0] - y).abs().sum(1)),
    "a patched density": (DiagonalMixture, "log_prob", lambda self, y: 0.1 * log_prob(self, y)),
    "an edited loss": (
        module,
        "MDN",
        edited("-mixture.log_prob(y)", "-mixture.log_prob(y) + mixture.means.sum((1, 2))"),
    ),
    "an edited reduction": (module, "MDN", edited(".mean(dim=1)", ".median(dim=1).values")),
    "an edited penalty": (module, "MDN", edited("parameter.square()", "parameter.abs()")),
    "a loss that comes in late": (module, "MDN", edited("+ penalty,", "+ penalty * (1 + 9 * self.global_step),")),
    "an edited optimiser": (module, "MDN", edited("eps=1e-7", "eps=0.1")),
    "another optimiser": (module, "MDN", edited("torch.optim.Adam,", "torch.optim.AdamW, weight_decay=1.0,")),
    "an edited forward pass": (module, "MDN", edited("self.network(x)", "self.network(x.tanh())")),
    "an edited network": (
        network.BatchedMlp,
        "forward",
        lambda self, x, own=network.BatchedMlp.forward: own(self, 2 * x),
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_the_method_changes_training_just_as_autograd_has_it(train, plainly, monkeypatch, change):
    before = train()
    monkeypatch.setattr(*CHANGES[change])
    after = train()
    assert (weights(after) - weights(before)).abs().max() > 0.01
    torch.testing.assert_close(weights(after), weights(plainly()), atol=2e-4, rtol=0)


@pytest.mark.parametrize("bounds", [{"min": -1.5}, {"max": 500}])
def test_a_change_that_only_rare_rows_would_show_is_seen(bounds, monkeypatch):
    mdn = MDN(network.BatchedMlp(2, [3, 8, 15], torch.Generator(), "relu"), targets=1, family=DiagonalMixture)
    assert verification.verified_gradient(mdn) is verification.closed_form
    monkeypatch.setattr(MDN, "loss", lambda self, mixture, y: (-mixture.log_prob(y)).clamp(**bounds))
    assert verification.verified_gradient(mdn) is verification.by_autograd


def test_folds_in_one_batch_learn_what_they_would_alone(train, simulated, monkeypatch):
    data = simulated("Chla", "TSS", folds=3)  # its models have batches of several sizes
    alone = train("mdn/best", data, batch_size=128)
    monkeypatch.setattr("illposed.mdn.fast.accelerator.ONE_BY_ONE", ())
    together = train("mdn/best", data, batch_size=128)
    assert together.accelerator.cohort and not alone.accelerator.cohort
    torch.testing.assert_close(weights(together), weights(alone), atol=1e-4, rtol=0)
