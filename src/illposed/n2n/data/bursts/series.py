"""A folder of scenes, taken apart into series: the frames that show one plane and channel of one scene."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from illposed.core.errors import UserError
from illposed.core.io.images import Picture, read_picture
from illposed.core.progress import progress
from illposed.n2n.data.frame_cache import CachedFrame, FrameCache

REPEATS, UNNAMED = "T", "QI"
SMALLEST = 16


@dataclass
class Series:
    """Each frame is (height, width, 1 or 3). `ambiguous` is a file that leaves open whether they are repeats."""

    scene: str
    plane: tuple[int, ...]
    frames: list[CachedFrame] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    ambiguous: Path | None = None

    @property
    def name(self) -> str:
        return f"{self.scene} {list(self.plane)}" if self.plane else self.scene


def read_series(path: Path, files: list[Path], axes: str | None, cache: FrameCache) -> Iterator[Series]:
    """A subfolder is one scene, and so is each file outside them."""
    scenes = defaultdict(list)
    for file in files:
        place = file.relative_to(path) if path.is_dir() else Path(file.name)
        scenes[(place.parent if len(place.parts) > 1 else place).as_posix()].append(file)
    for scene, own in progress(scenes.items(), "scenes"):
        yield from _of_scene(scene, sorted(own, key=_in_number_order), axes, cache)


def _of_scene(scene: str, files: list[Path], axes: str | None, cache: FrameCache) -> list[Series]:
    found: dict[tuple[int, ...], Series] = {}
    layouts = set()
    for file in files:
        picture = _with_axes(read_picture(file), axes, file)
        unnamed = [] if axes else [axis for axis in picture.stack_axes if axis in UNNAMED]
        if len(unnamed) > 1:
            raise ask_for_axes(file)
        repeats = unnamed[0] if unnamed and len(files) == 1 and REPEATS not in picture.axes else REPEATS
        layouts.add((picture.stack_axes, picture.pixels.shape[repeats in picture.stack_axes[:1] :]))
        if len(layouts) > 1:
            raise UserError(
                f"{file} differs in size from {files[0].name}, so they are not repeats. A subfolder holds one scene: "
                "put single images beside the subfolders, or point data.path at their folder."
            )
        if min(picture.pixels.shape[-3:-1]) < SMALLEST:
            raise UserError(f"{file} is under {SMALLEST} pixels high or wide, which is too small to train on.")
        for plane, frame in _frames(picture, repeats):
            series = found.setdefault(plane, Series(scene, plane, ambiguous=file if repeats != REPEATS else None))
            series.frames.append(cache.put(frame))
            series.files.append(file)
    return list(found.values())


def _frames(picture: Picture, repeats: str) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """Red, green and blue stay together. Any other channels are planes."""
    colours = picture.pixels[..., : picture.colours]
    for index in np.ndindex(colours.shape[:-3]):
        plane = tuple(itertools.compress(index, (axis != repeats for axis in picture.stack_axes)))
        if picture.colours in (1, 3):
            yield plane, colours[index]
        else:
            yield from (((*plane, each), colours[index][..., each, None]) for each in range(picture.colours))


def _with_axes(picture: Picture, axes: str | None, file: Path) -> Picture:
    if axes is None:
        # Asked to save three or four grey frames, tifffile calls them the planes of one colour image.
        return picture.with_axes("QYX") if picture.axes == "SYX" else picture
    if len(axes) == len(picture.axes) and picture.is_tiff:
        return picture.with_axes(axes)
    if picture.stack_axes:
        raise UserError(f"{file} has {len(picture.axes)} axes, {picture.axes}, and data.axes={axes} has {len(axes)}.")
    return picture


def ask_for_axes(file: Path) -> UserError:
    return UserError(
        f"{file} does not say what its pages are, and they may not be repeats of one picture. Name its axes in order: "
        "T for time, Z for depth and C for channels, as in data.axes=TYX, data.axes=ZYX or data.axes=TCYX."
    )


def _in_number_order(file: Path) -> tuple[int, str]:
    """So that 10.png follows 9.png."""
    return len(file.name), file.name
