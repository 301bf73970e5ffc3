"""From the bands that a file has to those that a model wants: by name, by nearness, or by resampling."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from illposed.core.errors import listing
from illposed.water.spectra.bands import Band, band_named, reflectance_bands, repeated_bands, stem
from illposed.water.spectra.sensors import SAME_WITHIN, Response

if TYPE_CHECKING:
    from illposed.core.io.tables.table import Table

FEWEST_FINE, WIDEST_STEP, WIDEST_GAP = 30, 11.0, 25.0  # what makes a spectrum hyperspectral
LEAST_COVERED = 0.99


@dataclass(frozen=True)
class Conversion:
    """Each wanted band as a weighted sum of the file's."""

    sources: list[str]
    names: list[str]
    weights: np.ndarray  # (sources, names)
    notes: list[str]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """From (rows, sources) to (rows, names): NaN where a spectrum has a gap inside the band."""
        present = np.isfinite(values)
        covered = present @ (self.weights / self.weights.sum(axis=0))
        return np.where(present, values, 0) @ self.weights / np.where(covered >= LEAST_COVERED, covered, np.nan)


def is_hyperspectral(bands: Sequence[Band]) -> bool:
    nm = np.unique([band.nm for band in bands])
    return len(nm) >= FEWEST_FINE and bool(np.median(np.diff(nm)) <= WIDEST_STEP)


def conversion(names: Sequence[str], features: Sequence[str], responses: Mapping[str, Response]) -> Conversion:
    """How to make those of the features that are bands, where the file's `names` hold them in another form."""
    wanted = [band for name in features if (band := band_named(name))]
    if {band.name for band in wanted} <= set(names):
        stems = {stem(band.name) for band in wanted}
        names = [name for name in names if stem(name) in stems]
        if not responses or len(names) < FEWEST_FINE:
            return Conversion([], [], np.zeros((0, 0)), [])
    own = reflectance_bands(names)
    resamples = is_hyperspectral(own) and not _are_alike(own, wanted)
    if resamples:
        weights = np.stack([averaging(own, responses.get(band.name, [[band.nm], [1]])) for band in wanted], axis=1)
    else:
        weights = _nearest(own, wanted)
    weights = weights * np.array([band.to_rrs for band in own])[:, None] / [band.to_rrs for band in wanted]
    made = [
        place for place, band in enumerate(wanted) if weights[:, place].any() and (resamples or band.name not in names)
    ]
    used = np.flatnonzero(weights[:, made].any(axis=1))
    if resamples:
        notes = [f"Resampled {len(own)} bands to {len(made)}"]
    else:
        pairs = [(own[weights[:, place].argmax()], wanted[place]) for place in made]
        notes = [f"Read {listing((_described(*pair) for pair in pairs), most=8)}"] if pairs else []
    return Conversion(
        [own[place].name for place in used], [wanted[place].name for place in made], weights[used][:, made], notes
    )


def aligned(table: Table, features: Sequence[str], responses: Mapping[str, Response], notes: list[str]) -> Table:
    found = conversion(table.names, features, responses)
    if repeats := repeated_bands(table.names):
        notes.append(f"Left out as second columns of the same name: {listing(repeats, most=4)}")
    if not found.names:
        return table
    notes += found.notes
    values = found(np.stack([table.numbers(name) for name in found.sources], axis=1))
    return table.with_numbers(dict(zip(found.names, values.T, strict=True)))


def averaging(bands: Sequence[Band], response: Response) -> np.ndarray:
    """The weight of each band in the response's average of their linear interpolation; zeros if they end inside it."""
    nm, (grid, weights) = np.array([band.nm for band in bands]), np.array(response, float)
    upper = np.searchsorted(nm, grid).clip(1, len(nm) - 1)
    step = nm[upper] - nm[upper - 1]
    share = (grid - nm[upper - 1]) / np.maximum(step, 1e-9)
    inside = weights * ((share >= 0) & (share <= 1) & ((step <= WIDEST_GAP) | np.isin(grid, nm)))
    if inside.sum() < LEAST_COVERED * weights.sum():
        return np.zeros(len(nm))
    summed = np.bincount(upper, inside * share, len(nm)) + np.bincount(upper - 1, inside * (1 - share), len(nm))
    return summed / inside.sum()


def _are_alike(own: Sequence[Band], wanted: Sequence[Band]) -> bool:
    """Whether these are the wanted spectrometer's own bands, which must not be smoothed a second time."""
    nm = sorted(band.nm for band in wanted)
    within = [band.nm for band in own if nm[0] - 1 < band.nm < nm[-1] + 1]
    return len(within) == len(nm) > 2 and np.allclose(within, nm, atol=1, rtol=0)


def _nearest(own: Sequence[Band], wanted: Sequence[Band]) -> np.ndarray:
    """Weights that pair each wanted band with at most one of the file's, the nearest pairs first."""
    distances = np.abs(np.subtract.outer([band.nm for band in own], [band.nm for band in wanted]))
    weights = np.zeros_like(distances)
    while distances.size and distances.min() <= SAME_WITHIN:
        source, place = np.unravel_index(distances.argmin(), distances.shape)
        weights[source, place], distances[source], distances[:, place] = 1, np.inf, np.inf
    return weights


def _described(source: Band, band: Band) -> str:
    factor = "" if source.to_rrs == band.to_rrs else " / pi" if source.to_rrs < band.to_rrs else " x pi"
    return f"{source.name}{factor} as {band.name}"
