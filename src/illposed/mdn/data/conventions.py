"""How a field tells the MDN what it knows of its tables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

    from illposed.core.io.tables.table import Table
    from illposed.mdn.data.columns import Responses

# Draws errors for spectra of a shape (..., channels, batch), in units of the typical spectrum's mean.
MeasurementError = Callable[["torch.Size", "torch.Generator"], "torch.Tensor"]


class Conventions:
    """A spectrum is a set of columns that sample one positive curve. These defaults know of none."""

    def positions(self, names: Sequence[str]) -> dict[str, float]:
        """The columns that form a spectrum, in order, each with its place along it."""
        return {}

    def check(self, names: Sequence[str], notes: list[str]) -> None:
        """Refuses a table whose features cannot be told without being named, or notes how they are told."""

    def responses(self, names: Sequence[str], features: Sequence[str]) -> Responses:
        """How to average a finer spectrum into the features of a table that has these columns."""
        return {}

    def align(self, table: Table, features: Sequence[str], responses: Responses, notes: list[str]) -> Table:
        """The table, with every feature that it holds in another form added under the feature's own name."""
        return table

    def measurement_error(self) -> MeasurementError | None:
        """What `model.disturbed` adds to training spectra."""
        return None
