"""OpenEXR renders: linear colour, with albedo and normals where a renderer gave them."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from illposed.core.errors import UserError, needs_extra
from illposed.core.io.files import name_passed_over, replacing, visible_files
from illposed.core.io.limits import check_claim

GUIDES = ("albedo", "normal")
COLOUR_LAYERS = ("", "combined", "beauty", "color", "colour", "rgba")


def find_renders(path: Path) -> list[Path]:
    """The OpenEXR files, apart from those that hold only an albedo or normals."""
    files = [file for file in visible_files(path) if file.suffix.lower() == ".exr"]
    name_passed_over(path, files, "OpenEXR files")
    if not (renders := [file for file in files if not any(_is_guide(file, guide) for guide in GUIDES)]):
        raise UserError(f"There is no render in {path}. Save renders as OpenEXR, with names that end in .exr.")
    return renders


def read_render(file: Path, guided: bool = True) -> np.ndarray:
    """(height, width, 3), or 9 with both guides. A guide is a layer of the file, or a file beside it."""
    layers = _layers(file)
    found = [_colour(file, layers)]
    for guide in GUIDES if guided else ():
        own = [pixels for name, pixels in layers.items() if guide in name]
        found += own[:1] or [_colour(each, _layers(each)) for each in _guide_files(file, guide)]
    if len({each.shape for each in found}) > 1:
        raise UserError(f"{file} and its albedo or normals differ in size. Render them alike.")
    pixels = np.concatenate(found if len(found) == 1 + len(GUIDES) else found[:1], axis=-1)
    if not np.isfinite(pixels).all():
        raise UserError(f"{file} has pixels that are NaN or infinite. Fill them first.")
    return pixels


def _is_guide(file: Path, guide: str) -> bool:
    """Whether the guide is a whole word of the name: as in Normal0001 and shadingNormals, and not in abnormal."""
    return bool({guide, f"{guide}s"} & {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", file.stem)})


def guides_of(file: Path) -> list[Path]:
    """The files beside a render that may be read with it."""
    return [each for guide in GUIDES for each in _guide_files(file, guide)]


def _guide_files(file: Path, guide: str) -> list[Path]:
    """A render's file of this guide: the only one in its folder, or else the one with the same numbers in its name."""
    beside = [each for each in file.parent.glob("[!.]*.[eE][xX][rR]") if _is_guide(each, guide)]
    numbered = [each for each in beside if re.findall("[0-9]+", each.stem) == re.findall("[0-9]+", file.stem)]
    return beside if len(beside) == 1 else numbered[:1]


def write_render(file: Path, pixels: np.ndarray) -> None:
    names = ["R", "G", "B", *(f"albedo.{each}" for each in "RGB"), *(f"normal.{each}" for each in "XYZ")]
    planes = np.ascontiguousarray(np.moveaxis(pixels, -1, 0), np.float32)
    with replacing(file) as draft:
        _library().File({}, dict(zip(names, planes, strict=False))).write(str(draft))


def write_colour(colour: np.ndarray, original: Path, file: Path) -> None:
    """Writes `original` to `file` with another colour, keeping its header, its other layers and its precision."""
    content = _library().File(str(original), separate_channels=True)
    for channel, plane in zip(_colour(original, _channels(content)), np.moveaxis(colour, -1, 0), strict=True):
        channel.pixels[...] = np.minimum(plane, np.finfo(channel.pixels.dtype).max)
    with replacing(file) as draft:
        content.write(str(draft))


def _colour(file: Path, layers: dict[str, Any]) -> Any:
    named = [layer for name, layer in layers.items() if name.rpartition(".")[2] in COLOUR_LAYERS]
    if not named and len(layers) != 1:
        raise UserError(f"{file} has no colour layer. It needs channels R, G and B, or a layer called Combined.")
    return layers.get("", (named or list(layers.values()))[0])


def _layers(file: Path) -> dict[str, np.ndarray]:
    try:
        for part in _library().File(str(file), header_only=True).parts:
            (left, top), (right, bottom) = (map(int, corner) for corner in part.header["dataWindow"])
            check_claim(file, 2 * (right - left + 1) * (bottom - top + 1) * len(part.header["channels"]))
        layers = _channels(_library().File(str(file), separate_channels=True))
    except RuntimeError as error:
        raise UserError(f"{file} cannot be read as OpenEXR: {error}. Remove it, or render it again.") from error
    return {name: np.stack([each.pixels for each in layer], -1).astype(np.float32) for name, layer in layers.items()}


def _channels(content: Any) -> dict[str, list[Any]]:
    """The three channels of each layer, by its name in lower case."""
    several = len(content.parts) > 1
    channels = {
        (f"{part.name()}.{name}" if several and "." not in name else name).lower(): channel
        for part in content.parts
        for name, channel in part.channels.items()
    }
    return {
        prefix.removesuffix("."): [channels[prefix + letter] for letter in letters]
        for prefix in sorted({re.sub(r"[^.]*$", "", name) for name in channels})
        for letters in ("xyz", "rgb")
        if all(prefix + letter in channels for letter in letters)
    }


def _library() -> Any:
    with needs_extra("renders"):
        import OpenEXR
    return OpenEXR
