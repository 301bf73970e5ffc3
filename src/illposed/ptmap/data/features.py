"""Feature vectors, from `.npz`, `.npy`, a table or the authors' `output.plk`."""

import hashlib
import logging
import pickle
import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from illposed.core.errors import UserError, listing
from illposed.core.io.hashing import digest_of
from illposed.core.io.limits import ARRAY_BYTES, check_claim, check_size

log = logging.getLogger(__name__)
LABEL_NAMES = ("label", "labels", "class")
PICKLED_NAMES = {
    "collections": {"defaultdict"},
    "builtins": {"list"},
    "numpy": {"ndarray", "dtype"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "_codecs": {"encode"},
}


class Stored(NamedTuple):
    """What a feature file holds."""

    features: np.ndarray
    labels: np.ndarray | None = None
    columns: list[str] | None = None  # of a table


@dataclass(frozen=True)
class Labelled:
    """A set of labelled items. Features can be slow to extract, so `features(device)` gives them only when asked."""

    source: str
    items: list[str]  # a digest of each, so that episodes from one set of images match whatever the backbone
    labels: np.ndarray
    features: Callable[[str], np.ndarray]
    files: Sequence[Path] = ()  # if the items are images

    @cached_property
    def digest(self) -> str:
        return digest_of(self.items)


def digits() -> Labelled:
    """Alpaydin and Kaynak's handwritten digits (UCI, 1998), as scikit-learn ships them."""
    from sklearn.datasets import load_digits

    features, labels = load_digits(return_X_y=True)
    return with_labels("the digits", Stored(features.astype(np.float32), labels))


def read_features(path: Path) -> Labelled:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give a feature file, or use data=ptmap/images for class folders.")
    return with_labels(str(path), read_stored(path))


def with_labels(source: str, stored: Stored) -> Labelled:
    if stored.labels is None:
        raise UserError(
            f"{source} has no labels. Give a table a column called label, or save with "
            "numpy.savez(path, features=..., labels=...)."
        )
    features, labels = stored.features, np.atleast_1d(np.squeeze(stored.labels))
    if labels.shape != features.shape[:1]:
        raise UserError(f"{source} has {len(features):,} items and labels of shape {labels.shape}. Give each item one.")
    if (blank := np.flatnonzero(np.isin(labels.astype(str), ["", "nan"]))).size:
        raise UserError(f"{source} has no label for items {listing(blank, most=5)}, from 0. Remove them.")
    if (bad := np.flatnonzero(~np.isfinite(features).all(axis=1))).size:
        raise UserError(
            f"{source} has missing or infinite features in items {listing(bad, most=5)}, from 0. Remove them."
        )
    return Labelled(
        source, [hashlib.sha256(row.tobytes()).hexdigest() for row in features], labels, lambda device: features
    )


def read_stored(path: Path, like: Stored | None = None) -> Stored:
    """Reads a feature file. A table that is `like` another is read by the same columns, and keeps its empty rows."""
    readers = {".npz": _read_npz, ".npy": _read_npy, ".plk": _read_pickle, ".pkl": _read_pickle}
    try:
        check_size(path, ARRAY_BYTES)
        stored = readers[path.suffix.lower()](path) if path.suffix.lower() in readers else _read_table(path, like)
        features = np.atleast_2d(np.asarray(stored.features, np.float32))
    except UserError:
        raise
    except (
        ValueError,
        TypeError,
        AttributeError,
        IndexError,
        EOFError,
        MemoryError,  # from a header that claims more than the file holds
        zipfile.BadZipFile,
        pickle.UnpicklingError,
    ) as error:
        raise UserError(f"{path} cannot be read as features: {error}. Save plain arrays with numpy.savez.") from error
    if features.ndim != 2 or not features.size:
        raise UserError(f"{path} has features of shape {features.shape}. They must be (items, width).")
    return stored._replace(features=features)


def _read_npy(path: Path) -> Stored:
    return Stored(np.load(path, allow_pickle=False))


def _read_npz(path: Path) -> Stored:
    with np.load(path, allow_pickle=False) as arrays:
        if "features" not in arrays:
            raise UserError(f"{path} holds {listing(arrays)}. It needs arrays called features and labels.")
        labels = arrays.get("labels")
        if labels is not None and labels.dtype.kind in "iu" and "class_names" in arrays and labels.min() >= 0:
            labels = arrays["class_names"].astype(str)[labels]
        return Stored(
            arrays["features"], labels.astype(str) if labels is not None and labels.dtype.kind == "S" else labels
        )


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core").replace("__builtin__", "builtins")
        if name not in PICKLED_NAMES.get(module, ()):
            raise pickle.UnpicklingError(f"it names {module}.{name}, which could run code")
        return super().find_class(module, name)


def _read_pickle(path: Path) -> Stored:
    with path.open("rb") as file:
        classes = _ArraysOnly(file).load()
    sizes = [len(each) for each in classes.values()]
    parts = (part for each in classes.values() for part in ([each] if isinstance(each, np.ndarray) else each))
    check_claim(path, sum(np.asarray(part).nbytes for part in parts), most_compression=1)
    return Stored(np.concatenate(list(classes.values())), np.repeat(list(classes), sizes))


def _read_table(path: Path, like: Stored | None) -> Stored:
    from illposed.core.io.tables.reading import read_table
    from illposed.core.io.tables.table import Table

    columns = like.columns if like else None

    def fit(table: Table) -> tuple[int, bool]:
        has_labels = like is None and any(name.casefold() in LABEL_NAMES for name in table.names)
        return sum(map(table.has, columns or ())), has_labels

    table = read_table(path, every_row=like is not None, fit=fit)
    for note in (*table.notes, *table.find_all(columns or ())):
        log.warning("%s", note)
    if any(re.fullmatch(r"-?[0-9]+[.,][0-9]+(e.*)?", name, re.IGNORECASE) for name in table.names[:1]):
        raise UserError(f"{path} starts with numbers. Give it a first row that names its columns.")
    label = next((name for name in table.names if name.casefold() in LABEL_NAMES), None)
    if not (columns := columns or [name for name in table.measured_names() if name != label]):
        raise UserError(f"{path} has no columns of numbers. It has {listing(table.names)}.")
    if empty := [name for name in columns if np.isnan(table.numbers(name)).all()]:
        raise UserError(f"{path} has no number in {listing(empty)}, and every item needs all of its features.")
    labels = None
    if label:  # each class is spelled as it first is
        labels = table.text(label).groupby(table.categories(label)).transform("first").to_numpy(str)
    return Stored(np.stack([table.numbers(name) for name in columns], axis=1), labels, columns)
