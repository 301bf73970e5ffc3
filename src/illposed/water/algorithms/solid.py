"""SOLID (Balasubramanian et al. 2020): suspended solids from backscatter, found in one way for each water type."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from illposed.mdn.data.columns import Columns, Feature, Target
from illposed.mdn.data.datamodule import TrainingSet
from illposed.mdn.data.rows import Rows
from illposed.mdn.regressor import Estimates, Regressor
from illposed.water.algorithms import qaa
from illposed.water.algorithms.formula import answered, check_positive, check_target
from illposed.water.optics import water_absorption, water_backscatter
from illposed.water.simulation import simulate_at
from illposed.water.spectra.atmosphere import correction_error
from illposed.water.spectra.bands import reflectance_bands
from illposed.water.spectra.rrs import Spectra

CLEAR, GREEN, BROWN = 1, 2, 3
SHORTEST, LONGEST = 409, 706  # the network's bands
BRIGHT_INFRARED, POLE = 0.01, 0.105


def infrared_band(r: Spectra) -> float:
    """Near 750 nm, or else OLI's 865."""
    return r.wavelengths[r.place(750 if r.has(750) else 865)]


def water_types(r: Spectra) -> np.ndarray:
    is_brown = (r[660] > r[560]) & (r[infrared_band(r)] > BRIGHT_INFRARED)
    return np.select([is_brown, r[560] < r[490]], [BROWN, CLEAR], GREEN)


def from_red(backscatter: np.ndarray) -> np.ndarray:
    return 53.736 * backscatter**0.8559


def from_infrared(r: Spectra) -> np.ndarray:
    nm = infrared_band(r)
    particles, slope, offset = (1.65, 207.57, 46.78) if r.has(750) else (0.5, 224.43, 12.575)
    water = water_backscatter(nm)
    return slope * (r[nm] * (water_absorption(nm) + particles + water) - POLE * water) / (POLE - r[nm]) - offset


class Solid(Regressor):
    """Its MDN learns backscatter from simulated spectra. The table's labels only score it."""

    def __init__(self, columns: Columns, make_ensemble: Callable[[Columns], Any], spectra: int, seed: int = 0) -> None:
        super().__init__(columns, seed)
        self.spectra = spectra
        check_target(columns, "SOLID", "TSS")
        check_positive(columns)
        with np.errstate(all="ignore"):
            trial = Spectra.of(columns, np.ones((1, len(columns.features))))
            water_types(trial), qaa.particle_backscatter(trial)  # these name any band that is absent
        bands = reflectance_bands(columns.names)
        self.used = [place for place, band in enumerate(bands) if SHORTEST <= band.nm <= LONGEST]
        self.bands = [bands[place] for place in self.used]
        self.red = self.used.index(trial.place(665))
        # Fixed units, so that a saved model does not depend on the simulation. Each member fits its own scalers.
        features = [Feature(band.name, 0.005, 0.005, 0.0, POLE, True, band.nm) for band in self.bands]
        targets = [Target(f"bbp_{band.nm:g}", -3.0, 2.0, True) for band in self.bands]
        self.backscatter = make_ensemble(Columns(features, targets, {}))

    def prepare(self, training_set: TrainingSet) -> None:
        known = self.columns.responses
        responses = {place: known.get(band.name, [[band.nm], [1.0]]) for place, band in enumerate(self.bands)}
        lakes = simulate_at(responses, self.spectra, self.seed)
        rows = Rows(lakes.filter(like="Rrs_").to_numpy(), lakes.filter(like="bbp_").to_numpy(), np.arange(len(lakes)))
        self.backscatter.prepare(TrainingSet.of(rows, self.backscatter.columns, correction_error).to(self.device))

    def start_from(self, weights: dict[str, Tensor]) -> None:
        own = {name: value for name, value in weights.items() if name.startswith("backscatter.")}
        self.backscatter.start_from({name.removeprefix("backscatter."): value for name, value in own.items()})

    def is_novel(self, x: np.ndarray) -> np.ndarray:
        r = Spectra.of(self.columns, x)
        return self.backscatter.is_novel(r.rrs[:, self.used]) & (water_types(r) == GREEN)

    def estimate(self, x: np.ndarray) -> Estimates:
        r = Spectra.of(self.columns, x)
        learnt, kind = self.backscatter.estimate(r.rrs[:, self.used]).estimate[:, self.red], water_types(r)
        with np.errstate(all="ignore"):
            red = np.where(kind == CLEAR, qaa.particle_backscatter(r)[:, r.place(665)], learnt)
            return answered(np.where(kind == BROWN, from_infrared(r), from_red(red))[:, None])
