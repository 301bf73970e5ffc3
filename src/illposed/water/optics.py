"""A small bio-optical forward model: from what is in the water to its reflectance at Sentinel-2's bands."""

import numpy as np
import pandas as pd

WAVELENGTHS = np.array([443, 490, 560, 665, 705, 740, 783])
# Pure water, per metre: absorption (Pope and Fry 1997; Kou et al. 1993) and half the scattering (Smith and Baker 1981).
WATER_ABSORPTION = np.array([0.00707, 0.0150, 0.0619, 0.429, 0.704, 2.768, 2.632])
WATER_BACKSCATTER = np.array([0.00487, 0.00316, 0.00179, 0.000861, 0.000672, 0.000547, 0.000431]) / 2
# Phytoplankton absorption = A chl^E (Bricaud et al. 1998). Their table ends at 700 nm; ours falls to 0 past it.
PHYTOPLANKTON_A = np.array([0.0371, 0.0254, 0.00568, 0.0142, 0.0018, 0.0, 0.0])
PHYTOPLANKTON_E = np.array([0.615, 0.607, 0.935, 0.820, 1.029, 1.0, 1.0])
G0, G1 = 0.08945, 0.1247  # Lee et al. 2002


def reflectance(absorption: np.ndarray, backscatter: np.ndarray) -> np.ndarray:
    """Rrs above the surface: u = bb / (a + bb), rrs = g0 u + g1 u^2, Rrs = 0.52 rrs / (1 - 1.7 rrs)."""
    u = backscatter / (absorption + backscatter)
    below = G0 * u + G1 * u**2
    return 0.52 * below / (1 - 1.7 * below)


def simulate(rows: int, seed: int) -> pd.DataFrame:
    """Spectra of random lakes. Their optical properties vary unseen, so one spectrum fits many concentrations."""
    generator = np.random.default_rng(seed)

    def around(median: float, log_spread: float) -> np.ndarray:
        return median * generator.lognormal(0, log_spread, (rows, 1))

    chlorophyll, minerals, dissolved = around(8, 1.3), around(3, 1.2), around(0.5, 0.9)
    algae = 0.07 * chlorophyll  # grams of dry matter
    absorption = (
        WATER_ABSORPTION
        + around(1, 0.2) * PHYTOPLANKTON_A * chlorophyll**PHYTOPLANKTON_E
        + minerals * around(0.04, 0.3) * np.exp(-around(0.012, 0.1) * (WAVELENGTHS - 443))
        + dissolved * np.exp(-around(0.017, 0.1) * (WAVELENGTHS - 440))
    )
    particles = minerals * around(0.010, 0.3) + algae * around(0.008, 0.3)
    backscatter = WATER_BACKSCATTER + particles * (555 / WAVELENGTHS) ** around(0.8, 0.3)
    spectra = reflectance(absorption, backscatter) * generator.lognormal(0, 0.02, absorption.shape)
    bands = pd.DataFrame(spectra, columns=[f"Rrs_{wavelength}" for wavelength in WAVELENGTHS])
    return bands.assign(Chla=chlorophyll[:, 0], TSS=(minerals + algae)[:, 0], aCDOM440=dissolved[:, 0])
