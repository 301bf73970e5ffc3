"""Clean photographs, sorted into training, validation and test. Too many for memory are read as they are needed."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError, readable
from illposed.core.io.files import read_json, write_json
from illposed.core.io.hashing import digest_of, file_digest
from illposed.core.io.images import find_images, read_rgb
from illposed.core.io.places import cache_root
from illposed.core.progress import progress
from illposed.n2n.evaluation.overlap import History, Tested, pixel_digest

MOST_VALIDATION, MOST_TEST = 4, 50
MOST_IN_MEMORY = 2**30  # bytes of one folder's pixels


class Facts(NamedTuple):
    """What is remembered of a photograph whose pixels are not kept."""

    digest: str
    area: int
    is_grey: bool


@dataclass(frozen=True, eq=False)
class Images(Mapping[str, np.ndarray]):
    """Photographs by name, as (height, width, channels) bytes. One that is not `loaded` is read when asked for."""

    files: dict[str, Path] = field(default_factory=dict)
    facts: dict[str, Facts] = field(default_factory=dict)
    loaded: dict[str, np.ndarray] = field(default_factory=dict)
    channels: int = 3

    def __getitem__(self, name: str) -> np.ndarray:
        pixels = self.loaded[name] if name in self.loaded else read_rgb(self.files[name])
        return pixels if self.channels == 3 else pixels.mean(axis=-1, keepdims=True).round().astype(np.uint8)

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    @property
    def is_loaded(self) -> bool:
        return len(self.loaded) == len(self.files)

    @property
    def is_grey(self) -> bool:
        return all(each.is_grey for each in self.facts.values())

    def only(self, names: Iterable[str]) -> Self:
        files = {name: self.files[name] for name in names}
        loaded = {name: self.loaded[name] for name in files if name in self.loaded}
        return replace(self, files=files, facts={name: self.facts[name] for name in files}, loaded=loaded)


@dataclass(frozen=True)
class Photos:
    train: Images
    val: Images
    test: Images
    notes: list[str] = field(default_factory=list)

    @classmethod
    def to_test(cls, test: Images, *notes: str) -> Self:
        return cls(Images(), Images(), test, list(notes))

    @property
    def counts(self) -> str:
        trained = f"{len(self.train):,} train, {len(self.val):,} validation, " if self.train else ""
        return f"{trained}{len(self.test):,} test"

    @property
    def history(self) -> History:
        return History([each.digest for each in self.train.facts.values()], held_out=list(self.test))

    @property
    def tested(self) -> Tested:
        return Tested({name: [each.digest] for name, each in self.test.facts.items()})

    @property
    def is_loaded(self) -> bool:
        return self.train.is_loaded and self.val.is_loaded and self.test.is_loaded

    def in_grey(self) -> "Photos":
        train, val, test = (replace(part, channels=1) for part in (self.train, self.val, self.test))
        return Photos(train, val, test, self.notes)


def bundled(test_only: bool = False) -> Photos:
    """The photographs that ship inside scikit-image, read from its folder so that nothing is downloaded."""

    def read(*names: str) -> Images:
        return _decoded({name: Path(str(files("skimage") / "data" / name)) for name in names}, MOST_IN_MEMORY)

    note = Caveat("embedded", "Embedded data: scikit-image's photographs, with synthetic noise")
    test = read("chelsea.png", "coffee.png")
    if test_only:
        return Photos.to_test(test, note)
    train = read("astronaut.png", "motorcycle_left.png", "ihc.png", "camera.png", "grass.png", "brick.png", "coins.png")
    return Photos(train, read("rocket.jpg"), test, [note])


def read_folders(path: Path, test_path: Path | None, seed: int, stream: bool | None = None) -> Photos:
    """Splits the images of `path`. Without `test_path`, some of them are held out for the test."""
    images, test = read_folder(path, stream), read_folder(test_path) if test_path else Images()
    seen, train = {each.digest for each in test.facts.values()}, []
    for name, facts in images.facts.items():
        if facts.digest not in seen:
            seen.add(facts.digest)
            train.append(name)
    notes = []
    if repeats := len(images) - len(train):
        notes.append(f"Left out {repeats:,} training images that repeat another or a test image")
    if len(train) < (1 if test else 2):
        raise UserError(
            f"{path} has no image to train on beside the test images. Add some, or give another data.test_path."
        )
    rng = np.random.default_rng(seed)

    def hold_out(count: int) -> Images:
        names = sorted(train[index] for index in rng.choice(len(train), count, replace=False))
        for name in names:
            train.remove(name)
        return images.only(names)

    test = test or hold_out(min(MOST_TEST, max(1, len(train) // 8)))
    val = hold_out(min(MOST_VALIDATION, max(1, len(train) // 10), len(train) - 1))
    return Photos(images.only(train), val, test, notes)


def read_folder(path: Path, stream: bool | None = None, only: list[str] | None = None) -> Images:
    """Its pixels stay in memory if `stream` is false, or if it is None and they are few enough.

    Every file is decoded once, so that a broken one or a repeat is found before training. For a folder whose pixels
    do not stay, what that found is cached under the digest of its files.
    """
    found = {
        readable(file.relative_to(path).as_posix() if path.is_dir() else file.name): file for file in find_images(path)
    }
    found = found if only is None else {name: found[name] for name in only}
    most_bytes = {True: 0, None: MOST_IN_MEMORY, False: float("inf")}[stream]
    index = cache_root() / "photos" / f"{digest_of(list(map(file_digest, found.values())))}.json"
    with suppress(OSError, UserError):  # there is none yet, or it is damaged
        facts = dict(zip(found, (Facts(*each) for each in read_json(index)), strict=True))
        if 3 * sum(each.area for each in facts.values()) > most_bytes:
            return Images(found, facts)
    images = _decoded(found, most_bytes)
    if not images.is_loaded:
        with suppress(OSError):  # it only saves time
            write_json(index, list(images.facts.values()))
    return images


def _decoded(found: dict[str, Path], most_bytes: float) -> Images:
    images, size, failures = Images(found), 0, []
    for name, file in progress(found.items(), "images"):
        try:
            pixels = images.loaded[name] = read_rgb(file)
        except UserError as error:
            failures.append(str(error))
            continue
        is_grey = all(np.array_equal(pixels[..., 0], pixels[..., channel]) for channel in (1, 2))
        images.facts[name] = Facts(pixel_digest(pixels), pixels.size // 3, is_grey)
        if (size := size + pixels.nbytes) > most_bytes:
            images.loaded.clear()
    if failures:
        raise UserError("\n".join(failures))
    return images
