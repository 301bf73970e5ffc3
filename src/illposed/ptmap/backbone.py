"""Features of image files, from a backbone, kept by content."""

import contextlib
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image, ImageOps

from illposed.core import images
from illposed.core.errors import UserError
from illposed.core.files import replacing
from illposed.core.hashing import digest_of, file_digest
from illposed.core.images import find_images, read_rgb
from illposed.core.places import cache_root
from illposed.core.progress import progress
from illposed.ptmap import pretrained
from illposed.ptmap.features import Labelled

BATCH = 32
MOST_BYTES = 16 * 10**9


def read_class_folders(root: Path, backbone: str | None, size: int | None, files: list[Path] | None = None) -> Labelled:
    """An image's class is the path of its folder below the root, at any depth. No backbone gives its pixels."""
    found = files or find_images(root)
    if loose := [file for file in found if root in (file, file.parent)]:
        raise UserError(f"{loose[0]} is in no class folder. Put the images of each class in a subfolder of their own.")
    labels = np.array([file.parent.relative_to(root).as_posix() for file in found])
    items = [file_digest(file) for file in found]

    def features(device: str) -> np.ndarray:
        if backbone is None:
            return _pixels(found, size or 0)
        values = cached_features(items, found, backbone, size, device)
        for place in np.flatnonzero(np.isnan(values).any(axis=1)):
            read_rgb(found[place])  # says why
            raise UserError(f"{backbone} gives no finite features for {found[place]}. Remove it, or try again.")
        return values

    return Labelled(str(root), items, labels, features)


def _pixels(files: list[Path], size: int) -> np.ndarray:
    """(images, 3, size, size) bytes, from the middle of each."""
    if 3 * len(files) * size**2 > MOST_BYTES:
        raise UserError(f"{len(files):,} images of {size} pixels take over 16 GB. Lower data.image_size.")
    pixels = np.empty((len(files), size, size, 3), np.uint8)
    for place, file in enumerate(progress(files, "images")):
        pixels[place] = np.asarray(ImageOps.fit(Image.fromarray(read_rgb(file)), (size, size)))
    return pixels.transpose(0, 3, 1, 2)


def cached_features(items: list[str], files: list[Path], backbone: str, size: int | None, device: str) -> np.ndarray:
    """By the digests of the images, the weights and the code, so that a sweep extracts once."""
    makers = [pretrained.weights_file(backbone), *map(Path, (__file__, images.__file__, pretrained.__file__))]
    makers.append(Path(__file__).with_name("resnets.py"))
    key = digest_of([items, backbone, size, device.partition(":")[0], [file_digest(file) for file in makers]])
    file = cache_root() / "features" / f"{key}.npy"
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_suffix(".lock")):
        kept = np.load(file) if file.exists() else None
        # A file that could not be read may be readable now.
        missing = np.arange(len(files)) if kept is None else np.flatnonzero(np.isnan(kept).any(axis=1))
        if kept is not None and not missing.size:
            return kept
        found = extract([files[place] for place in missing], backbone, size, device)
        if kept is not None:
            kept[missing] = found
        with replacing(file) as draft:
            np.save(draft, found if kept is None else kept)
    return np.load(file)


def extract(files: list[Path], backbone: str, size: int | None, device: str) -> np.ndarray:
    """The row of a file that cannot be read is NaN."""
    import torch
    from timm.data import create_transform

    network = pretrained.load(backbone, size, device)
    prepare, batches = create_transform(**network.settings), []
    with torch.inference_mode():
        for start in progress(range(0, len(files), BATCH), "features"):
            batch = torch.zeros(len(files[start : start + BATCH]), *network.settings["input_size"])
            is_read = torch.zeros(len(batch), 1, dtype=torch.bool)
            for place, file in enumerate(files[start : start + BATCH]):
                with contextlib.suppress(UserError):
                    batch[place], is_read[place] = prepare(Image.fromarray(read_rgb(file))), True
            found = network.features(batch.to(device, memory_format=torch.channels_last))
            batches.append(found.float().cpu().where(is_read, torch.nan))
    return torch.cat(batches).numpy()
