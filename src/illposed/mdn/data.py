"""The data module: training rows as tensors, and validation and test rows in chunks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from illposed.core.learner import Data
from illposed.mdn.columns import Columns
from illposed.mdn.samples import Samples
from illposed.mdn.splits import BORROWED, Rows

CHUNK = 4096
MOST_SEEN_ROWS = 2000


class Lesson(NamedTuple):
    """What one model learns from, in standard units."""

    x: Tensor  # (rows, features)
    y: Tensor  # (rows, targets), NaN where unlabelled
    units: Tensor  # rows with one number are not independent
    own: Tensor  # false for borrowed rows

    @classmethod
    def of(cls, rows: Rows, columns: Columns) -> "Lesson":
        arrays = columns.encode_features(rows.x), columns.encode_targets(rows.y), rows.units(), rows.item != BORROWED
        return cls(*map(torch.from_numpy, arrays))

    def to(self, device: torch.device) -> "Lesson":
        return Lesson(*(tensor.to(device) for tensor in self))


@dataclass(frozen=True)
class SeenRows:
    """Training rows in place of validation rows. Only members that did not train on a row may score it."""

    places: np.ndarray
    rows: Rows


class TableData(Data):
    train: Lesson
    reads_late = False

    def __init__(self, samples: Samples, notes: Sequence[str] = ()) -> None:
        self.samples, self.columns = samples, samples.columns
        places = np.arange(len(samples.train))[:: math.ceil(len(samples.train) / MOST_SEEN_ROWS)]
        val: list[Any] = _chunks(samples.val) or [SeenRows(places, samples.train[places])]
        super().__init__(Lesson.of(samples.train, self.columns), val, _chunks(samples.test), [*notes, *samples.notes])

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # training tensors are there already, and scored rows stay in float64 until they are encoded


def _chunks(rows: Rows) -> list[Rows]:
    return [rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK)]
