"""Labels for one task of the user's, with a run's settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from illposed.core.errors import UserError
from illposed.core.saved import read_manifest
from illposed.ptmap.config import KINDS


class TaskPredictor:
    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = read_manifest(folder)
        return cls(KINDS[manifest["kind"]](**manifest["config"]).build(None, 0))

    def predict(self, model_input: Mapping[str, Any]) -> np.ndarray:
        """A label for each row of `queries`, given the feature rows `support` and their `labels`."""
        names, labels = np.unique(model_input["labels"], return_inverse=True)
        features = torch.from_numpy(np.concatenate([model_input["support"], model_input["queries"]], dtype=np.float32))
        scores = self.module(features, torch.arange(len(features))[None], torch.from_numpy(labels))
        return names[scores[0].argmax(0).numpy()]

    def predict_files(self, source: Path, destination: Path) -> str:
        raise UserError(
            "A PT+MAP run learns nothing to predict from: it needs labelled items with each task.\n"
            "From Python, give mlflow.pyfunc.load_model(RUN/model).predict the arrays support, labels and queries."
        )
