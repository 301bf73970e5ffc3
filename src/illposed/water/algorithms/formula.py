"""A classical algorithm as a model that needs no training."""

import numpy as np

from illposed.core.errors import UserError, listing
from illposed.mdn.data.columns import Columns
from illposed.mdn.regressor import Estimates, Estimator
from illposed.water.algorithms import qaa
from illposed.water.algorithms.classical import BY_NAME
from illposed.water.data.quantities import absorption_wavelength, quantity_of
from illposed.water.spectra.rrs import Spectra
from illposed.water.spectra.sensors import SAME_WITHIN


class Formula(Estimator):
    """`algorithm` is qaa, or a name in `classical.BY_NAME`."""

    def __init__(self, algorithm: str, columns: Columns) -> None:
        super().__init__(columns)
        self.algorithm = algorithm
        if algorithm != "qaa":
            check_target(columns, algorithm, BY_NAME[algorithm][0])
        elif others := [each.name for each in columns.targets if not absorption_wavelength(each.name)]:
            raise UserError(f"QAA estimates targets such as aph_443, and not {listing(others)}.")
        check_positive(columns)
        self.estimate(np.ones((1, len(columns.features))))  # names any band that is absent

    def estimate(self, x: np.ndarray) -> Estimates:
        spectra = Spectra.of(self.columns, x)
        with np.errstate(all="ignore"):
            if self.algorithm != "qaa":
                return answered(BY_NAME[self.algorithm][1](spectra)[:, None])
            wavelengths = [absorption_wavelength(target.name) or 0 for target in self.columns.targets]
            places = [spectra.place(nm, SAME_WITHIN) for nm in wavelengths]
            return answered(qaa.phytoplankton_absorption(spectra)[:, places])


def answered(values: np.ndarray) -> Estimates:
    """A value that is not a positive number counts as a failure."""
    return Estimates(np.where(np.isfinite(values) & (values > 0), values, np.nan))


def check_target(columns: Columns, algorithm: str, quantity: str) -> None:
    names = [target.name for target in columns.targets]
    if [quantity_of(name) for name in names] != [quantity]:
        raise UserError(
            f"{algorithm} estimates {quantity} alone, and data.targets is {listing(names)}. "
            f"Give it one target, whose name starts with {quantity}."
        )


def check_positive(columns: Columns) -> None:
    if signed := [target.name for target in columns.targets if not target.logarithmic]:
        raise UserError(
            f"A formula is scored on positive values, and {listing(signed)} has others. Set data.signed=[]."
        )
