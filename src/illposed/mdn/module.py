"""The MDN ensemble."""

import math

import numpy as np
import torch
from torch import Tensor

from illposed.mdn.bagging import Networks
from illposed.mdn.columns import Columns
from illposed.mdn.config import EnsembleConfig
from illposed.mdn.mixture import Mixture, Pooled, head_size, one_target_gradient
from illposed.mdn.regressor import Estimates

COVERAGE = 0.9
MOST_CALIBRATION_ROWS = 5000


class Ensemble(Networks):
    """p(y | x) = sum_k w_k(x) N(y; mu_k(x), Sigma_k(x)) for each member (Bishop 1994; Pahlevan et al. 2020)."""

    config: EnsembleConfig
    widening: Tensor

    def __init__(self, config: EnsembleConfig, columns: Columns, seed: int = 0) -> None:
        super().__init__(config, columns, seed, head_size(config.components, len(columns.targets)))
        self.register_buffer("widening", torch.ones(len(columns.targets), 1))

    def draw_bags(self, units: Tensor) -> Tensor:
        """To calibrate for groups that the model has not seen, a bag takes whole groups. The paper's takes rows."""
        return super().draw_bags(units if self.config.calibrate else torch.arange(len(units)))

    @torch.no_grad()
    def on_fit_end(self) -> None:
        """Widen the components until 90 % of training rows lie in the intervals of members that never saw them."""
        if self.config.calibrate:
            (x, y), bags = self.data.train, self.draw_bags(self.data.units)
            unseen = torch.ones(len(bags), len(x), dtype=torch.bool).scatter_(1, bags, False)
            some = slice(None, None, math.ceil(len(x) / MOST_CALIBRATION_ROWS))
            x, y, unseen = (each.to(self.device) for each in (x[some].T, y[some].T, unseen[:, None, some]))
            pooled = self.pooled(self.mixture(self.network(self.x_scaler(x))))
            self.widening = pooled.widening(y, unseen.repeat_interleave(self.config.components, 0), COVERAGE)

    def on_validation_start(self) -> None:
        if self.trainer.state.fn == "fit":
            self.on_fit_end()

    def pooled(self, mixture: Mixture) -> Pooled:
        return mixture.pool(self.y_scaler.centre, self.y_scaler.spread)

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
        pooled = self.pooled(mixture)
        if self.config.estimate == "median":
            estimate = self.decode(pooled.quantile(0.5))
        else:
            estimate = self.median_member(mixture.top_mean())
        lower, upper = (
            self.decode(pooled.widened(self.widening).quantile(0.5 + side * COVERAGE / 2)) for side in (-1, 1)
        )
        return Estimates(estimate, np.minimum(lower, estimate), np.maximum(upper, estimate))

    @torch.no_grad()
    def log_density(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Of each target alone under the pooled mixture, in the table's units."""
        pooled = self.pooled(self.mixture(self.heads(x))).widened(self.widening)
        encoded = torch.from_numpy(self.columns.encode_targets(y)).to(self.device)
        return pooled.log_prob(encoded.T).T.cpu().numpy() - self.columns.log_jacobian(y)
