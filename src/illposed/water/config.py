"""What config hands to `mdn` so that it works on water."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import PositiveInt

from illposed.mdn.config import Recogniser, SamplesConfig
from illposed.water.bands import reflectance_columns
from illposed.water.gloria import GLORIA

if TYPE_CHECKING:
    from illposed.mdn.data import TableData


class Reflectance(Recogniser):
    def __call__(self, names: Sequence[str]) -> list[str]:
        return reflectance_columns(names)


class SimulatedConfig(SamplesConfig):
    embedded: ClassVar[bool] = True

    rows: PositiveInt = 3000

    def build(self) -> TableData:
        from illposed.core.tables import Table, from_frame
        from illposed.water.optics import simulate

        table = Table(from_frame(simulate(self.rows, self.seed)).cells, source="the simulated table")
        return self.build_from(table, notes=["Simulated data: spectra from a bio-optical model, not measurements"])


class GloriaConfig(SamplesConfig):
    sensor: Literal["msi", "oli"] = "msi"

    def inputs(self) -> dict[str, Path]:
        return {"gloria": GLORIA.folder() / f"{self.sensor}.csv"}

    def build(self) -> TableData:
        from illposed.core.tables import read_table

        return self.build_from(read_table(self.inputs()["gloria"]), notes=["Data: GLORIA (Lehmann et al. 2023)"])
