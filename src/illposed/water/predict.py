"""A saved model that knows water: it matches bands, and maps scenes."""

from pathlib import Path

from illposed.core.errors import UserError
from illposed.core.files import visible_files
from illposed.core.tables import Table
from illposed.mdn.config import KINDS
from illposed.mdn.predict import TablePredictor
from illposed.water.config import FormulaConfig, SolidConfig
from illposed.water.matching import aligned
from illposed.water.scenes import Reading, is_scene, map_scene


class WaterPredictor(TablePredictor):
    kinds = (*KINDS, FormulaConfig, SolidConfig)

    def aligned(self, table: Table, notes: list[str]) -> Table:
        columns = self.module.columns
        return aligned(table, [each.name for each in columns.features if each.position], columns.responses, notes)

    def predict_files(
        self, source: Path, destination: Path, bands: str | None = None, scale: float = 1.0, offset: float = 0.0
    ) -> str:
        reading = Reading(bands, scale, offset)
        if source.is_dir():
            return self._map_folder(source, destination, reading)
        if is_scene(source):
            return map_scene(self, source, destination, reading)
        if reading != Reading():
            raise UserError("--bands, --scale and --offset are for scenes. A table's columns are known by their names.")
        return super().predict_files(source, destination)

    def _map_folder(self, source: Path, destination: Path, reading: Reading) -> str:
        if not (scenes := list(filter(is_scene, visible_files(source)))):
            raise UserError(f"{source} holds no .tif or .nc scene. Give a table as a file of its own.")
        done, failures = [], []
        for scene in scenes:
            name = scene.relative_to(source)
            try:
                done.append(f"{name}: {map_scene(self, scene, destination / name, reading)}")
            except UserError as error:
                failures.append(str(error))
        if failures:
            raise UserError(
                "\n".join([f"Mapped {len(done)} of {len(scenes)} scenes into {destination}.", *failures[:3]])
            )
        return "\n".join([*done, f"Mapped {len(done)} scenes."])
