"""Training many bagged networks side by side."""

import math
from abc import abstractmethod
from typing import cast

import numpy as np
import torch
from pytorch_lightning.core.optimizer import LightningOptimizer
from torch import Tensor

from illposed.core.learner import budget_spent, generator, set_learning_rate
from illposed.mdn.columns import Columns
from illposed.mdn.config import NetworksConfig
from illposed.mdn.data import TableData
from illposed.mdn.network import BatchedMlp, Scaler, backpropagate, propagate
from illposed.mdn.optimiser import FlatAdam
from illposed.mdn.regressor import Regressor

WEIGHTS, BAGS, ORDER = range(3)  # random streams
MOST_STEPS_AT_ONCE, FEWEST_BATCHES = 25, 100
FLUSH_EVERY = 100


class Networks(Regressor):
    """Bagged networks, trained side by side. Each has its own rows, batches and scalers, as if trained alone."""

    config: NetworksConfig

    def __init__(self, config: NetworksConfig, columns: Columns, seed: int, outputs: int) -> None:
        super().__init__(config, columns, seed)
        sizes = [len(columns.features), *[config.width] * config.layers, outputs]
        self.network = BatchedMlp(config.members, sizes, generator(seed, WEIGHTS))
        self.x_scaler = Scaler(config.members, len(columns.features))
        self.y_scaler = Scaler(config.members, len(columns.targets))
        self.bags: Tensor | None = None  # (members, rows in a bag)
        self.shuffled: tuple[int, Tensor] | None = None
        self.automatic_optimization = False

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

    @torch.no_grad()
    def training_step(self, table: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        x, y = table
        if self.bags is None:
            self.bags = self.draw_bags(self.data.units).to(x.device)
            for member, bag in enumerate(self.bags):
                self.x_scaler.fit_quartiles(member, x[bag])
                self.y_scaler.fit_range(member, y[bag])
        first, last = self.global_step, self.trainer.max_steps
        steps = range(first, first + self.steps_at_once(last))[: last - first if last > 0 else None]
        rows = torch.stack([self.batch_rows(step) for step in steps])
        inputs, targets = self.x_scaler(x[rows].mT.contiguous()), self.y_scaler(y[rows].mT.contiguous())
        if self.config.schedule == "cosine":
            fall = (1 + math.cos(math.pi * budget_spent(self.trainer))) / 2
            set_learning_rate(self.trainer, self.config.learning_rate * fall)

        flat, optimiser = self.network.flat, cast(LightningOptimizer, self.optimizers())
        flat.grad = torch.empty_like(flat)
        layers, gradients = self.network.layers(flat), self.network.layers(flat.grad)
        for step, batch, labels in zip(steps, inputs, targets, strict=True):
            values = propagate(layers, batch)
            backpropagate(layers, values, self.head_gradient(values[-1], labels).div_(batch.shape[2]), gradients)
            optimiser.step()
            if step % FLUSH_EVERY == 0:
                optimiser.flush()
        return self.losses(values[-1], labels).mean()

    @property
    def data(self) -> TableData:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def draw_bags(self, units: Tensor) -> Tensor:
        """Without replacement, unit by unit: rows with one number enter together. A lone member sees every row."""
        size = max(1, int(len(units) * self.config.bagging)) if self.config.members > 1 else len(units)
        places = torch.rand(self.config.members, int(units.max()) + 1, generator=generator(self.seed, BAGS))
        return places[:, units].argsort(stable=True)[:, :size]

    def batch_rows(self, step: int) -> Tensor:
        """(members, batch): each member goes through its bag in a new order every epoch."""
        assert self.bags is not None
        size = min(self.config.batch_size, self.bags.shape[1])
        epoch, place = divmod(step, self.bags.shape[1] // size)
        if self.shuffled is None or self.shuffled[0] != epoch:
            stream = generator(self.seed, ORDER, epoch)
            order = torch.stack([torch.randperm(len(bag), generator=stream) for bag in self.bags])
            self.shuffled = epoch, self.bags.gather(1, order.to(self.bags.device))
        return self.shuffled[1][:, place * size : (place + 1) * size]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # A penalty of l2 x the sum of squares in the loss is Adam's coupled weight decay of 2 x l2.
        return FlatAdam(self.network.flat, self.config.learning_rate, weight_decay=2 * self.config.l2)

    def heads(self, x: np.ndarray) -> Tensor:
        return self.network(
            self.x_scaler(torch.from_numpy(self.columns.encode_features(x)).to(self.device).T.contiguous())
        )

    def decode(self, encoded: Tensor) -> np.ndarray:
        return self.columns.decode_targets(encoded.mT.cpu().numpy())

    def median_member(self, scaled: Tensor) -> np.ndarray:
        return np.median(self.decode(self.y_scaler.inverse(scaled)), axis=0)
