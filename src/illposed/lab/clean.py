"""`illposed clean`: what takes up room, and deleting it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from illposed.core.errors import UserError
from illposed.core.hashing import content_digest
from illposed.lab.outputs import Outputs
from illposed.lab.record import Run
from illposed.lab.source import PACKAGE, source_digest
from illposed.lab.tracking import Mirror

CACHES = ("features", "hydra", "machines")


@dataclass(frozen=True)
class Leftover:
    folder: Path
    kind: str  # failed, interrupted, stale or cache
    reason: str

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.folder.rglob("*") if file.is_file())


def leftovers(outputs: Outputs) -> list[Leftover]:
    found = []
    for run in outputs.runs():
        try:
            if run.state in ("failed", "interrupted"):
                resumable = "its command would continue it" if run.checkpoint.exists() else "no checkpoint"
                reason = run.status["cause"].partition("\n")[0] if run.state == "failed" else resumable
                found.append(Leftover(run.folder, run.state, reason))
            elif run.is_finished and (changed := _changed_since(run)):
                found.append(Leftover(run.folder, "stale", f"{changed} has changed since"))
        except UserError:
            continue  # what cannot be read cannot be judged
    caches = (
        outputs.cache / name for name in CACHES
    )  # by name: the outputs folder may hold other things of the user's
    return found + [Leftover(folder, "cache", "made again when needed") for folder in caches if folder.is_dir()]


def delete(leftover: Leftover, outputs: Outputs, mirror: Mirror) -> bool:
    """False if the run has been taken up again in the meantime."""
    if leftover.kind == "cache":
        shutil.rmtree(leftover.folder)
        return True
    run = Run(leftover.folder)
    try:
        with outputs.lock(run.id).acquire(timeout=1):
            if run.is_finished and leftover.kind != "stale":
                return False
            mirror.forget(run)
            (run.folder / "result.json").unlink(missing_ok=True)  # first, so that half a run never looks finished
            (run.folder / "status.json").unlink()
            shutil.rmtree(run.folder)
    except Timeout:
        return False
    return True


def _changed_since(run: Run) -> str | None:
    """Our own code, or an input file, that no longer is what the run had: its command would now make another run."""
    origin = run.provenance
    for name, digest in origin["source"].items():
        package, *parts = name.split(".")
        if package == PACKAGE.name and all(part.isidentifier() for part in parts):
            place = PACKAGE.joinpath(*parts)
            place = place if place.is_dir() else place.with_suffix(".py")
            if not place.exists() or source_digest(place) != digest:
                return f"the code of {name}"
    for key, digest in origin["data"].items():
        path = Path(run.config["data"].get(key) or ".")
        if path.is_file() and content_digest(path, [path]) != digest:
            return path.name
    return None
