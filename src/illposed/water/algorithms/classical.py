"""The classical algorithms, with their published coefficients. Where one has no answer it gives NaN, or 0 or less."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial.polynomial import polyval

from illposed.water.spectra.rrs import Spectra

Algorithm = Callable[[Spectra], np.ndarray]


def _is_oli(r: Spectra) -> bool:
    return r.has(482, within=2) and not r.has(490, within=3)


def _ocx(r: Spectra, blues: Sequence[float], green: np.ndarray, coefficients: Sequence[float]) -> np.ndarray:
    """log10 chl is a quartic in log10(brightest blue / green) (O'Reilly et al. 1998; O'Reilly and Werdell 2019)."""
    return 10 ** polyval(np.log10(np.max([r[nm] for nm in blues], axis=0)) - np.log10(green), coefficients)


def oc2(r: Spectra) -> np.ndarray:
    oli, others = (0.1977, -1.8117, 1.9743, -2.5635, -0.7218), (0.2389, -1.9369, 1.7627, -3.0777, -0.1054)
    return _ocx(r, [490], r[560], oli if _is_oli(r) else others)


def oc3(r: Spectra) -> np.ndarray:
    oli, others = (0.2412, -2.0546, 1.1776, -0.5538, -0.4570), (0.3308, -2.6684, 1.5990, 0.5525, -1.4876)
    return _ocx(r, [443, 490], r[560], oli if _is_oli(r) else others)


def oc4(r: Spectra) -> np.ndarray:
    seawifs, olci = (0.3272, -2.9940, 2.7218, -1.2259, -0.5683), (0.42540, -3.21679, 2.86907, -0.62628, -1.09333)
    return _ocx(r, [443, 490, 510], r[560], olci if r.has(560, within=2) else seawifs)


def oc5(r: Spectra) -> np.ndarray:
    return _ocx(r, [412, 443, 490, 510], r[560], (0.43213, -3.13001, 3.05479, -1.45176, -0.24947))


def oc6(r: Spectra) -> np.ndarray:
    return _ocx(r, [412, 442, 490, 510], (r[560] + r[665]) / 2, (0.9509, -3.0549, 2.1814, -1.1178, 0.1513))


def oci(r: Spectra) -> np.ndarray:
    """The colour index (Hu et al. 2012), which hands over to OC3 from 0.25 to 0.30 mg m-3."""
    index = r[555] - (r[443] + (555 - 443) / (670 - 443) * (r[670] - r[443]))
    clear = 10 ** (-0.4909 + 191.659 * np.minimum(index, 0))
    return _mixed(clear, oc3(r), (clear - 0.25) / 0.05)


def two_band(r: Spectra) -> np.ndarray:
    """Moses et al. 2009."""
    return 61.324 * r[708] / r[665] - 37.94


def three_band(r: Spectra) -> np.ndarray:
    """Moses et al. 2009."""
    return 232.329 * r[753] * (1 / r[665] - 1 / r[708]) + 23.174


def gilerson(r: Spectra) -> np.ndarray:
    """The two-band form of Gilerson et al. 2010."""
    return ((0.7864 * r[708] / r[665] - 0.4245) / 0.022) ** (1 / 0.8897)


def ndci(r: Spectra) -> np.ndarray:
    """Mishra and Mishra 2012."""
    return polyval((r[708] - r[665]) / (r[708] + r[665]), (14.039, 86.115, 194.325))


def gons(r: Spectra) -> np.ndarray:
    """Gons et al. 2002, 2005."""
    backscatter = 1.61 * np.pi * r[778] / (0.082 - 0.6 * np.pi * r[778])
    return (r[708] / r[665] * (0.70 + backscatter) - 0.40 - backscatter**1.063) / 0.016


def blend(r: Spectra) -> np.ndarray:
    """Smith et al. 2018: from OCI to Gilerson, as the red edge rises."""
    return _mixed(oci(r), gilerson(r), (r[708] / r[665] - 0.75) / 0.40)


def nechad(r: Spectra) -> np.ndarray:
    """Nechad et al. 2010, with their coefficients for 665 nm or, for OLI, for 655."""
    a, b, c = (355.85, 1.74, 0.1728) if r.has(665, within=7) else (289.29, 2.10, 0.1686)
    rho = np.pi * r[665]
    return np.where(rho < c, a * rho / (1 - rho / c) + b, np.nan)


def novoa(r: Spectra) -> np.ndarray:
    """Novoa et al. 2017, for the Gironde: from green to red to near infrared, as the water brightens."""
    green, red, infrared = (np.pi * r[nm] for nm in (561, 665, 865))

    def across(low: float, high: float) -> np.ndarray:
        return np.log(red.clip(low) / low) / np.log(high / low)

    visible = _mixed(130.1 * green, 531.5 * red, across(0.007, 0.016))
    return _mixed(visible, 37150 * infrared**2 + 1751 * infrared, across(0.08, 0.12))


def miller(r: Spectra) -> np.ndarray:
    """Miller and McKee 2004."""
    return 1140.25 * r[668] - 1.91


def petus(r: Spectra) -> np.ndarray:
    """Petus et al. 2010."""
    return 12450 * r[668] ** 2 + 666.1 * r[668] + 0.48


def _mixed(first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Interpolates between two algorithms. The one that has no weight may fail without harm."""
    return np.select([weight <= 0, weight >= 1], [first, second], first + weight * (second - first))


ALGORITHMS: dict[str, list[Algorithm]] = {
    "Chla": [oc2, oc3, oc4, oc5, oc6, oci, two_band, three_band, gilerson, ndci, gons, blend],
    "TSS": [nechad, novoa, miller, petus],
}
BY_NAME = {each.__name__: (quantity, each) for quantity, own in ALGORITHMS.items() for each in own}
