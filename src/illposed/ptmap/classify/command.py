"""`illposed classify`: from a few labelled items and many unlabelled ones to a table of labels, and a page to check."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from illposed.core.errors import UserError, listing, readable
from illposed.core.io.destinations import destination, writing_to
from illposed.core.io.files import IMAGE_SUFFIXES, visible_files
from illposed.core.io.hashing import Version
from illposed.core.io.images import find_images
from illposed.core.io.places import check_exists, located
from illposed.core.io.tables.table import from_frame
from illposed.core.io.tables.writing import ENDINGS, check_rows, write_table
from illposed.core.parts import Part
from illposed.core.saved import Trained
from illposed.ptmap.backbones.extraction import FeatureExtractor
from illposed.ptmap.backbones.weights import OwnBackbone, Weights, find_backbone, find_weights, recorded_weights
from illposed.ptmap.classify.review import write_review
from illposed.ptmap.config import AdaptiveConfig
from illposed.ptmap.data.features import read_stored, with_labels
from illposed.ptmap.data.images import read_class_folders

if TYPE_CHECKING:
    from illposed.ptmap.predict import TaskPredictor

BACKBONE = "vit_small_patch14_dinov2.lvd142m"
MOST_PAIRS = 20_000_000  # of an item and a class


class Task(NamedTuple):
    """The features of the labelled and the unlabelled items, and the names and files of the latter."""

    support: np.ndarray
    labels: np.ndarray
    queries: np.ndarray  # NaN for an item that cannot be read
    items: list[str]
    files: list[Path] | None = None


def classify(
    labelled: Path,
    unlabelled: Path,
    output: Path | str,
    run: Trained | None = None,
    backbone: str | None = None,
    size: int | None = None,
    models: Sequence[Path] = (),
) -> str:
    """Writes the table and the page, and returns a summary.

    `run` gives the classifier and the backbone. If that backbone was trained, it is looked for among `models` too.
    """
    labelled, unlabelled, output = located(labelled), located(unlabelled), destination(output, "labels.csv", ENDINGS)
    _check_places(labelled, unlabelled)
    page = output.with_name(f"{Path(output.name.removesuffix('.gz')).stem}_review.html")
    with writing_to([output, page], [*visible_files(labelled), *visible_files(unlabelled)]):
        from illposed.ptmap.predict import TaskPredictor

        predictor = TaskPredictor.load(run.folder) if run else TaskPredictor(AdaptiveConfig().build())
        if labelled.is_dir():
            task = _from_images(labelled, unlabelled, output, _extractor(predictor, run, backbone, size, models))
        else:
            task = _from_features(labelled, unlabelled, output)
        return _label(predictor, task, unlabelled, output, page)


def _label(predictor: TaskPredictor, task: Task, unlabelled: Path, output: Path, page: Path) -> str:
    from illposed.ptmap.module import PtMap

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
    if isinstance(predictor.module, PtMap):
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


def _extractor(
    predictor: TaskPredictor, run: Trained | None, name: str | None, size: int | None, models: Sequence[Path]
) -> FeatureExtractor:
    """The backbone that was asked for, or else the run's. Base statistics are never used with another than theirs."""
    from illposed.ptmap.backbones.origin import is_same_origin, saved_origin

    has_base = predictor.module.base is not None
    if not (run and (saved := saved_origin(run))):
        if has_base and not name:
            raise UserError("That run has base features from a file. Name the backbone that made them with --backbone.")
        return FeatureExtractor(find_backbone(name or BACKBONE), size)
    backbone: Weights | OwnBackbone
    if name:
        backbone = find_backbone(name)
    elif isinstance(saved["backbone"], dict):
        backbone = OwnBackbone(Part.of(saved["backbone"]), saved_with=run.folder)
    elif saved["digest"]:
        backbone = recorded_weights(saved["backbone"], saved["digest"], models)
    else:  # the first release kept no digest of pretrained weights
        backbone = find_weights(saved["backbone"])
    extractor = FeatureExtractor(backbone, size or saved["image_size"])
    if is_same_origin(saved, extractor.origin):
        return extractor
    if not (name or size):
        raise UserError(
            f"{backbone.name} no longer gives the features that it gave that run. Restore the files that it reads, "
            "or run it again."
        )
    if has_base:
        raise UserError("That run holds base features of its own backbone. Leave --backbone and --image-size out.")
    return FeatureExtractor(backbone, size) if name else extractor


def _from_images(labelled: Path, unlabelled: Path, output: Path, extract: FeatureExtractor) -> Task:
    import torch

    support = read_class_folders(labelled, extract, _images_outside(labelled, unlabelled))
    files = _images_outside(unlabelled, labelled)
    _check_size(support.labels, len(files), labelled, output)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    root = unlabelled if unlabelled.is_dir() else unlabelled.parent
    items = [readable(file.relative_to(root).as_posix()) for file in files]
    features = support.features(device)
    queries = extract(list(map(Version.of, files)), device)
    return Task(features, support.labels, queries, items, files)


def _images_outside(path: Path, other: Path) -> list[Path]:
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
