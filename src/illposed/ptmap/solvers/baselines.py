"""The plain baselines: the nearest mean, k-means and logistic regression."""

import torch
from torch import Tensor, nn

from illposed.ptmap.batch import Centring, EpisodeBatch
from illposed.ptmap.classifier import Classifier

TEMPERATURE = 10.0  # turns distances into probabilities, where a method has no temperature of its own


class NearestMean(Classifier):
    """Each query goes to the class whose support has the nearest mean."""

    uses_gram = False

    def solve(self, episodes: EpisodeBatch) -> Tensor:
        return (-TEMPERATURE * episodes.squared_distances(episodes.support_means())).softmax(1)


class KMeans(Classifier):
    """Lloyd's algorithm from the support means, soft if it has a temperature. Support items keep their labels."""

    def __init__(
        self,
        transform: nn.Module | None = None,
        centring: Centring = True,
        centre_updates: int = 20,
        temperature: float | None = None,
    ) -> None:
        super().__init__(transform, centring)
        self.centre_updates, self.temperature = centre_updates, temperature

    def solve(self, episodes: EpisodeBatch) -> Tensor:
        return soft_k_means(episodes, self.temperature, self.centre_updates)


def soft_k_means(episodes: EpisodeBatch, temperature: float | None, updates: int) -> Tensor:
    """Class probabilities after some `updates`. With no temperature, a query counts wholly for its nearest centre."""
    distances = episodes.squared_distances(episodes.support_means())
    for _ in range(updates):
        if temperature is None:
            shares = torch.zeros_like(distances).scatter_(1, distances.min(1, keepdim=True).indices, 1.0)
        else:
            shares = (-temperature * distances).softmax(1)
        distances = episodes.squared_distances(episodes.weighted_means(shares))
    return (-(temperature or TEMPERATURE) * distances).softmax(1)


class Logistic(Classifier):
    """Multinomial logistic regression on the support, with a penalty of |w|^2 / 2c, by Nesterov's method.

    The weights lie in the span of the support, so they are held as its coefficients. The intercept is one more feature.
    """

    uses_gram = False

    def __init__(self, transform: nn.Module | None = None, centring: Centring = False, c: float = 10.0) -> None:
        super().__init__(transform, centring)
        self.c = c

    def solve(self, episodes: EpisodeBatch) -> Tensor:
        labelled, c = episodes.support_size, self.c
        inner = episodes.matrix[:, :labelled] @ episodes.matrix.mT + 1
        rate = 1 / (1 + c * labelled)  # each item's squared length is 2, and the loss's curvature at most a half
        momentum = (1 - rate**0.5) / (1 + rate**0.5)
        weights = ahead = torch.zeros_like(episodes.one_hot)
        for _ in range(round(10 / rate**0.5)):
            errors = (ahead @ inner[..., :labelled]).softmax(1) - episodes.one_hot
            previous, weights = weights, ahead - rate * (c * errors + ahead)
            ahead = weights + momentum * (weights - previous)
        return (weights @ inner[..., labelled:]).softmax(1)
