"""Features derived from a spectrum, and the disturbances that teach a network to bear a noisy one."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from illposed.mdn.data.columns import Columns
from illposed.mdn.data.conventions import MeasurementError

SOFTNESS = 0.1  # of a channel's median: below this the logarithm turns linear, so values of 0 or less are fine
ALL_PAIRS_UP_TO, MOST_CHANNELS = 12, 24
NEAR = 11.0  # how far a channel may lie from the position that a ratio names, as in the authors' code
LARGEST_RATIO = 100.0


class Expansion(nn.Module):
    """From (..., features, batch) in standard units to (..., `width`, batch).

    It acts on the channels of a spectrum, which are the features that have a position. Others pass through.
    """

    channels: Tensor
    centre: Tensor
    spread: Tensor
    soft: Tensor
    binning: Tensor
    differences: Tensor

    def __init__(
        self, columns: Columns, logarithms: bool = False, shape: bool = False, ratios: Sequence[Sequence[float]] = ()
    ) -> None:
        super().__init__()
        channels = sorted((each.position, place) for place, each in enumerate(columns.features) if each.position)
        positions, places = np.array([channel[0] for channel in channels]), [channel[1] for channel in channels]
        centre = np.array([columns.features[place].centre for place in places])
        spread = np.array([columns.features[place].spread for place in places])
        size = np.maximum(centre, spread / 2)
        unit = size.mean() if channels else 1.0
        bins = min(len(channels), MOST_CHANNELS)
        binning = np.arange(len(channels)) * bins // max(len(channels), 1) == np.arange(bins)[:, None]
        arrays = {
            "centre": centre[:, None] / unit,
            "spread": spread[:, None] / unit,
            "soft": SOFTNESS * size[:, None] / unit,
            "binning": binning / binning.sum(1, keepdims=True),
            "differences": _differences(bins),
        }
        self.register_buffer("channels", torch.tensor(places, dtype=torch.long), persistent=False)
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32), persistent=False)
        self.logarithms, self.shape = logarithms and bool(channels), shape and len(channels) > 1
        self.ratios = [found for each in ratios if (found := _located(each, positions))]
        self.width = len(self(torch.zeros(len(columns.features), 1)))

    def forward(self, x: Tensor) -> Tensor:
        if not (self.logarithms or self.shape or self.ratios):
            return x
        values = self._values(x)
        parts = [x.index_copy(-2, self.channels, _soft_log(values / self.soft)) if self.logarithms else x]
        if self.shape:
            values_binned, soft = self.binning @ values, self.binning @ self.soft
            relative = values_binned / (values_binned.abs() + soft).mean(-2, keepdim=True)
            heights = relative[..., 1:-1, :] - (relative[..., :-2, :] + relative[..., 2:, :]) / 2
            parts += [self.differences @ _soft_log(values_binned / soft), relative, heights]
        return torch.cat([*parts, *(_ratio(values, *each) for each in self.ratios)], dim=-2)

    def disturbed(
        self, x: Tensor, noise: float, share: float, draw_error: MeasurementError | None, generator: torch.Generator
    ) -> Tensor:
        """Each channel times 1 + N(0, noise^2), and the field's measurement error added to `share` of the spectra."""
        if not len(self.channels) or not (noise or share):
            return x
        values = self._values(x)
        error = draw_error(values.shape, generator) if draw_error else 0.0
        chosen = torch.rand(values[..., :1, :].shape, generator=generator, device=x.device) < share
        normal = torch.randn(values.shape, generator=generator, device=x.device)
        return x.index_add(-2, self.channels, (noise * normal * values + error * chosen) / self.spread)

    def _values(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.centre, x.index_select(-2, self.channels), self.spread)


def _soft_log(values: Tensor) -> Tensor:
    """asinh, from functions that PyTorch vectorises."""
    return (values.abs() + (values.square() + 1).sqrt()).log().copysign(values)


def _differences(channels: int) -> np.ndarray:
    """The matrix that takes logarithms to the ratio of each pair (some pairs, if there are many) and to curvatures."""
    eye = np.eye(channels)
    every = itertools.combinations(range(channels), 2)
    pairs = [(a, b) for a, b in every if channels <= ALL_PAIRS_UP_TO or (b - a).bit_count() == 1]
    ratios = np.array([eye[a] - eye[b] for a, b in pairs]).reshape(len(pairs), channels)
    return np.concatenate([ratios, eye[:-2] - 2 * eye[1:-1] + eye[2:]])


def _located(wanted: Sequence[float], positions: np.ndarray) -> tuple[list[int], list[float]] | None:
    distances = np.abs(np.subtract.outer(wanted, positions))
    if not positions.size or (distances.min(1) > NEAR).any() or len(set(distances.argmin(1))) < len(wanted):
        return None
    return distances.argmin(1).tolist(), positions[distances.argmin(1)].tolist()


def _ratio(values: Tensor, places: list[int], positions: list[float]) -> Tensor:
    """Of two channels; or, of three, the height of the middle one above the line between the others."""
    first, second, *third = (values[..., place : place + 1, :] for place in places)
    if not third:
        return (first / second).nan_to_num().clamp(-LARGEST_RATIO, LARGEST_RATIO)
    return second - first.lerp(third[0], (positions[1] - positions[0]) / (positions[2] - positions[0]))
