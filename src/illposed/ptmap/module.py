"""PT+MAP and its two ablations. Nothing is trained: each episode is solved as it comes."""

from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from illposed.core.learner import Learner, Scores
from illposed.core.protocol import Figures
from illposed.core.saved import save_model
from illposed.ptmap.config import ClassifierConfig, KMeansConfig, MapConfig
from illposed.ptmap.episodes import Episodes
from illposed.ptmap.network import Geometry, PowerTransform
from illposed.ptmap.transport import converged_plan, sinkhorn

VALUES_IN_A_BATCH = 2**24


class Classifier(Learner):
    """The nearest class mean, after the power transform."""

    def __init__(self, config: ClassifierConfig) -> None:
        super().__init__()
        self.config = config
        self.transform = PowerTransform(config.beta)
        self.transformed: tuple[Tensor, Tensor] | None = None

    @torch.no_grad()
    def forward(self, features: Tensor, rows: Tensor, support_labels: Tensor) -> Tensor:
        """Scores (episodes, ways, queries), the largest of which is a query's class.

        `rows` (episodes, items) picks each episode's items from `features`, the support first.
        """
        if self.transformed is None or self.transformed[0] is not features:
            self.transformed = features, self.transform(features)
        support = torch.nn.functional.one_hot(support_labels).mT.to(features.dtype)  # (ways, support)
        means = torch.nn.functional.pad(
            support / support.sum(1, keepdim=True), (0, rows.shape[1] - len(support_labels))
        )
        iterates = getattr(self.config, "centre_updates", 0) > 0
        scores = []
        for chunk in rows.split(max(1, VALUES_IN_A_BATCH // (rows.shape[1] * features.shape[1]))):
            geometry = Geometry(self.transformed[1], chunk, len(support_labels), self.config.centring, iterates)
            scores.append(self.solve(geometry, support.expand(len(chunk), -1, -1), means.expand(len(chunk), -1, -1)))
        return torch.cat(scores)

    def solve(self, geometry: Geometry, support: Tensor, centres: Tensor) -> Tensor:
        return geometry.closeness(centres)

    def score(self, batch: tuple[Tensor, Episodes]) -> Scores:
        features, episodes = batch
        rows, labels = (torch.from_numpy(each).to(self.device) for each in (episodes.rows, episodes.support_labels))
        predicted = self(features, rows, labels).max(1).indices.cpu().numpy()
        accuracy = 100 * (predicted == episodes.query_labels).mean(axis=1)
        return {"item": episodes.item, "episode": episodes.fingerprint, "accuracy": accuracy}

    def save(self, folder: Path) -> None:
        manifest = {"kind": self.config.kind, "config": self.config.model_dump(by_alias=True)}
        save_model(folder, self.config.method.name, manifest | {"inputs": ["support", "labels", "queries"]}, {})

    def figures(self, data: Any, scores: pd.DataFrame) -> Figures:
        from illposed.ptmap.figures import figures

        return figures(scores, data.test.sampler.config.ways * data.test.sampler.config.queries)


def weighted_means(support: Tensor, plan: Tensor) -> Tensor:
    """Each class's support items and its share of each query, as weights that sum to 1."""
    weights = torch.cat([support, plan], dim=2)
    return weights / weights.sum(2, keepdim=True)


class KMeans(Classifier):
    """Lloyd's algorithm from the support means. Support items keep their labels."""

    config: KMeansConfig

    def solve(self, geometry: Geometry, support: Tensor, centres: Tensor) -> Tensor:
        for _ in range(self.config.centre_updates):
            closeness = geometry.closeness(centres)
            nearest = closeness.max(1, keepdim=True).indices
            centres = weighted_means(support, torch.zeros_like(closeness).scatter_(1, nearest, 1.0))
        return geometry.closeness(centres)


class PtMap(Classifier):
    """M = Sinkhorn(exp(-lambda |x - c|^2)); c <- c + alpha (weighted mean under M - c) (Hu et al. 2021)."""

    config: MapConfig

    def solve(self, geometry: Geometry, support: Tensor, centres: Tensor) -> Tensor:
        potentials = torch.zeros_like(centres[..., :1])  # carried from one update to the next

        def plan() -> Tensor:
            logits = self.config.lambda_ * geometry.closeness(centres)
            sweeps = self.config.sinkhorn_iterations
            return converged_plan(logits, potentials) if sweeps is None else sinkhorn(logits, sweeps)

        for _ in range(self.config.centre_updates):
            centres = centres.lerp(weighted_means(support, plan()), self.config.alpha)
        return plan()
