"""`illposed clean`: finding the runs and caches that are no longer of use, and deleting them."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from illposed.core.errors import UserError
from illposed.core.io.files import DRAFT, remove_abandoned_drafts
from illposed.core.io.hashing import file_digest
from illposed.lab.records.forcing import FOLDER as FORCED
from illposed.lab.records.outputs import Outputs
from illposed.lab.records.run import Run
from illposed.lab.records.source import place_of, source_digest
from illposed.lab.tracking.mirror import Mirror

CACHES = ("backbones", "features", "hydra", "machines", "progress", "source")


@dataclass(frozen=True)
class Leftover:
    """A run's or a cache's folder that could be deleted, and why."""

    folder: Path
    kind: str  # failed, interrupted, stale or cache
    reason: str

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.folder.rglob("*") if file.is_file())


def leftovers(outputs: Outputs) -> list[Leftover]:
    found = []
    attempts = [Run(file.parent) for file in outputs.root.glob(f"{FORCED}/*/status.json")]
    for run in (*outputs.runs(), *attempts):
        try:
            if run.state in ("failed", "interrupted"):
                resumable = "its command would continue it" if run.checkpoint.exists() else "no checkpoint"
                reason = run.status["cause"].partition("\n")[0] if run.state == "failed" else resumable
                found.append(Leftover(run.folder, run.state, reason))
            elif run.is_finished and (changed := _changed_since(run)):
                found.append(Leftover(run.folder, "stale", f"{changed} has changed since"))
        except UserError:
            continue  # a damaged record is left alone
    # Only the caches that we know by name: the user may keep other things in that folder.
    caches = (outputs.cache / name for name in CACHES)
    return found + [Leftover(folder, "cache", "made again when needed") for folder in caches if folder.is_dir()]


def delete(leftover: Leftover, outputs: Outputs, mirror: Mirror) -> bool:
    """Deletes it and returns True, unless it is in use or its run has finished since it was listed."""
    if leftover.kind == "cache":
        return _empty_cache(leftover.folder)
    run = Run(leftover.folder)
    try:
        with outputs.lock(run.id).acquire(timeout=1):
            if run.is_finished and leftover.kind != "stale":
                return False
            if run == outputs.run(run.id):
                mirror.forget(run)
            (run.folder / "result.json").unlink(missing_ok=True)  # first, so that half a run never looks finished
            (run.folder / "status.json").unlink()
            shutil.rmtree(run.folder)
    except Timeout:
        return False
    return True


def _empty_cache(folder: Path) -> bool:
    """Deletes each entry whose lock is free, and so is not being written or read. Returns whether that was all."""
    is_emptied = True
    for entry in sorted(folder.iterdir()):
        if entry.suffix == ".lock":
            try:
                with FileLock(entry, timeout=0.1):
                    for file in folder.glob(f"{entry.stem}.*"):
                        if file != entry:
                            file.unlink()
                    with suppress(OSError):  # Windows keeps a file that is open
                        entry.unlink()
            except Timeout:
                is_emptied = False
        elif entry.is_dir():
            shutil.rmtree(entry)
        elif not DRAFT.fullmatch(entry.name) and not entry.with_suffix(".lock").exists():
            entry.unlink(missing_ok=True)
    remove_abandoned_drafts(folder)
    if is_emptied:
        with suppress(OSError):  # something has been added meanwhile
            folder.rmdir()
    return is_emptied


def _changed_since(run: Run) -> str | None:
    """Names a part of illposed's code, or an input file, that has changed since the run; or None if none has."""
    provenance = run.provenance
    for name, digest in provenance["source"].items():
        if (place := place_of(name)) and (not place.exists() or source_digest(place) != digest):
            return f"the code of {name}"
    for key, digest in provenance["data"].items():
        path = Path(run.config["data"].get(key) or ".")
        if path.is_file() and file_digest(path) != digest:
            return path.name
    return None
