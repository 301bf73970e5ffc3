"""Base statistics hold for the backbone that made them, and for no other. This tells whether features are from it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError
from illposed.core.io.hashing import file_digest
from illposed.core.saved import Trained, read_manifest, read_weights
from illposed.ptmap.backbones.weights import recorded_weights
from illposed.ptmap.data.module import EpisodeData
from illposed.ptmap.network import BaseStatistics, PowerTransform

SIGNATURE_TOLERANCE = 1e-3
LEAST_CORRELATION = 0.15  # CIFAR-FS's novel and base classes have 0.96 through one ResNet-18
MOST_ITEMS = 4096  # of which the mean is taken


def saved_origin(trained: Trained) -> dict[str, Any]:
    """The `FeatureExtractor.origin` of a saved classifier's features. It is empty if they came from a file."""
    origin = read_manifest(trained.folder)["features"]
    return {"digest": trained.digests.get("backbone"), **origin} if origin else {}


def is_same_origin(saved: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """Whether two `origin`s give the same features. The first release recorded only the name of pretrained weights."""
    if now["kind"] != "run" and saved["image_size"] != now["image_size"]:  # a run's backbone has a size of its own
        return False
    if "signature" in saved and "signature" in now:
        then, found = np.array(saved["signature"]), np.array(now["signature"])
        return bool(np.linalg.norm(found - then) <= SIGNATURE_TOLERANCE * np.linalg.norm(then))
    if saved.get("digest"):
        return saved["digest"] == now.get("digest")
    return str(saved["backbone"]).removeprefix("timm/") == now["backbone"]


def check_same_weights(trained: Trained, data: EpisodeData) -> None:
    """Refuses a backbone's name that has gone to other weights since a saved classifier was tested on it."""
    saved, now = saved_origin(trained), data.origin
    if saved.get("digest") and saved["backbone"] == now.get("backbone") and saved["digest"] != now["digest"]:
        raise UserError(
            f"{saved['backbone']} now stands for other weights than that run was made with. To use the old ones, give "
            f"data.backbone={recorded_weights(saved['backbone'], saved['digest']).name}; for the new, their run's id."
        )


def check_base_fits(trained: Trained, data: EpisodeData) -> list[str]:
    """Refuses features that are known to come from another backbone than a saved classifier's. Returns notes."""
    if data.holds_pixels or (base := BaseStatistics.among(read_weights(trained.folder))) is None:
        return []
    notes, saved = ["Base: the statistics that were saved with the model"], saved_origin(trained)
    remedy = "For other features, start a new run with base classes of their own, or with none."
    if data.origin:
        if not saved:
            raise UserError(f"That run's base statistics are from a file, whose backbone is not known. {remedy}")
        if not is_same_origin(saved, data.origin):
            raise UserError(f"That run's base statistics hold only for its own backbone and image size. {remedy}")
        return notes
    # A file does not say what made it. But the mean features of unrelated backbones are uncorrelated.
    labelled, keys = data.test.sampler.labelled, read_manifest(trained.folder)["config"]
    features = torch.from_numpy(labelled.features("cpu")[:: -(-len(labelled.labels) // MOST_ITEMS)])
    base.check_width(features)
    mean = PowerTransform(keys["beta"], keys["negatives"])(features).mean(0)
    correlation = torch.stack([mean, base.mean]).corrcoef()[0, 1].item()
    is_own_file = (file := Path(labelled.source)).is_file() and file_digest(file) == trained.digests.get("path")
    if correlation < LEAST_CORRELATION and not is_own_file:
        doubt = (
            "Unreliable: these features may come from another backbone than the model's base statistics, since the "
            f"two means have a correlation of only {correlation:.2f}"
        )
        notes.append(Caveat("unreliable", doubt))
    return notes
