"""What every few-shot classifier does, and PT+MAP. Nothing is trained: each episode is solved as it comes."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from illposed.core.errors import UserError
from illposed.core.learner import Learner, Scores
from illposed.core.protocol import Figures
from illposed.core.saved import save_model
from illposed.ptmap.config import ClassifierConfig, MapConfig
from illposed.ptmap.episodes import Episodes
from illposed.ptmap.features import Labelled
from illposed.ptmap.geometry import Geometry
from illposed.ptmap.metrics import calibration_gaps
from illposed.ptmap.network import BaseStatistics, PowerTransform
from illposed.ptmap.transport import converged_plan, sinkhorn

VALUES_IN_A_BATCH, ROWS_AT_ONCE = 2**24, 4096


class Classifier(Learner):
    iterates = True  # over the centres, so that a small episode is worth reducing to its Gram matrix

    def __init__(self, config: ClassifierConfig) -> None:
        super().__init__()
        self.config, self.transform = config, PowerTransform(config.beta, config.negatives)
        self.base: BaseStatistics | None = None
        self.origin: dict[str, Any] = {}  # of the features, for `illposed classify --run`
        self.last: tuple[Tensor, Tensor] | None = None

    @abstractmethod
    def solve(self, geometry: Geometry, support: Tensor, counts: Tensor | None) -> Tensor:
        """Probabilities (episodes, ways, queries), for the one-hot support (episodes, ways, support)."""

    def setup(self, stage: str) -> None:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        self.origin = data.origin
        if self.origin.get("backbone", "features") is None:
            raise UserError(
                "A classifier needs features. Give data.backbone: a pretrained one, or a backbone run's id."
            )
        if data.base and self.config.uses_base and self.base is None:
            self.learn_base(data.base, str(self.trainer.strategy.root_device))

    def learn_base(self, base: Labelled, device: str = "cpu") -> None:
        features, classes = base.features(device), np.unique(base.labels, return_inverse=True)[1]
        transformed = self.transform(torch.from_numpy(features))
        self.base, self.last = BaseStatistics.of(transformed, torch.from_numpy(classes), self.config.most_gain), None

    def prepared(self, features: Tensor) -> Tensor:
        """What is done to each item alone."""
        if self.base is not None and len(self.base.mean) != features.shape[1]:
            raise UserError(
                f"The features are {features.shape[1]} wide, and the base features {len(self.base.mean)}. "
                "Make both with one backbone."
            )
        if self.config.centring != "base":
            return self.transform(features)
        if self.base is None:
            raise UserError("This model needs the features of base classes. Give data.base_path.")
        return self.base.centred(self.transform(features))

    @torch.no_grad()
    def forward(self, features: Tensor, rows: Tensor, support_labels: Tensor, counts: Tensor | None = None) -> Tensor:
        """Probabilities (episodes, ways, queries).

        `rows` (episodes, items) picks each episode's items from `features`, the support first. `counts` (episodes,
        ways) is how many queries each class has, for a model that may be told.
        """
        if self.last is None or self.last[0] is not features:
            self.last = features, torch.cat([self.prepared(chunk) for chunk in features.split(ROWS_AT_ONCE)])
        support = torch.nn.functional.one_hot(support_labels).mT.to(features.dtype)
        step, found = max(1, VALUES_IN_A_BATCH // (rows.shape[1] * features.shape[1])), []
        for start in range(0, len(rows), step):
            chunk, own = rows[start : start + step], None if counts is None else counts[start : start + step]
            geometry = Geometry(self.last[1], chunk, len(support_labels), self.config.centring, self.iterates)
            found.append(self.solve(geometry, support.expand(len(chunk), -1, -1), own))
        return torch.cat(found)

    def score(self, batch: tuple[Tensor, Episodes]) -> Scores:
        features, episodes = batch
        rows, labels = (torch.from_numpy(each).to(self.device) for each in (episodes.rows, episodes.support_labels))
        counts = None
        if self.config.is_told_counts:
            counts = torch.from_numpy((episodes.query_labels[..., None] == np.unique(episodes.support_labels)).sum(1))
        confidence, predicted = (each.cpu().numpy() for each in self(features, rows, labels, counts).max(1))
        is_right = predicted == episodes.query_labels
        scores = {"item": episodes.item, "episode": episodes.fingerprint, "accuracy": 100 * is_right.mean(axis=1)}
        return scores | calibration_gaps(confidence, is_right)

    def save(self, folder: Path) -> None:
        manifest: dict[str, Any] = {
            "kind": self.config.kind,
            "config": self.config.model_dump(mode="json", by_alias=True),
        }
        manifest |= {"inputs": ["support", "labels", "queries"], "features": self.origin, "own_code": self.own_code()}
        save_model(folder, self.config.method.name, manifest, self.state_dict())

    def figures(self, data: Any, scores: pd.DataFrame) -> Figures:
        from illposed.ptmap.figures import figures

        config, features = data.test.sampler.config, data.test.features.cpu()
        return figures(scores, config.ways * config.queries, features, self.transform)


def weighted_means(support: Tensor, shares: Tensor) -> Tensor:
    """Each class's support items and its share of each query, as weights that sum to 1."""
    weights = torch.cat([support, shares], dim=2)
    return weights / weights.sum(2, keepdim=True)


def support_means(geometry: Geometry, support: Tensor) -> Tensor:
    return weighted_means(support, support.new_zeros(*support.shape[:2], geometry.queries))


class PtMap(Classifier):
    """M = Sinkhorn(exp(-lambda |x - c|^2)); c <- c + alpha (weighted mean under M - c) (Hu et al. 2021)."""

    config: MapConfig

    def solve(self, geometry: Geometry, support: Tensor, counts: Tensor | None) -> Tensor:
        config, centres = self.config, support_means(geometry, support)
        potentials = torch.zeros_like(centres[..., :1])  # carried from one update to the next
        counts = None if counts is None else counts.to(centres).unsqueeze(2)

        def plan() -> Tensor:
            logits = config.lambda_ * geometry.closeness(centres)
            if config.sinkhorn_iterations is None:
                return converged_plan(logits, potentials, counts)
            return sinkhorn(logits, config.sinkhorn_iterations, counts, config.balance)

        for _ in range(config.centre_updates):
            shares = plan() / geometry.queries if config.unit_mass else plan()
            centres = centres.lerp(weighted_means(support, shares), config.alpha)
        final = plan()
        return final / final.sum(1, keepdim=True).clamp_min(1e-30)
