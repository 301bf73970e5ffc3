"""Denoising a user's image, stack or folder, keeping shapes, data types and names."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch

from illposed.core.errors import UserError
from illposed.core.io.destinations import writing_to
from illposed.core.io.files import visible_files
from illposed.core.io.images import TIFF_SUFFIXES, check_holds, find_images, read_picture, write_picture
from illposed.core.io.resuming import each_file, piece
from illposed.core.progress import progress
from illposed.core.saved import load_weights, read_manifest, refuse_own_code
from illposed.n2n import exr, mri
from illposed.n2n.config import DenoiserConfig, NonLocalMeansConfig
from illposed.n2n.data import Window, middle
from illposed.n2n.intensity import Scale, noise_level
from illposed.n2n.restorer import TILE, Restorer, corner_of
from illposed.n2n.task import Task

COARSE = 2.0  # counts of noise, below which rounding costs about a decibel or more


class ImagePredictor:
    def __init__(self, module: Restorer, tile: int = TILE) -> None:
        self.module, self.task, self.tile = module, module.task, tile

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        folder = Path(folder)
        manifest = read_manifest(folder)
        refuse_own_code(manifest.get("own_code"))
        schemas = {schema.kind: schema for schema in (DenoiserConfig, NonLocalMeansConfig)}
        if manifest["kind"] not in schemas:
            raise UserError("This run shows the theory, and denoises nothing. Use a run of experiment=n2n.")
        module = schemas[manifest["kind"]].model_validate(manifest["config"]).for_task(Task(**manifest["task"]))
        load_weights(module, folder)
        return cls(module.eval().to("cuda" if torch.cuda.is_available() else "cpu"))

    def predict(self, model_input: np.ndarray) -> np.ndarray:
        """(height, width), or (..., height, width, channels). A stack has one intensity scale."""
        pixels = np.atleast_3d(model_input)
        if self.task.kind == "render":
            return self.module.denoise(pixels, self.tile)
        result = np.empty_like(pixels)
        self._fill(result, pixels)
        return result.reshape(model_input.shape)

    def _fill(self, result: np.ndarray, pixels: np.ndarray) -> None:
        """Tile by tile, so that nothing as large as the image is made in floating point."""
        if pixels.shape[-1] == 3 and all((pixels[..., 0] == pixels[..., each]).all() for each in (1, 2)):
            self._fill(result[..., :1], pixels[..., :1])
            result[..., 1:] = result[..., :1]
            return
        if pixels.shape[-1] not in (1, self.task.channels):
            for channel in range(pixels.shape[-1]):
                self._fill(result[..., channel, None], pixels[..., channel, None])
            return
        scale, tiles = self._scale(pixels), list(self.module.tiles(pixels.shape[-3:], self.tile))
        for plane, (window, kept) in progress([(a, b) for a in np.ndindex(pixels.shape[:-3]) for b in tiles], "tiles"):
            tile = partial(self._tile, pixels[plane][window], corner_of(window), kept, scale, result.dtype)
            result[plane][window][kept] = piece(tile)
        if pixels.min() == pixels.max():
            result[...] = pixels

    def _tile(
        self, pixels: np.ndarray, corner: tuple[int, int], kept: Window, scale: Scale, kind: np.dtype
    ) -> np.ndarray:
        output = self.module.restore_channels(scale.down(pixels), corner)
        return scale.up(output, kind, corner if self.module.is_faithful else None)[kept]

    def _scale(self, pixels: np.ndarray) -> Scale:
        if self.task.kind == "mri":
            if mri.measurements(torch.tensor(pixels[..., 0], dtype=torch.float32))[0].float().mean() > 0.5:
                raise UserError(
                    "An MRI model takes undersampled slices, in floats, as n2n.mri.undersampled makes them."
                )
            return Scale(0.0, 1.0)
        return Scale.of_measurements(pixels) if self.task.kind == "burst" else Scale.of_photograph(pixels)

    def name_of_output(self, source: Path, floats: bool = False) -> str:
        """Inside a folder. Only a TIFF holds floats."""
        needs_tiff = floats and self.task.kind != "render" and source.suffix.lower() not in TIFF_SUFFIXES
        return f"{source.name}.tif" if needs_tiff else source.name

    def predict_files(self, source: Path, destination: Path, floats: bool = False) -> str:
        is_render = self.task.kind == "render"
        files = exr.find_renders(source) if is_render else find_images(source)
        outputs = {file: destination / file.relative_to(source) for file in files}
        if source.is_dir():
            outputs = {file: output.with_name(self.name_of_output(file, floats)) for file, output in outputs.items()}
        with writing_to(outputs.values(), visible_files(source)):
            if is_render:
                remarks, refusals = each_file(outputs, self._render, "denoise", exr.guides_of)
            else:
                remarks, refusals = each_file(outputs, partial(self._picture, floats=floats), "denoise")
        done = f"Denoised {len(remarks):,} of {len(files):,} images." + max(remarks.values(), default="")
        if refusals:
            raise UserError("\n".join([done, *refusals]))
        return done

    def _picture(self, file: Path, destination: Path, floats: bool) -> str:
        """Returns a remark, if its whole numbers are coarse beside its noise."""
        picture = read_picture(file)
        result = picture.pixels.astype(np.float32 if floats else picture.pixels.dtype)
        check_holds(replace(picture, pixels=result), destination)
        parts = [each[..., : picture.colours] for each in (result, picture.pixels)]
        if picture.axes == "SYX" and picture.colours != self.task.channels:  # tifffile's name for a short grey stack
            parts = [np.moveaxis(each, -1, 0)[..., None] for each in parts]
        if "C" in picture.stack_axes:  # each channel has its own scale
            parts = [np.moveaxis(each, picture.stack_axes.index("C"), 0) for each in parts]
        for part, pixels in zip(*parts, strict=True) if "C" in picture.stack_axes else [parts]:
            self._fill(part, pixels)
        write_picture(replace(picture, pixels=result), destination)
        first = picture.pixels[(0,) * (result.ndim - 3)]
        if result.dtype.kind != "f" and 0 < noise_level(first[middle(first.shape, 512)].astype(float)) < COARSE:
            return " Their noise is so few counts that whole numbers lose much of the gain: add --floats."
        return ""

    def _render(self, file: Path, destination: Path) -> str:
        if destination.suffix.lower() != ".exr":
            raise UserError(f"{destination.name} cannot hold a render. End its name with .exr.")
        pixels = exr.read_render(file, guided=bool(self.task.guides))
        if pixels.shape[-1] < self.task.channels + self.task.guides:
            raise UserError(f"{file} lacks the albedo and normals that this model was trained with. Render them too.")
        exr.write_colour(self.predict(pixels).clip(0), file, destination)
        return ""
