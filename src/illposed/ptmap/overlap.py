"""Whether test items, or their classes, were seen before: as base or validation items, or by a backbone's training."""

from collections.abc import Iterable
from pathlib import Path

import yaml

from illposed.core.caveats import Caveat
from illposed.core.errors import UserError, listing
from illposed.core.files import image_files, read_json, write_json
from illposed.core.hashing import LENGTH, file_digest
from illposed.ptmap.features import Labelled

MOST_SHARED = 0.01  # public sets hold a few repeated images
SEEN = "seen.json"


def check_apart(other: Labelled, key: str, test: Labelled) -> None:
    if (shared := len(set(other.items) & set(test.items))) > MOST_SHARED * min(len(other.items), len(test.items)):
        raise UserError(f"{shared:,} items of {key} are test items too. Give other classes, or leave it out.")


def overlaps(seer: str, items: Iterable[str], classes: Iterable[object], test: Labelled) -> list[Caveat]:
    """Of what `seer` has seen. Classes that are only numbered tell nothing."""
    seen, found = {item[:LENGTH] for item in items}, []
    if shared := sum(item[:LENGTH] in seen for item in test.items):
        found.append(f"{shared:,} of the {len(test.items):,} test items")
    if names := sorted(name for name in set(map(str, classes)) & set(map(str, test.labels)) if not name.isdigit()):
        found.append(f"the test classes {listing(names, most=3)}")
    text = f"Overlap: {seer} {' and '.join(found)}, which flatters the scores"
    return [Caveat("overlap", text)] if found else []


def save_seen(folder: Path, sets: Iterable[Labelled]) -> None:
    """Beside a backbone: the digests and classes of the images that trained it, and that chose its weights."""
    sets = list(sets)
    items = " ".join(sorted({item[:LENGTH] for each in sets for item in each.items}))
    write_json(folder / SEEN, {"items": items, "classes": sorted({str(name) for each in sets for name in each.labels})})


def seen_by_backbone(folder: Path) -> tuple[list[str], list[str]]:
    """Items and classes. A backbone that was saved with no such list has the folders in its run's config."""
    if (folder / SEEN).exists():
        seen = read_json(folder / SEEN)
        return seen["items"].split(), seen["classes"]
    config = folder.with_name("config.yaml")
    data = yaml.safe_load(config.read_bytes())["data"] if config.exists() else {}
    roots = [Path(data[key]) for key in ("base_path", "val_path") if data.get(key) and Path(data[key]).is_dir()]
    files = {file: file.parent.relative_to(root).as_posix() for root in roots for file in image_files(root)}
    return list(map(file_digest, files)), list(files.values())
