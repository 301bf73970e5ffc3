"""A batch of episodes, held so that distances to class centres are cheap."""

from typing import Literal

import torch
from torch import Tensor

Centring = bool | Literal["task", "base"]

VALUES_IN_CACHE = 2**19
MOST_CANDIDATES, QUERIES_AT_ONCE = 3000, 1000  # in a search for neighbours


class EpisodeBatch:
    """The features of some episodes, with the arithmetic that solvers do on them.

    A centre is always a weighted sum of its episode's items, so it is held as those weights: centres have the shape
    (episodes, ways, items), with the support first. Distances then need only inner products. With `gram`, an episode
    that has at most twice as many items as features is therefore reduced to its Gram matrix. Any other keeps its
    features, and costs time and memory in proportion to its items. `matrix` holds the one or the other.
    """

    def __init__(
        self,
        features: Tensor,
        rows: Tensor,
        support_labels: Tensor,
        centring: Centring = False,
        gram: bool = True,
        counts: Tensor | None = None,
    ) -> None:
        episodes, items, width = *rows.shape, features.shape[1]
        self.support_labels, self.counts = support_labels, counts
        self.support_size, self.queries = len(support_labels), items - len(support_labels)
        one_hot = torch.nn.functional.one_hot(support_labels).mT.to(features.dtype)
        self.ways, self.one_hot = len(one_hot), one_hot.expand(episodes, -1, -1)  # (episodes, ways, support)
        self.is_gram = gram and items <= 2 * width
        self.matrix = features.new_empty(episodes, items, items if self.is_gram else width)
        step = max(1, VALUES_IN_CACHE // (items * width)) if features.is_cpu else episodes
        for chunk, out in zip(rows.split(step), self.matrix.split(step), strict=True):
            into = None if self.is_gram else out.view(-1, width)
            vectors = torch.index_select(features, 0, chunk.flatten(), out=into).view(len(chunk), items, width)
            if centring in (True, "task"):
                # A lone query would vanish if its own mean were subtracted.
                self._centre(vectors, separately=centring is True and self.queries > 1)
            if self.is_gram:
                torch.bmm(vectors, vectors.mT, out=out)

    def _centre(self, vectors: Tensor, separately: bool) -> None:
        """x <- (x - mean) / |x - mean|, in place."""
        for part in vectors.split([self.support_size, self.queries], dim=1) if separately else [vectors]:
            part -= part.mean(1, keepdim=True)
        vectors /= vectors.norm(dim=-1, keepdim=True).clamp_min(1e-12)

    def support_means(self) -> Tensor:
        """Centres at the mean of each class's support."""
        return self.weighted_means(self.one_hot.new_zeros(*self.one_hot.shape[:2], self.queries))

    def weighted_means(self, shares: Tensor) -> Tensor:
        """Centres at the mean of each class's support and its `shares` (episodes, ways, queries) of the queries."""
        weights = torch.cat([self.one_hot, shares], dim=2)
        return weights / weights.sum(2, keepdim=True)

    def inner(self, centres: Tensor) -> Tensor:
        """The inner product of each centre with each item, as (episodes, ways, items)."""
        return centres @ self.matrix if self.is_gram else (centres @ self.matrix) @ self.matrix.mT

    def squared_distances(self, centres: Tensor) -> Tensor:
        """|x - c|^2 for each centre and query, as (episodes, ways, queries), less |x|^2: no label depends on that."""
        inner = self.inner(centres)
        return (inner * centres).sum(-1, keepdim=True) - 2 * inner[..., self.support_size :]

    def neighbours(self, count: int) -> Tensor:
        """The places of each query's nearest items, as (episodes, queries, up to count). Items must have unit length.

        Nearness is the cosine of two items after the mean of their episode is subtracted from both.
        """
        episodes, items, _ = self.matrix.shape
        to_mean = self.inner(self.matrix.new_full((episodes, 1, items), 1 / items))
        lengths = (1 - 2 * to_mean + to_mean.mean(2, keepdim=True)).clamp_min(1e-6).sqrt()
        # A large task searches a sample of its items, which their values choose and not their order.
        places = to_mean[:, 0].argsort()[:, :: -(-items // MOST_CANDIDATES)]
        candidates = self.matrix.take_along_dim(places.unsqueeze(2), dim=1)
        their_mean, their_length = (each.take_along_dim(places.unsqueeze(1), dim=2) for each in (to_mean, lengths))
        own_mean, found = to_mean.mT, []
        for queries in torch.arange(self.support_size, items, device=places.device).split(QUERIES_AT_ONCE):
            inner = candidates[..., queries].mT if self.is_gram else self.matrix[:, queries] @ candidates.mT
            cosines = (inner - their_mean - own_mean[:, queries] + own_mean.mean(1, keepdim=True)) / their_length
            cosines.masked_fill_(places.unsqueeze(1) == queries.unsqueeze(1), -torch.inf)
            nearest = cosines.topk(min(count, items - 1), dim=2).indices
            found.append(places.unsqueeze(1).take_along_dim(nearest, dim=2))
        return torch.cat(found, dim=1)
