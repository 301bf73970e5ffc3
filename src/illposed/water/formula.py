"""A classical algorithm as a model that needs no training."""

import numpy as np

from illposed.core.errors import UserError, listing
from illposed.mdn.columns import Columns
from illposed.mdn.regressor import Estimates, Estimator
from illposed.water import qaa
from illposed.water.algorithms import BY_NAME
from illposed.water.config import FormulaConfig
from illposed.water.quantities import absorption_wavelength, quantity_of
from illposed.water.sensors import SAME_WITHIN
from illposed.water.spectra import Spectra


class Formula(Estimator):
    config: FormulaConfig

    def __init__(self, config: FormulaConfig, columns: Columns, seed: int = 0) -> None:
        super().__init__(config, columns, seed)
        if config.algorithm != "qaa":
            check_target(columns, config.algorithm, BY_NAME[config.algorithm][0])
        elif others := [each.name for each in columns.targets if not absorption_wavelength(each.name)]:
            raise UserError(f"QAA estimates targets such as aph_443, and not {listing(others)}.")
        check_positive(columns)
        self.estimate(np.ones((1, len(columns.features))))  # names any band that is absent

    def estimate(self, x: np.ndarray) -> Estimates:
        spectra = Spectra.of(self.columns, x)
        with np.errstate(all="ignore"):
            if self.config.algorithm != "qaa":
                return answered(BY_NAME[self.config.algorithm][1](spectra)[:, None])
            wavelengths = [absorption_wavelength(target.name) or 0 for target in self.columns.targets]
            places = [spectra.place(nm, SAME_WITHIN) for nm in wavelengths]
            return answered(qaa.phytoplankton_absorption(spectra)[:, places])


def answered(values: np.ndarray) -> Estimates:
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
