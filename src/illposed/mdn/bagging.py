"""Training many bagged networks side by side."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from illposed.core.learner import generator
from illposed.mdn.columns import Columns
from illposed.mdn.config import NetworksConfig
from illposed.mdn.data import Lesson
from illposed.mdn.expansion import Expansion
from illposed.mdn.network import BatchedMlp, Passes, Scaler
from illposed.mdn.optimiser import FlatAdam
from illposed.mdn.regressor import BAGS, NOISE, ORDER, WAVES, WEIGHTS, Regressor, Stretch

MOST_STEPS_AT_ONCE, FEWEST_BATCHES = 25, 100
FLUSH_EVERY = 100
MOST_SCALED_ROWS = 20_000


class Networks(Regressor):
    """Bagged networks, trained side by side. Each has its own rows, batches and scalers, as if trained alone."""

    config: NetworksConfig
    directions: Tensor  # (members, waves, features)
    bags: Tensor  # (members, rows in a bag)

    def __init__(self, config: NetworksConfig, columns: Columns, seed: int, outputs: int) -> None:
        super().__init__(config, columns, seed)
        self.expansion = Expansion(columns, config.logarithms, config.shape, config.ratios)
        sizes = [self.expansion.width + 2 * config.waves, *[config.width] * config.layers, outputs]
        self.network = BatchedMlp(config.members, sizes, generator(seed, WEIGHTS), config.activation)
        self.x_scaler = Scaler(config.members, self.expansion.width)
        self.y_scaler = Scaler(config.members, len(columns.targets))
        directions = torch.randn(config.members, config.waves, self.expansion.width, generator=generator(seed, WAVES))
        self.register_buffer("directions", directions * config.frequency / math.sqrt(self.expansion.width))
        self.shuffled: tuple[int, Tensor] | None = None

    @abstractmethod
    def losses(self, head: Tensor, y: Tensor) -> Tensor:
        """(members, batch), for scaled targets (members, targets, batch) that may hold NaN."""

    def head_gradient(self, head: Tensor, y: Tensor) -> Tensor:
        """Of the sum of the losses."""
        with torch.enable_grad():
            head = head.detach().requires_grad_()
            return torch.autograd.grad(self.losses(head, y).sum(), head)[0]

    def steps_at_once(self, max_steps: int) -> int:
        """Lightning's work around a training step costs a third as much as the step, so it gets several at a time."""
        return min(MOST_STEPS_AT_ONCE, max(1, max_steps // FEWEST_BATCHES)) if max_steps > 0 else MOST_STEPS_AT_ONCE

    def begin(self, lesson: Lesson) -> None:
        super().begin(lesson)
        self.bags = self.draw_bags(lesson.units.cpu()).to(lesson.x.device)
        for member, bag in enumerate(self.bags):
            self.x_scaler.fit_quartiles(member, self.expansion(lesson.x[bag[:MOST_SCALED_ROWS]].T).T)
            self.y_scaler.fit_range(member, lesson.y[bag])

    def learn(self, optimiser: Any, stretch: Stretch) -> Tensor:
        inputs, labels = self.batches(stretch.steps)
        return self.descend(self.network, optimiser, stretch, inputs, labels, 1 / inputs.shape[3])

    def batches(self, steps: range) -> tuple[Tensor, Tensor]:
        """Scaled inputs and targets, each (steps, members, width, batch)."""
        config, rows = self.config, torch.stack([self.batch_rows(step) for step in steps])
        x, y = (table[rows].mT.contiguous() for table in (self.lesson.x, self.lesson.y))
        noise = generator(self.seed, NOISE, steps[0], device=x.device)
        inputs = self.expansion(self.expansion.disturbed(x, config.noise, config.disturbed, noise))
        return self.embedded(inputs), self.y_scaler(y)

    def weight_decay(self, rows: int) -> float:
        """A penalty of l2 x the sum of squares in the loss is Adam's coupled weight decay of 2 x l2."""
        return 2 * self.config.l2 * min(1, (self.config.l2_rows or rows) / rows)  # it falls as a fixed prior's would

    def descend(
        self,
        network: BatchedMlp,
        optimiser: Any,
        stretch: Stretch,
        inputs: Tensor,
        labels: Tensor,
        weights: Tensor | float,
    ) -> Tensor:
        """Each row's loss counts for `weights`. The network may hold other models' members beside these."""
        config, (settings,) = self.config, optimiser.param_groups
        passes = Passes(network, inputs.shape[3], stretch.precision)
        settings["weight_decay"] = self.weight_decay(len(self.lesson.x))
        if config.schedule == "cosine":
            settings["lr"] = config.learning_rate * (1 + math.cos(math.pi * stretch.spent)) / 2
        for step, batch, y in zip(stretch.steps, inputs, labels, strict=True):
            head = passes.forward(batch)
            passes.backward(self.head_gradient(head, y).mul_(weights))
            optimiser.step()
            if step % FLUSH_EVERY == 0:
                optimiser.flush()
        return self.losses(head, y).mean()

    def draw_bags(self, units: Tensor) -> Tensor:
        """Rows without replacement. A lone member sees every row."""
        size = max(1, int(len(units) * self.config.bagging)) if self.config.members > 1 else len(units)
        return torch.rand(self.config.members, len(units), generator=generator(self.seed, BAGS)).argsort()[:, :size]

    def batch_rows(self, step: int) -> Tensor:
        """(members, batch): each member goes through its bag in a new order every epoch."""
        size = min(self.config.batch_size, self.bags.shape[1])
        epoch, place = divmod(step, self.bags.shape[1] // size)
        if self.shuffled is None or self.shuffled[0] != epoch:
            stream = generator(self.seed, ORDER, epoch)
            order = torch.stack([torch.randperm(len(bag), generator=stream) for bag in self.bags])
            self.shuffled = epoch, self.bags.gather(1, order.to(self.bags.device))
        return self.shuffled[1][:, place * size : (place + 1) * size]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return FlatAdam(self.network.flat, self.config.learning_rate)

    def embedded(self, expanded: Tensor) -> Tensor:
        """Scaled, and with waves along random directions, which let a network learn detail (Tancik et al. 2020)."""
        scaled = self.x_scaler(expanded)
        if not self.config.waves:
            return scaled
        phases = self.directions @ scaled
        return torch.cat([scaled, phases.sin(), phases.cos()], dim=-2)

    def heads(self, expanded: Tensor) -> Tensor:
        return self.network(self.embedded(expanded))

    def decode(self, encoded: Tensor) -> np.ndarray:
        return self.columns.decode_targets(encoded.mT.cpu().numpy())

    def median_member(self, scaled: Tensor) -> np.ndarray:
        return np.median(self.decode(self.y_scaler.inverse(scaled)), axis=0)
