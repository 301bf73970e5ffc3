"""The optical properties of pure water and of phytoplankton, and how they give reflectance."""

import numpy as np
from numpy.typing import ArrayLike

G0, G1 = 0.08945, 0.1247  # Lee et al. 2002

# fmt: off
# Absorption per metre, every 5 nm from 400 to 900 (Pope and Fry 1997; Kou et al. 1993).
WATER = [
    0.00663, 0.0053, 0.00473, 0.00444, 0.00454, 0.00478, 0.00495, 0.0053, 0.00635, 0.00751, 0.00922, 0.00962, 0.00979,
    0.01011, 0.0106, 0.0114, 0.0127, 0.0136, 0.015, 0.0173, 0.0204, 0.0256, 0.0325, 0.0396, 0.0409, 0.0417, 0.0434,
    0.0452, 0.0474, 0.0511, 0.0565, 0.0596, 0.0619, 0.0642, 0.0695, 0.0772, 0.0896, 0.11, 0.1351, 0.1672, 0.2224,
    0.2577, 0.2644, 0.2678, 0.2755, 0.2834, 0.2916, 0.3012, 0.3108, 0.325, 0.34, 0.371, 0.41, 0.429, 0.439, 0.448,
    0.465, 0.486, 0.516, 0.559, 0.624, 0.704, 0.827, 1.007, 1.231, 1.489, 1.962, 2.53, 2.768, 2.834, 2.848, 2.879,
    2.861, 2.858, 2.823, 2.756, 2.691, 2.593, 2.466, 2.355, 2.246, 2.201, 2.188, 2.233, 2.329, 2.62, 3.213, 3.702,
    3.949, 4.075, 4.199, 4.306, 4.453, 4.605, 4.752, 5.006, 5.298, 5.566, 5.831, 6.094, 6.407,
]
# Phytoplankton's absorption = A chl^E, every 5 nm from 400 to 700 (Bricaud et al. 1998).
PHYTOPLANKTON_A = [
    0.0241, 0.0261, 0.0287, 0.031, 0.0328, 0.0339, 0.0359, 0.0371, 0.0378, 0.0364, 0.035, 0.0336, 0.0328, 0.0318,
    0.0309, 0.0293, 0.0281, 0.0267, 0.0254, 0.0233, 0.021, 0.0185, 0.0162, 0.0142, 0.0126, 0.0113, 0.0103, 0.00929,
    0.00848, 0.00775, 0.00703, 0.00625, 0.00568, 0.00523, 0.00499, 0.00499, 0.00509, 0.00528, 0.00539, 0.00534, 0.00522,
    0.00525, 0.00548, 0.0058, 0.00609, 0.0063, 0.00662, 0.00691, 0.00713, 0.00739, 0.00778, 0.00873, 0.0108, 0.0142,
    0.0174, 0.0181, 0.0161, 0.0115, 0.00686, 0.00399, 0.00248,
]
PHYTOPLANKTON_E = [
    0.688, 0.687, 0.683, 0.675, 0.666, 0.649, 0.648, 0.634, 0.627, 0.607, 0.599, 0.592, 0.596, 0.596, 0.597, 0.59,
    0.589, 0.592, 0.607, 0.625, 0.653, 0.684, 0.721, 0.756, 0.794, 0.823, 0.85, 0.88, 0.904, 0.917, 0.931, 0.944, 0.935,
    0.931, 0.93, 0.905, 0.893, 0.873, 0.859, 0.846, 0.841, 0.845, 0.855, 0.866, 0.87, 0.868, 0.864, 0.861, 0.852, 0.83,
    0.815, 0.816, 0.823, 0.82, 0.814, 0.815, 0.828, 0.872, 0.926, 0.975, 1.03,
]
# fmt: on


def _at(nm: ArrayLike, values: list[float]) -> np.ndarray:
    return np.interp(np.asarray(nm, float), 400 + 5 * np.arange(len(values)), values)


def water_absorption(nm: ArrayLike) -> np.ndarray:
    return _at(nm, WATER)


def water_backscatter(nm: ArrayLike) -> np.ndarray:
    """Half of the scattering (Morel 1974)."""
    return 0.00144 * (np.asarray(nm) / 500) ** -4.32


def phytoplankton_absorption(nm: np.ndarray, chlorophyll: np.ndarray) -> np.ndarray:
    """The published table ends at 700 nm. Past that, ours goes on falling at its last rate."""
    tail = np.exp(-np.maximum(nm - 700, 0) / 10)
    return _at(nm, PHYTOPLANKTON_A) * tail * chlorophyll ** _at(nm, PHYTOPLANKTON_E)


def reflectance(absorption: np.ndarray, backscatter: np.ndarray) -> np.ndarray:
    """Rrs above the surface: u = bb / (a + bb), rrs = g0 u + g1 u^2."""
    u = backscatter / (absorption + backscatter)
    return above_surface(G0 * u + G1 * u**2)


def above_surface(below: np.ndarray) -> np.ndarray:
    return 0.52 * below / (1 - 1.7 * below)


def below_surface(above: np.ndarray) -> np.ndarray:
    return above / (0.52 + 1.7 * above)
