"""Noise2Noise training, and denoising an image of any size."""

import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from illposed.core.learner import Learner, Scores, budget_spent, set_learning_rate
from illposed.core.protocol import Figures
from illposed.core.saved import save_model
from illposed.n2n.config import DenoiserConfig
from illposed.n2n.data import Example, Pairs
from illposed.n2n.metrics import psnr
from illposed.n2n.network import PaperUNet, ResidualUNet

TILE = 768


class Denoiser(Learner):
    """argmin E |f(x + n) - (x + n')|^2 is E[x | x + n] whenever n' has zero mean (Lehtinen et al. 2018)."""

    def __init__(self, config: DenoiserConfig, channels: int = 3, seed: int = 0) -> None:
        super().__init__()
        self.config, self.channels, self.seed = config, channels, seed
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.network = ResidualUNet(channels, config.widths) if config.widths else PaperUNet(channels, channels)
        self.network.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images - 0.5).float() + 0.5

    def training_step(self, pairs: Pairs, batch_idx: int) -> Tensor:
        config = self.config
        set_learning_rate(self.trainer, self.learning_rate(budget_spent(self.trainer)))
        inputs, targets = pairs.draw(config.batch_size, config.crop, config.flips, self.seed, self.global_step)
        return torch.nn.functional.mse_loss(self(inputs.to(self.device)), targets.to(self.device))

    def learning_rate(self, spent: float) -> float:
        config = self.config
        rise = min(1.0, 0.01 + spent / config.warmup) if config.warmup else 1.0
        left = min(1.0, (1 - spent) / config.rampdown)
        fall = left if config.ramp == "linear" else ((1 - math.cos(math.pi * left)) / 2) ** 2
        return config.learning_rate * rise * fall

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.config.learning_rate, betas=(0.9, 0.99), fused=True)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.config.gradient_clip:  # the dimmest Poisson images have outliers in the thousands
            torch.nn.utils.clip_grad_norm_(self.parameters(), self.config.gradient_clip, foreach=True)

    @torch.no_grad()
    def denoise(self, image: np.ndarray, tile: int = TILE) -> np.ndarray:
        """(height, width, channels) on about [0, 1]. Tiles overlap by the network's reach, so they leave no seam."""
        multiple = self.network.multiple
        tile, halo = (math.ceil(length / multiple) * multiple for length in (tile, self.network.reach))
        height, width, _ = image.shape
        padded = np.pad(image, [(0, -height % multiple), (0, -width % multiple), (0, 0)], mode="reflect")
        result = np.empty(padded.shape, np.float32)
        for top, left in itertools.product(range(0, height, tile), range(0, width, tile)):
            above, before = min(top, halo), min(left, halo)
            window = padded[top - above : top + tile + halo, left - before : left + tile + halo]
            output = self(torch.tensor(window[None], dtype=torch.float32, device=self.device).permute(0, 3, 1, 2))
            core = output[0, :, above : above + tile, before : before + tile]
            result[top : top + tile, left : left + tile] = core.permute(1, 2, 0).cpu().numpy()
        return result[:height, :width]

    def score(self, batch: Example) -> Scores:
        after, before = psnr(self.denoise(batch.noisy), batch.clean), psnr(batch.noisy, batch.clean)
        return {"item": [batch.name], "psnr": [after], "input_psnr": [before]}

    def save(self, folder: Path) -> None:
        manifest = {"config": self.config.model_dump(), "channels": self.channels}
        save_model(folder, self.config.method.name, manifest, self.state_dict())

    def figures(self, data: Any, scores: pd.DataFrame) -> Figures:
        from illposed.n2n.figures import figures

        return figures(self.denoise, data.test, scores)
