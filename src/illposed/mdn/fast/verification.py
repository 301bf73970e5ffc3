"""Whether the accelerator would take the very steps that an `MDN` defines, however that has been edited or extended.

Nothing is taken on trust. The module's own `training_step` is differentiated by autograd, in double precision, and the
hand-written passes must give the same gradient and the same loss.
"""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from illposed.mdn.callbacks import only_watches
from illposed.mdn.fast.passes import Passes, diagonal_gradient
from illposed.mdn.mixture import DiagonalMixture
from illposed.mdn.module import MDN
from illposed.mdn.network import BatchedMlp

HeadGradient = Callable[[MDN, Tensor, Tensor], Tensor]  # of the sum of the losses, at the network's outputs
MEMBERS, WIDTH, BATCH = 2, 16, 32  # of the trial
# The sizes of the outputs and of the targets: a tight fit, a usual one and outliers. A clamp shows in one of them.
SCALES = ((0.01, 0.01), (1.0, 1.0), (0.1, 30.0), (30.0, 1.0))
TOLERANCE = 1e-9
STEP_HOOKS = ("on_before_backward", "on_after_backward", "on_before_optimizer_step", "on_before_zero_grad")


def closed_form(mdn: MDN, head: Tensor, y: Tensor) -> Tensor:
    return diagonal_gradient(head, y, mdn.covariance_floor)


def by_autograd(mdn: MDN, head: Tensor, y: Tensor) -> Tensor:
    with torch.enable_grad():
        head = head.detach().requires_grad_()
        return torch.autograd.grad(mdn.loss(mdn.from_head(head), y).sum(), head)[0]


def needs_autograd(trainer: pl.Trainer, module: pl.LightningModule) -> bool:
    """Whether the Trainer, a callback or a hook may act on single steps, or change what was verified."""
    return (
        any(getattr(type(module), hook) is not getattr(pl.LightningModule, hook) for hook in STEP_HOOKS)
        or not all(map(only_watches, trainer.callbacks))  # type: ignore[attr-defined]
        or bool(trainer.gradient_clip_val)
        or trainer.accumulate_grad_batches != 1
        or trainer.precision not in ("32-true", "bf16-mixed")
        or trainer.world_size > 1
        or getattr(trainer, "_detect_anomaly", False)  # Lightning has no public name for it
    )


def verified_gradient(mdn: MDN) -> HeadGradient | None:
    """The fastest way to this module's gradient, or None if only plain autograd will do."""
    if type(mdn.network) is not BatchedMlp or not _is_plain_adam(mdn):
        return None
    ways = [closed_form, by_autograd] if mdn.family is DiagonalMixture else [by_autograd]
    with torch.random.fork_rng([]), torch.enable_grad():
        return next((way for way in ways if _agrees(mdn, way)), None)


def _is_plain_adam(mdn: Any) -> bool:
    optimizer = mdn.configure_optimizers()
    if type(optimizer) is not torch.optim.Adam or len(optimizer.param_groups) != 1:
        return False
    (group,) = optimizer.param_groups
    is_flat = [id(each) for each in group["params"]] == [id(mdn.network.flat)] and mdn.network.flat.requires_grad
    return is_flat and not any(group.get(key) for key in ("amsgrad", "maximize", "decoupled_weight_decay"))


def _agrees(mdn: MDN, head_gradient: HeadGradient) -> bool:
    try:
        return all(_agrees_on(trial, head_gradient, x, y) for trial, x, y in _trials(mdn))
    except Exception:  # the code does something that is not known here. A real fault shows again under autograd
        return False


def _trials(mdn: Any) -> Iterator[tuple[Any, Tensor, Tensor]]:
    """A copy of the module around a small network of the same depth, with inputs and partly missing targets."""
    stream, (inputs, *hidden, outputs) = torch.Generator().manual_seed(0), mdn.network.sizes
    network = BatchedMlp(MEMBERS, [inputs, *(WIDTH for _ in hidden), outputs], stream, mdn.network.activation)
    trial = copy.deepcopy(mdn, {id(mdn.network): network}).to("cpu", torch.float64)
    trial.trainer = object()  # so that a loss which logs, or changes with the step, fails here
    for output_scale, target_scale in SCALES:
        with torch.no_grad():
            network.flat.normal_(0, WIDTH**-0.5, generator=stream)
            for last in network.layers(network.flat)[-1]:
                last.mul_(output_scale)
        x = torch.randn(MEMBERS, inputs, BATCH, generator=stream, dtype=torch.float64)
        y = target_scale * torch.randn(MEMBERS, mdn.targets, BATCH, generator=stream, dtype=torch.float64)
        y[:, 1:, ::3] = torch.nan
        yield trial, x, y


def _agrees_on(trial: Any, head_gradient: HeadGradient, x: Tensor, y: Tensor) -> bool:
    flat, result = trial.network.flat, trial.training_step((x, y), 0)
    (expected,) = torch.autograd.grad(result["loss"], flat)
    with torch.no_grad():
        passes = Passes(trial.network, BATCH)
        head = passes.forward(x)
        passes.backward(head_gradient(trial, head, y) / BATCH)
        error = (flat.grad + 2 * trial.l2 * flat - expected).norm()
        same_loss = torch.isclose(trial.loss(trial.from_head(head), y).mean(), result["data_loss"])
    return bool(same_loss and error <= TOLERANCE * expected.norm())
