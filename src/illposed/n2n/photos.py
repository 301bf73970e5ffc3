"""Clean photographs, sorted into training, validation and test."""

import hashlib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError, readable
from illposed.core.io.images import find_images, read_rgb
from illposed.core.progress import progress

MOST_VALIDATION, MOST_TEST = 4, 50
MOST_BYTES = 8 * 2**30

Named = dict[str, np.ndarray]


@dataclass(frozen=True)
class Photos:
    """Each is (height, width, 3) bytes."""

    train: Named
    val: Named
    test: Named
    notes: list[str]

    @property
    def counts(self) -> str:
        return f"{len(self.train):,} train, {len(self.val):,} validation, {len(self.test):,} test"

    def in_grey(self) -> "Photos":
        def grey(part: Named) -> Named:
            return {name: x.mean(axis=-1, keepdims=True).round().astype(np.uint8) for name, x in part.items()}

        return Photos(grey(self.train), grey(self.val), grey(self.test), self.notes)


def bundled() -> Photos:
    """Those that ship inside scikit-image, read from its folder so that nothing is downloaded."""

    def read(*names: str) -> Named:
        return {name: read_rgb(Path(str(files("skimage") / "data" / name))) for name in names}

    train = read("astronaut.png", "motorcycle_left.png", "ihc.png", "camera.png", "grass.png", "brick.png", "coins.png")
    note = Caveat("embedded", "Embedded data: scikit-image's photographs, with synthetic noise")
    return Photos(train, read("rocket.jpg"), read("chelsea.png", "coffee.png"), [note])


def read_folders(path: Path, test_path: Path | None, seed: int) -> Photos:
    photos, test = _read(path), _read(test_path) if test_path else {}
    seen = {_digest(pixels) for pixels in test.values()}
    train = {}
    for name, pixels in photos.items():
        if (digest := _digest(pixels)) not in seen:
            seen.add(digest)
            train[name] = pixels
    notes = (
        [f"Left out {count:,} training images that repeat another or a test image"]
        if (count := len(photos) - len(train))
        else []
    )
    if len(train) < (1 if test else 2):
        raise UserError(
            f"{path} has no image to train on beside the test images. Add some, or give another data.test_path."
        )
    generator = np.random.default_rng(seed)

    def take(count: int) -> Named:
        return {str(name): train.pop(name) for name in sorted(generator.choice(list(train), count, replace=False))}

    test = test or take(min(MOST_TEST, max(1, len(train) // 8)))
    val = take(min(MOST_VALIDATION, max(1, len(train) // 10), len(train) - 1))
    return Photos(train, val, test, notes)


def _read(path: Path) -> Named:
    photos, size, failures = {}, 0, []
    for file in progress(find_images(path), "images"):
        name = readable(file.relative_to(path).as_posix() if path.is_dir() else file.name)
        try:
            pixels = photos[name] = read_rgb(file)
        except UserError as error:
            failures.append(str(error))
            continue
        if (size := size + pixels.nbytes) > MOST_BYTES:
            raise UserError(
                f"The images of {path} fill over {MOST_BYTES // 2**30} GB of memory. Use fewer: 200 are plenty."
            )
    if failures:
        raise UserError("\n".join(failures))
    return photos


def _digest(pixels: np.ndarray) -> bytes:
    return hashlib.sha256(pixels.tobytes()).digest()
