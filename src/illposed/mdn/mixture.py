"""Gaussian mixtures over several targets, and the one-dimensional mixture that pools an ensemble."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import torch
from torch import Tensor

LOG_TWO_PI = math.log(2 * math.pi)
BISECTIONS = 26
WIDENINGS = (0.5, 100.0)


def head_size(components: int, targets: int) -> int:
    return components * (1 + targets + targets * (targets + 1) // 2)


@dataclass(frozen=True)
class Mixture:
    log_weights: Tensor  # (members, components, batch)
    means: Tensor  # (members, components, targets, batch)
    covariances: Tensor  # (members, components, targets, targets, batch)

    @classmethod
    def from_head(cls, head: Tensor, components: int, targets: int, floor: float) -> Self:
        """Covariance = A'A + floor I, where the outputs fill the lower triangle of A as they are."""
        logits, means, entries = head.split(
            [components, components * targets, head.shape[1] - components * (1 + targets)], 1
        )
        covariances = floor * torch.eye(targets, dtype=head.dtype, device=head.device).unsqueeze(-1)
        for length, row in enumerate(entries.unflatten(1, (components, -1)).split(list(range(1, targets + 1)), 2), 1):
            row = torch.nn.functional.pad(row, (0, 0, 0, targets - length))
            covariances = covariances.addcmul(row.unsqueeze(2), row.unsqueeze(3))
        return cls(logits.log_softmax(1), means.unflatten(1, (components, targets)), covariances)

    def log_prob(self, y: Tensor) -> Tensor:
        """The log density of the entries of y (members, targets, batch) that are not NaN.

        It is built by the chain rule, one target at a time: score the first under its marginal, then condition the
        others on it. A missing target is neither scored nor conditioned on, which marginalises it exactly.
        """
        seen = (~y.isnan()).unsqueeze(1).to(y.dtype)
        residual, covariance, total = y.nan_to_num(0.0).unsqueeze(1) - self.means, self.covariances, self.log_weights
        for known in seen.unbind(2):
            first, variance = residual[:, :, 0], covariance[:, :, 0, 0]
            total = total - 0.5 * known * (first.square() / variance + variance.log() + LOG_TWO_PI)
            if residual.shape[2] > 1:
                gain = covariance[:, :, 1:, 0] * (known / variance).unsqueeze(2)
                residual = residual[:, :, 1:] - gain * first.unsqueeze(2)
                covariance = covariance[:, :, 1:, 1:] - gain.unsqueeze(3) * covariance[:, :, :1, 1:]
        return total.logsumexp(1)

    def top_mean(self) -> Tensor:
        """The mean of the component with the largest weight: (members, targets, batch)."""
        top = self.log_weights.max(1).indices[:, None, None]
        return self.means.take_along_dim(top, dim=1).squeeze(1)

    def pool(self, centre: Tensor, spread: Tensor) -> "Pooled":
        """All members' components as one mixture for each target, with each member's scaling undone."""
        centre, spread = centre.unsqueeze(1), spread.unsqueeze(1)
        log_weights = self.log_weights.unsqueeze(2) - math.log(len(self.means))
        deviations = self.covariances.diagonal(dim1=2, dim2=3).mT.sqrt()
        return Pooled(
            *(part.flatten(0, 1) for part in (log_weights, self.means * spread + centre, deviations * spread))
        )


def one_target_gradient(head: Tensor, y: Tensor, floor: float) -> Tensor:
    """The gradient of each row's -`Mixture.log_prob` at the head, in closed form for one target (Bishop 1994)."""
    logits, means, roots = head.chunk(3, dim=1)
    error, precision = means - y, roots.square().add_(floor).reciprocal_()
    pull = error * precision
    surprise = error.mul_(pull)
    posterior = logits.add(precision.log().sub_(surprise), alpha=0.5).softmax(1)
    widening = precision.mul_(roots).mul_(posterior)
    return torch.cat(
        [logits.softmax(1).sub_(posterior), pull.mul_(posterior), widening.addcmul(widening, surprise, value=-1)], dim=1
    )


@dataclass(frozen=True)
class Pooled:
    log_weights: Tensor  # (members x components, 1, batch)
    means: Tensor  # (members x components, targets, batch)
    deviations: Tensor

    def log_prob(self, y: Tensor) -> Tensor:
        z = (y - self.means) / self.deviations
        return (self.log_weights - self.deviations.log() - 0.5 * (z.square() + LOG_TWO_PI)).logsumexp(0)

    def widened(self, factor: Tensor) -> "Pooled":
        return Pooled(self.log_weights, self.means, self.deviations * factor)

    def widening(self, y: Tensor, counted: Tensor, coverage: float) -> Tensor:
        """The factor (targets, 1) on the deviations at which central intervals hold `coverage` of y (targets, batch).

        A row is judged by the components that are `counted` (members x components, 1, batch) alone.
        """
        weights = self.log_weights.exp() * counted
        weights, z = weights / weights.sum(0), (y - self.means) / (self.deviations * math.sqrt(2))
        rows = (counted.any(0) & ~y.isnan()).sum(1, keepdim=True)
        wanted = torch.minimum(torch.ceil((rows + 1) * coverage), rows)  # the conformal rank
        low, high = (torch.full_like(y[:, :1], math.log(bound)) for bound in WIDENINGS)
        for _ in range(BISECTIONS // 2):
            middle = (low + high) / 2
            is_inside = (weights * (z / middle.exp()).erf()).sum(0).abs() <= coverage
            too_narrow = is_inside.sum(1, keepdim=True) < wanted
            low, high = torch.where(too_narrow, middle, low), torch.where(too_narrow, high, middle)
        return torch.where(rows > 0, high.exp(), 1.0)

    def quantile(self, level: float) -> Tensor:
        """(targets, batch), by bisection between the components' own quantiles, which bracket the mixture's."""
        low, high = (self.means + self.deviations * NormalDist().inv_cdf(level)).aminmax(dim=0)
        weights, sharpness = self.log_weights.exp(), 1 / (self.deviations * math.sqrt(2))
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            below = (middle - self.means).mul_(sharpness).erf_().mul_(weights).sum(0) < 2 * level - 1
            low, high = torch.where(below, middle, low), torch.where(below, high, middle)
        return (low + high) / 2
