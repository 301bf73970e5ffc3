"""Base statistics hold for the backbone that made them, and for no other. This tells whether features are from it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError
from illposed.core.saved import Trained, read_manifest

if TYPE_CHECKING:
    from illposed.ptmap.classifier import Classifier
    from illposed.ptmap.data.module import EpisodeData

SIGNATURE_TOLERANCE = 1e-3
LEAST_CORRELATION = 0.15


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


def check_base_fits(module: Classifier, trained: Trained, data: EpisodeData) -> list[str]:
    """Refuses features that are known to come from another backbone than a saved model's, and notes a doubt."""
    note, saved = "Base: the statistics that were saved with the model", saved_origin(trained)
    remedy = "For other features, start a new run with base classes of their own, or with none."
    if data.holds_pixels:
        return []  # the classifier refuses these itself
    if data.origin:
        if not saved:
            raise UserError(f"That run's base statistics are from a file, whose backbone is not known. {remedy}")
        if not is_same_origin(saved, data.origin):
            raise UserError(f"That run's base statistics hold only for its own backbone and image size. {remedy}")
        return [note]
    # A file does not say what made it. But the means of unrelated backbones' features are uncorrelated.
    correlation = module.correlation_with_base(data.test.sampler.labelled.features("cpu"))
    if correlation >= LEAST_CORRELATION or data.test.sampler.labelled.source == trained.data.get("path"):
        return [note]
    doubt = (
        "Unreliable: these features may come from another backbone than the model's base statistics, since the two "
        f"means have a correlation of only {correlation:.2f}"
    )
    return [note, Caveat("unreliable", doubt)]
