"""`illposed classify`: from a few labelled items and many unlabelled ones to a table of labels, and a page to check."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from illposed.core.errors import UserError, listing
from illposed.core.files import IMAGE_SUFFIXES
from illposed.core.hashing import file_digest
from illposed.core.images import find_images
from illposed.core.places import check_exists, located
from illposed.core.table_files import write_table
from illposed.core.tables import from_frame
from illposed.ptmap.backbone import cached_features, read_class_folders
from illposed.ptmap.config import AdaptiveConfig, MapConfig
from illposed.ptmap.features import read_stored, with_labels
from illposed.ptmap.review import write_review

if TYPE_CHECKING:
    from illposed.ptmap.predict import TaskPredictor

BACKBONE = "vit_small_patch14_dinov2.lvd142m"
MOST_PAIRS = 20_000_000  # of an item and a class


class Task(NamedTuple):
    support: np.ndarray
    labels: np.ndarray
    queries: np.ndarray  # NaN for an item that cannot be read
    items: list[str]
    files: list[Path] | None = None


def classify(
    labelled: Path, unlabelled: Path, output: Path, model: Path | None, backbone: str | None, size: int | None
) -> str:
    labelled, unlabelled, output = map(located, (labelled, unlabelled, output))
    _check_places(labelled, unlabelled, output)
    from illposed.ptmap.predict import TaskPredictor

    predictor = TaskPredictor.load(model) if model else TaskPredictor(AdaptiveConfig().build())
    if labelled.is_dir():
        task = _from_images(labelled, unlabelled, *_backbone(predictor, backbone, size))
    else:
        task = _from_features(labelled, unlabelled)
    names, classes = np.unique(task.labels, return_inverse=True)
    if not (usable := np.isfinite(task.queries).all(axis=1)).any():
        raise UserError(f"No item of {unlabelled} can be read.")
    queries = task.queries if usable.all() else task.queries[usable]
    probabilities = predictor.probabilities(task.support, classes, queries)
    labels = pd.DataFrame({"item": task.items, "label": "", "confidence": np.nan})
    labels.loc[usable, "label"] = names.astype(str)[probabilities.argmax(1)]
    labels.loc[usable, "confidence"] = probabilities.max(1).astype(float).round(4)
    write_table(from_frame(labels[["item", "label"]]), labels[["confidence"]], output)

    lines = [f"Labelled {usable.sum():,} items, from {len(classes):,} labels in {len(names):,} classes."]
    if isinstance(predictor.module.config, MapConfig):
        lines.append("PT+MAP gives each class an equal share of them. Leave --run out unless that is true.")
    if not usable.all():
        lines.append(f"{np.sum(~usable):,} cannot be read, and have no label: {listing(labels.item[~usable], most=3)}.")
    if len(rightly := predictor.leave_one_out(task.support, classes, queries)):
        lines.append(f"Leave-one-out accuracy: {rightly.mean():.0%} ({rightly.sum():,} of {len(rightly):,} labels).")
    else:
        lines.append("A leave-one-out estimate of accuracy needs two labels in a class.")
    page = output.with_name(f"{output.stem}_review.html")
    write_review(page, labels[usable], list(map(str, names)), task.files, lines)
    return "\n".join([*lines, f"Wrote {output}, and {page.name} beside it."])


def _check_places(labelled: Path, unlabelled: Path, output: Path) -> None:
    for path in (labelled, unlabelled):
        check_exists(path)
        if output.exists() and output.samefile(path):
            raise UserError(f"Writing to {output} would overwrite the input. Give -o another name.")
    if output.is_dir() or output.suffix.lower() not in (".csv", ".tsv", ".xlsx"):
        raise UserError("Give -o a file that ends in .csv, .tsv or .xlsx.")
    if labelled.is_dir() != (unlabelled.is_dir() or unlabelled.suffix.lower() in IMAGE_SUFFIXES):
        raise UserError("Give a folder of class folders and then images, or else two feature files.")


def _backbone(predictor: TaskPredictor, backbone: str | None, size: int | None) -> tuple[str, int | None]:
    """Statistics of base classes hold for the backbone and the size that made them, and for no other."""
    own, has_base = predictor.module.origin, predictor.module.base is not None
    if has_base and not own and not backbone:
        raise UserError("That run holds base features from a file. Name the backbone that made them with --backbone.")
    backbone = backbone or own.get("backbone", BACKBONE)
    size = size or (own["image_size"] if backbone == own.get("backbone") else None)
    if has_base and own and (backbone, size) != (own["backbone"], own["image_size"]):
        raise UserError(f"That run holds base features of {own['backbone']}. Leave --backbone and --image-size out.")
    return backbone, size


def _from_images(labelled: Path, unlabelled: Path, backbone: str, size: int | None) -> Task:
    import torch

    support = read_class_folders(labelled, backbone, size, _apart(labelled, unlabelled))
    files = _apart(unlabelled, labelled)
    _check_size(support.labels, len(files), labelled)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    items = [file.relative_to(unlabelled if unlabelled.is_dir() else unlabelled.parent).as_posix() for file in files]
    features = support.features(device)
    queries = cached_features([file_digest(file) for file in files], files, backbone, size, device)
    return Task(features, support.labels, queries, items, files)


def _apart(path: Path, other: Path) -> list[Path]:
    """The images of `path`, less those of `other` if that lies inside it."""
    if path.resolve() not in other.resolve().parents:
        return find_images(path)
    inner = path / other.resolve().relative_to(path.resolve())
    if not (files := [file for file in find_images(path) if not file.is_relative_to(inner)]):
        raise UserError(f"{path} has no image outside {other}.")
    return files


def _from_features(labelled: Path, unlabelled: Path) -> Task:
    stored = read_stored(labelled)
    labels, queries = with_labels(str(labelled), stored).labels, read_stored(unlabelled, stored).features
    if queries.shape[1] != stored.features.shape[1]:
        raise UserError(
            f"{labelled} has {stored.features.shape[1]} features, and {unlabelled} {queries.shape[1]}. "
            "Make both with one backbone."
        )
    _check_size(labels, len(queries), labelled)
    return Task(stored.features, labels, queries, list(map(str, range(len(queries)))))


def _check_size(labels: np.ndarray, queries: int, source: Path) -> None:
    if (ways := len(np.unique(labels))) < 2:
        raise UserError(f"{source} has one class, {labels[0]}. Give examples of two or more.")
    if ways * (len(labels) + queries) > MOST_PAIRS:
        raise UserError(f"With {ways:,} classes, one call takes {MOST_PAIRS // ways:,} items. Split them up.")
