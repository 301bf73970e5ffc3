"""Kodak's photographs, the Berkeley Segmentation Dataset (Martin et al. 2001), Set14, and slices of IXI."""

import re
import tarfile
from pathlib import Path

from illposed.core.io.datasets import NamedSet


def _prepare_kodak(downloads: list[Path], folder: Path) -> None:
    from illposed.core.io.images import read_rgb

    for number, file in enumerate(downloads, 1):
        read_rgb(file.rename(folder / f"kodim{number:02}.png"))  # no checksum is published, so each must decode


def _prepare_bsd300(downloads: list[Path], folder: Path) -> None:
    with tarfile.open(downloads[0]) as archive:
        for member in archive:
            wanted = re.fullmatch(r"BSDS300/images/((?:train|test)/\d+\.jpg)", member.name)
            if wanted and member.isfile() and (content := archive.extractfile(member)):
                (folder / wanted[1]).parent.mkdir(exist_ok=True)
                (folder / wanted[1]).write_bytes(content.read())


KODAK = NamedSet(
    "kodak",
    {f"https://r0k.us/graphics/kodak/kodak/kodim{number:02}.png": None for number in range(1, 25)},
    _prepare_kodak,
    {"*.png": 24},
    "the 24 PNG files",
)
BSD300 = NamedSet(
    "bsd300",
    {"https://www2.eecs.berkeley.edu/Research/Projects/CS/vision/bsds/BSDS300-images.tgz": None},
    _prepare_bsd300,
    {"train/*.jpg": 200, "test/*.jpg": 100},
    "the folders train and test of JPEG files",
)
SET14 = NamedSet("set14", {}, None, {"*.png": 14}, "the 14 images of Zeyde, Elad and Protter 2010, as PNG files")
IXI = NamedSet("ixi", {}, None, {"train/*.png": 160, "test/*.png": 40}, "the folders train and test of PNG slices")
