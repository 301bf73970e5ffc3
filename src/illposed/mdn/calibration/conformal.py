"""Cross-conformal calibration (Vovk 2015): every training row is judged by the members that never saw its unit."""

import math

import numpy as np
import torch
from torch import Tensor

from illposed.mdn.calibration.pooled import Pooled
from illposed.mdn.data.rows import assign_folds

COVERAGE = 0.9


def bags_of_whole_units(units: Tensor, members: int, share: float, stream: np.random.Generator) -> Tensor:
    """(members, rows in a bag). Each member leaves out one fold of whole units. A short bag repeats some rows."""
    folds = min(max(round(1 / (1 - share)), 2), int(units.max()) + 1)
    partitions = [assign_folds(units.numpy(), folds, stream) for _ in range(math.ceil(members / folds))]
    bags = [np.flatnonzero(partitions[member // folds] != member % folds) for member in range(members)]
    return torch.from_numpy(np.stack([np.resize(stream.permutation(bag), max(map(len, bags))) for bag in bags]))


def calibrated(pooled: Pooled, y: Tensor, shift: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """The widening and the share of `shift`, each (targets, 1), that suit out-of-bag mixtures and their labels y.

    Under each of the `shares`, the components are widened until 90 % of the rows lie inside their intervals. The share
    under which the labels are then likeliest is chosen.
    """
    widenings = [pooled.shifted(share * shift).widening(y, COVERAGE) for share in shares]
    likelihoods = [
        pooled.shifted(share * shift).widened(widening).log_prob(y).nansum(1, keepdim=True)
        for share, widening in zip(shares, widenings, strict=True)
    ]
    best = torch.cat(likelihoods, dim=1).argmax(1, keepdim=True)
    return torch.cat(widenings, dim=1).gather(1, best), shares[best]
