"""Features of image files, from a backbone, kept by content."""

import contextlib
from functools import partial
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image, ImageOps

from illposed.core.errors import UserError
from illposed.core.io import images
from illposed.core.io.files import replacing
from illposed.core.io.hashing import Version, confirm_unchanged, digest_of
from illposed.core.io.images import find_images, read_rgb
from illposed.core.io.places import cache_root
from illposed.core.io.resuming import journal_for
from illposed.core.progress import progress
from illposed.ptmap import pretrained
from illposed.ptmap.features import Labelled
from illposed.ptmap.weights import Weights

BATCH = 32
MOST_BYTES = 16 * 10**9


def read_class_folders(
    root: Path, backbone: Weights | None, size: int | None, files: list[Path] | None = None
) -> Labelled:
    """An image's class is the path of its folder below the root, at any depth. No backbone gives its pixels."""
    found = files or find_images(root)
    if loose := [file for file in found if root in (file, file.parent)]:
        raise UserError(f"{loose[0]} is in no class folder. Put the images of each class in a subfolder of their own.")
    labels = np.array([file.parent.relative_to(root).as_posix() for file in found])
    versions = list(map(Version.of, found))

    def features(device: str) -> np.ndarray:
        if backbone is None:
            pixels = _pixels(found, size or 0)
            confirm_unchanged(versions)
            return pixels
        values = cached_features(versions, backbone, size, device)
        for place in np.flatnonzero(np.isnan(values).any(axis=1)):
            read_rgb(found[place])  # says why
            raise UserError(f"{backbone.name} gives no finite features for {found[place]}. Remove it, or try again.")
        return values

    return Labelled(str(root), [each.digest for each in versions], labels, features, found)


def _pixels(files: list[Path], size: int) -> np.ndarray:
    """(images, 3, size, size) bytes, from the middle of each."""
    if 3 * len(files) * size**2 > MOST_BYTES:
        raise UserError(f"{len(files):,} images of {size} pixels take over 16 GB. Lower data.image_size.")
    pixels = np.empty((len(files), size, size, 3), np.uint8)
    for place, file in enumerate(progress(files, "images")):
        pixels[place] = np.asarray(ImageOps.fit(Image.fromarray(read_rgb(file)), (size, size)))
    return pixels.transpose(0, 3, 1, 2)


def cached_features(pictures: list[Version], backbone: Weights, size: int | None, device: str) -> np.ndarray:
    """By the digests of the images, the weights and the code, so that a sweep extracts once."""
    code = [Path(module.__file__ or "") for module in (images, pretrained)]
    code += [Path(__file__), Path(__file__).with_name("resnets.py")]
    makers = [Version.of(file) for file in (*backbone.files.values(), *code)]
    architecture = backbone.name if backbone.kind == "timm" else None  # the others' files say it
    key = digest_of([[each.digest for each in (*pictures, *makers)], architecture, size, device.partition(":")[0]])
    file = cache_root() / "features" / f"{key}.npy"
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_suffix(".lock")):
        kept = np.load(file) if file.exists() else None
        # A file that could not be read may be readable now.
        missing = np.arange(len(pictures)) if kept is None else np.flatnonzero(np.isnan(kept).any(axis=1))
        if kept is not None and not missing.size:
            return kept
        network = pretrained.load(backbone, size, device)
        confirm_unchanged(makers[: len(backbone.files)])
        with journal_for([key, missing.tolist()]) as journal:
            for start in progress(range(0, len(missing), BATCH), "features"):
                places = missing[start : start + BATCH]
                found = journal.piece(partial(_extract, [pictures[place] for place in places], network, device))
                kept = np.empty((len(pictures), found.shape[1]), found.dtype) if kept is None else kept
                kept[places] = found
            assert kept is not None
            with replacing(file) as draft:
                np.save(draft, kept)
    return kept


def _extract(pictures: list[Version], network: pretrained.Backbone, device: str) -> np.ndarray:
    """The row of a file that cannot be read is NaN."""
    import torch
    from timm.data import create_transform

    prepare = create_transform(**network.settings)
    with torch.inference_mode():
        batch = torch.zeros(len(pictures), *network.settings["input_size"])
        is_read = torch.zeros(len(batch), 1, dtype=torch.bool)
        for place, picture in enumerate(pictures):
            with contextlib.suppress(UserError):
                batch[place], is_read[place] = prepare(Image.fromarray(read_rgb(picture.path))), True
        confirm_unchanged(pictures)
        found = network.features(batch.to(device, memory_format=torch.channels_last))
        return found.float().cpu().where(is_read, torch.nan).numpy()
