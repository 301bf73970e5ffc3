"""`illposed classify`: from a few labelled items and many unlabelled ones to a table of labels, and a page to check."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from illposed.core.errors import UserError, listing, readable
from illposed.core.io.destinations import destination, writing_to
from illposed.core.io.files import IMAGE_SUFFIXES, visible_files
from illposed.core.io.hashing import Version, file_digest
from illposed.core.io.images import find_images
from illposed.core.io.places import check_exists, located
from illposed.core.io.tables.table import from_frame
from illposed.core.io.tables.writing import ENDINGS, check_rows, write_table
from illposed.ptmap.backbone import cached_features, read_class_folders
from illposed.ptmap.config import AdaptiveConfig, MapConfig
from illposed.ptmap.features import read_stored, with_labels
from illposed.ptmap.review import write_review
from illposed.ptmap.weights import Weights, find_weights, recorded_weights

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


class Recorded(NamedTuple):
    """A run whose classifier is to be used."""

    model: Path
    backbone_digest: str | None


def classify(
    labelled: Path, unlabelled: Path, output: Path | str, run: Recorded | None, backbone: str | None, size: int | None
) -> str:
    labelled, unlabelled, output = located(labelled), located(unlabelled), destination(output, "labels.csv", ENDINGS)
    _check_places(labelled, unlabelled)
    page = output.with_name(f"{Path(output.name.removesuffix('.gz')).stem}_review.html")
    with writing_to([output, page], [*visible_files(labelled), *visible_files(unlabelled)]):
        from illposed.ptmap.predict import TaskPredictor

        predictor = TaskPredictor.load(run.model) if run else TaskPredictor(AdaptiveConfig().build())
        if labelled.is_dir():
            task = _from_images(labelled, unlabelled, output, *_backbone(predictor, run, backbone, size))
        else:
            task = _from_features(labelled, unlabelled, output)
        return _label(predictor, task, unlabelled, output, page)


def _label(predictor: TaskPredictor, task: Task, unlabelled: Path, output: Path, page: Path) -> str:
    names, classes = np.unique(task.labels, return_inverse=True)
    names = np.array([readable(str(name)) for name in names])
    if not (usable := np.isfinite(task.queries).all(axis=1)).any():
        raise UserError(f"No item of {unlabelled} can be read.")
    queries = task.queries if usable.all() else task.queries[usable]
    probabilities = predictor.probabilities(task.support, classes, queries)
    labels = pd.DataFrame({"item": task.items, "label": "", "confidence": np.nan})
    labels.loc[usable, "label"] = names[probabilities.argmax(1)]
    labels.loc[usable, "confidence"] = probabilities.max(1).astype(float).round(4)
    write_table(from_frame(labels[["item", "label"]]), labels[["confidence"]], output)

    lines = [f"Labelled {usable.sum():,} items, from {len(classes):,} labels in {len(names):,} classes."]
    if isinstance(predictor.module.config, MapConfig):
        lines.append("PT+MAP gives each class an equal share of them. Leave --run out unless that is true.")
    if not usable.all():
        lines.append(
            f"{np.sum(~usable):,} cannot be read, and have no label: {listing(labels.item[~usable], most=200)}."
        )
    if len(rightly := predictor.leave_one_out(task.support, classes, queries)):
        lines.append(f"Leave-one-out accuracy: {rightly.mean():.0%} ({rightly.sum():,} of {len(rightly):,} labels).")
    else:
        lines.append("A leave-one-out estimate of accuracy needs two labels in a class.")
    write_review(page, labels[usable], list(map(str, names)), task.files, lines)
    return "\n".join([*lines, f"Wrote {output}, and {page.name} beside it."])


def _check_places(labelled: Path, unlabelled: Path) -> None:
    for path in (labelled, unlabelled):
        check_exists(path)
    if labelled.is_dir() != (unlabelled.is_dir() or unlabelled.suffix.lower() in IMAGE_SUFFIXES):
        raise UserError("Give a folder of class folders and then images, or else two feature files.")


def _backbone(
    predictor: TaskPredictor, run: Recorded | None, name: str | None, size: int | None
) -> tuple[Weights, int | None]:
    """Statistics of base classes hold for the weights and the size that made them, and for no other."""
    own, has_base = predictor.module.origin, predictor.module.base is not None
    if not (run and own):
        if has_base and not name:
            raise UserError("That run has base features from a file. Name the backbone that made them with --backbone.")
        return find_weights(name or BACKBONE), size
    if name:
        weights = find_weights(name)
    elif run.backbone_digest:
        weights = recorded_weights(own["backbone"], run.backbone_digest, [run.model.parents[1]])
    else:  # the first release kept no digest of pretrained weights
        weights = find_weights(own["backbone"])
    is_own = (
        file_digest(weights.file) == run.backbone_digest if run.backbone_digest else name in (None, own["backbone"])
    )
    size = size or (own["image_size"] if is_own else None)
    if has_base and not (is_own and size == own["image_size"]):
        raise UserError("That run holds base features of its own backbone. Leave --backbone and --image-size out.")
    return weights, size


def _from_images(labelled: Path, unlabelled: Path, output: Path, backbone: Weights, size: int | None) -> Task:
    import torch

    support = read_class_folders(labelled, backbone, size, _apart(labelled, unlabelled))
    files = _apart(unlabelled, labelled)
    _check_size(support.labels, len(files), labelled, output)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    root = unlabelled if unlabelled.is_dir() else unlabelled.parent
    items = [readable(file.relative_to(root).as_posix()) for file in files]
    features = support.features(device)
    queries = cached_features(list(map(Version.of, files)), backbone, size, device)
    return Task(features, support.labels, queries, items, files)


def _apart(path: Path, other: Path) -> list[Path]:
    """The images of `path`, less those of `other` if that lies inside it."""
    if path.resolve() not in other.resolve().parents:
        return find_images(path)
    inner = path / other.resolve().relative_to(path.resolve())
    if not (files := [file for file in find_images(path) if not file.is_relative_to(inner)]):
        raise UserError(f"{path} has no image outside {other}.")
    return files


def _from_features(labelled: Path, unlabelled: Path, output: Path) -> Task:
    stored = read_stored(labelled)
    labels, queries = with_labels(str(labelled), stored).labels, read_stored(unlabelled, stored).features
    if queries.shape[1] != stored.features.shape[1]:
        raise UserError(
            f"{labelled} has {stored.features.shape[1]} features, and {unlabelled} {queries.shape[1]}. "
            "Make both with one backbone."
        )
    _check_size(labels, len(queries), labelled, output)
    return Task(stored.features, labels, queries, list(map(str, range(len(queries)))))


def _check_size(labels: np.ndarray, queries: int, source: Path, output: Path) -> None:
    check_rows(queries, output)
    if (ways := len(np.unique(labels))) < 2:
        raise UserError(f"{source} has one class, {labels[0]}. Give examples of two or more.")
    if ways * (len(labels) + queries) > MOST_PAIRS:
        raise UserError(f"With {ways:,} classes, one call takes {MOST_PAIRS // ways:,} items. Split them up.")
