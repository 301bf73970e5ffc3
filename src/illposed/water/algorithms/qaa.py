"""The quasi-analytical algorithm, version 6 (Lee et al. 2002, 2014). Results are (rows, bands), per metre."""

import numpy as np

from illposed.water.optics import G0, G1, below_surface, water_absorption, water_backscatter
from illposed.water.spectra.rrs import Spectra

CLEAR = 0.0015  # Rrs at 670 nm, below which the green band is the reference
LEAST_BACKSCATTER = 1e-5


def particle_backscatter(r: Spectra) -> np.ndarray:
    """Absorption at one band follows from a ratio, backscatter there from u, and elsewhere from a power law."""
    below, u, green, red = Spectra(r.wavelengths, below_surface(r.rrs)), _u(r), r.place(551), r.place(670)
    chi = np.log10((below[443] + below[490]) / (below[551] + 5 * below[670] ** 2 / below[490]))
    is_clear = r[670] < CLEAR
    reference, u = r.wavelengths[np.where(is_clear, green, red)], np.where(is_clear, u[:, green], u[:, red])
    absorption = water_absorption(reference) + np.where(
        is_clear, 10 ** (-1.14590 - 1.36583 * chi - 0.46927 * chi**2), 0.39 * (r[670] / (r[443] + r[490])) ** 1.14
    )
    at_reference = np.maximum(u * absorption / (1 - u) - water_backscatter(reference), LEAST_BACKSCATTER)
    slope = 2 * (1 - 1.2 * np.exp(-0.9 * _blueness(r)))
    return at_reference[:, None] * (reference[:, None] / r.wavelengths) ** slope[:, None]


def absorption(r: Spectra) -> np.ndarray:
    u = _u(r)
    return (1 - u) * (water_backscatter(r.wavelengths) + particle_backscatter(r)) / u


def phytoplankton_absorption(r: Spectra) -> np.ndarray:
    """Two blue bands part phytoplankton from detritus and dissolved matter, whose absorption falls exponentially."""
    own = Spectra(r.wavelengths, absorption(r) - water_absorption(r.wavelengths))
    zeta, slope = 0.74 + 0.2 / (0.8 + _blueness(r)), 0.015 + 0.002 / (0.6 + _blueness(r))
    detritus = (own[412] - zeta * own[443]) / (np.exp(slope * (443 - 412)) - zeta)
    return own.rrs - detritus[:, None] * np.exp(-slope[:, None] * (r.wavelengths - 443))


def _u(r: Spectra) -> np.ndarray:
    """bb / (a + bb)."""
    return (np.sqrt(G0**2 + 4 * G1 * below_surface(r.rrs)) - G0) / (2 * G1)


def _blueness(r: Spectra) -> np.ndarray:
    return below_surface(r[443]) / below_surface(r[551])
