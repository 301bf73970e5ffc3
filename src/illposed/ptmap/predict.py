"""Labels for one task of the user's."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from illposed.core.errors import UserError
from illposed.core.parts import targets_in
from illposed.core.protocol import saved_config
from illposed.core.saved import read_manifest
from illposed.ptmap.backbones.own import agreed_code
from illposed.ptmap.classifier import Classifier
from illposed.ptmap.config import CLASSIFIERS

MOST_ROUNDS, MOST_COMPANY = 10, 1000  # of a leave-one-out estimate: rounds, and unlabelled items beside those left out


class TaskPredictor:
    """Labels queries from a labelled support. `own_code` names any classes of the user's that are saved in `folder`."""

    def __init__(self, module: Classifier, folder: Path | None = None, own_code: Sequence[str] = ()) -> None:
        self.module, self.folder, self.own_code = module, folder, own_code

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        """Reads a saved classifier. One of the user's own is imported only if they agree."""
        folder = Path(folder).absolute()
        manifest = read_manifest(folder)
        if manifest["method"] != "ptmap":
            raise UserError(f"That is a run of {manifest['method']}. Give one of experiment=ptmap.")
        if manifest.get("kind") == "backbone":
            raise UserError("That run is a backbone, and no classifier. Give its id as --backbone or data.backbone.")
        if manifest.get("kind") == "own" and "schema" not in manifest:
            raise UserError("That run used a classifier of your own, and is too old to say which. Run it again.")
        with saved_config(folder, CLASSIFIERS) as config:
            module = config.build()
            module.load(folder)
        return cls(module, folder, [*filter(None, [manifest.get("schema")]), *targets_in(manifest["config"])])

    def probabilities(
        self, support: np.ndarray, classes: np.ndarray, queries: np.ndarray, counts: Any = None
    ) -> np.ndarray:
        """Class probabilities (queries, ways), from feature rows and the support's classes as numbers from 0."""
        if self.module.known_counts != (counts is not None):
            raise UserError("A model with known_counts needs `counts` for each class, and no other model takes them.")
        features = torch.from_numpy(np.concatenate([support, queries], dtype=np.float32))
        shares = None if counts is None else torch.tensor(np.array([counts]) * len(queries) / np.sum(counts))
        with agreed_code(self.folder, self.own_code):
            found = self.module(features, torch.arange(len(features))[None], torch.from_numpy(classes), shares)
        return found[0].T.numpy()

    def predict(self, model_input: Mapping[str, Any]) -> np.ndarray:
        """A label for each row of `queries`, given the feature rows `support` and their `labels`."""
        names, classes = np.unique(model_input["labels"], return_inverse=True)
        found = self.probabilities(model_input["support"], classes, model_input["queries"], model_input.get("counts"))
        return names[found.argmax(1)]

    def leave_one_out(self, support: np.ndarray, classes: np.ndarray, queries: np.ndarray) -> np.ndarray:
        """Whether labelled items are labelled rightly when hidden among the queries, one of each class at a time."""
        generator, sizes, results = np.random.default_rng(0), np.bincount(classes), [np.zeros(0, bool)]
        members = [generator.permutation(np.flatnonzero(classes == each)) for each in np.flatnonzero(sizes > 1)]
        company = queries[generator.permutation(len(queries))[:MOST_COMPANY]]
        for turn in range(min(sizes.max(), MOST_ROUNDS) if members else 0):
            hidden = [rows[turn] for rows in members if turn < len(rows)]
            kept = np.delete(support, hidden, axis=0), np.delete(classes, hidden)
            found = self.probabilities(*kept, np.concatenate([support[hidden], company]))
            results.append(found[: len(hidden)].argmax(1) == classes[hidden])
        return np.concatenate(results)

    def predict_files(self, source: Path, destination: Path) -> str:
        raise UserError(
            "A PT+MAP run needs labelled items with each task. Give both kinds: "
            "illposed classify LABELLED UNLABELLED -o labels.csv --run RUN"
        )
