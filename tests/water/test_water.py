import numpy as np
import pytest

from illposed.core.errors import UserError
from illposed.water.bands import reflectance_columns
from illposed.water.optics import reflectance, simulate


@pytest.mark.parametrize(
    ("names", "bands"),
    [
        (["Rrs_560", "aCDOM440", "Rrs(443)", "Rrs490", "Rrs_443_sd"], ["Rrs(443)", "Rrs490", "Rrs_560"]),
        (["rrs_443", "rhow_443", "Rrs_443", "rhos_443"], ["Rrs_443"]),
        (["Rw443", "rrs_443"], ["Rw443"]),
        (["RRS_443"], ["RRS_443"]),
        (["443", "560.5", "665", "Chla"], ["443", "560.5", "665"]),
        (["age", "2019", "2020", "2021"], []),
        ([str(column) for column in range(512)], []),
        (["age", "income2020"], []),
    ],
)
def test_reflectance_columns(names, bands):
    assert reflectance_columns(names) == bands


def test_surface_reflectance_is_refused():
    with pytest.raises(UserError, match="not water reflectance"):
        reflectance_columns(["rhos_443", "Chla"])


def test_reflectance_against_a_value_worked_by_hand():
    # u = 0.1, rrs = 0.008945 + 0.001247 = 0.010192, Rrs = 0.00529984 / 0.9826736
    assert reflectance(np.array(0.9), np.array(0.1)) == pytest.approx(0.00539329, rel=1e-5)


def test_simulated_lakes_have_the_known_signatures():
    lakes = simulate(2000, seed=0)
    assert (lakes.Rrs_705 / lakes.Rrs_665).corr(lakes.Chla, method="spearman") > 0.5
    assert lakes.Rrs_740.corr(lakes.TSS, method="spearman") > 0.8
