"""Keeping every command from writing over a file that a run has read, or over a record."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from illposed.core.errors import UserError
from illposed.core.io.destinations import guarded_by, inode_of
from illposed.core.io.files import read_json, visible_files, write_json
from illposed.core.io.hashing import LENGTH, file_digest
from illposed.core.io.places import real
from illposed.lab.records.identity import Identity
from illposed.lab.records.outputs import Outputs
from illposed.lab.records.run import Record, Run

LISTINGS = "inputs"
RECORDS = ("runs", "sweeps", "mlflow", LISTINGS)
REPORTS = (".html", ".htm")  # no method reads these, so a report may be written among the data


def keep_listings(outputs: Outputs, identity: Identity) -> None:
    """Stores the names and digests of the files in each folder that a run reads.

    Many runs read the same folder, so the list is kept once, under `inputs/`, and not in each run.
    """
    for key, each in identity.inputs.items():
        if each.place.is_dir() and not (file := outputs.root / LISTINGS / f"{identity.data[key]}.json").exists():
            write_json(file, {name: digest[:LENGTH] for name, digest in each.digests.items()})


@dataclass(frozen=True)
class _Input:
    """A file or folder that a run read. `place` is None if the record does not say where it was."""

    run: Run
    place: Path | None
    digest: str

    def files(self) -> tuple[list[Path], set[str]]:
        """The paths that its files had, and their digests."""
        listing = self.run.folder.parents[1] / LISTINGS / f"{self.digest}.json"
        if self.place and self.digest.isalnum() and listing.exists():
            digests = read_json(listing)
            return [self.place / name for name in digests], set(digests.values())
        files = visible_files(self.place) if self.place and self.place.exists() else []
        return [file for file in files if file.suffix not in REPORTS], {self.digest[:LENGTH]}


def protecting(outputs: Outputs, used: Sequence[Record] = ()) -> AbstractContextManager[None]:
    """Inside the block, refuses to write over a record, or over or among the data that a run has read.

    It covers every run in `outputs`, and the records in `used`, which may lie elsewhere.
    """

    def guard(paths: Sequence[Path]) -> None:
        targets = {path: real(path) for path in paths}
        existing = [path for path in paths if path.exists()]
        records = [*(real(outputs.root / name) for name in RECORDS), *(real(record.folder) for record in used)]
        for path in existing:
            if any(targets[path].is_relative_to(folder) for folder in records):
                raise UserError(f"Writing to {path} would overwrite part of a record. Give -o another name.")
        by_inode = {inode_of(path): path for path in existing}
        by_digest = {file_digest(path)[:LENGTH]: path for path in existing}
        # Files under the outputs folder are never read as data, even if that folder is inside a data folder.
        root = real(outputs.root)
        new = {path: target for path, target in targets.items() if not target.is_relative_to(root)}
        for source in _inputs([*(each for each in used if isinstance(each, Run)), *outputs.runs()]):
            folder = real(source.place) if source.place and source.place.is_dir() else None
            inside = [path for path, target in new.items() if folder and target.is_relative_to(folder)]
            if existing or inside:
                _refuse_clash(source, by_inode, by_digest, inside)

    return guarded_by(guard)


def _refuse_clash(
    source: _Input, by_inode: dict[tuple[int, int], Path], by_digest: dict[str, Path], inside: list[Path]
) -> None:
    """Refuses an output that would overwrite one of this input's files, or add a file of their type to its folder.

    Files are compared by inode and by content, so neither a link nor a move hides one.
    """
    files, digests = source.files()
    inodes = {inode_of(file) for file in files if file.exists()}
    if clashes := [*map(by_inode.get, inodes & by_inode.keys()), *map(by_digest.get, digests & by_digest.keys())]:
        raise UserError(
            f"Writing to {clashes[0]} would overwrite data that run {source.run.id} read. Give -o another place."
        )
    endings = {file.suffix.lower() for file in files}
    if added := next((path for path in inside if path.suffix.lower() in endings), None):
        raise UserError(
            f"{added} would join the data that run {source.run.id} read, in {source.place}. Give -o another place."
        )


def _inputs(runs: list[Run]) -> Iterator[_Input]:
    """The distinct inputs of these runs."""
    seen = set()
    for run in runs:
        with suppress(UserError, OSError):  # a damaged record is skipped
            provenance = run.provenance
            # Version 0.1.0 recorded the paths in the config alone.
            places = provenance["inputs"] if "inputs" in provenance else run.config["data"]
            for key, digest in provenance["data"].items():
                if (place := places.get(key), digest) not in seen:
                    seen.add((place, digest))
                    yield _Input(
                        run, Path(place) if isinstance(place, str) and Path(place).is_absolute() else None, digest
                    )
