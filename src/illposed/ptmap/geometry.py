"""Episodes, held so that distances to class centres are cheap."""

import torch
from torch import Tensor

VALUES_IN_CACHE = 2**19
MOST_CANDIDATES, QUERIES_AT_ONCE = 3000, 1000  # in a search for neighbours


class Geometry:
    """A batch of episodes, in which a class centre is a weighting of its episode's items.

    Only inner products matter, so an episode with fewer items than features is reduced to its Gram matrix. A larger
    one keeps its features, and costs time and memory in proportion to its items.
    """

    def __init__(self, features: Tensor, rows: Tensor, support: int, centring: bool | str, reduce: bool = True) -> None:
        self.support, self.queries = support, rows.shape[1] - support
        episodes, items, width = *rows.shape, features.shape[1]
        self.is_gram = reduce and items <= 2 * width
        self.matrix = features.new_empty(episodes, items, items if self.is_gram else width)
        step = max(1, VALUES_IN_CACHE // (items * width)) if features.is_cpu else episodes
        for chunk, out in zip(rows.split(step), self.matrix.split(step), strict=True):
            into = None if self.is_gram else out.view(-1, width)
            vectors = torch.index_select(features, 0, chunk.flatten(), out=into).view(len(chunk), items, width)
            if centring in (True, "task"):  # the authors' code takes the support and the queries separately
                for part in (
                    [vectors]
                    if centring == "task" or self.queries == 1
                    else [vectors[:, :support], vectors[:, support:]]
                ):
                    part -= part.mean(1, keepdim=True)
                vectors /= vectors.norm(dim=-1, keepdim=True).clamp_min(1e-12)
            if self.is_gram:
                torch.bmm(vectors, vectors.mT, out=out)

    def inner(self, weights: Tensor) -> Tensor:
        """From centres (episodes, ways, items) to their inner products with each item, of the same shape."""
        return weights @ self.matrix if self.is_gram else (weights @ self.matrix) @ self.matrix.mT

    def closeness(self, weights: Tensor) -> Tensor:
        """From centres to (episodes, ways, queries): minus the squared distance, plus the query's own squared length,
        which no assignment depends on."""
        inner = self.inner(weights)
        return 2 * inner[..., self.support :] - (inner * weights).sum(-1, keepdim=True)

    def neighbours(self, count: int) -> Tensor:
        """(episodes, queries, up to count): each query's nearest unit vectors, by their cosine about the mean."""
        episodes, items, _ = self.matrix.shape
        to_mean = self.inner(self.matrix.new_full((episodes, 1, items), 1 / items))
        lengths = (1 - 2 * to_mean + to_mean.mean(2, keepdim=True)).clamp_min(1e-6).sqrt()
        # A large task searches a sample of its items, which their values choose and not their order.
        places = to_mean[:, 0].argsort()[:, :: -(-items // MOST_CANDIDATES)]
        candidates = self.matrix.take_along_dim(places.unsqueeze(2), dim=1)
        their_mean, their_length = (each.take_along_dim(places.unsqueeze(1), dim=2) for each in (to_mean, lengths))
        own_mean, found = to_mean.mT, []
        for queries in torch.arange(self.support, items, device=places.device).split(QUERIES_AT_ONCE):
            inner = candidates[..., queries].mT if self.is_gram else self.matrix[:, queries] @ candidates.mT
            cosines = (inner - their_mean - own_mean[:, queries] + own_mean.mean(1, keepdim=True)) / their_length
            cosines.masked_fill_(places.unsqueeze(1) == queries.unsqueeze(1), -torch.inf)
            nearest = cosines.topk(min(count, items - 1), dim=2).indices
            found.append(places.unsqueeze(1).take_along_dim(nearest, dim=2))
        return torch.cat(found, dim=1)
