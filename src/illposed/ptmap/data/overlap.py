"""Whether test items, or their classes, were seen before: as base or validation items, or by a saved model."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError, listing
from illposed.core.io.files import image_files, read_json, write_json
from illposed.core.io.hashing import LENGTH, Version, confirm_unchanged, digest_of
from illposed.core.io.places import cache_root
from illposed.core.progress import progress
from illposed.core.saved import Trained
from illposed.ptmap.data.features import Labelled, read_features

MOST_SHARED = 0.01  # public sets hold a few repeated images
SEEN = "seen.json"


def check_apart(other: Labelled, key: str, test: Labelled) -> None:
    if (shared := len(set(other.items) & set(test.items))) > MOST_SHARED * min(len(other.items), len(test.items)):
        raise UserError(f"{shared:,} items of {key} are test items too. Give other classes, or leave it out.")


@dataclass(frozen=True)
class Seen:
    """The classes that something has seen, and digests of their items. It is saved beside a model."""

    classes: frozenset[str] = frozenset()
    items: frozenset[str] = frozenset()  # of feature rows, or of image files
    pixels: frozenset[str] = frozenset()  # of decoded images: slower to find, but equal in any lossless format

    @classmethod
    def of_items(cls, labelled: Labelled) -> Self:
        return cls(_names(labelled.labels), items=frozenset(item[:LENGTH] for item in labelled.items))

    @classmethod
    def of_images(cls, files: Sequence[Path], labels: Iterable[object]) -> Self:
        return cls(_names(labels), pixels=frozenset(_pixel_digests(files)))

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(self.classes | other.classes, self.items | other.items, self.pixels | other.pixels)

    def save(self, folder: Path) -> None:
        digests = {"items": " ".join(sorted(self.items)), "pixels": " ".join(sorted(self.pixels))}
        write_json(folder / SEEN, {**digests, "classes": sorted(self.classes)})

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not (folder / SEEN).exists():
            return None
        record = read_json(folder / SEEN)
        return cls(
            frozenset(record["classes"]), *(frozenset(record.get(key, "").split()) for key in ("items", "pixels"))
        )

    def overlaps(self, test: Labelled, subject: str) -> list[Caveat]:
        """A caveat if any test item or class is among these. `subject` starts its sentence, as "the backbone saw"."""
        shared = sum(item[:LENGTH] in self.items for item in test.items)
        if self.pixels and test.files:
            shared = max(shared, sum(digest in self.pixels for digest in _pixel_digests(test.files)))
        found = [f"{shared:,} of the {len(test.items):,} test items"] if shared else []
        # Two sets may both number their classes from 0, so a shared number tells nothing.
        if names := sorted(name for name in self.classes & _names(test.labels) if not name.isdigit()):
            found.append(f"the test classes {listing(names, most=3)}")
        text = f"Overlap: {subject} {' and '.join(found)}, which flatters the scores"
        return [Caveat("overlap", text)] if found else []


def seen_by_model(trained: Trained, keys: Sequence[str] = ("base_path", "val_path")) -> Seen:
    """The first release saved no list with a model. Then the sets that these data `keys` named are read again."""
    if (saved := Seen.load(trained.folder)) is not None:
        return saved
    seen = Seen()
    for path in (Path(trained.data[key]) for key in keys if trained.data.get(key)):
        if path.is_dir():
            files = image_files(path)
            seen |= Seen.of_images(files, (file.parent.relative_to(path).as_posix() for file in files))
        elif path.is_file():
            seen |= Seen.of_items(read_features(path))
    return seen


def _names(labels: Iterable[object]) -> frozenset[str]:
    return frozenset(map(str, set(labels)))


def _pixel_digests(files: Sequence[Path]) -> list[str]:
    """Equal for copies in any lossless format. Cached, since every image must be decoded."""
    from illposed.core.io.images import read_rgb

    versions = list(map(Version.of, files))
    memory = cache_root() / "backbones" / f"{digest_of([each.digest for each in versions])}.json"
    with suppress(OSError):
        return read_json(memory)
    digests = [hashlib.sha256(read_rgb(file).tobytes()).hexdigest()[:LENGTH] for file in progress(files, "images")]
    confirm_unchanged(versions)
    write_json(memory, digests)
    return digests
