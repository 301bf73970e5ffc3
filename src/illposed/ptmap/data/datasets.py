"""CIFAR-100 (Krizhevsky 2009) in the class split of Bertinetto et al. 2019, and Omniglot (Lake et al. 2015)."""

import tarfile
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np

from illposed.core.io.datasets import NamedSet

VAL = """beaver beetle butterfly camel cattle crab crocodile flatfish lamp maple_tree motorcycle
    otter sea shark television tractor"""
NOVEL = """baby bed bicycle chimpanzee fox leopard man pickup_truck plain poppy rocket rose snail
    sweet_pepper table telephone wardrobe whale woman worm"""
OMNIGLOT_VALIDATION = ("Angelic", "Atemayar_Qelisayer", "Atlantean", "Aurek-Besh", "Avesta", "Ge_ez")
RECORD = np.dtype([("coarse", "u1"), ("fine", "u1"), ("pixels", "u1", (3, 32, 32))])


def _prepare(downloads: list[Path], folder: Path) -> None:
    """Writes class folders from CIFAR-100's binary edition. Its Python edition is a pickle, which could run code."""
    from PIL import Image

    from illposed.core.progress import progress

    with tarfile.open(downloads[0]) as archive:
        contents = {
            each.name.rpartition("/")[2]: file.read() for each in archive if (file := archive.extractfile(each))
        }
    names = contents["fine_label_names.txt"].decode().split()
    if not all(name.isidentifier() for name in names):
        raise ValueError("its class names are not plain words")
    parts = dict.fromkeys(VAL.split(), "val") | dict.fromkeys(NOVEL.split(), "novel")
    written: Counter[str] = Counter()
    for record in progress(np.frombuffer(contents["train.bin"] + contents["test.bin"], RECORD), "cifar_fs"):
        name = names[record["fine"]]
        file = folder / parts.get(name, "base") / name / f"{written[name]:03}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(record["pixels"].transpose(1, 2, 0)).save(file)
        written[name] += 1


def _unzip(downloads: list[Path], folder: Path) -> None:
    with zipfile.ZipFile(downloads[0]) as archive:
        archive.extractall(folder, [name for name in archive.namelist() if name.endswith(".png")])


OMNIGLOT = NamedSet(
    "omniglot",
    {
        "https://raw.githubusercontent.com/brendenlake/omniglot/master/python/images_evaluation.zip": (
            "md5:6b91aef0f799c5bb55b94e3f2daec811"
        )
    },
    _unzip,
    {"images_evaluation/*/*/*.png": 13_180},
    "images_evaluation/<alphabet>/<character>, each with its PNG files",
)
CIFAR_FS = NamedSet(
    "cifar_fs",
    {"https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz": "md5:03b5dce01913d631647c71ecec9e9cb8"},
    _prepare,
    {"val/*/*.png": 16 * 600, "novel/*/*.png": 20 * 600},
    "base, val and novel, each with a folder of PNG files for every class",
)
