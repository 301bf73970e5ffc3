"""The MDN ensemble."""

import math
from dataclasses import fields

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from illposed.core.learner import generator
from illposed.core.protocol import Figures
from illposed.mdn.arrays import own_first
from illposed.mdn.bagging import Networks
from illposed.mdn.columns import Columns
from illposed.mdn.config import EnsembleConfig
from illposed.mdn.data import Lesson, TableData
from illposed.mdn.density import Density
from illposed.mdn.kernel import Kernel
from illposed.mdn.mixture import Components, DiagonalMixture, Mixture, diagonal_gradient
from illposed.mdn.pooled import Pooled
from illposed.mdn.regressor import BAGS, KERNEL, Estimates
from illposed.mdn.splits import deal

COVERAGE = 0.9
MOST_CALIBRATION_ROWS, FEWEST_OWN_ROWS = 5000, 30
KERNEL_FOLDS, KERNEL_SHARES = 10, (0.0, 0.5, 1.0)
MOST_HEAD_VALUES = 2**23


class Ensemble(Networks):
    """p(y | x) = sum_k w_k(x) N(y; mu_k(x), Sigma_k(x)) for each member (Bishop 1994; Pahlevan et al. 2020)."""

    config: EnsembleConfig
    widening: Tensor  # (targets, 1)
    kernel_weight: Tensor

    def __init__(self, config: EnsembleConfig, columns: Columns, seed: int = 0) -> None:
        targets = len(columns.targets)
        family = DiagonalMixture if config.covariance == "diagonal" or targets == 1 else Mixture
        super().__init__(config, columns, seed, family.head_size(config.components, targets))
        self.family: type[Components] = family
        self.kernel = Kernel() if config.kernel_weight else None
        self.register_buffer("widening", torch.ones(targets, 1))
        self.register_buffer("kernel_weight", torch.full((targets, 1), config.kernel_weight))

    def mixture(self, head: Tensor) -> Components:
        config = self.config
        return self.family.from_head(head, config.components, len(self.columns.targets), config.covariance_floor)

    def losses(self, head: Tensor, y: Tensor) -> Tensor:
        return -self.mixture(head).log_prob(y)

    def head_gradient(self, head: Tensor, y: Tensor) -> Tensor:
        if self.family is DiagonalMixture:
            return diagonal_gradient(head, y, self.config.covariance_floor)
        return super().head_gradient(head, y)

    def draw_bags(self, units: Tensor) -> Tensor:
        """To calibrate, each member leaves out one fold of whole units. A short bag repeats rows to match the rest."""
        members, bagging = self.config.members, self.config.bagging
        if not self.config.calibrate or members == 1 or bagging == 1 or not units.any():
            return super().draw_bags(units)
        folds = min(max(round(1 / (1 - bagging)), 2), int(units.max()) + 1)
        stream = np.random.default_rng([self.seed, BAGS])
        partitions = [deal(units.numpy(), folds, stream) for _ in range(math.ceil(members / folds))]
        bags = [np.flatnonzero(partitions[member // folds] != member % folds) for member in range(members)]
        return torch.from_numpy(np.stack([np.resize(stream.permutation(bag), max(map(len, bags))) for bag in bags]))

    def begin(self, lesson: Lesson) -> None:
        super().begin(lesson)
        self.unseen = torch.ones(len(self.bags), len(lesson.x), dtype=torch.bool).scatter_(1, self.bags.cpu(), False)
        stream = generator(self.seed, KERNEL)
        most = Kernel.most_rows(lesson.y) if self.kernel else MOST_CALIBRATION_ROWS
        self.sample = own_first(lesson.own, most, stream)
        if self.kernel:
            x, y, units, own = (each[self.sample] for each in lesson)
            fold = deal(units.cpu().numpy(), KERNEL_FOLDS, np.random.default_rng([self.seed, KERNEL]))
            sample = Lesson(self.expansion(x.T).T, y, units, own)
            self.held_out_kernel = self.kernel.fit(sample, torch.from_numpy(fold), stream)

    def calibrate(self) -> None:
        """Cross-conformal (Vovk 2015): every row is judged by the members, and the kernel, that never saw its unit.

        The components are widened until 90 % of the rows are inside, and the kernel gets its likeliest weight.
        """
        judged, own = self.unseen[:, self.sample].any(0), self.lesson.own.cpu()[self.sample]
        judged = judged & own if (judged & own).sum() >= FEWEST_OWN_ROWS else judged
        if not self.config.calibrate or not judged.any():
            return
        pooled, y = self._out_of_bag(self.sample[judged]), self.lesson.y[self.sample[judged]].T.to(self.device)
        pull = torch.zeros_like(y)
        if self.kernel:
            estimate, trust = (each[..., judged].to(self.device) for each in self.held_out_kernel)
            pull = self.config.kernel_weight * trust * (estimate - pooled.quantile(0.5))
        shares = y.new_tensor(KERNEL_SHARES if self.kernel else [0.0])
        widenings = [pooled.shifted(share * pull).widening(y, COVERAGE) for share in shares]
        likelihoods = [
            pooled.shifted(share * pull).widened(widening).log_prob(y).nansum(1, keepdim=True)
            for share, widening in zip(shares, widenings, strict=True)
        ]
        best = torch.cat(likelihoods, dim=1).argmax(1, keepdim=True)
        self.widening = torch.cat(widenings, dim=1).gather(1, best)
        self.kernel_weight = self.config.kernel_weight * shares[best]

    @torch.no_grad()
    def out_of_bag(self, places: np.ndarray) -> np.ndarray | None:
        judged = self.unseen[:, places].any(0).numpy()
        if not judged.any():
            return None
        found = np.full((len(places), len(self.columns.targets)), np.nan)
        found[judged] = self.decode(self._out_of_bag(torch.from_numpy(places[judged])).quantile(0.5))
        return found

    def _out_of_bag(self, places: Tensor) -> Pooled:
        counted = self.unseen[:, None, places].repeat_interleave(self.config.components, 0)
        return self._pooled(self.expansion(self.lesson.x[places].T.to(self.device)))[0].only(counted.to(self.device))

    def _pooled(self, expanded: Tensor) -> tuple[Pooled, Tensor | None]:
        """With the members' top means, if they make the estimate. In chunks: full covariances can be large."""
        pools, tops = [], []
        for chunk in expanded.split(max(1, MOST_HEAD_VALUES // math.prod(self.network.shapes[-1])), dim=1):
            mixture = self.mixture(self.heads(chunk))
            pools.append(mixture.pool(self.y_scaler.centre, self.y_scaler.spread))
            tops += [mixture.top_mean()] if self.config.estimate == "top_component" else []
        parts = (torch.cat([getattr(pool, part.name) for pool in pools], dim=2) for part in fields(Pooled))
        return Pooled(*parts), torch.cat(tops, dim=2) if tops else None

    @torch.no_grad()
    def estimate(self, x: np.ndarray) -> Estimates:
        expanded = self.expansion(self.encoded(x))
        pooled, tops = self._pooled(expanded)
        if tops is not None:
            centre = self.y_scaler.inverse(tops).quantile(0.5, dim=0)
        elif self.config.estimate == "mean":
            centre = (pooled.log_weights.exp() * pooled.means).sum(0)
        else:
            centre = pooled.quantile(0.5)
        if self.kernel and self.kernel_weight.any():
            neighbours, trust = self.kernel(expanded.T)
            pull = self.kernel_weight * trust * (neighbours - centre)
            centre, pooled = centre + pull, pooled.shifted(pull)
        estimate, density = self.decode(centre), Density(pooled.widened(self.widening), self.columns)
        lower, upper = (density.quantile(0.5 + side * COVERAGE / 2) for side in (-1, 1))
        return Estimates(estimate, np.minimum(lower, estimate), np.maximum(upper, estimate), density)

    def figures(self, data: TableData, scores: pd.DataFrame) -> Figures:
        from illposed.mdn.figures import density_figure

        is_plane = len(self.columns.features) == len(self.columns.targets) == 1
        return {**super().figures(data, scores), **(density_figure(self, data.samples.train) if is_plane else {})}
