"""Features derived from a spectrum, and the disturbances that teach a network to bear a noisy one."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from illposed.mdn.columns import Columns

SOFTNESS = 0.1  # of a band's median: below this the logarithm turns linear, so zero and negative values are fine
ALL_PAIRS_UP_TO, MOST_BANDS = 12, 24
NEAR = 11.0  # nm, as in the authors' code
LARGEST_RATIO = 100.0
# A disturbance, in units of the typical spectrum's mean: most of it at the short end, as after atmospheric correction.
SLOPED, FALL, FLAT, WHITE = 0.3, 2.5, 0.06, 0.018


class Expansion(nn.Module):
    """From (..., features, batch) in standard units to (..., `width`, batch). Other columns pass through."""

    bands: Tensor
    centre: Tensor
    spread: Tensor
    soft: Tensor
    binning: Tensor
    differences: Tensor

    def __init__(
        self, columns: Columns, logarithms: bool = False, shape: bool = False, ratios: Sequence[Sequence[float]] = ()
    ) -> None:
        super().__init__()
        bands = sorted((each.position, place) for place, each in enumerate(columns.features) if each.position)
        positions, places = np.array([band[0] for band in bands]), [band[1] for band in bands]
        centre = np.array([columns.features[place].centre for place in places])
        spread = np.array([columns.features[place].spread for place in places])
        size = np.maximum(centre, spread / 2)
        unit = size.mean() if bands else 1.0
        bins = min(len(bands), MOST_BANDS)
        binning = np.arange(len(bands)) * bins // max(len(bands), 1) == np.arange(bins)[:, None]
        arrays = {
            "centre": centre[:, None] / unit,
            "spread": spread[:, None] / unit,
            "soft": SOFTNESS * size[:, None] / unit,
            "binning": binning / binning.sum(1, keepdims=True),
            "differences": _differences(bins),
        }
        self.register_buffer("bands", torch.tensor(places, dtype=torch.long), persistent=False)
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32), persistent=False)
        self.logarithms, self.shape = logarithms and bool(bands), shape and len(bands) > 1
        self.ratios = [found for each in ratios if (found := _located(each, positions))]
        self.width = len(self(torch.zeros(len(columns.features), 1)))

    def forward(self, x: Tensor) -> Tensor:
        if not (self.logarithms or self.shape or self.ratios):
            return x
        values = self._values(x)
        parts = [x.index_copy(-2, self.bands, _soft_log(values / self.soft)) if self.logarithms else x]
        if self.shape:
            values_binned, soft = self.binning @ values, self.binning @ self.soft
            relative = values_binned / (values_binned.abs() + soft).mean(-2, keepdim=True)
            heights = relative[..., 1:-1, :] - (relative[..., :-2, :] + relative[..., 2:, :]) / 2
            parts += [self.differences @ _soft_log(values_binned / soft), relative, heights]
        return torch.cat([*parts, *(_ratio(values, *each) for each in self.ratios)], dim=-2)

    def disturbed(self, x: Tensor, noise: float, share: float, generator: torch.Generator) -> Tensor:
        """Each band times 1 + N(0, noise^2), and a smooth error added to `share` of the spectra."""
        if not len(self.bands) or not (noise or share):
            return x
        values = self._values(x)
        one = values[..., :1, :].shape

        def normal(size: torch.Size) -> Tensor:
            return torch.randn(size, generator=generator, device=x.device)

        fall = torch.linspace(0, -FALL, len(self.bands), device=x.device).exp().unsqueeze(1)
        error = SLOPED * fall * normal(one) + FLAT * normal(one) + WHITE * normal(values.shape)
        chosen = torch.rand(one, generator=generator, device=x.device) < share
        return x.index_add(-2, self.bands, (noise * normal(values.shape) * values + error * chosen) / self.spread)

    def _values(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.centre, x.index_select(-2, self.bands), self.spread)


def _soft_log(values: Tensor) -> Tensor:
    """asinh, from functions that PyTorch vectorises."""
    return (values.abs() + (values.square() + 1).sqrt()).log().copysign(values)


def _differences(bands: int) -> np.ndarray:
    """Of logarithms: the ratio of each pair of bands, or of a spread of pairs if many, and each band's curvature."""
    eye = np.eye(bands)
    every = itertools.combinations(range(bands), 2)
    pairs = [(a, b) for a, b in every if bands <= ALL_PAIRS_UP_TO or (b - a).bit_count() == 1]
    ratios = np.array([eye[a] - eye[b] for a, b in pairs]).reshape(len(pairs), bands)
    return np.concatenate([ratios, eye[:-2] - 2 * eye[1:-1] + eye[2:]])


def _located(wanted: Sequence[float], positions: np.ndarray) -> tuple[list[int], list[float]] | None:
    distances = np.abs(np.subtract.outer(wanted, positions))
    if not positions.size or (distances.min(1) > NEAR).any() or len(set(distances.argmin(1))) < len(wanted):
        return None
    return distances.argmin(1).tolist(), positions[distances.argmin(1)].tolist()


def _ratio(values: Tensor, places: list[int], positions: list[float]) -> Tensor:
    """Of two bands; or, of three, the height of the middle one above the line between the others."""
    first, second, *third = (values[..., place : place + 1, :] for place in places)
    if not third:
        return (first / second).nan_to_num().clamp(-LARGEST_RATIO, LARGEST_RATIO)
    return second - first.lerp(third[0], (positions[1] - positions[0]) / (positions[2] - positions[0]))
