"""The data module: the training table as two tensors, and validation and test rows in chunks."""

from collections.abc import Sequence
from typing import Any

import torch

from illposed.core.learner import Data
from illposed.mdn.samples import Rows, Samples

CHUNK = 4096


class TableData(Data):
    def __init__(self, samples: Samples, notes: Sequence[str] = ()) -> None:
        self.columns = samples.columns
        x = torch.from_numpy(self.columns.encode_features(samples.train.x))
        y = torch.from_numpy(self.columns.encode_targets(samples.train.y))
        self.units = torch.from_numpy(samples.train.units())
        super().__init__((x, y), _chunks(samples.val), _chunks(samples.test), [*notes, *samples.notes])

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # training tensors are there already, and scored rows stay in float64 until they are encoded


def _chunks(rows: Rows) -> list[Rows]:
    return [rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK)]
