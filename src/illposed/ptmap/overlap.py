"""Whether test items, or their classes, were seen before: as base or validation items, or by a backbone's training."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError, listing
from illposed.core.io.files import image_files, read_json, write_json
from illposed.core.io.hashing import LENGTH, Version, confirm_unchanged, digest_of
from illposed.core.io.places import cache_root
from illposed.core.progress import progress
from illposed.ptmap.features import Labelled

MOST_SHARED = 0.01  # public sets hold a few repeated images
SEEN = "seen.json"


def check_apart(other: Labelled, key: str, test: Labelled) -> None:
    if (shared := len(set(other.items) & set(test.items))) > MOST_SHARED * min(len(other.items), len(test.items)):
        raise UserError(f"{shared:,} items of {key} are test items too. Give other classes, or leave it out.")


def overlaps(seer: str, shared: int, classes: Iterable[object], test: Labelled) -> list[Caveat]:
    """For `shared` of the test items, and those of `classes` that are tested. Numbered classes tell nothing."""
    found = [f"{shared:,} of the {len(test.items):,} test items"] if shared else []
    if names := sorted(name for name in set(map(str, classes)) & set(map(str, test.labels)) if not name.isdigit()):
        found.append(f"the test classes {listing(names, most=3)}")
    text = f"Overlap: {seer} {' and '.join(found)}, which flatters the scores"
    return [Caveat("overlap", text)] if found else []


def overlaps_of_set(key: str, other: Labelled, test: Labelled) -> list[Caveat]:
    seen = set(other.items)
    return overlaps(f"{key} has", sum(item in seen for item in test.items), other.labels, test)


def overlaps_of_backbone(folder: Path, test: Labelled) -> list[Caveat]:
    """A backbone that was saved with no list of what it saw has the folders in its run's config."""
    if (folder / SEEN).exists():
        record = read_json(folder / SEEN)
        seen, classes = set(record["pixels"].split()), record["classes"]
    else:
        config = folder.with_name("config.yaml")
        data = yaml.safe_load(config.read_bytes())["data"] if config.exists() else {}
        roots = [Path(data[key]) for key in ("base_path", "val_path") if data.get(key) and Path(data[key]).is_dir()]
        files = {file: file.parent.relative_to(root).as_posix() for root in roots for file in image_files(root)}
        seen, classes = set(_pixel_digests(list(files))), files.values()
    shared = sum(digest in seen for digest in _pixel_digests(test.files))
    return overlaps("the backbone's training saw", shared, classes, test)


def save_seen(folder: Path, sets: Sequence[Labelled]) -> None:
    """Beside a backbone: the digests and classes of the images that trained it, and that chose its weights."""
    pixels = " ".join(sorted({digest for each in sets for digest in _pixel_digests(each.files)}))
    classes = sorted({str(name) for each in sets for name in each.labels})
    write_json(folder / SEEN, {"pixels": pixels, "classes": classes})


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
