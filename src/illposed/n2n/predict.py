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
from illposed.core.io.resuming import each_file
from illposed.n2n.config import load_restorer
from illposed.n2n.data.renders import exr
from illposed.n2n.data.windows import centre_window
from illposed.n2n.inference.arrays import ArrayPredictor
from illposed.n2n.inference.intensity import noise_level

COARSE = 2.0  # counts of noise, below which rounding costs about a decibel or more


class ImagePredictor(ArrayPredictor):
    """A saved model, ready to denoise arrays with `predict` and files with `predict_files`."""

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        return cls(load_restorer(Path(folder)).to("cuda" if torch.cuda.is_available() else "cpu"))

    def name_of_output(self, source: Path, floats: bool = False) -> str:
        """The name of a file's result. It gains .tif if floats are wanted, since only a TIFF holds them."""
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
        """Denoises one file. Returns a remark if rounding to whole numbers loses much of the gain."""
        picture = read_picture(file)
        result = picture.pixels.astype(np.float32 if floats else picture.pixels.dtype)
        check_holds(replace(picture, pixels=result), destination)
        parts = [each[..., : picture.colours] for each in (result, picture.pixels)]
        if picture.axes == "SYX" and picture.colours != self.task.channels:  # tifffile's name for a short grey stack
            parts = [np.moveaxis(each, -1, 0)[..., None] for each in parts]
        if "C" in picture.stack_axes:  # each channel has its own scale
            parts = [np.moveaxis(each, picture.stack_axes.index("C"), 0) for each in parts]
        for part, pixels in zip(*parts, strict=True) if "C" in picture.stack_axes else [parts]:
            self.fill(part, pixels)
        write_picture(replace(picture, pixels=result), destination)
        first = picture.pixels[(0,) * (result.ndim - 3)]
        if result.dtype.kind != "f" and 0 < noise_level(first[centre_window(first.shape, 512)].astype(float)) < COARSE:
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
