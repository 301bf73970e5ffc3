"""Saving a plain LightningModule as its class's name, its arguments and its weights; and loading it again."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from illposed.core.errors import UserError
from illposed.core.protocol import saved_config
from illposed.core.saved import load_weights, save_model
from illposed.lab.plain.config import METHOD, PlainModel


def save(module: torch.nn.Module, config: PlainModel, folder: Path) -> None:
    # Copies, since safetensors refuses tensors that share their memory, as tied weights do.
    weights = {name: value.clone() for name, value in module.state_dict().items() if isinstance(value, torch.Tensor)}
    save_model(folder, METHOD.name, config.described(), weights)


@dataclass(frozen=True)
class PlainPredictor:
    module: torch.nn.Module

    @torch.no_grad()
    def predict(self, model_input: Any) -> Any:
        """The module's `forward`, on a tensor, an array or a data frame. An array comes back as an array."""
        if isinstance(model_input, torch.Tensor):
            return self.module(model_input)
        batch = torch.tensor(np.asarray(model_input))
        output = self.module(batch.to(next(self.module.parameters()).dtype) if batch.is_floating_point() else batch)
        return output.numpy() if isinstance(output, torch.Tensor) else output

    def predict_files(self, source: Path, destination: Path) -> str:
        raise UserError(
            "Only you know how your LightningModule reads files. Load it in Python: "
            "illposed.load(RUN, yes=True).predict(array)"
        )


def load(folder: Path) -> PlainPredictor:
    with saved_config(folder, [PlainModel]) as config:
        module = config.build(None, seed=0)
    load_weights(module, folder)
    return PlainPredictor(module.eval())
