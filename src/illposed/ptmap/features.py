"""Labelled feature vectors, from `.npz`, a table or the authors' `output.plk`."""

import hashlib
import pickle
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from illposed.core.errors import UserError, listing
from illposed.core.hashing import digest_of

LABEL_NAMES = ("label", "labels", "class")
PICKLED_NAMES = {
    "collections": {"defaultdict"},
    "builtins": {"list"},
    "numpy": {"ndarray", "dtype"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "_codecs": {"encode"},
}


@dataclass(frozen=True)
class Labelled:
    """Labels are known at once. Features may take a backbone to find, so they are asked for on a named device."""

    source: str
    items: list[str]  # a digest of each, so that episodes from one set of images match whatever the backbone
    labels: np.ndarray
    features: Callable[[str], np.ndarray]

    @cached_property
    def digest(self) -> str:
        return digest_of(self.items)


def digits() -> Labelled:
    """Alpaydin and Kaynak's handwritten digits (UCI, 1998), as scikit-learn ships them."""
    from sklearn.datasets import load_digits

    return _checked("the digits", *load_digits(return_X_y=True))


def read_features(path: Path) -> Labelled:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give a feature file, or use data=ptmap/images for class folders.")
    if path.suffix.lower() == ".npy":
        raise UserError(f"{path} has no labels, which episodes need. Use numpy.savez(path, features=..., labels=...).")
    reader = {".npz": _read_npz, ".plk": _read_pickle, ".pkl": _read_pickle}.get(path.suffix.lower(), _read_table)
    try:
        return _checked(str(path), *reader(path))
    except UserError:
        raise
    except (ValueError, TypeError, AttributeError, EOFError, zipfile.BadZipFile, pickle.UnpicklingError) as error:
        raise UserError(f"{path} cannot be read as features: {error}. Save plain arrays with numpy.savez.") from error


def _checked(source: str, features: np.ndarray, labels: np.ndarray) -> Labelled:
    features, labels = np.asarray(features, np.float32), np.squeeze(labels)
    if features.ndim != 2 or labels.shape != features.shape[:1] or not features.size:
        raise UserError(
            f"{source} has features {features.shape} and labels {labels.shape}. They must be (n, width) and (n,)."
        )
    if (bad := np.flatnonzero(~np.isfinite(features).all(axis=1))).size:
        raise UserError(
            f"{source} has missing or infinite features in items {listing(bad, most=5)}, from 0. Remove them."
        )
    return Labelled(
        source, [hashlib.sha256(row.tobytes()).hexdigest() for row in features], labels, lambda device: features
    )


def _read_npz(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with np.load(path, allow_pickle=False) as arrays:
        if not {"features", "labels"} <= set(arrays):
            raise UserError(f"{path} holds {listing(arrays)}. It needs arrays called features and labels.")
        return arrays["features"], arrays["labels"]


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core").replace("__builtin__", "builtins")
        if name not in PICKLED_NAMES.get(module, ()):
            raise pickle.UnpicklingError(f"it names {module}.{name}, which could run code")
        return super().find_class(module, name)


def _read_pickle(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with path.open("rb") as file:
        classes = _ArraysOnly(file).load()
    return np.concatenate(list(classes.values())), np.repeat(list(classes), [len(each) for each in classes.values()])


def _read_table(path: Path) -> tuple[np.ndarray, np.ndarray]:
    from illposed.core.tables import read_table

    table = read_table(path)
    label = next((name for name in table.names if name.casefold() in LABEL_NAMES), None)
    if label is None:
        raise UserError(f"{path} needs a column called label. It has {listing(table.names)}.")
    features = [table.numbers(name) for name in table.measured_names() if name != label]
    if not features or (table.text(label) == "").any():
        raise UserError(f"Every row of {path} needs a label and numeric features. Remove the rows that lack them.")
    return np.stack(features, axis=1), table.categories(label)
