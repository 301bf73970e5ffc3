"""GLORIA (Lehmann et al. 2023, Scientific Data 10:100): in situ spectra with lab values, at two sensors' bands."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from illposed.core.datasets import NamedSet
from illposed.core.places import data_root

if TYPE_CHECKING:
    import pandas as pd

# For each nominal band: its name in the sensor's response table, and its centre and width in nm.
MSI = {443: ("1", 442.7, 19), 490: ("2", 492.4, 64), 560: ("3", 559.9, 34), 665: ("4", 664.6, 29)}
MSI |= {705: ("5", 704.1, 13), 740: ("6", 740.5, 13), 783: ("7", 782.8, 18), 865: ("8A", 864.7, 19)}
OLI = {443: ("1", 443.0, 15), 482: ("2", 482.6, 59), 561: ("3", 561.3, 57), 655: ("4", 654.6, 37)}
OLI |= {865: ("5", 864.6, 27)}
SENSORS = {"msi": ("S2A_MSI", MSI), "oli": ("L8_OLI", OLI)}
KEPT = ["GLORIA_ID", "Dataset_ID", "Site_name", "Chla", "TSS", "aCDOM440", "Secchi_depth"]
LEAST_COVERED = 0.99
CHECKSUM = "sha256:f5ad5106d5fd74f0d874085a23e4189302e7409aed9f82d629ae6cdb47d21f14"


def _prepare(downloads: list[Path], folder: Path) -> None:
    import pandas as pd

    with zipfile.ZipFile(downloads[0]) as archive:
        members = {name.rpartition("/")[2]: name for name in archive.namelist()}
        spectra = pd.read_csv(archive.open(members["GLORIA_Rrs.csv"]), index_col="GLORIA_ID").filter(regex=r"^Rrs_\d+$")
        samples = pd.read_csv(archive.open(members["GLORIA_meta_and_lab.csv"]), usecols=KEPT, encoding_errors="replace")
    wavelengths = spectra.columns.str.removeprefix("Rrs_").to_numpy(float)
    for sensor, (table, bands) in SENSORS.items():
        values = {f"Rrs_{nm}": _convolve(spectra, _response(table, *band, wavelengths)) for nm, band in bands.items()}
        samples.join(pd.DataFrame(values), on="GLORIA_ID").to_csv(folder / f"{sensor}.csv", index=False)


def _response(table: str, band: str, centre: float, width: float, wavelengths: np.ndarray) -> np.ndarray:
    """The measured response where the user has its table, or else a flat one of the band's width."""
    import pandas as pd

    file = data_root() / "responses" / f"{table}.csv"
    if not file.exists():
        return np.clip(width / 2 + 0.5 - np.abs(wavelengths - centre), 0, 1)
    rows = pd.read_csv(file, dtype={"band": str}).groupby("band").get_group(band)
    return np.interp(wavelengths, rows["wavelength"], rows["response"].clip(lower=0), left=0, right=0)


def _convolve(spectra: pd.DataFrame, response: np.ndarray) -> pd.Series:
    """Empty where a spectrum ends inside the band."""
    covered = spectra.notna().astype(float) @ response
    return (spectra.fillna(0) @ response / covered).where(covered >= LEAST_COVERED * response.sum())


GLORIA = NamedSet(
    "gloria",
    {"https://download.pangaea.de/dataset/948492/files/GLORIA-2022.zip": CHECKSUM},
    _prepare,
    {"msi.csv": 1, "oli.csv": 1},
    "msi.csv and oli.csv, with columns Rrs_<nm>, Chla, TSS, aCDOM440, Secchi_depth and Site_name",
)
