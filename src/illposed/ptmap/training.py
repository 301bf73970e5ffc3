"""Training a backbone on base classes, with the rotation and manifold-mixup losses of S2M2 (Mangla et al. 2020)."""

import copy
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from illposed.core.learner import Learner, Scores, generator, set_learning_rate
from illposed.core.precision import full_precision
from illposed.core.protocol import Figures
from illposed.core.saved import save_model
from illposed.ptmap.augmentation import augmented
from illposed.ptmap.config import MapConfig, TrainingConfig
from illposed.ptmap.episodes import Episodes
from illposed.ptmap.features import Labelled
from illposed.ptmap.overlap import save_seen
from illposed.ptmap.resnets import ResNet

COSINE_SCALE, MIXUP, WARMUP = 10.0, 2.0, 0.03
ORDER, AUGMENT, MIX = range(3)  # random streams
PIXELS_AT_ONCE = 2**17


class BackboneTraining(Learner):
    """It is validated and tested by PT+MAP on other classes, and keeps the weights that validated best."""

    best_accuracy: Tensor

    def __init__(self, config: TrainingConfig, classes: int, size: int, seed: int) -> None:
        super().__init__()
        self.config, self.size, self.seed = config, size, seed
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.network = ResNet(config.architecture, config.width).to(memory_format=torch.channels_last)
            self.classes = nn.Linear(self.network.outputs, classes, bias=False)
            self.turns = nn.Linear(self.network.outputs, 4)
        self.best, self.judge = copy.deepcopy(self.network).requires_grad_(False), MapConfig.model_validate({}).build()
        self.register_buffer("best_accuracy", torch.tensor(-1.0))
        self.extracted: Tensor | None = None
        self.accuracies: list[float] = []
        self.steps = 0
        self.seen: list[Labelled] = []  # so that a later test on these images can be marked

    def configure_optimizers(self) -> torch.optim.Optimizer:
        config, trained = self.config, [each for each in self.parameters() if each.requires_grad]
        if config.optimiser == "adam":
            return torch.optim.Adam(trained, config.learning_rate, weight_decay=config.weight_decay)
        return torch.optim.SGD(trained, config.learning_rate, 0.9, weight_decay=config.weight_decay, nesterov=True)

    def training_step(self, base: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        config, step, spent = self.config, self.global_step, self.agreed_budget()
        if config.schedule == "cosine":
            rise, fall = min(1.0, 0.01 + spent / WARMUP), (1 + math.cos(math.pi * spent)) / 2
            set_learning_rate(self.trainer, config.learning_rate * rise * fall)
        size = min(config.batch_size, len(base[0]))
        epoch, place = divmod(step, len(base[0]) // size)
        rows = torch.randperm(len(base[0]), generator=generator(self.seed, ORDER, epoch))[place * size :][:size]
        rows = self.own_share(rows)
        stream, labels = generator(self.seed, AUGMENT, step, self.global_rank, device=self.device), base[1][rows]
        with full_precision(self.device):
            images = augmented(base[0][rows] / 255, config.least_area, config.jitter, stream)
        if spent < config.mixup_from:
            return self._rotation_loss(images, labels)
        half = len(rows) // 2
        return (self._rotation_loss(images[:half], labels[:half]) + self._mixup_loss(images[half:], labels[half:])) / 2

    def _logits(self, features: Tensor) -> Tensor:
        return COSINE_SCALE * normalize(features) @ normalize(self.classes.weight).T

    def _rotation_loss(self, images: Tensor, labels: Tensor) -> Tensor:
        """Each quarter of the batch is turned by one more right angle, which the network must tell."""
        if not (weight := self.config.rotation):
            return cross_entropy(self._logits(self.network(images)), labels)
        quarters = [each.rot90(turns, (2, 3)) for turns, each in enumerate(images.tensor_split(4))]
        turns = torch.cat([labels.new_full((len(each),), turns) for turns, each in enumerate(quarters)])
        features = self.network(torch.cat(quarters))
        return cross_entropy(self._logits(features), labels).lerp(cross_entropy(self.turns(features), turns), weight)

    def _mixup_loss(self, images: Tensor, labels: Tensor) -> Tensor:
        draws = np.random.default_rng([self.seed, MIX, self.global_step])
        share = float(draws.beta(MIXUP, MIXUP))
        logits = self._logits(self.network(images, int(draws.integers(len(self.network.stages))), share))
        return cross_entropy(logits, labels.roll(1)).lerp(cross_entropy(logits, labels), share)

    def score(self, batch: tuple[Tensor, Episodes]) -> Scores:
        images, episodes = batch
        if self.extracted is None:
            chunks = images.split(max(1, PIXELS_AT_ONCE // self.size**2))
            self.extracted = torch.cat([self.network(chunk / 255) for chunk in chunks])
        scores = self.judge.score((self.extracted, episodes))
        self.accuracies += scores["accuracy"].tolist()
        return scores

    def on_validation_start(self) -> None:
        self.extracted, self.accuracies = None, []

    def on_validation_end(self) -> None:
        if (accuracy := float(np.mean(self.accuracies))) > self.best_accuracy.item():
            with torch.inference_mode():
                self.best_accuracy.fill_(accuracy)
                self.best.load_state_dict(self.network.state_dict())

    def on_fit_end(self) -> None:
        self.steps = self.global_step

    def on_test_start(self) -> None:
        self.extracted = None
        if self.best_accuracy >= 0:
            with torch.inference_mode():
                self.network.load_state_dict(self.best.state_dict())

    def save(self, folder: Path) -> None:
        manifest = {"kind": self.config.kind, "config": self.config.model_dump(), "inputs": ["images"]}
        manifest |= {"image_size": self.size, "steps": self.steps, "own_code": self.own_code()}  # type: ignore[dict-item]
        chosen = self.best if self.best_accuracy >= 0 else self.network
        save_model(folder, self.config.method.name, manifest, chosen.state_dict())
        save_seen(Path(folder), self.seen)

    def figures(self, data: Any, scores: pd.DataFrame) -> Figures:
        from illposed.ptmap.figures import figures

        assert self.extracted is not None
        config = data.test.sampler.config
        return figures(scores, config.ways * config.queries, self.extracted.cpu(), self.judge.transform)
