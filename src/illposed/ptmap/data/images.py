"""Folders of images, one for each class."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from illposed.core.errors import UserError
from illposed.core.io.hashing import Version, confirm_unchanged
from illposed.core.io.images import find_images, read_rgb
from illposed.core.progress import progress
from illposed.ptmap.data.features import Labelled

# From image files and a device, to a row for each image. The row is NaN if that image cannot be read.
Extract = Callable[[list[Version], str], np.ndarray]
MOST_BYTES = 16 * 10**9


def read_class_folders(root: Path, extract: Extract, files: list[Path] | None = None) -> Labelled:
    """An image's class is the path of its folder below the root, at any depth."""
    found = files or find_images(root)
    if loose := [file for file in found if root in (file, file.parent)]:
        raise UserError(f"{loose[0]} is in no class folder. Put the images of each class in a subfolder of their own.")
    labels = np.array([file.parent.relative_to(root).as_posix() for file in found])
    versions = list(map(Version.of, found))

    def features(device: str) -> np.ndarray:
        values = extract(versions, device)
        if values.dtype.kind == "f" and (bad := np.flatnonzero(~np.isfinite(values).all(axis=1))).size:
            read_rgb(found[bad[0]])  # if the file is at fault, this says why
            raise UserError(f"The backbone gives no finite features for {found[bad[0]]}. Remove it, or try again.")
        return values

    return Labelled(str(root), [each.digest for each in versions], labels, features, found)


def pixels_at(size: int) -> Extract:
    """In place of features, the middle of each image as (3, size, size) bytes, for a backbone to be trained on."""

    def read(images: list[Version], device: str) -> np.ndarray:
        if 3 * len(images) * size**2 > MOST_BYTES:
            raise UserError(f"{len(images):,} images of {size} pixels take over 16 GB. Lower data.image_size.")
        pixels = np.empty((len(images), size, size, 3), np.uint8)
        for place, image in enumerate(progress(images, "images")):
            pixels[place] = np.asarray(ImageOps.fit(Image.fromarray(read_rgb(image.path)), (size, size)))
        confirm_unchanged(images)
        return pixels.transpose(0, 3, 1, 2)

    return read
