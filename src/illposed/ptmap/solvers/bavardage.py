"""BAVARDAGE (Hu, Pateux and Gripon 2023), which needs base classes."""

import torch
from torch import Tensor, nn

from illposed.ptmap.batch import EpisodeBatch
from illposed.ptmap.classifier import Classifier
from illposed.ptmap.solvers.baselines import TEMPERATURE, soft_k_means


class Bavardage(Classifier):
    """Soft k-means on whitened features, and then variational Bayes in the few directions between the class means."""

    def __init__(
        self,
        transform: nn.Module | None = None,
        temperature: float = 30.0,
        shrinkage: float = 10.0,
        centre_updates: int = 5,
    ) -> None:
        super().__init__(transform, centring="base")
        self.temperature, self.shrinkage, self.centre_updates = temperature, shrinkage, centre_updates

    def prepare(self, features: Tensor) -> Tensor:
        centred = super().prepare(features)
        assert self.base is not None
        return centred @ self.base.whitening

    def solve(self, episodes: EpisodeBatch) -> Tensor:
        ways, shares = episodes.ways, soft_k_means(episodes, TEMPERATURE, self.centre_updates)
        for _ in range(self.centre_updates):
            weights = torch.cat([episodes.one_hot, shares], dim=2)
            soft_counts = weights.sum(2, keepdim=True)
            means = weights / (soft_counts + self.shrinkage)
            directions = means[:, 1:] - means[:, :1]
            along = episodes.inner(directions)  # (episodes, ways - 1, items)
            ridge = 1e-6 * torch.eye(ways - 1, device=along.device)
            # The items' coordinates in an orthonormal basis of those directions.
            points = torch.linalg.solve_triangular(
                torch.linalg.cholesky_ex(along @ directions.mT + ridge).L, along, upper=False
            )
            centres = means @ points.mT
            closeness = centres @ points[..., episodes.support_size :] - centres.square().sum(2, keepdim=True) / 2
            prior = (2 + soft_counts).digamma() - (ways - 1) / (2 * (self.shrinkage + soft_counts))
            shares = (prior + self.temperature * closeness).softmax(1)
        return shares
