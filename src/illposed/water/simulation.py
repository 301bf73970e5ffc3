"""A bio-optical forward model: from what is in the water to its reflectance. It has no fluorescence, and no bottom."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from illposed.water import optics
from illposed.water.spectra.bands import Band
from illposed.water.spectra.matching import averaging
from illposed.water.spectra.sensors import SENSORS, Response

GRID = np.arange(380, 921, 4.0)
# Pigments that vary apart from chlorophyll-a, by centre and standard deviation in nm: carotenoids, and two phycobilins.
PIGMENTS = ((490, 25), (565, 20), (620, 20))
LAST_APH = 700


def simulate(rows: int, seed: int) -> pd.DataFrame:
    """Lakes at Sentinel-2's seven bands, with their three concentrations."""
    responses = {nm: response for nm, response in SENSORS["msi"].nominal_responses().items() if nm < 800}
    return simulate_at(responses, rows, seed).filter(regex="^(?!aph_|bbp_)")


def simulate_at(responses: Mapping[int, Response], rows: int, seed: int) -> pd.DataFrame:
    """Random waters, whose optical properties vary unseen, so that one spectrum fits many concentrations.

    Beside Rrs_<nm> and three concentrations are phytoplankton's absorption aph_<nm>, and backscatter bbp_<nm>.
    """
    generator = np.random.default_rng(seed)

    def around(median: float, log_spread: float) -> np.ndarray:
        return median * generator.lognormal(0, log_spread, (rows, 1))

    chlorophyll, minerals, dissolved = around(8, 1.4), around(3, 1.4), around(0.5, 1.0)
    algae = 0.07 * chlorophyll  # grams of dry matter
    pigments = sum(np.log(around(1, 0.2)) * np.exp(-0.5 * ((GRID - centre) / width) ** 2) for centre, width in PIGMENTS)
    aph = around(1, 0.2) * np.exp(pigments) * optics.phytoplankton_absorption(GRID, chlorophyll)
    detritus = minerals * around(0.04, 0.3) * np.exp(-around(0.012, 0.1) * (GRID - 443))
    absorption = optics.water_absorption(GRID) + aph + detritus + dissolved * np.exp(-around(0.017, 0.1) * (GRID - 440))
    bbp = (minerals * around(0.010, 0.3) + algae * around(0.008, 0.3)) * (555 / GRID) ** around(0.8, 0.3)
    rrs = optics.reflectance(absorption, optics.water_backscatter(GRID) + bbp)

    grid = [Band("", nm, 1) for nm in GRID]
    weights = np.stack([averaging(grid, response) for response in responses.values()], axis=1)

    def at_bands(name: str, spectra: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(spectra @ weights, columns=[f"{name}_{nm}" for nm in responses])

    measured = at_bands("Rrs", rrs) * generator.lognormal(0, 0.02, (rows, len(responses)))
    measured = measured.assign(Chla=chlorophyll[:, 0], TSS=(minerals + algae)[:, 0], aCDOM440=dissolved[:, 0])
    visible = [nm <= LAST_APH for nm in responses]
    return pd.concat([measured, at_bands("aph", aph).loc[:, visible], at_bands("bbp", bbp)], axis=1)
