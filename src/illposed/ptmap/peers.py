"""The other classifiers, on the same episodes."""

import torch
from torch import Tensor

from illposed.core.errors import UserError
from illposed.ptmap import config as configs
from illposed.ptmap.adaptive import AdaptiveMeans
from illposed.ptmap.geometry import Geometry
from illposed.ptmap.module import Classifier, support_means, weighted_means
from illposed.ptmap.tuned import PARAMETERS

TEMPERATURE = 10.0  # of probabilities from distances, where a method has none of its own


class NearestMean(Classifier):
    iterates = False

    def solve(self, geometry: Geometry, support: Tensor, counts: Tensor | None) -> Tensor:
        return (TEMPERATURE * geometry.closeness(support_means(geometry, support))).softmax(1)


class KMeans(Classifier):
    """Lloyd's algorithm from the support means, soft if it has a temperature. Support items keep their labels."""

    config: configs.KMeansConfig

    def solve(self, geometry: Geometry, support: Tensor, counts: Tensor | None) -> Tensor:
        return soft_k_means(geometry, support, self.config.temperature, self.config.centre_updates)


def soft_k_means(geometry: Geometry, support: Tensor, temperature: float | None, updates: int) -> Tensor:
    closeness = geometry.closeness(support_means(geometry, support))
    for _ in range(updates):
        if temperature is None:
            shares = torch.zeros_like(closeness).scatter_(1, closeness.max(1, keepdim=True).indices, 1.0)
        else:
            shares = (temperature * closeness).softmax(1)
        closeness = geometry.closeness(weighted_means(support, shares))
    return ((temperature or TEMPERATURE) * closeness).softmax(1)


class Logistic(Classifier):
    """Multinomial logistic regression on the support, with a penalty of |w|^2 / 2c, by Nesterov's method.

    The weights lie in the span of the support, so they are held as its coefficients. The intercept is one more feature.
    """

    config: configs.LogisticConfig
    iterates = False

    def solve(self, geometry: Geometry, support: Tensor, counts: Tensor | None) -> Tensor:
        labelled, c = geometry.support, self.config.c
        inner = geometry.matrix[:, :labelled] @ geometry.matrix.mT + 1
        rate = 1 / (1 + c * labelled)  # each item's squared length is 2, and the loss's curvature at most a half
        momentum = (1 - rate**0.5) / (1 + rate**0.5)
        weights = ahead = torch.zeros_like(support)
        for _ in range(round(10 / rate**0.5)):
            errors = (ahead @ inner[..., :labelled]).softmax(1) - support
            previous, weights = weights, ahead - rate * (c * errors + ahead)
            ahead = weights + momentum * (weights - previous)
        return (weights @ inner[..., labelled:]).softmax(1)


class AlphaTim(Classifier):
    """Support cross-entropy + conditional - marginal Tsallis entropy of the queries (Veilleux et al. 2021)."""

    config: configs.AlphaTimConfig
    iterates = False

    def solve(self, geometry: Geometry, support: Tensor, counts: Tensor | None) -> Tensor:
        labelled, config = geometry.support, self.config
        order = config.order or (2.0 if labelled == support.shape[1] else 7.0)
        with torch.inference_mode(False), torch.enable_grad():
            items, support = geometry.matrix.clone(), support.clone()
            centres = (support_means(geometry, support) @ items).requires_grad_()
            optimiser = torch.optim.Adam([centres], config.learning_rate, fused=True)

            def logits() -> Tensor:
                return config.temperature * (centres @ items.mT - centres.square().sum(2, keepdim=True) / 2)

            for _ in range(config.iterations):
                own, shares = logits().log_softmax(1).split([labelled, geometry.queries], dim=2)
                conditional, marginal = (order * shares).exp().sum(1).mean(1), shares.exp().mean(2).pow(order).sum(1)
                optimiser.zero_grad()
                (-(support * own).sum(1).mean(1) + (marginal - conditional) / (order - 1)).sum().backward()
                optimiser.step()
            return logits()[..., labelled:].detach().softmax(1)


class Bavardage(Classifier):
    """Variational Bayes in the few directions between the class means (Hu, Pateux and Gripon 2023)."""

    config: configs.BavardageConfig

    def prepared(self, features: Tensor) -> Tensor:
        centred = super().prepared(features)
        assert self.base is not None
        return centred @ self.base.whitening

    def solve(self, geometry: Geometry, support: Tensor, counts: Tensor | None) -> Tensor:
        config, ways = self.config, support.shape[1]
        shares = soft_k_means(geometry, support, TEMPERATURE, config.centre_updates)
        for _ in range(config.centre_updates):
            weights = torch.cat([support, shares], dim=2)
            soft_counts = weights.sum(2, keepdim=True)
            means = weights / (soft_counts + config.shrinkage)
            directions = means[:, 1:] - means[:, :1]
            along = geometry.inner(directions)  # (episodes, ways - 1, items)
            ridge = 1e-6 * torch.eye(ways - 1, device=along.device)
            points = torch.linalg.solve_triangular(
                torch.linalg.cholesky_ex(along @ directions.mT + ridge).L, along, upper=False
            )
            centres = means @ points.mT
            closeness = centres @ points[..., geometry.support :] - centres.square().sum(2, keepdim=True) / 2
            prior = (2 + soft_counts).digamma() - (ways - 1) / (2 * (config.shrinkage + soft_counts))
            shares = (prior + config.temperature * closeness).softmax(1)
        return shares


class Adaptive(Classifier):
    def __init__(self, config: configs.AdaptiveConfig) -> None:
        super().__init__(config)
        self.network = AdaptiveMeans()
        torch.nn.utils.vector_to_parameters(torch.tensor(PARAMETERS), self.network.parameters())

    def prepared(self, features: Tensor) -> Tensor:
        features = super().prepared(features)
        return features if self.base is None else torch.nn.functional.normalize(self.base(features), dim=1)

    def solve(self, geometry: Geometry, support: Tensor, counts: Tensor | None) -> Tensor:
        return self.network(geometry, support, self.base is not None).softmax(1)


class Own(Classifier):
    """A researcher's classifier, called on one episode at a time."""

    config: configs.OwnClassifier
    iterates = False

    def solve(self, geometry: Geometry, support: Tensor, counts: Tensor | None) -> Tensor:
        labels, shape, found = support[0].argmax(0), (geometry.queries, support.shape[1]), []
        for items in geometry.matrix:
            with torch.inference_mode(False), torch.enable_grad():  # it may train something
                given = (each.clone() for each in (items[: len(labels)], labels, items[len(labels) :]))
                scores = torch.as_tensor(self.config.scores(*given)).detach().to(items)
            if scores.shape != shape or scores.isnan().any():
                raise UserError(
                    f"{type(self.config).__name__}.scores must return {shape} numbers, a row for each query and none "
                    f"NaN. It returned {tuple(scores.shape)}."
                )
            found.append(scores.T.softmax(0))
        return torch.stack(found)
