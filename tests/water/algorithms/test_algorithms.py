"""The expected values were worked out from the published formulas with the calculator bc."""

import numpy as np
import pytest

from illposed.water import optics
from illposed.water.algorithms import qaa, solid
from illposed.water.algorithms.classical import BY_NAME
from illposed.water.simulation import simulate, simulate_at
from illposed.water.spectra.rrs import Spectra
from illposed.water.spectra.sensors import SENSORS

OLCI = {412: 0.0035, 443: 0.004, 490: 0.006, 510: 0.007, 560: 0.01, 665: 0.004, 708: 0.0044, 753: 0.0015, 778: 0.0012}
OLCI |= {865: 0.0005}
OLI = {443: 0.004, 482: 0.006, 561: 0.01, 655: 0.004}
COAST = {412: 0.0035, 443: 0.004, 490: 0.006, 510: 0.007, 555: 0.01, 670: 0.004}
OCEAN = {412: 0.009, 443: 0.008, 490: 0.006, 555: 0.002, 670: 0.0002}
EXPECTED = [
    ("oc2", OLCI, 6.147557),
    ("oc2", OLI, 5.284865),
    ("oc3", OLCI, 9.813931),
    ("oc3", OLI, 5.753181),
    ("oc4", OLCI, 9.867965),
    ("oc4", COAST, 7.252943),
    ("oc5", OLCI, 9.897500),
    ("oc6", OLCI, 8.930998),
    ("oci", OCEAN, 0.1249504),
    ("oci", OLCI, 9.813931),
    ("two_band", OLCI, 29.5164),
    ("three_band", OLCI, 31.094307),
    ("gilerson", OLCI, 29.035084),
    ("ndci", OLCI, 18.580361),
    ("gons", OLCI, 24.313283),
    ("blend", OLCI, 26.632440),
    ("blend", OLCI | {708: 0.001}, 9.813931),
    ("nechad", OLCI, 6.562441),
    ("nechad", OLI, 6.028101),
    ("nechad", OLCI | {665: 0.06}, np.nan),
    ("novoa", OLCI, 5.921670),
    ("novoa", OLCI | {665: 0.03, 865: 0.012}, 77.870032),
    ("miller", OLCI, 2.651),
    ("petus", OLCI, 3.3436),
]


def spectra(*rows):
    return Spectra(np.array(list(rows[0])), np.array([list(row.values()) for row in rows]))


@pytest.mark.parametrize(("name", "spectrum", "expected"), EXPECTED)
def test_each_algorithm(name, spectrum, expected):
    with np.errstate(invalid="ignore"):
        assert BY_NAME[name][1](spectra(spectrum))[0] == pytest.approx(expected, rel=1e-6, nan_ok=True)


def test_no_algorithm_lacks_an_expected_value():
    assert set(BY_NAME) == {name for name, *_ in EXPECTED}


@pytest.mark.parametrize(("spectrum", "bbp", "aph"), [(OCEAN, 0.00118147, 0.01032906), (COAST, 0.0474520, 0.4342195)])
def test_both_branches_of_qaa(spectrum, bbp, aph):
    assert qaa.particle_backscatter(spectra(spectrum))[0, -1] == pytest.approx(bbp, rel=1e-5)
    assert qaa.phytoplankton_absorption(spectra(spectrum))[0, 1] == pytest.approx(aph, rel=1e-5)


def test_solids_types_and_formulas():
    brown = {490: 0.01, 560: 0.03, 665: 0.04, 740: 0.02}
    rows = [brown, brown | {740: 0.009}, brown | {665: 0.02}, brown | {490: 0.031}, brown | {490: 0.031, 665: 0.01}]
    assert solid.water_types(spectra(*rows)).tolist() == [3, 2, 2, 3, 1]
    assert solid.from_infrared(spectra(brown)) == pytest.approx(168.94017)
    assert solid.from_infrared(spectra(OLI | {865: 0.02})) == pytest.approx(256.97476)
    assert solid.from_red(np.array(0.1)) == pytest.approx(7.48803, rel=1e-5)


def test_reflectance_against_a_value_worked_by_hand():
    # u = 0.1, rrs = 0.008945 + 0.001247 = 0.010192, Rrs = 0.00529984 / 0.9826736
    assert optics.reflectance(np.array(0.9), np.array(0.1)) == pytest.approx(0.00539329, rel=1e-5)


def test_the_constants_are_the_published_tables(real_data):
    water = np.loadtxt(real_data / "water/optics/water_coef.txt", comments=["#", "wavelength"])[200:701]
    assert optics.water_absorption(water[:, 0]) == pytest.approx(water[:, 1], rel=0.05)
    assert optics.water_backscatter(water[:, 0]) == pytest.approx(water[:, 2] / 2, rel=0.06)
    nm, _, _, a, e = np.loadtxt(
        real_data / "water/optics/aph_bricaud_1998.txt", delimiter=",", comments=["#", "lambda"]
    ).T
    assert optics.phytoplankton_absorption(nm, 10) == pytest.approx(a * 10**e, rel=0.06)


def test_qaa_roughly_inverts_the_forward_model():
    lakes = simulate_at(SENSORS["seawifs"].nominal_responses(), 2000, seed=0).query("Chla < 10")
    r = Spectra(np.array(list(SENSORS["seawifs"].bands)), lakes.filter(like="Rrs").to_numpy())
    ratios = qaa.particle_backscatter(r)[:, 4] / lakes.bbp_555
    assert ratios.median() == pytest.approx(1, abs=0.15)
    assert ratios.between(1 / 1.5, 1.5).mean() > 0.9
    again = optics.reflectance(qaa.absorption(r), optics.water_backscatter(r.wavelengths) + qaa.particle_backscatter(r))
    assert again == pytest.approx(r.rrs)


def test_simulated_lakes_have_the_known_signatures():
    lakes = simulate(2000, seed=0)
    assert (lakes.Rrs_705 / lakes.Rrs_665).corr(lakes.Chla, method="spearman") > 0.5
    assert lakes.Rrs_740.corr(lakes.TSS, method="spearman") > 0.8
