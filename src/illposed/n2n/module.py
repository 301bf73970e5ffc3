"""Noise2Noise training."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from illposed.core.learner import set_learning_rate
from illposed.n2n import fidelity, mri
from illposed.n2n.config import DenoiserConfig
from illposed.n2n.data import GREY, Pairs, Request
from illposed.n2n.losses import balanced, falling_power, pixel_losses
from illposed.n2n.network import InpaintingUNet, PaperUNet, Red30, ResidualUNet
from illposed.n2n.optimiser import BETAS, MuonAndAdam
from illposed.n2n.restorer import Restorer
from illposed.n2n.task import Task
from illposed.n2n.tones import linear_again, tone_mapped


class Denoiser(Restorer):
    """argmin E |f(x + n) - (x + n')|^2 is E[x | x + n] whenever n' has zero mean (Lehtinen et al. 2018)."""

    config: DenoiserConfig

    def __init__(self, config: DenoiserConfig, task: Task | None = None, seed: int = 0) -> None:
        super().__init__(config, task := task or Task())
        self.seed, self.loss = seed, task.loss if config.loss == "auto" else config.loss
        self.is_residual = config.network != "paper"
        self.is_faithful = config.faithful and task.has_unbiased_input
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.network = self._network(task.channels + task.guides + (task.kind == "mri" and self.is_residual))
        self.network.to(memory_format=torch.channels_last)
        self.multiple = self.network.multiple
        self.halo = None if task.kind == "mri" else self.network.reach + fidelity.REACH * self.is_faithful

    def _network(self, inputs: int) -> PaperUNet | Red30 | ResidualUNet:
        config = self.config
        if config.widths:
            blocks = config.blocks or [1] * (2 * len(config.widths) - 1)
            if self.task.replaces_pixels:
                return InpaintingUNet(inputs, config.widths, blocks)
            return ResidualUNet(inputs, self.task.channels, config.widths, blocks, config.bias)
        return (PaperUNet if config.network == "paper" else Red30)(inputs, self.task.channels)

    def forward(self, images: Tensor) -> Tensor:
        """(images, height, width, channels), in the units of the data. The sides are multiples of `multiple`."""
        x = images.to(self.device).permute(0, 3, 1, 2)
        match self.task.kind:
            case "mri":
                x = mri.reconstructed(self._padded_with_black, x, self.is_residual)
            case "render":
                x = self._through_tones(x)
            case "burst":  # its black is known, and its white is not
                x = self.network(x).float()
            case _:
                x = self.network(x - GREY).float() + GREY
        return x.permute(0, 2, 3, 1)

    def _padded_with_black(self, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        padded = pad(x, (0, -width % self.multiple, 0, -height % self.multiple), value=-GREY)
        return self.network(padded).float()[..., :height, :width]

    def _through_tones(self, x: Tensor) -> Tensor:
        """The output is linear, and so unbiased, unless `tone_map` is both."""
        if self.config.tone_map == "none":
            return self.network(x).float()
        output = self.network(torch.cat([tone_mapped(x[:, :3]), x[:, 3:]], dim=1)).float()
        return linear_again(output) if self.is_residual or self.config.tone_map == "both" else output

    def training_step(self, pairs: Pairs, batch_idx: int) -> Tensor:
        config, spent = self.config, self.agreed_budget()
        self._schedule(spent)
        request = Request(config.batch_size, config.crop, config.flips, (self.seed, self.global_step))
        inputs, targets, weights = pairs.draw(request, self)
        outputs, targets = self(self.own_share(inputs)), self.own_share(targets).to(self.device)
        if self.task.kind == "render" and config.tone_map == "both":
            outputs, targets = tone_mapped(outputs), tone_mapped(targets)
        power = falling_power(min(1.0, spent / config.l0_fall), config.l0_end)
        losses = pixel_losses(self.loss, outputs, targets, power, config.l0_epsilon)
        if weights is not None:
            return (losses * self.own_share(weights).to(self.device)).mean()
        is_balanced = self.loss == "l2" and self.task.has_varied_noise
        return balanced(losses, config.balance) if config.balance and is_balanced else losses.mean()

    def _schedule(self, spent: float) -> None:
        set_learning_rate(self.trainer, self.learning_rate(spent))
        if self.config.ramp == "gaussian":  # the authors' MRI schedule lowers the momentum too
            self.trainer.optimizers[0].param_groups[0]["betas"] = (0.5 + 0.4 * self._fall(spent), BETAS[1])

    def learning_rate(self, spent: float) -> float:
        config = self.config
        risen = min(1.0, spent / config.warmup) if config.warmup else 1.0
        rise = math.exp(-5 * (1 - risen) ** 2) if config.ramp == "gaussian" else min(1.0, 0.01 + risen)
        return config.learning_rate * rise * self._fall(spent)

    def _fall(self, spent: float) -> float:
        left = min(1.0, (1 - spent) / self.config.rampdown)
        cosine = (1 - math.cos(math.pi * left)) / 2
        return {"linear": left, "cosine_squared": cosine**2, "gaussian": math.exp(-7.5 * (1 - left) ** 2)}[
            self.config.ramp
        ]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        config, parameters = self.config, list(self.parameters())
        if config.muon is None:
            return torch.optim.Adam(parameters, config.learning_rate, betas=BETAS, fused=True)
        edges = {id(self.network.input.weight), id(self.network.output.weight)}  # type: ignore[union-attr]
        kernels: list[Tensor] = [each for each in parameters if each.ndim == 4 and id(each) not in edges]
        others = [each for each in parameters if each.ndim < 4 or id(each) in edges]
        return MuonAndAdam(kernels, others, config.learning_rate, config.muon, config.muon_decay)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.config.gradient_clip:  # the dimmest Poisson images have outliers in the thousands
            torch.nn.utils.clip_grad_norm_(self.parameters(), self.config.gradient_clip, foreach=True)

    @torch.no_grad()
    def restore(self, image: np.ndarray) -> np.ndarray:
        height, width, _ = image.shape
        multiple = 1 if self.task.kind == "mri" else self.multiple
        padded = np.pad(image, [(0, -height % multiple), (0, -width % multiple), (0, 0)], mode="reflect")
        x = torch.tensor(padded[None], dtype=torch.float32, device=self.device)
        turns = range(0, 4, 4 if self.is_hurried or self.task.is_oriented else 4 // self.config.views)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # or tiles differ in the low bits of 16
            total = sum(self(x.rot90(turn, (1, 2)).contiguous()).rot90(-turn, (1, 2)) for turn in turns)
        output = (total / len(turns))[0, :height, :width].cpu().numpy()  # type: ignore[index]
        return fidelity.faithful(image, output) if self.is_faithful else output
