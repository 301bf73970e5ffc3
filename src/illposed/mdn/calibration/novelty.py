"""Whether a row is like any that a model trained on, though each of its values may lie in range."""

import torch
from torch import Tensor

from illposed.mdn.calibration.neighbours import Arrays, distances_in_chunks, own_first

MOST_POINTS, FIRST_LOOK = 1024, 8
USUAL, MARGIN, LEAST_RADIUS = 0.99, 1.1, 0.5
SKETCH = 256  # random directions, which stand for all those in which no training row varies
SAME_WITHIN = 0.002  # of the usual distance between neighbours: a row and its rounded copy
SHRINKAGE = 0.01  # keeps features that always move together from turning noise into distance


class Novelty(Arrays):
    """The Mahalanobis distance to the nearest training row, over that which 99 % of training rows have to another."""

    centre: Tensor
    whitening: Tensor
    points: Tensor

    def __init__(self) -> None:
        super().__init__("centre", "whitening", "points")

    def fit(self, x: Tensor, own: Tensor, generator: torch.Generator) -> None:
        """x is (rows, features). If there are too many rows to keep, the user's own come first."""
        points = x.cpu()[own_first(own, MOST_POINTS, generator)].unique(dim=0).double()
        centre, spread = points.mean(0), points.std(0, correction=0)
        spread = torch.where(spread > 0, spread, 1.0)
        standard = (points - centre) / spread
        variances, axes = _principal_axes(standard, generator)
        whitening = axes / (variances + SHRINKAGE).sqrt() / spread.unsqueeze(1)
        points = (points - centre) @ whitening
        nearest = torch.cdist(points, points).fill_diagonal_(torch.inf).amin(1).nan_to_num(posinf=0.0)
        radius = max(MARGIN * float(nearest.quantile(USUAL)), LEAST_RADIUS)
        self.centre, self.whitening, self.points = (
            each.to(x) for each in (centre, whitening / radius, points / radius)
        )

    def forward(self, x: Tensor) -> Tensor:
        """(rows,), true where a row is unlike them."""
        whitened, is_far = (x - self.centre) @ self.whitening, x.new_ones(len(x), dtype=torch.bool)
        for points in (self.points[::FIRST_LOOK], self.points):  # a few points settle most rows
            chunks = distances_in_chunks(whitened[is_far], points)
            is_far = is_far.masked_scatter(is_far, torch.cat([squared.amin(1) for squared in chunks]) > 1)
        return is_far

    def repeats(self, x: Tensor) -> Tensor:
        """(rows,), true where a row is one of those that are kept, but for rounding."""
        points, whitened = self.points.double(), ((x - self.centre) @ self.whitening).double()
        spacing = torch.cdist(points, points).fill_diagonal_(torch.inf).amin(1).median().nan_to_num(posinf=0.0)
        nearest = torch.cat([squared.amin(1) for squared in distances_in_chunks(whitened, points)])
        return nearest <= (SAME_WITHIN * spacing).square()


def _principal_axes(standard: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The variance along each axis, and the axes as columns. All of a wide table's would cost its width cubed."""
    rows, width = standard.shape
    if width <= MOST_POINTS + SKETCH:
        return torch.linalg.eigh(standard.T @ standard / rows)
    _, lengths, axes = torch.linalg.svd(standard, full_matrices=False)
    others = torch.randn(width, SKETCH, generator=generator, dtype=standard.dtype) / SKETCH**0.5
    others -= axes.T @ (axes @ others)
    return torch.cat([lengths.square() / rows, lengths.new_zeros(SKETCH)]), torch.cat([axes.T, others], dim=1)
