"""Rrs by wavelength, as formulas want it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from illposed.core.errors import UserError, listing
from illposed.water.spectra.bands import reflectance_bands

if TYPE_CHECKING:
    from illposed.mdn.data.columns import Columns

STANDS_IN_WITHIN = 15.0  # nm: MSI's 740 stands in for 753, and OLI's 655 for 670
RED_EDGE, ON_THE_EDGE = 708, 5.0  # where reflectance changes too fast for that


@dataclass(frozen=True)
class Spectra:
    wavelengths: np.ndarray
    rrs: np.ndarray  # (rows, bands)

    @classmethod
    def of(cls, columns: Columns, x: np.ndarray) -> Self:
        bands = reflectance_bands(columns.names)
        values = x[:, [columns.names.index(band.name) for band in bands]]
        return cls(np.array([band.nm for band in bands]), values * [band.to_rrs for band in bands])

    def has(self, nm: float, within: float = STANDS_IN_WITHIN) -> bool:
        return bool((np.abs(self.wavelengths - nm) <= (ON_THE_EDGE if nm == RED_EDGE else within)).any())

    def place(self, nm: float, within: float = STANDS_IN_WITHIN) -> int:
        if not self.has(nm, within):
            raise UserError(
                f"This algorithm needs reflectance near {nm:g} nm, and the features have it at "
                f"{listing(f'{each:g}' for each in self.wavelengths) or 'none'}. Add that band to data.features."
            )
        return int(np.abs(self.wavelengths - nm).argmin())

    def __getitem__(self, nm: float) -> np.ndarray:
        """The Rrs of the band nearest to this wavelength, for each row."""
        return self.rrs[:, self.place(nm)]
