"""The MDN ensemble, and what it shares with its baselines."""

import math
from abc import abstractmethod
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from pytorch_lightning.core.optimizer import LightningOptimizer
from torch import Tensor

from illposed.core.learner import Learner, Scores, budget_spent, generator, set_learning_rate
from illposed.core.protocol import Figures
from illposed.core.saved import save_model
from illposed.mdn.columns import Columns
from illposed.mdn.config import EnsembleConfig, NetworksConfig, RegressorConfig
from illposed.mdn.mixture import Mixture, head_size, one_target_gradient
from illposed.mdn.network import BatchedMlp, Scaler, backpropagate, propagate
from illposed.mdn.samples import Rows

WEIGHTS, BAGS, ORDER = range(3)  # random streams
MOST_STEPS_AT_ONCE, FEWEST_BATCHES = 25, 100
FLUSH_EVERY, NEGLIGIBLE = 100, 1e-10


@dataclass(frozen=True)
class Estimates:
    """Each is (rows, targets) in the table's units. A model with no density has no 90 % interval."""

    estimate: np.ndarray
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None


class Regressor(Learner):
    def __init__(self, config: RegressorConfig, columns: Columns, seed: int) -> None:
        super().__init__()
        self.config, self.columns, self.seed = config, columns, seed

    @abstractmethod
    def estimate(self, x: np.ndarray) -> Estimates:
        """For complete rows (rows, features) in the table's units."""

    def log_density(self, x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
        return None

    def score(self, batch: Rows) -> Scores:
        found, log_density = self.estimate(batch.x), self.log_density(batch.x, batch.y)
        scores: Scores = {"item": batch.item} | ({} if batch.group is None else {"group": batch.group})
        for place, target in enumerate(self.columns.targets):
            truth, estimate = batch.y[:, place], found.estimate[:, place]
            own = {"truth": truth, "estimate": estimate}
            own |= (
                {"log_ratio": np.log(estimate) - np.log(truth)} if target.logarithmic else {"error": estimate - truth}
            )
            if found.lower is not None and found.upper is not None and log_density is not None:
                lower, upper = found.lower[:, place], found.upper[:, place]
                covered = np.where(np.isnan(truth), np.nan, (lower <= truth) & (truth <= upper))
                own |= {"lower": lower, "upper": upper, "covered": covered, "nll": -log_density[:, place]}
            scores |= {f"{target.name}/{name}": values for name, values in own.items()}
        return scores

    def save(self, folder: Path) -> None:
        manifest = {"kind": self.config.kind, "config": self.config.model_dump(), **asdict(self.columns)}
        save_model(folder, self.config.method.name, manifest, self.state_dict())

    def figures(self, data: Any, scores: pd.DataFrame) -> Figures:
        from illposed.mdn.figures import figures

        return figures(self.columns, scores)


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
            self.bags = self.draw_bags(len(x)).to(x.device)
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
            if step % FLUSH_EVERY == 0:  # decay drives unused weights towards denormal numbers, which are slow
                optimiser.state[flat]["exp_avg"].masked_fill_(dead := flat.abs() < NEGLIGIBLE, 0)
                flat.masked_fill_(dead, 0)
        return self.losses(values[-1], labels).mean()

    def draw_bags(self, rows: int) -> Tensor:
        """Without replacement. A lone member sees every row."""
        size = max(1, int(rows * self.config.bagging)) if self.config.members > 1 else rows
        return torch.rand(self.config.members, rows, generator=generator(self.seed, BAGS)).argsort()[:, :size]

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
        decay = 2 * self.config.l2
        return torch.optim.Adam(self.parameters(), self.config.learning_rate, eps=1e-7, weight_decay=decay, fused=True)

    def heads(self, x: np.ndarray) -> Tensor:
        return self.network(
            self.x_scaler(torch.from_numpy(self.columns.encode_features(x)).to(self.device).T.contiguous())
        )

    def decode(self, encoded: Tensor) -> np.ndarray:
        return self.columns.decode_targets(encoded.mT.cpu().numpy())

    def median_member(self, scaled: Tensor) -> np.ndarray:
        return np.median(self.decode(self.y_scaler.inverse(scaled)), axis=0)


class Ensemble(Networks):
    """p(y | x) = sum_k w_k(x) N(y; mu_k(x), Sigma_k(x)) for each member (Bishop 1994; Pahlevan et al. 2020)."""

    config: EnsembleConfig

    def __init__(self, config: EnsembleConfig, columns: Columns, seed: int = 0) -> None:
        super().__init__(config, columns, seed, head_size(config.components, len(columns.targets)))

    def mixture(self, head: Tensor) -> Mixture:
        return Mixture.from_head(head, self.config.components, len(self.columns.targets), self.config.covariance_floor)

    def losses(self, head: Tensor, y: Tensor) -> Tensor:
        return -self.mixture(head).log_prob(y)

    def head_gradient(self, head: Tensor, y: Tensor) -> Tensor:
        if y.shape[1] == 1:  # never NaN: a row with no target is no training row
            return one_target_gradient(head, y, self.config.covariance_floor)
        return super().head_gradient(head, y)

    @torch.no_grad()
    def estimate(self, x: np.ndarray) -> Estimates:
        mixture = self.mixture(self.heads(x))
        pooled = mixture.pool(self.y_scaler.centre, self.y_scaler.spread)
        if self.config.estimate == "median":
            estimate = self.decode(pooled.quantile(0.5))
        else:
            estimate = self.median_member(mixture.top_mean())
        lower, upper = self.decode(pooled.quantile(0.05)), self.decode(pooled.quantile(0.95))
        return Estimates(estimate, np.minimum(lower, estimate), np.maximum(upper, estimate))

    @torch.no_grad()
    def log_density(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Of each target alone under the pooled mixture, in the table's units."""
        pooled = self.mixture(self.heads(x)).pool(self.y_scaler.centre, self.y_scaler.spread)
        encoded = torch.from_numpy(self.columns.encode_targets(y)).to(self.device)
        return pooled.log_prob(encoded.T).T.cpu().numpy() - self.columns.log_jacobian(y)
